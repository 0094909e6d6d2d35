//! Copies the owner's git identity and preferences into the jail, but not the credentials and programs in the same
//! files.

use std::fmt::Write as _;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};
use habitat_protocol::call::{BrokerSetup, JailPlan};

/// The name of the file that `GIT_CONFIG_SYSTEM` points to.
pub const SETTINGS: &str = "gitconfig";
pub const IGNORED: &str = "gitignore";

const COPIED_KEYS: &[(&str, &[&str])] = &[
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

/// Returns the name and content of each file. `folder` is where the jail will see them.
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
    for (section, keys) in COPIED_KEYS {
        for key in *keys {
            value(section, key).inspect(|value| set(section, key, value));
        }
    }
    // Copy `gpgSign` only if there is a key to sign with, or every commit would fail.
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

/// The owner's git settings may be a link into a workspace, where a call could point them at any file. So only a file
/// that is named like ignore rules is read.
fn read_ignore_rules(path: &Path) -> io::Result<Vec<u8>> {
    let real = path.canonicalize()?;
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let metadata = real.metadata()?;
    let fits = (name.contains("ignore") || name.contains("exclude"))
        && metadata.is_file()
        && metadata.len() < 1 << 20;
    if fits { fs::read(real) } else { Ok(Vec::new()) }
}
