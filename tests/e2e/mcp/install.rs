//! What `anima mcp install` does to files that are not ours.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

fn install(owner: &Owner, arguments: &[&str]) -> String {
    owner.anima(&[&["mcp", "install"], arguments].concat()).ok()
}

fn json_at(owner: &Owner, path: &str) -> Value {
    serde_json::from_str(&owner.read(owner.home.join(path))).unwrap()
}

#[test]
fn json_settings_keep_their_order_values_indent_mode_and_link() {
    let owner = Owner::new();
    let kept = "{\n\t\"zeta\": 0.30000000000000004,\n\t\"mcpServers\": {\n\t\t\"other\": {\n\t\t\t\"command\": \"x\"\n\t\t}";
    owner.write(owner.home.join("dotfiles/claude.json"), format!("{kept}\n\t}},\n\t\"alpha\": 1\n}}\n"));
    owner.write(
        owner.home.join(".claude/settings.json"),
        r#"{"permissions": {"deny": ["WebFetch", "Bash"]}}"#,
    );
    owner.shell("cd; chmod 640 dotfiles/claude.json; ln -s dotfiles/claude.json .claude.json").ok();

    assert_has(install(&owner, &["claude", "--enforce", "--profile", "ci"]), "Updated");
    let text = owner.read(owner.home.join("dotfiles/claude.json"));
    assert!(text.starts_with(kept) && text.ends_with("\t\"alpha\": 1\n}\n"), "{text}");
    assert_eq!(
        owner.shell("cd; stat -c %F .claude.json; stat -c '%n %a' dotfiles/*").ok(),
        "symbolic link\ndotfiles/claude.json 640"
    );
    let server = &json_at(&owner, ".claude.json")["mcpServers"]["habitat"];
    assert_eq!(server["command"], json!(owner.top.join("bin/anima")));
    assert_eq!(json!([server["args"], server["env"]]), json!([["mcp", "--profile", "ci"], {}]));
    let denied = json_at(&owner, ".claude/settings.json")["permissions"]["deny"].to_string();
    assert!(denied.starts_with(r#"["WebFetch","Bash","Bash","Monitor""#), "{denied}");

    assert_lacks(install(&owner, &["claude", "--enforce", "--profile", "ci"]), "Updated");
}

#[test]
fn toml_settings_keep_their_comments() {
    let owner = Owner::new();
    let path = owner.home.join(".codex/config.toml");
    let before = "# Mine.\nmodel = 'x'  # for now\n\n[features]\n# Handy.\nshell_tool = true # so far\n";
    owner.write(&path, before);
    install(&owner, &["codex"]);
    assert!(owner.read(&path).starts_with(before));
    install(&owner, &["codex", "--enforce"]);
    assert_has(owner.read(&path), "# Handy.\nshell_tool = false # so far # set by anima mcp install\n");
    assert_lacks(install(&owner, &["codex", "--enforce"]), "Updated");
}

#[test]
fn a_file_that_is_not_understood_stops_everything_and_is_not_quoted() {
    for (client, file, text, cause) in [
        ("claude", ".claude/settings.json", "{\n\"key\": canary}", "line 2"),
        ("claude", ".claude/settings.json", r#"{"permissions": {"allow": "canary"}}"#, "permissions.allow"),
        ("claude", ".claude.json", r#"{"mcpServers": {"habitat": {"url": "canary"}}}"#, "with a URL"),
        ("cursor", ".cursor/cli-config.json", r#"["canary"]"#, "not a JSON object"),
        ("codex", ".codex/config.toml", "a = 1\nkey = \"canary", "line 2"),
        ("codex", ".codex/config.toml", "mcp_servers = 'canary'", "not a table"),
    ] {
        let owner = Owner::new();
        owner.write(owner.home.join(file), text);
        let files = || owner.shell("find ~ -type f -exec sha256sum {} +").ok();
        let before = files();
        let message = owner.anima(&["mcp", "install", client]).fails(1);
        assert_has(&message, file);
        assert_has(&message, cause);
        assert_lacks(&message, "canary");
        assert_eq!(files(), before);
        owner.write(owner.home.join(file), "");
        install(&owner, &[client]);
    }
}

#[test]
fn cursor_gets_private_files_and_the_owner_is_told_what_is_not_confined() {
    let owner = Owner::new();
    let said = install(&owner, &["cursor"]);
    assert_has(&said, "can read the vault's key");
    assert_has(&said, "--enforce");
    assert_eq!(
        json_at(&owner, ".cursor/cli-config.json")["permissions"],
        json!({ "allow": ["Mcp(habitat:*)"], "deny": [] })
    );
    let args = &json_at(&owner, ".cursor/mcp.json")["mcpServers"]["habitat"]["args"];
    assert_eq!(*args, json!(["mcp", "--workspace", "${workspaceFolder}"]));
    assert_eq!(owner.shell("stat -c %a ~/.cursor/*").ok(), "600\n600");

    assert_has(install(&owner, &["cursor", "--enforce"]), "Not confined: the editor's own terminal");
    let denied = &json_at(&owner, ".cursor/cli-config.json")["permissions"]["deny"];
    assert_eq!(
        json!([denied[0], denied[1]]),
        json!(["Shell(*)", format!("Read({}/**)", owner.habitat.display())])
    );
}

#[test]
fn a_program_that_an_agent_could_replace_is_warned_of() {
    let owner = Owner::new();
    assert_lacks(install(&owner, &["codex"]), "Warning");
    assert_has(
        owner.shell("mkdir .git; cp \"$(command -v anima)\" .; ./anima mcp install codex").ok(),
        "can replace",
    );
}

#[test]
fn enforce_refuses_a_home_that_a_rule_cannot_name() {
    let mut owner = Owner::new();
    owner.set_env("FREEANIMA_HOME", owner.home.join("habitat[1]").display().to_string());
    assert_has(owner.anima(&["mcp", "install", "claude", "--enforce"]).fails(1), "cannot name");
    install(&owner, &["claude"]);
    let env = &json_at(&owner, ".claude.json")["mcpServers"]["habitat"]["env"];
    assert_eq!(env["FREEANIMA_HOME"], json!(owner.home.join("habitat[1]")));
}

#[test]
fn uninstall_takes_back_what_install_has_done_and_nothing_else() {
    let owner = Owner::new();
    let pretty = |value: Value| format!("{value:#}\n");
    let hook = json!({ "matcher": "Bash", "hooks": [{ "type": "command", "command": "mine" }] });
    let files = [
        (".claude.json", pretty(json!({ "theme": "dark", "mcpServers": { "other": { "command": "x" } } }))),
        (
            ".claude/settings.json",
            pretty(
                json!({ "permissions": { "deny": ["Bash", "Read(//**/.env)"] }, "hooks": { "PreToolUse": [hook] } }),
            ),
        ),
        (
            ".codex/config.toml",
            "# Mine.\nmodel = 'x'\n\n[features]\nshell_tool = true # so far\nview_image = false\n".to_owned(),
        ),
        (".cursor/mcp.json", pretty(json!({ "mcpServers": { "other": { "command": "x" } } }))),
        (
            ".cursor/cli-config.json",
            pretty(json!({ "version": 1, "permissions": { "allow": ["Shell(ls)"], "deny": ["Shell(*)"] } })),
        ),
    ];
    files.iter().for_each(|(path, text)| owner.write(owner.home.join(path), text));
    for client in ["claude", "codex", "cursor"] {
        let uninstall = || owner.anima(&["mcp", "uninstall", client]).ok();
        assert_lacks(uninstall(), "Updated");
        install(&owner, &[client]);
        install(&owner, &[client, "--enforce"]);
        install(&owner, &[client, "--enforce"]);
        assert_has(uninstall(), "Updated");
        files.iter().for_each(|(path, text)| assert_eq!(owner.read(owner.home.join(path)), *text));
    }
}

#[test]
fn uninstall_gives_imported_servers_back() {
    let owner = Owner::new();
    let servers =
        json!({ "mcpServers": { "notes": { "command": "a", "env": { "KEY": "pasted-key-c07e" } } } });
    let path = owner.home.join(".claude.json");
    owner.write(&path, servers.to_string());
    owner.add_secret("mine", "another-value");
    owner.anima(&["mcp", "import", path.to_str().unwrap()]).ok();
    owner.anima(&["mcp", "uninstall", "cursor"]).ok();
    assert_lacks(owner.read(&path), "notes");
    assert_has(owner.anima(&["mcp", "uninstall", "claude"]).ok(), "has notes again");
    assert_eq!(json_at(&owner, ".claude.json"), servers);
    assert_eq!(owner.anima(&["mcp", "list", "--json"]).json(), json!([]));
    assert_eq!(owner.anima(&["vault", "list", "--json"]).json().as_array().unwrap().len(), 1);
    assert_eq!(owner.shell("ls ~/.anima/imported").ok(), "");
}
