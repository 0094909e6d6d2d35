//! Claude Code keeps its servers in `.claude.json` and its permissions in `settings.json`.

use std::path::Path;

use super::{Plan, SERVER, Setup, folder_from, json, literal_glob};

/// Claude Code's tools that run arbitrary commands.
const SHELLS: [&str; 3] = ["Bash", "Monitor", "PowerShell"];

pub fn plan(setup: &Setup) -> anyhow::Result<Plan> {
    let (servers, permissions) = match folder_from("CLAUDE_CONFIG_DIR") {
        Some(folder) => (folder.join(".claude.json"), folder.join("settings.json")),
        None => (setup.owner_home.join(".claude.json"), setup.owner_home.join(".claude/settings.json")),
    };
    let denials = setup.enforce.then(|| denials(setup.home, [&servers, &permissions])).transpose()?;
    let servers = json::edit(servers, |settings| {
        // Otherwise the model has to search for these tools, and reaches for its own first.
        json::register(settings, setup)?.entry("alwaysLoad").or_insert(true.into());
        Ok(())
    })?;
    let permissions = json::edit(permissions, |settings| {
        json::add_rules(settings, "allow", &[format!("mcp__{SERVER}")])?;
        denials.map_or(Ok(()), |denials| json::add_rules(settings, "deny", &denials))
    })?;
    Ok(Plan {
        title: "Claude Code",
        edits: vec![servers, permissions],
        unattended: "It will use them without asking.",
        switched_off: "its own shell, its reads and edits of Habitat's home, and its edits of these settings.",
        left_on: "its other file and web tools, its hooks and its other MCP servers. They run as you, under \
                  Claude Code's permission rules alone, and a file that it writes can run later.",
    })
}

/// In a rule, `//` starts an absolute path, and `Edit` stands for every tool that writes.
fn denials(home: &Path, settings_files: [&Path; 2]) -> anyhow::Result<Vec<String>> {
    let home = literal_glob(home)?;
    let mut rules = SHELLS.map(String::from).to_vec();
    rules.extend([format!("Read(/{home}/**)"), format!("Edit(/{home}/**)")]);
    for file in settings_files {
        rules.push(format!("Edit(/{})", literal_glob(file)?));
    }
    Ok(rules)
}
