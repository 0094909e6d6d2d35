//! A hook for Claude Code. Its `Bash(…)` rules do not apply to MCP tools, so this holds `terminal_run` to the ones
//! that deny and ask.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use anyhow::Context;
use habitat_policy::destructive::{Places, commands_in};
use habitat_tool_runner::guard::pattern;
use serde_json::{Value, json};

use crate::print;

const TOOL: &str = "mcp__habitat__terminal_run";
const MANAGED: &str = "/etc/claude-code/managed-settings.json";
/// With this status Claude Code does not make the call. With any other it does.
const BLOCKS: u8 = 2;

pub fn run() -> ExitCode {
    let answer = || {
        let call = habitat_api::json::parse(io::read_to_string(io::stdin())?.as_bytes())?;
        let Some((decision, rule)) = decide(&call)? else { return anyhow::Ok(()) };
        print::json_line(&json!({ "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": format!("The owner's settings have {rule} under `{decision}`."),
        }}))
    };
    answer().inspect_err(|error| print::notice(format_args!("{error:#}"))).map_or(BLOCKS, |()| 0).into()
}

fn decide(call: &Value) -> anyhow::Result<Option<(&'static str, String)>> {
    let Some(script) = call["tool_input"]["command"].as_str().filter(|_| call["tool_name"] == TOOL) else {
        return Ok(None);
    };
    let home = env::home_dir().context("HOME is not set")?;
    let project =
        env::var_os("CLAUDE_PROJECT_DIR").map_or_else(env::current_dir, |folder| Ok(folder.into()))?;
    let own = env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| home.join(".claude"), PathBuf::from);
    let files = [
        MANAGED.into(),
        own.join("settings.json"),
        project.join(".claude/settings.json"),
        project.join(".claude/settings.local.json"),
    ];
    let settings = files.iter().map(|file| read(file)).collect::<Result<Vec<_>, _>>()?;
    let places = Places { owner_home: &home, habitat_home: &home.join(".anima"), workdir: &project };
    let mut commands = commands_in(script, &places).context("the command is nested too deeply to check")?;
    commands.push(script.trim().to_owned());
    Ok(["deny", "ask"].into_iter().find_map(|list| {
        let rules = settings.iter().filter_map(|settings| settings["permissions"][list].as_array()).flatten();
        // `--enforce` denies the whole shell, so that Habitat's tool is used in its place.
        let mut rules = rules
            .filter_map(Value::as_str)
            .filter(|rule| list == "ask" || !["Bash", "Bash(*)"].contains(rule));
        rules
            .find(|rule| commands.iter().any(|command| covers(rule, command)))
            .map(|rule| (list, rule.to_owned()))
    }))
}

fn read(file: &Path) -> anyhow::Result<Value> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read the rules in {}", file.display()))?,
    };
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(Value::Null),
        text => habitat_api::json::parse(text.as_bytes())
            .with_context(|| format!("{} is not JSON", file.display())),
    }
}

/// A rule that ends in ` *` or `:*` also covers the command without arguments.
fn covers(rule: &str, command: &str) -> bool {
    let Some(glob) = rule.strip_prefix("Bash(").and_then(|rest| rest.strip_suffix(')')) else {
        return rule == "Bash";
    };
    let matches = |glob: &str| pattern::matches(glob, command.as_bytes());
    match glob.strip_suffix(":*").or(glob.strip_suffix(" *")) {
        Some(start) => matches(start) || matches(&format!("{start} *")),
        None => matches(glob),
    }
}
