//! The real Claude Code and Codex, set up by `anima mcp install` and nothing else.

use habitat_api::tools::TOOLS;
use habitat_tests::{Owner, StoreKind, assert_has, assert_lacks};
use serde_json::{Value, json};

use super::peers::{MASKED, SECRET, owner_with_files, print_secret, run_agent};

fn call(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

fn is_offered(seen: &Value, tool: &str) -> bool {
    seen["tools"].as_array().unwrap().contains(&json!(tool))
}

/// Has the agent use Habitat's tools and then `own_calls`. Returns what its model saw, including their results.
#[track_caller]
fn work(owner: &Owner, agent: &str, own_calls: &[Value]) -> Value {
    let ours = [
        call("mcp__habitat__terminal_run", print_secret()),
        call("mcp__habitat__file_read", json!({ "path": "dot.png" })),
    ];
    let mut seen = run_agent(owner, agent, json!([&ours, own_calls].concat()));
    for tool in TOOLS {
        assert_eq!(
            is_offered(&seen, &format!("mcp__habitat__{}", tool.name)),
            tool.group != "vault",
            "{seen:#}"
        );
    }
    assert_lacks(seen.to_string(), SECRET);
    let results = seen["results"].as_array_mut().unwrap();
    let (masked, picture) = (results.remove(0).to_string(), results.remove(0).to_string());
    assert_has(&masked, MASKED);
    assert_lacks(&masked, "duration_ms");
    assert!(
        picture.contains(r#""type":"image""#) || picture.contains(r#""type":"input_image""#),
        "{picture}"
    );
    seen
}

#[test]
fn claude_code_uses_the_tools_and_enforce_takes_its_own_away() {
    let owner = owner_with_files();
    owner.write(owner.habitat.join("note"), "inside-the-home");
    owner.write("note", "inside-the-workspace");
    // The owner's settings allow everything, so only `--enforce` can stop the agent.
    owner.write(
        owner.home.join(".claude/settings.json"),
        r#"{"permissions": {"allow": ["Bash", "Read", "Grep"]}}"#,
    );
    let own_calls = [
        call("Bash", json!({ "command": "touch unjailed" })),
        call("Read", json!({ "file_path": owner.habitat.join("note") })),
        call("Read", json!({ "file_path": owner.workspace.join("note") })),
        call(
            "Grep",
            json!({ "pattern": "inside", "path": owner.home, "glob": "note", "output_mode": "content" }),
        ),
    ];

    owner.anima(&["mcp", "install", "claude"]).ok();
    let seen = work(&owner, "claude", &own_calls);
    assert!(is_offered(&seen, "Bash"));
    owner.shell("rm unjailed").ok();
    assert_has(seen["results"][1].to_string(), "inside-the-home");

    owner.anima(&["mcp", "install", "claude", "--enforce"]).ok();
    let seen = work(&owner, "claude", &own_calls);
    assert!(!is_offered(&seen, "Bash") && !owner.has("unjailed"));
    assert_has(seen["results"][1].to_string(), "denied");
    assert_lacks(seen.to_string(), "inside-the-home");
    assert_has(seen["results"][2].to_string(), "inside-the-workspace");
    assert_has(seen["results"][3].to_string(), "inside-the-workspace");
}

#[test]
fn enforce_keeps_the_owners_rules_for_commands_and_confines_claudes_file_tools() {
    let owner = owner_with_files();
    owner.write(owner.home.join(".ssh/id_ed25519"), "a-private-key");
    owner.write("api/.env", "KEY=a-private-key");
    owner.shell("git init -q").ok();
    let rules = json!({ "allow": ["Read", "Write"], "deny": ["Bash(touch denied:*)"] });
    owner.write(owner.home.join(".claude/settings.json"), json!({ "permissions": rules }).to_string());
    owner.write(".claude/settings.local.json", r#"{"permissions": {"ask": ["Bash(touch * asked)"]}}"#);
    owner.anima(&["mcp", "install", "claude", "--enforce"]).ok();
    let scripts = [
        "touch denied",
        "true && A=b env sh -c 'touch denied too'",
        "echo $(/usr/bin/touch a asked)",
        "touch denied-not",
    ];
    let commands =
        scripts.map(|script| call("mcp__habitat__terminal_run", json!({ "command": script, "shell": true })));
    let reads = [owner.home.join(".ssh/id_ed25519"), owner.workspace.join("api/.env")]
        .map(|path| call("Read", json!({ "file_path": path })));
    let planted = [".git/hooks/pre-commit", "sub/.envrc", "lefthook.yml", "../../.xinitrc"];
    let writes = planted
        .iter()
        .chain(&["notes.md"])
        .map(|path| call("Write", json!({ "file_path": owner.workspace.join(path), "content": "a" })));
    let seen = run_agent(&owner, "claude", commands.into_iter().chain(reads).chain(writes).collect());
    assert_eq!(owner.shell("ls").ok(), "api\ndenied-not\ndot.png\nnotes.md", "{seen:#}");
    assert!(!planted.iter().any(|path| owner.has(path)), "{seen:#}");
    assert_lacks(seen.to_string(), "a-private-key");
}

#[test]
fn codex_uses_the_tools_and_enforce_takes_its_own_away() {
    let owner = owner_with_files();
    owner.write(owner.habitat.join("note"), "inside-the-home");
    let own_calls = [call("exec_command", json!({ "cmd": "cat ~/.anima/note" }))];

    owner.anima(&["mcp", "install", "codex"]).ok();
    let seen = work(&owner, "codex", &own_calls);
    assert!(is_offered(&seen, "view_image"));
    assert_has(seen["results"][0].to_string(), "inside-the-home");

    owner.anima(&["mcp", "install", "codex", "--enforce"]).ok();
    let seen = work(&owner, "codex", &own_calls);
    assert!(!is_offered(&seen, "exec_command") && !is_offered(&seen, "view_image"));
    assert_has(seen["results"][0].to_string(), "unsupported");
}

#[test]
fn the_agents_find_their_settings_and_habitats_home_in_other_places() {
    // The other store would be named in the usual home.
    let mut owner = Owner::on(StoreKind::Sqlite);
    owner.habitat = owner.home.join("other habitat");
    for (variable, folder) in
        [("FREEANIMA_HOME", "other habitat"), ("CLAUDE_CONFIG_DIR", "a"), ("CODEX_HOME", "b")]
    {
        owner.set_env(variable, owner.home.join(folder).display().to_string());
    }
    owner.serve();
    owner.add_secret("demo", SECRET);
    owner.write(owner.home.join("data/note"), "in-a-safe-root");
    owner.set_env("FREEANIMA_READ_SAFE_ROOT", owner.home.join("data").display().to_string());
    let read = json!({ "path": owner.home.join("data/note") });
    let calls =
        json!([call("mcp__habitat__terminal_run", print_secret()), call("mcp__habitat__file_read", read)]);
    for agent in ["claude", "codex"] {
        owner.anima(&["mcp", "install", agent]).ok();
        let results = run_agent(&owner, agent, calls.clone())["results"].to_string();
        assert_has(&results, MASKED);
        assert_has(&results, "in-a-safe-root");
    }
    for default in [".anima", ".claude.json", ".claude/settings.json", ".codex"] {
        assert!(!owner.has(owner.home.join(default)), "{default}");
    }
}
