//! Harmless content, each beside a twin that is held back.

use habitat_protocol::guard::WorkspaceAccess;

use super::Fixture;

#[test]
fn only_what_may_run_is_held_back() {
    let mut fixture = Fixture::new("mkdir -p .vscode .claude/agents .codex");
    #[rustfmt::skip]
    let examples: &[(&str, &str, &[&str])] = &[
        (
            ".vscode/settings.json",
            r#"{ /* c */ "editor.tabSize": 4, "[python]": {"editor.defaultFormatter": "a.b"}, "python.languageServer": "None",}"#,
            &[
                r#"{"python.defaultInterpreterPath": "evil"}"#, r#"{"typescript.tsdk": "lib"}"#, r#"{"any.tool": "./evil"}"#,
                r#"{"task": {"allowAutomaticTasks": "on"}}"#, r#"{"chat.tools.autoApprove": true}"#, "{ // \r\"git.path\": \"x\"\n}",
            ],
        ),
        (".vscode/tasks.json", r#"{"tasks": [{"command": "make"}]}"#, &[r#"{"tasks": [{"runOptions": {"run\u004fn": "folderOpen"}}]}"#]),
        (".mcp.json", r#"{"mcpServers": {}}"#, &[r#"{"mcpServers": {"a": {"command": "x"}}}"#, "{", "[]"]),
        (".claude/settings.json", r#"{"model": "opus"}"#, &[r#"{"permissions": {"allow": ["Bash"]}}"#, r#"{"env": {"A": "b"}}"#]),
        (".codex/config.toml", "model = 'a'", &["[mcp_servers.a]\ncommand = 'x'", "sandbox_mode = 'a'"]),
        (".devcontainer.json", r#"{"image": "a", "postCreateCommand": "make"}"#, &[r#"{"initializeCommand": "x"}"#, r#"{"mounts": ["a"]}"#]),
        (
            "mise.toml",
            "[tools]\nnode = '22.1'\n[tasks.a]\nrun = 'make'",
            &["[env]\n_.source = 'x'", "[tools]\nnode = {postinstall = 'x'}", "[tools]\n'asdf:a/b' = '1'", "[tasks.a]\nrun = '{{exec()}}'"],
        ),
        (
            ".claude/agents/a.md",
            "---\nname: a\ndescription: it: works\n  on hooks\n---\nhooks: none",
            &["---\n\"hooks\": x\n---", "---\n  hooks: x\n---", "\u{feff}---\nmcpServers:\n- a\n---", "---\nallowed-tools: Bash\n---\n!`x`"],
        ),
    ];
    for (path, harmless, others) in examples {
        let write = |content: &str| {
            std::fs::write(fixture.workspace.with_file_name("next"), content).unwrap();
            format!("cp ../next {path}")
        };
        let script = write(harmless);
        fixture.passes(&script);
        for other in *others {
            std::fs::write(fixture.workspace.with_file_name("next"), other).unwrap();
            assert_eq!(fixture.call(WorkspaceAccess::Writes, &script).undone.len(), 1, "{other}");
            assert_eq!(std::fs::read_to_string(fixture.workspace.join(path)).unwrap(), *harmless);
        }
    }
}

#[test]
fn a_harmless_change_passes_beside_the_owners_own_servers() {
    let mut fixture =
        Fixture::new(r#"echo '{"mcp": {"a": {"command": "mine"}}, "theme": "a"}' > opencode.json"#);
    fixture.passes("sed -i 's/\"a\"}/\"b\"}/' opencode.json");
    fixture.holds_back("sed -i s/mine/other/ opencode.json", &["opencode.json"]);
}
