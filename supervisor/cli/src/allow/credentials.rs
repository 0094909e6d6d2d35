//! What the owner is told and asked when a grant touches a known credential file.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{bail, ensure};
use habitat_tool_runner::credential_files::{self, Kind};

use crate::approvals::keyboard;
use crate::print;
use crate::surroundings::Surroundings;

/// Call it before the real `path` is granted. With `yes` it says what is given away, and does not ask.
pub async fn confirm_grant(here: &Surroundings, path: &Path, yes: bool) -> anyhow::Result<()> {
    let Some(warning) = given_away(here, path)? else { return Ok(()) };
    print::notice(warning);
    if yes {
        return Ok(());
    }
    if !keyboard::is_there() {
        bail!("not granted: this needs your confirmation; run it in a terminal, or add --yes");
    }
    ensure!(keyboard::confirm("Grant it all the same?").await?, "not granted");
    Ok(())
}

/// The kind of credential file that the real `path` is. The workspace has its own rules.
pub fn outside_the_workspace(here: &Surroundings, path: &Path) -> anyhow::Result<Option<&'static Kind>> {
    let Some(kind) = credential_files::at(path, &here.owner_home) else { return Ok(None) };
    Ok((!is_in_workspace(here, path)?).then_some(kind))
}

/// `None` unless `path` is a credential file.
pub fn given_away(here: &Surroundings, path: &Path) -> anyhow::Result<Option<String>> {
    let name = path.to_string_lossy();
    Ok(outside_the_workspace(here, path)?.map(|kind| {
        format!(
            "{name} holds {}, which any command with this grant can read, print and send on; to give commands the \
             use of it and keep the file from them, run `{}`",
            kind.holds,
            kind.vault_command(&name)
        )
    }))
}

/// For a folder that has just been granted.
pub fn name_those_withheld(here: &Surroundings, folder: &Path, granted: &[&Path]) -> anyhow::Result<()> {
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

fn is_in_workspace(here: &Surroundings, path: &Path) -> anyhow::Result<bool> {
    Ok(here.workspace_context(None)?.workspace.is_some_and(|workspace| path.starts_with(workspace)))
}
