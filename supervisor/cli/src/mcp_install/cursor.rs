//! Cursor's editor and CLI share `mcp.json`. Only the CLI has rules that deny, in `cli-config.json`.

use super::{Plan, SERVER, Setup, folder_from, json, literal_glob};

/// The editor starts servers in the owner's home, which cannot be a workspace. So the workspace is named
/// explicitly.
pub const WORKSPACE: &str = "${workspaceFolder}";

pub fn plan(setup: &Setup) -> anyhow::Result<Plan> {
    let folder = setup.owner_home.join(".cursor");
    let cli_folder = folder_from("CURSOR_CONFIG_DIR")
        .or_else(|| folder_from("XDG_CONFIG_HOME").map(|base| base.join("cursor")))
        .unwrap_or_else(|| folder.clone());
    let mut denials = Vec::new();
    if setup.enforce {
        let home = literal_glob(setup.home)?;
        denials = vec!["Shell(*)".to_owned(), format!("Read({home}/**)"), format!("Write({home}/**)")];
    }
    let args = [&setup.args[..], &["--workspace", WORKSPACE]].concat();
    let setup = Setup { args, ..*setup };
    let servers = json::edit(folder.join("mcp.json"), |settings| json::register(settings, &setup).map(drop))?;
    let permissions = json::edit(cli_folder.join("cli-config.json"), |settings| {
        settings.entry("version").or_insert(1.into());
        json::add_rules(settings, "allow", &[format!("Mcp({SERVER}:*)")])?;
        json::add_rules(settings, "deny", &denials)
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
