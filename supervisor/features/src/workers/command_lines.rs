//! Each program's own flags and variables.

use habitat_api::{AgentTools, Program};
use habitat_policy::profiles::WorkerSettings;
use serde_json::json;

use super::Purpose;

/// Longer than a call over MCP may take before it goes on in the background.
const TOOL_SECONDS: u32 = 120;

pub fn of(program: Program, purpose: &Purpose<'_>, settings: &WorkerSettings) -> Vec<String> {
    match program {
        Program::Claude => claude(purpose, settings),
        Program::Codex => codex(purpose, settings),
    }
}

pub fn variables(program: Program, settings: &WorkerSettings) -> Vec<(String, String)> {
    if program == Program::Codex {
        return Vec::new();
    }
    // Updates and reports would only be denied.
    let mut variables = vec![("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")];
    if let Some(server) = &settings.server {
        // Without a token of its own, the server would be sent the login.
        variables.extend([("ANTHROPIC_BASE_URL", server.url.as_str()), ("ANTHROPIC_AUTH_TOKEN", "none")]);
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Each value is joined to its flag, since some flags would take the owner's arguments for more values.
fn claude(purpose: &Purpose<'_>, settings: &WorkerSettings) -> Vec<String> {
    let mut argv = words("claude");
    match purpose {
        Purpose::Job { conversation } => {
            argv.extend(words("--print --output-format=stream-json --verbose --permission-prompts=none"));
            // Neither the workspace's settings count, nor those that an earlier worker may have written.
            argv.extend(words("--setting-sources= --strict-mcp-config"));
            let mode = if settings.bypasses() {
                "--dangerously-skip-permissions"
            } else {
                "--permission-mode=acceptEdits"
            };
            argv.push(mode.to_owned());
            argv.extend(settings.max_turns.map(|most| format!("--max-turns={most}")));
            argv.extend(conversation.map(|id| format!("--resume={id}")));
        }
        Purpose::Session { tools: AgentTools { command, arguments }, .. } => {
            let servers = json!({ "mcpServers": { "habitat": { "command": command, "args": arguments } } });
            argv.extend([format!("--mcp-config={servers}"), "--allowedTools=mcp__habitat".to_owned()]);
            argv.extend(settings.bypasses().then(|| "--dangerously-skip-permissions".to_owned()));
        }
    }
    argv.extend(settings.model.iter().map(|model| format!("--model={model}")));
    argv
}

/// A JSON string or list is the same in TOML.
fn codex(purpose: &Purpose<'_>, settings: &WorkerSettings) -> Vec<String> {
    // Its own sandbox cannot start inside the jail, and every command would then fail.
    let mut config = words(
        r#"sandbox_mode="danger-full-access" check_for_update_on_startup=false analytics.enabled=false"#,
    );
    config.extend(settings.model.iter().map(|model| format!("model={}", json!(model))));
    if let Some(server) = &settings.server {
        let url = json!(server.url);
        config.push(format!(
            r#"model_providers.habitat={{name="habitat",base_url={url},wire_api="responses"}}"#
        ));
        config.push(r#"model_provider="habitat""#.to_owned());
    }
    let (mut argv, mut last) = (words("codex"), Vec::new());
    match purpose {
        Purpose::Job { conversation } => {
            argv.extend(words("exec --json --skip-git-repo-check --ignore-user-config"));
            config.extend(words(r#"approval_policy="never" features.plugins=false features.apps=false"#));
            last.extend(conversation.iter().flat_map(|id| ["resume".to_owned(), (*id).to_owned()]));
            last.push("-".to_owned());
        }
        Purpose::Session { tools: AgentTools { command, arguments }, .. } => {
            // A daemon would serve sessions of other workspaces from this jail.
            argv.push("--no-daemon".to_owned());
            config.push(format!(
                r#"mcp_servers.habitat={{command={},args={},default_tools_approval_mode="approve",tool_timeout_sec={TOOL_SECONDS}}}"#,
                json!(command),
                json!(arguments)
            ));
        }
    }
    argv.extend(settings.bypasses().then(|| "--dangerously-bypass-approvals-and-sandbox".to_owned()));
    argv.extend(config.into_iter().flat_map(|setting| ["--config".to_owned(), setting]).chain(last));
    argv
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}
