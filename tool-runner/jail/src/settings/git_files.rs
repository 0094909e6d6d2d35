//! The files that a call adds to git's settings: its brokered items, and the ignore rules that the guard extends.

use std::path::Path;

use habitat_protocol::call::BrokerSetup;

use super::formats::{Facts, ignore_file_for, quote_for_git};
use super::record::Collected;

/// The name of the file that `GIT_CONFIG_SYSTEM` points to.
pub const GIT_SETTINGS: &str = "gitconfig";
/// The program that takes gpg's place for git, in a call that has an OpenPGP key.
pub const GPG_PROGRAM: &str = "/.habitat/gpg";

/// The owner's own settings come after these, and so win. `in_jail` spells a path of the owner's for the jail's git.
pub fn settings(
    collected: &Collected,
    broker: Option<&BrokerSetup>,
    in_jail: impl Fn(&Path) -> Vec<u8>,
) -> Vec<u8> {
    let mut text = Vec::new();
    let mut set = |section: &str, key: &str, value: &[u8]| {
        text.extend([format!("[{section}]\n{key} = ").as_bytes(), &quote_for_git(value), b"\n"].concat());
    };
    set("include", "path", b"/etc/gitconfig");
    // Git passes over a global file that it cannot read, but not an included one.
    let is_global = |path: &Path| path.ends_with(".gitconfig") || path.ends_with("git/config");
    for file in collected.files.iter().filter(|file| file.is_for_git && file.problem.is_some()) {
        if is_global(&file.path) {
            set("include", "path", &in_jail(&file.path));
        }
    }
    let Some(broker) = broker else { return text };
    set("core", "excludesFile", ignore_file_for(None).as_bytes());
    let for_signing = signing(&collected.facts, broker);
    let rewrites = rewrites(&collected.facts, broker);
    for (section, key, value) in broker.git_settings.iter().chain(&for_signing).chain(&rewrites) {
        set(section, key, value.as_bytes());
    }
    text
}

/// An ssh key is the default for `git commit -S`, unless the owner signs with OpenPGP.
fn signing(facts: &Facts, broker: &BrokerSetup) -> Vec<(String, String, String)> {
    let mut settings = Vec::new();
    if broker.has_openpgp_key {
        settings.push(("gpg \"openpgp\"", "program", GPG_PROGRAM.to_owned()));
    }
    let uses_openpgp = !facts.signs_with_ssh && (facts.has_signing_settings || broker.has_openpgp_key);
    if let Some(public) = broker.ssh_signing_key.as_ref().filter(|_| !uses_openpgp) {
        settings
            .extend([("gpg", "format", "ssh".to_owned()), ("user", "signingKey", format!("key::{public}"))]);
    }
    settings.into_iter().map(|(section, key, value)| (section.to_owned(), key.to_owned(), value)).collect()
}

/// Git rewrites a URL only once. Where the owner's rule leads to ssh, and the broker takes that host over HTTPS, both
/// steps are made one. Of two equal rules git takes the first.
fn rewrites(facts: &Facts, broker: &BrokerSetup) -> Vec<(String, String, String)> {
    let to_https = || broker.git_settings.iter().filter(|(_, key, _)| key == "insteadOf");
    let joined = facts.rewrites.iter().filter_map(|(base, key, value)| {
        let (section, rest) =
            to_https().find_map(|(section, _, ssh)| Some((section, base.strip_prefix(ssh)?)))?;
        let section = format!("{}{rest}\"", section.strip_suffix('"')?);
        (!rest.contains(['"', '\\'])).then(|| (section, key.clone(), value.clone()))
    });
    joined.collect()
}
