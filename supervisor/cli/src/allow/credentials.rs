//! Warnings and confirmations for a grant that covers a known credential file.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{bail, ensure};
use habitat_tool_runner::credential_files::{self, Kind};

use crate::environment::Environment;
use crate::keyboard;
use crate::print;

/// Asks for confirmation if the canonical `path` is a credential file. With `yes` it only warns.
pub async fn confirm_grant(here: &Environment, path: &Path, yes: bool) -> anyhow::Result<()> {
    let Some(warning) = describe_exposure(here, path)? else { return Ok(()) };
    print::notice(warning);
    if yes {
        return Ok(());
    }
    if !keyboard::is_interactive() {
        bail!("not granted: this needs your confirmation; run it in a terminal, or add --yes");
    }
    ensure!(keyboard::confirm("Grant it all the same?").await?, "not granted");
    Ok(())
}

/// The kind of credential file at the canonical `path`. Files in the workspace have their own rules, and give
/// `None`.
pub fn credential_kind(here: &Environment, path: &Path) -> anyhow::Result<Option<&'static Kind>> {
    let Some(kind) = credential_files::at(path, &here.owner_home) else { return Ok(None) };
    Ok((!is_in_workspace(here, path)?).then_some(kind))
}

/// Describes what granting `path` would expose. `None` unless it is a credential file.
pub fn describe_exposure(here: &Environment, path: &Path) -> anyhow::Result<Option<String>> {
    let name = path.to_string_lossy();
    Ok(credential_kind(here, path)?.map(|kind| {
        format!(
            "{name} holds {}, which any command with this grant can read, print and send on; to give commands the \
             use of it and keep the file from them, run `{}`",
            kind.holds,
            kind.vault_command(&name)
        )
    }))
}

/// Lists the credential files that stay hidden in a folder that has just been granted.
pub fn list_withheld_files(here: &Environment, folder: &Path, granted: &[&Path]) -> anyhow::Result<()> {
    let mut withheld = BTreeSet::new();
    for found in credential_files::find(&here.owner_home, &[folder]) {
        let is_inside = found.path.starts_with(folder) && !granted.contains(&found.path.as_path());
        if is_inside && !is_in_workspace(here, &found.path)? && withheld.insert(found.path.clone()) {
            let (name, kind) = (found.path.to_string_lossy(), found.kind);
            let vault = kind.vault_command(&name);
            print::notice(format_args!(
                "{name} stays unreadable, since it holds {}; use `{vault}`",
                kind.holds
            ));
        }
    }
    Ok(())
}

fn is_in_workspace(here: &Environment, path: &Path) -> anyhow::Result<bool> {
    Ok(here.workspace_context(None)?.workspace.is_some_and(|workspace| path.starts_with(workspace)))
}
