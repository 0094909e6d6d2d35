//! The owner's git identity and habits, without the credentials and programs that the same files may name.

use std::fmt::Write as _;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};
use habitat_protocol::call::{BrokerSetup, JailPlan};

/// The name that the jail's git finds its system settings under.
pub const SETTINGS: &str = "gitconfig";
const IGNORED: &str = "gitignore";

const PASSED_ON: &[(&str, &[&str])] = &[
    ("user", &["name", "email"]),
    ("author", &["name", "email"]),
    ("committer", &["name", "email"]),
    ("init", &["defaultBranch"]),
    ("core", &["autocrlf", "eol", "quotePath"]),
    ("merge", &["conflictStyle", "ff"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autoSetupRemote"]),
    ("rebase", &["autoStash", "autoSquash"]),
];

/// The files for a folder that the jail sees at `folder`, by name.
pub fn files(plan: &JailPlan, broker_setup: &BrokerSetup, folder: &Path) -> [(&'static str, Vec<u8>); 2] {
    let owners = read(plan);
    let value = |section: &str, key: &str| {
        Some(owners.as_ref()?.string(format!("{section}.{key}").as_str())?.to_string())
    };
    let mut settings = String::from("[include]\npath = /etc/gitconfig\n");
    let mut set = |section: &str, key: &str, value: &str| {
        let quoted = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let _cannot_fail = writeln!(settings, "[{section}]\n{key} = \"{quoted}\"");
    };
    for (section, keys) in PASSED_ON {
        for key in *keys {
            value(section, key).inspect(|value| set(section, key, value));
        }
    }
    // Only with a key to sign with, or every commit would fail.
    if broker_setup.has_ssh_agent && value("gpg", "format").as_deref() == Some("ssh") {
        for section in ["commit", "tag"] {
            value(section, "gpgSign").inspect(|value| set(section, "gpgSign", value));
        }
    }
    broker_setup.git_settings.iter().for_each(|(section, key, value)| set(section, key, value));
    set("core", "excludesFile", &folder.join(IGNORED).to_string_lossy());
    let ignored = match value("core", "excludesFile") {
        Some(path) => plan.owner_home.join(path.strip_prefix("~/").unwrap_or(&path)),
        None => plan.owner_home.join(".config/git/ignore"),
    };
    [(SETTINGS, settings.into_bytes()), (IGNORED, read_ignore_rules(&ignored).unwrap_or_default())]
}

fn read(plan: &JailPlan) -> Option<File> {
    let paths = [".config/git/config", ".gitconfig"].map(|name| plan.owner_home.join(name));
    let sources =
        paths.into_iter().filter(|path| path.is_file()).map(|path| Metadata::from(Source::User).at(path));
    let git_dir: PathBuf = plan.repository.clone().unwrap_or_else(|| plan.workspace.join(".git"));
    let mut includes = includes::Options::follow_without_conditional(Some(&plan.owner_home));
    includes.conditional.git_dir = Some(&git_dir);
    File::from_paths_metadata(sources, init::Options { includes, lossy: true, ignore_io_errors: true })
        .ok()?
}

/// The owner's settings may be a link into a workspace, so what they name must look like ignore rules.
fn read_ignore_rules(path: &Path) -> io::Result<Vec<u8>> {
    let real = path.canonicalize()?;
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let metadata = real.metadata()?;
    let fits = (name.contains("ignore") || name.contains("exclude"))
        && metadata.is_file()
        && metadata.len() < 1 << 20;
    if fits { fs::read(real) } else { Ok(Vec::new()) }
}
