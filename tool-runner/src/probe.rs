//! Finds out, once as the service starts, which jail the machine supports and which system files to hide.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use habitat_api::JailKind;
use habitat_helpers::BuiltInHelpers;
use habitat_jail::JailConfig;
use habitat_protocol::boot::JailSettings;
use habitat_protocol::home::Home;
use habitat_protocol::message::FromJail;
use nix::unistd::{AccessFlags, access};

/// The process must have one thread.
pub fn probe(home: &Home, require_full: bool) -> JailSettings {
    let kind = match full_jail_works(home) {
        Ok(()) => Ok(JailKind::Full),
        Err(error) if require_full => Err(format!(
            "this machine cannot make the full jail ({error:#}), and config.yaml has `jail.require: full`; \
             see `anima doctor`"
        )),
        Err(error) => {
            tracing::warn!("calls get the reduced jail: {error:#}");
            Ok(JailKind::Reduced)
        }
    };
    let mut system_secrets = Vec::new();
    for folder in ["/etc", "/usr/local/etc"] {
        find_secrets(Path::new(folder), &mut system_secrets);
    }
    let can_intercept = kind == Ok(JailKind::Full) && habitat_jail::can_intercept();
    if kind == Ok(JailKind::Full) && !can_intercept {
        tracing::warn!(
            "a jail cannot listen to system calls here, so files that run later are checked only when a call ends"
        );
    }
    JailSettings { kind, system_secrets, can_intercept }
}

/// Builds a jail as far as a ready runner does. A simpler test is not enough, because some systems let a user
/// namespace be created and then deny its use. The process must have one thread.
pub fn full_jail_works(home: &Home) -> anyhow::Result<()> {
    let start = JailConfig {
        home,
        kind: JailKind::Full,
        system_secrets: &[],
        can_intercept: false,
        more_roots: "",
        cgroup: None,
        network: None,
        helpers: &BuiltInHelpers,
    };
    let (pid, channel) = habitat_jail::fork::<()>(start, None)?;
    let report = channel.receive();
    drop(channel);
    nix::sys::wait::waitpid(pid, None)?;
    match report?.0 {
        FromJail::Failed(problem) => bail!(problem),
        _ => Ok(()),
    }
}

/// Collects files that this account can read but others cannot. For root, that includes `shadow` and the host's keys.
fn find_secrets(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        let (public, ours) = match metadata.is_dir() {
            true => (0o005, AccessFlags::X_OK),
            false => (0o004, AccessFlags::R_OK),
        };
        if metadata.mode() & public != public {
            if access(&entry.path(), ours).is_ok() && entry.path().to_str().is_some() {
                found.push(entry.path());
            }
        } else if metadata.is_dir() {
            find_secrets(&entry.path(), found);
        }
    }
}
