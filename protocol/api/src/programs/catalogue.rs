//! To add a program, add an entry here and its name to the tests in `tests/e2e/workers/`.

use super::Launch::{Arguments, Variable};
use super::When::{Always, Bypass, Job, JobWithoutBypass, Server, Session};
use super::{
    Billing, COMMAND_PREFIX, CommandHook, DefaultSetting, Entry, Events, LOGIN_FOLDER, Login,
    PROGRAMS_FOLDER, State,
};
use crate::Access::{Read, Write};

// Each value is joined to its flag, since some flags would take the owner's arguments for more values.
#[rustfmt::skip]
pub const PROGRAMS: &[Entry] = &[
    Entry {
        name: "claude",
        title: "Claude Code",
        hosts: &["api.anthropic.com", "claude.ai", "claude.com", "platform.claude.com"],
        login: Login { file: ".credentials.json", link: None, arguments: &["auth", "login"], port: None },
        billing: Billing {
            is_variable: changes_claudes_account,
            keys: &["apiKeyHelper", "AuthRefresh", "CredentialExport", "forceLogin"],
            owners_keys: &[],
            files: &[".claude/settings.json", ".claude/settings.local.json"],
        },
        owners_folder: &["$CLAUDE_CONFIG_DIR", "~/.claude"],
        carried: &[
            "*.md", "settings.json", "keybindings.json", "agents", "commands", "hooks", "output-styles", "rules", "scripts",
            "skills", "themes", "workflows", "plugins/installed_plugins.json", "plugins/known_marketplaces.json",
        ],
        defaults: &[
            // Its own default has a model judge each command, and sets the rule that allows them aside.
            DefaultSetting { file: "settings.json", keys: &["permissions", "defaultMode"], value: r#""acceptEdits""#, unless: &[] },
            DefaultSetting { file: ".claude.json", keys: &["hasSeenAutoDefaultNudge"], value: "true", unless: &[] },
            DefaultSetting { file: ".claude.json", keys: &["hasCompletedOnboarding"], value: "true", unless: &[] },
            DefaultSetting {
                file: ".claude.json", keys: &["projects", "$WORKSPACE", "hasTrustDialogAccepted"], value: "true",
                unless: &[(".claude/settings.json", RUNS_IN_CLAUDE), (".claude/settings.local.json", RUNS_IN_CLAUDE)],
            },
        ],
        state: Some(State {
            name: ".claude.json",
            owners: &["$CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"],
            carried: &[
                &["mcpServers"], &["theme"], &["editorMode"], &["projects", "$WORKSPACE", "mcpServers"],
                &["projects", "$WORKSPACE", "disabledMcpServers"], &["projects", "$WORKSPACE", "enabledMcpjsonServers"],
                &["projects", "$WORKSPACE", "disabledMcpjsonServers"], &["projects", "$WORKSPACE", "hasTrustDialogAccepted"],
            ],
            by_workspace: &["projects", "githubRepoPaths"],
        }),
        installed: &["local"],
        shown: &["hooks", "scripts", "skills", "plugins/cache", "plugins/marketplaces"],
        instructions: &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md"],
        for_commands: &[
            ("hooks", Read), ("plans", Read), ("plugins", Read), ("projects", Read), ("scripts", Read), ("session-env", Write),
            ("shell-snapshots", Read), ("skills", Read),
        ],
        conversations: &["projects/*"],
        commands: CommandHook::Prefix,
        loads: &[".claude/settings*.json", ".mcp.json"],
        private_variables: &["CLAUDE_CODE_MESSAGING_"],
        resume_hint: "claude --resume ",
        events: Some(Events::ClaudeCode),
        command_line: &[
            (Always, Variable("CLAUDE_CONFIG_DIR", PROGRAMS_FOLDER)),
            (Always, Variable("CLAUDE_SECURESTORAGE_CONFIG_DIR", LOGIN_FOLDER)),
            (Always, Variable("CLAUDE_CODE_SHELL_PREFIX", COMMAND_PREFIX)),
            // Updates and reports would only be denied.
            (Always, Variable("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")),
            (Always, Arguments(&["--model=$MODEL"])),
            // Its file tools run in its own jail, beside the login and the settings that could move its commands there.
            (Always, Arguments(&[
                "--disallowedTools=Read(//.habitat/login/**),Edit(//.habitat/login/**),Read(//.habitat/worker/.claude.json*),\
                 Read(//.habitat/worker/backups/**),Edit(//.habitat/worker/.claude.json),Edit(//.habitat/worker/settings*.json)",
            ])),
            (Server, Variable("ANTHROPIC_BASE_URL", "$URL")),
            // Without a token of its own, the server would be sent the login.
            (Server, Variable("ANTHROPIC_AUTH_TOKEN", "none")),
            (Bypass, Arguments(&["--dangerously-skip-permissions"])),
            (Session, Variable("CLAUDE_CODE_PLUGIN_SEED_DIR", "$OWNERS_FOLDER/plugins")),
            (Session, Arguments(&[
                r#"--mcp-config={"mcpServers":{"habitat":{"command":"/.habitat/anima","args":["session-tools"],"alwaysLoad":true}}}"#,
                // The owner's `deny` and `ask` rules come before these.
                "--allowedTools=mcp__habitat,Bash,Edit,NotebookEdit,Read,Write",
                // Its own sandbox cannot start inside the jail.
                r#"--settings={"sandbox":{"enabled":false},"env":{"CLAUDE_CODE_SHELL_PREFIX":"/.habitat/command"},"hooks":{"PreToolUse":[{"matcher":"mcp__habitat__.*","hooks":[{"type":"command","command":"/.habitat/anima claude-rules"}]}]}}"#,
            ])),
            (Job, Arguments(&["--print", "--output-format=stream-json", "--verbose", "--permission-prompts=none"])),
            // Neither the workspace's settings count, nor those that an earlier worker may have written.
            (Job, Arguments(&["--setting-sources=", "--strict-mcp-config"])),
            (JobWithoutBypass, Arguments(&["--permission-mode=acceptEdits"])),
            (Job, Arguments(&["--max-turns=$MAX_TURNS"])),
            (Job, Arguments(&["--resume=$CONVERSATION"])),
        ],
    },
    Entry {
        name: "codex",
        title: "Codex",
        hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
        login: Login { file: "auth.json", link: Some("auth.json"), arguments: &["login"], port: Some(1455) },
        billing: Billing {
            is_variable: |name| starts_with_any(name, &["OPENAI_", "CODEX_ACCESS_TOKEN", "CODEX_API_KEY"]),
            keys: &["chatgpt_base_url", "forced_chatgpt_workspace_id", "forced_login_method", "model_provider", "openai_base_url"],
            owners_keys: &["profile"],
            files: &[".codex/config.toml"],
        },
        owners_folder: &["$CODEX_HOME", "~/.codex"],
        carried: &["*.md", "config.toml", "*.config.toml", "hooks.json", "agents", "hooks", "prompts", "rules", "skills"],
        defaults: &[DefaultSetting {
            file: "config.toml", keys: &["projects", "$WORKSPACE", "trust_level"], value: r#""trusted""#,
            unless: &[(".codex", &[])],
        }],
        state: None,
        installed: &["packages/standalone"],
        shown: &["hooks", "skills", "~/.agents/skills"],
        instructions: &["AGENTS.md", "AGENTS.override.md"],
        for_commands: &[("hooks", Read), ("skills", Read)],
        conversations: &["sessions/*/*/*/*", "archived_sessions/*"],
        commands: CommandHook::Shells,
        loads: &[".codex/**"],
        private_variables: &[],
        resume_hint: "codex resume ",
        events: Some(Events::Codex),
        command_line: &[
            (Always, Variable("CODEX_HOME", PROGRAMS_FOLDER)),
            (Job, Arguments(&["exec", "--json", "--skip-git-repo-check", "--ignore-user-config"])),
            (Always, Arguments(&[
                // Its own sandbox cannot start inside the jail, and every command would then fail.
                r#"--config=sandbox_mode="danger-full-access""#,
                // A snapshot would bring one command's placeholders into the next.
                "--config=features.shell_snapshot=false",
                r#"--config=cli_auth_credentials_store="file""#,
                "--config=check_for_update_on_startup=false",
                "--config=analytics.enabled=false",
            ])),
            (Always, Arguments(&[r#"--config=model="$MODEL""#])),
            (Server, Arguments(&[
                r#"--config=model_providers.habitat={name="habitat",base_url="$URL",wire_api="responses"}"#,
                r#"--config=model_provider="habitat""#,
            ])),
            (Bypass, Arguments(&["--dangerously-bypass-approvals-and-sandbox"])),
            (Session, Arguments(&[
                // A daemon would serve sessions of other workspaces from this jail.
                "--no-daemon",
                // The time is longer than a call over MCP takes before it goes on in the background.
                r#"--config=mcp_servers.habitat={command="/.habitat/anima",args=["session-tools"],default_tools_approval_mode="approve",tool_timeout_sec=120,omit_tools_from=["deferred"]}"#,
            ])),
            (Job, Arguments(&[r#"--config=approval_policy="never""#, "--config=features.plugins=false", "--config=features.apps=false"])),
            (Job, Arguments(&["resume", "$CONVERSATION"])),
            (Job, Arguments(&["-"])),
        ],
    },
    Entry {
        name: "opencode",
        title: "opencode",
        hosts: &["opencode.ai", "models.dev", "api.anthropic.com", "api.openai.com", "auth.openai.com", "chatgpt.com"],
        login: Login {
            file: "auth.json", link: Some("$XDG_DATA_HOME/opencode/auth.json"), arguments: &["auth", "login"], port: Some(1455),
        },
        billing: Billing {
            is_variable: |name| starts_with_any(name, &["ANTHROPIC_", "OPENAI_", "OPENCODE_API_KEY", "OPENCODE_AUTH_"]),
            keys: &["apiKey"],
            owners_keys: &["baseURL", "shell"],
            files: &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
        },
        owners_folder: &["$OPENCODE_CONFIG_DIR", "$XDG_CONFIG_HOME/opencode", "~/.config/opencode"],
        carried: &[
            "*.md", "opencode.json*", "tui.json*", "agent", "agents", "command", "commands", "plugin", "plugins", "skill",
            "skills", "themes", "tool", "tools",
        ],
        defaults: &[DefaultSetting {
            file: "opencode.json", keys: &["permission"], value: r#"{"external_directory": {"*": "allow"}}"#, unless: &[],
        }],
        state: None,
        installed: &[],
        shown: &["skill", "skills", "~/.agents/skills"],
        instructions: &["AGENTS.md", "CLAUDE.md", "CONTEXT.md"],
        for_commands: &[("skill", Read), ("skills", Read)],
        conversations: &[],
        commands: CommandHook::Shells,
        loads: &[".opencode/**", "opencode.json*"],
        private_variables: &["OPENCODE_SERVER_"],
        resume_hint: "opencode -s ",
        events: None,
        command_line: &[
            (Always, Variable("OPENCODE_CONFIG_DIR", PROGRAMS_FOLDER)),
            (Always, Variable("OPENCODE_DB", "/.habitat/worker/opencode.db")),
            (Always, Variable("OPENCODE_DISABLE_AUTOUPDATE", "1")),
            (Always, Variable("OPENCODE_CONFIG_CONTENT", concat!("{", opencodes_settings!(), "}"))),
            (Always, Variable("OPENCODE_CONFIG_CONTENT", concat!(r#"{"model":"$MODEL","#, opencodes_settings!(), "}"))),
            (Server, Variable("OPENCODE_DISABLE_MODELS_FETCH", "1")),
            (Server, Variable("OPENCODE_CONFIG_CONTENT", concat!(
                r#"{"model":"habitat/default","small_model":"habitat/default","provider":{"habitat":{"#,
                r#""npm":"@ai-sdk/openai-compatible","options":{"baseURL":"$URL"},"models":{"default":{"id":"$MODEL"}}}},"#,
                opencodes_settings!(), "}",
            ))),
        ],
    },
];

/// These settings can run code in Claude Code's own jail. Where a workspace has one, it asks whether to trust that.
const RUNS_IN_CLAUDE: &[&str] =
    &["env", "fileSuggestion", "otelHeadersHelper", "statusLine", "subagentStatusLine"];

/// Its file tools run in its own jail, so they are kept from the login by its own rules.
macro_rules! opencodes_settings {
    () => {
        concat!(
            r#""mcp":{"habitat":{"type":"local","command":["/.habitat/anima","session-tools"],"timeout":120000}},"#,
            r#""permission":{"external_directory":{"/.habitat/login/*":"deny","*/share/opencode/*":"deny"}}"#,
        )
    };
}
use opencodes_settings;

fn starts_with_any(name: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|start| name.starts_with(start))
}

/// Matches by the form of the name, because new releases add providers and ways to sign in.
fn changes_claudes_account(variable: &str) -> bool {
    const NO_PROVIDERS: [&str; 3] = ["COWORK_PLUGINS", "NATIVE_FILE_SEARCH", "POWERSHELL_TOOL"];
    const ACCOUNT_WORDS: [&str; 8] = [
        "_API_KEY_",
        "_AUTH_",
        "_BASE_URL_",
        "_CREDS_",
        "_GATEWAY_",
        "_OAUTH_",
        "_PROVIDER_",
        "_TOKEN_FILE_",
    ];
    if let Some(switch) = variable.strip_prefix("CLAUDE_CODE_USE_") {
        return !NO_PROVIDERS.contains(&switch);
    }
    let words = format!("{variable}_");
    let names_an_account =
        variable.ends_with("_TOKEN") || ACCOUNT_WORDS.iter().any(|word| words.contains(word));
    match variable.split_once('_') {
        Some(("ANTHROPIC", _)) => names_an_account || !words.contains("_MODEL_"),
        Some(("CLAUDE", _)) => names_an_account,
        _ => false,
    }
}
