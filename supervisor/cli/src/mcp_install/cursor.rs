//! Cursor's editor and CLI share `mcp.json`. Only the CLI has rules that deny, in `cli-config.json`.

use std::path::PathBuf;

use super::settings_file::Edit;
use super::{Plan, SERVER, Setup, folder_from, json, literal_glob};

/// The editor starts servers in the owner's home, which cannot be a workspace. So the workspace is named
/// explicitly.
pub const WORKSPACE: &str = "${workspaceFolder}";

pub fn plan(setup: &Setup) -> anyhow::Result<Plan> {
    let [servers, permissions] = files(setup);
    let denials = if setup.enforce { denials(setup)? } else { Vec::new() };
    let args = [&setup.args[..], &["--workspace", WORKSPACE]].concat();
    let setup = Setup { args, ..*setup };
    let servers = json::edit(servers, |settings| json::register(settings, &setup).map(drop))?;
    let permissions = json::edit(permissions, |settings| {
        settings.entry("version").or_insert(1.into());
        json::add_rules(settings, "allow", &[format!("Mcp({SERVER}:*)")])?;
        json::add_denials(settings, &denials)
    })?;
    Ok(Plan {
        title: "Cursor",
        edits: vec![servers, permissions],
        // A list in the editor's `permissions.json` would replace the one that the owner keeps in its settings.
        unattended: "Its CLI will use them without asking; for the editor, add habitat:* to its MCP allowlist.",
        switched_off: "in Cursor's CLI, its own shell and its reads and writes of Habitat's home.",
        left_on: "the editor's own terminal and file tools, which no settings file can switch off, so they can \
                  still read the vault's key; the CLI's other file tools; hooks and other MCP servers.",
    })
}

/// The CLI needs `version` and both lists of rules, so those stay.
pub fn undo(setup: &Setup) -> anyhow::Result<Vec<Edit>> {
    let [servers, permissions] = files(setup);
    let permissions = json::edit(permissions, |settings| {
        let has_rules = settings.contains_key("permissions");
        json::remove_rules(settings, "allow", &[format!("Mcp({SERVER}:*)")]);
        json::remove_denials(settings, &denials(setup).unwrap_or_default());
        ["allow", "deny"]
            .iter()
            .filter(|_| has_rules)
            .try_for_each(|list| json::add_rules(settings, list, &[]))
    })?;
    Ok(vec![json::edit(servers, json::unregister)?, permissions])
}

fn files(setup: &Setup) -> [PathBuf; 2] {
    let folder = setup.owner_home.join(".cursor");
    let cli_folder = folder_from("CURSOR_CONFIG_DIR")
        .or_else(|| folder_from("XDG_CONFIG_HOME").map(|base| base.join("cursor")))
        .unwrap_or_else(|| folder.clone());
    [folder.join("mcp.json"), cli_folder.join("cli-config.json")]
}

fn denials(setup: &Setup) -> anyhow::Result<Vec<String>> {
    let home = literal_glob(setup.home)?;
    Ok(vec!["Shell(*)".to_owned(), format!("Read({home}/**)"), format!("Write({home}/**)")])
}
