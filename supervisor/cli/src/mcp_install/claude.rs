//! Claude Code keeps its servers in `.claude.json` and its permissions in `settings.json`.

use std::path::PathBuf;

use anyhow::Context;
use habitat_tool_runner::credential_files;
use habitat_tool_runner::guard::files_that_run_later;
use habitat_tool_runner::guard::secrets::catalogue::SecretKind;
use serde_json::{Value, json};

use super::settings_file::Edit;
use super::{Plan, SERVER, Setup, folder_from, json, literal_glob};

/// Claude Code's tools that run arbitrary commands.
const SHELLS: [&str; 3] = ["Bash", "Monitor", "PowerShell"];
/// What runs later in the owner's home. Claude Code's memory and plans are in `.claude` too, and must stay writable.
const IN_HOME: &str = ".*rc .*profile .bash_* .zshenv .zlogin .gitconfig .ssh/** .config/** .local/** .cargo/** bin/** \
                       .codex/** .cursor/** .claude/hooks/** .claude/plugins/** .claude/scripts/**";
const IN_REPOSITORIES: [&str; 4] = [".git", ".git/**", ".husky/**", ".githooks/**"];
const HOOK: &str = " claude-rules";

pub fn plan(setup: &Setup) -> anyhow::Result<Plan> {
    let [servers, permissions] = files(setup);
    let denials = setup.enforce.then(|| denials(setup)).transpose()?;
    let servers = json::edit(servers, |settings| {
        // Otherwise the model has to search for these tools, and reaches for its own first.
        json::register(settings, setup)?.entry("alwaysLoad").or_insert(true.into());
        Ok(())
    })?;
    let permissions = json::edit(permissions, |settings| {
        json::add_rules(settings, "allow", &[format!("mcp__{SERVER}")])?;
        denials.map_or(Ok(()), |denials| json::add_denials(settings, &denials))?;
        add_hook(settings, setup)
    })?;
    Ok(Plan {
        title: "Claude Code",
        edits: vec![servers, permissions],
        unattended: "It will use them without asking, unless one of your Bash(…) rules denies a command or asks about it.",
        switched_off: "its own shell, its reads of Habitat's home and of known credential files, and its edits of \
                       these settings and of files that run later.",
        left_on: "its other reads and edits, its web tools, its hooks and its other MCP servers. They run as you, under \
                  Claude Code's permission rules alone.",
    })
}

pub fn undo(setup: &Setup) -> anyhow::Result<Vec<Edit>> {
    let [servers, permissions] = files(setup);
    let permissions = json::edit(permissions, |settings| {
        json::remove_rules(settings, "allow", &[format!("mcp__{SERVER}")]);
        json::remove_denials(settings, &denials(setup).unwrap_or_default());
        json::remove_from(settings, &["hooks", "PreToolUse"], |hooks| {
            hooks.retain(|hook| !is_our_hook(hook))
        });
        Ok(())
    })?;
    Ok(vec![json::edit(servers, json::unregister)?, permissions])
}

fn files(setup: &Setup) -> [PathBuf; 2] {
    match folder_from("CLAUDE_CONFIG_DIR") {
        Some(folder) => [folder.join(".claude.json"), folder.join("settings.json")],
        None => [setup.owner_home.join(".claude.json"), setup.owner_home.join(".claude/settings.json")],
    }
}

fn add_hook(settings: &mut json::Object, setup: &Setup) -> anyhow::Result<()> {
    let command = format!("{}{HOOK}", shlex::try_quote(setup.command)?);
    let ours = json!({ "matcher": format!("mcp__{SERVER}__terminal_run"), "hooks": [{ "type": "command", "command": command }] });
    let hooks = json::object(settings, "hooks")?.entry("PreToolUse").or_insert(json!([]));
    let hooks = hooks.as_array_mut().context("`hooks.PreToolUse` is not a list")?;
    match hooks.iter_mut().find(|hook| is_our_hook(hook)) {
        Some(earlier) => *earlier = ours,
        None => hooks.push(ours),
    }
    Ok(())
}

fn is_our_hook(hook: &Value) -> bool {
    let only = hook["hooks"].as_array().filter(|hooks| hooks.len() == 1);
    only.and_then(|hooks| hooks[0]["command"].as_str()).is_some_and(|command| command.ends_with(HOOK))
}

/// In a rule, `//` starts an absolute path, and `Edit` stands for every tool that writes.
fn denials(setup: &Setup) -> anyhow::Result<Vec<String>> {
    let (habitat, home) = (literal_glob(setup.home)?, literal_glob(setup.owner_home)?);
    let mut rules = SHELLS.map(String::from).to_vec();
    rules.extend([format!("Read(/{habitat}/**)"), format!("Edit(/{habitat}/**)")]);
    for file in files(setup) {
        rules.push(format!("Edit(/{})", literal_glob(&file)?));
    }
    let whole = |path: &str| if path.ends_with('/') { format!("{path}**") } else { path.to_owned() };
    rules.extend(credential_files::usual_paths().map(|path| format!("Read(/{home}/{})", whole(path))));
    let secret_files = [SecretKind::Variables, SecretKind::Script, SecretKind::Credential]
        .into_iter()
        .flat_map(SecretKind::names);
    rules.extend(secret_files.map(|name| format!("Read(//**/{name})")));
    rules.extend(IN_HOME.split_whitespace().map(|path| format!("Edit(/{home}/{path})")));
    rules.extend(
        IN_REPOSITORIES.into_iter().chain(files_that_run_later()).map(|path| format!("Edit(//**/{path})")),
    );
    Ok(rules)
}
