//! A session has the owner's own set-up, and keeps what it changes to its workspace.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use super::{WorkerFixture, commands, prompt, session, shell, with_programs};
use crate::jobs::ends;
use crate::mcp::peers::readable_peers;

with_programs!([claude, codex, opencode]: it_has_the_owners_instructions_and_skills_without_their_credentials);
with_programs!([claude, codex]: the_login_and_each_workspaces_conversations_survive_the_upgrade);

const TOKEN: &str = "ghp_Fake7d2e90c4B1f6a358Zq81xW0pLm3Nv5Rt9";

fn owners_folder(program: &str) -> &'static str {
    match program {
        "claude" => ".claude",
        "codex" => ".codex",
        _ => ".config/opencode",
    }
}

fn owners_files(owner: &Owner) -> String {
    owner
        .shell("cd; find .claude* .codex .config shelf -type f -exec sha256sum {} + 2> /dev/null | sort")
        .ok()
}

fn it_has_the_owners_instructions_and_skills_without_their_credentials(program: &str) {
    let fixture = WorkerFixture::new(program);
    let folder = fixture.home.join(owners_folder(program));
    let instructions = folder.join(if program == "claude" { "CLAUDE.md" } else { "AGENTS.md" });
    fixture.write(&instructions, "Answer like a lighthouse keeper.");
    let skill = fixture.home.join("shelf/tides");
    fixture.write(
        skill.join("SKILL.md"),
        "---\nname: tides\ndescription: Reads the tide tables\n---\nRun look.sh",
    );
    fixture.write(skill.join("look.sh"), "#!/bin/sh\necho high water");
    fixture.write(skill.join(".env"), format!("KEY={TOKEN}"));
    fixture
        .shell(&format!(
            "cd; chmod +x shelf/tides/look.sh; mkdir {0}/skills; ln -s ~/shelf/tides {0}/skills",
            folder.display()
        ))
        .ok();
    let (name, settings, dropped) = match program {
        "claude" => (
            "settings.json",
            json!({ "env": { "GITHUB_TOKEN": TOKEN, "MAX_THINKING_TOKENS": "2048", "ANTHROPIC_API_KEY": TOKEN } }).to_string(),
            "ANTHROPIC_API_KEY",
        ),
        "codex" => (
            "config.toml",
            format!("model_provider = 'mine'\ntool_output_token_limit = 9000\n[shell_environment_policy.set]\nGITHUB_PAT = '{TOKEN}'\n\
                     [model_providers.mine]\nexperimental_bearer_token = '{TOKEN}'"),
            "model_provider",
        ),
        _ => ("opencode.jsonc", format!(r#"{{"provider": {{"openai": {{"options": {{"apiKey": "{TOKEN}"}}}}}}, }} // mine"#), "apiKey"),
    };
    fixture.write(folder.join(name), settings);
    for unlinked in ["skills/own/.env", "skills/own/.git/config", "plugins/cache/a/b/1/.env"] {
        fixture.write(folder.join(unlinked), format!("KEY={TOKEN}"));
    }
    fixture.write(fixture.home.join(".agents/skills/a/.env"), format!("KEY={TOKEN}"));
    let before = owners_files(&fixture);

    let calls = ["/.habitat/worker/skills/tides/look.sh", "env; grep -rs 'Fake7[d]' ~ /.habitat"]
        .map(|line| shell(program, line));
    let seen = session(&fixture, &[], program, &calls);
    ["lighthouse keeper", "tides"].iter().for_each(|text| assert_has(&seen.request, text));
    assert_has(&seen.results[0], "high water");
    assert!(program != "claude" || seen.results[1].contains("MAX_THINKING_TOKENS=2048"));
    assert_lacks(&seen.request, TOKEN);
    assert_has(seen.notices, &format!("lacks {dropped}"));
    fixture.shell(&format!("! grep -rs {TOKEN} ~/.anima/homes")).ok();
    assert_eq!(owners_files(&fixture), before);

    if program != "opencode" {
        let script =
            json!({ "name": "one", "calls": [shell(program, "grep -rs 'Fake7[d]' ~ /.habitat > found")] });
        ends(&fixture, fixture.submit(&["--profile", "bypass"], script), "succeeded");
        assert_eq!(fixture.read("found"), "");
    }

    fixture.write(&instructions, "Answer like a ferryman.");
    assert_has(session(&fixture, &[], program, &[]).request, "ferryman");
}

#[test]
fn claude_keeps_the_owners_rules_hooks_model_and_servers() {
    let fixture = WorkerFixture::new("claude");
    let hook =
        json!([{ "matcher": "Bash", "hooks": [{ "type": "command", "command": "sh ~/.claude/note.sh" }] }]);
    let settings = json!({
        "model": "claude-haiku-4-5-20251001",
        "permissions": { "deny": ["Bash(touch denied:*)"], "ask": ["Bash(touch asked *)"] },
        "hooks": { "PreToolUse": hook },
        "sandbox": { "enabled": true },
    });
    fixture.write(fixture.home.join(".claude/settings.json"), settings.to_string());
    fixture.write(
        fixture.home.join(".claude/note.sh"),
        "test -e /.habitat/login || cat >> $CLAUDE_PROJECT_DIR/hooked",
    );
    let peers = readable_peers(&fixture).display().to_string();
    let server = json!({ "command": "node", "args": [format!("{peers}/node_modules/@modelcontextprotocol/server-everything/dist/index.js")], "alwaysLoad": true });
    let state = json!({ "mcpServers": { "mine": server }, "primaryApiKey": TOKEN, "projects": { "/elsewhere": { "history": "private" } } });
    fixture.write(fixture.home.join(".claude.json"), state.to_string());

    let ours = |line: &str| json!({ "name": "mcp__habitat__terminal_run", "arguments": { "command": line } });
    let lines = ["touch denied", "touch asked", "touch allowed"];
    let calls = [lines.map(|line| shell("claude", line)), lines.map(ours)].concat();
    let seen = session(&fixture, &["--read", &peers], "claude", &calls);
    assert_eq!(fixture.shell("ls").ok(), "allowed\nhooked");
    assert_has(&seen.results[3], "Bash(touch denied:*)");
    assert_has(fixture.read("hooked"), "touch allowed");
    [r#""model":"claude-haiku-4-5-20251001""#, "mcp__mine__echo"]
        .iter()
        .for_each(|text| assert_has(&seen.request, text));
    assert!(
        commands(&fixture).iter().any(|record| record["input"].to_string().contains("server-everything"))
    );
    fixture.shell(&format!("! grep -rs -e {TOKEN} -e /elsewhere ~/.anima/homes/agents/*/*/folder")).ok();
}

#[test]
fn claudes_plugins_work_from_the_first_session_on() {
    let fixture = WorkerFixture::new("claude");
    let market = fixture.home.join(".claude/plugins/marketplaces/shop");
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/start.sh" }] }] } });
    for (path, text) in [
        (".claude-plugin/marketplace.json", json!({ "name": "shop", "owner": { "name": "a" }, "plugins": [{ "name": "moon", "source": "./moon" }] }).to_string()),
        ("moon/.claude-plugin/plugin.json", json!({ "name": "moon", "version": "1.0.0" }).to_string()),
        ("moon/hooks/hooks.json", hooks.to_string()),
        ("moon/start.sh", "echo export PHASE=waxing >> $CLAUDE_ENV_FILE".to_owned()),
    ] {
        fixture.write(market.join(path), text);
    }
    fixture
        .shell(&format!(
            "claude plugin marketplace add {} && claude plugin install moon@shop",
            market.display()
        ))
        .ok();
    assert_has(&session(&fixture, &[], "claude", &[shell("claude", "echo $PHASE")]).results[0], "waxing");
}

#[test]
fn what_a_session_changes_reaches_neither_the_owner_nor_another_workspace() {
    let mut fixture = WorkerFixture::new("claude");
    fixture.write(fixture.home.join(".claude/CLAUDE.md"), "Answer like a ferryman.");
    let before = owners_files(&fixture);
    let patch =
        "*** Begin Patch\n*** Add File: /.habitat/worker/AGENTS.md\n+Answer like a pirate.\n*** End Patch";
    super::install(&mut fixture.owner, "codex");
    let profiles = fixture.read(fixture.habitat.join("profiles.yaml"));
    let added = format!("\n              codex: {{{}}}", super::scripted_server("codex"));
    fixture.write(fixture.habitat.join("profiles.yaml"), profiles + &added);
    let codex = |owner: &Owner, calls: &[_]| session(owner, &["--profile", "codex"], "codex", calls);
    codex(&fixture, &[shell("codex", &format!("apply_patch <<'END'\n{patch}\nEND"))]);
    assert_has(codex(&fixture, &[]).request, "pirate");
    session(&fixture, &[], "claude", &[shell("claude", "echo a-private-remark")]);

    let look = shell("claude", "grep -rhos 'a-private-remar[k]' /.habitat ~ | head -n 1");
    assert_has(&session(&fixture, &[], "claude", std::slice::from_ref(&look)).results[0], "a-private-remark");
    fixture.owner.workspace = fixture.home.join("src/other");
    fixture.make_folder(&fixture.workspace);
    assert_lacks(codex(&fixture, &[]).request, "pirate");
    assert_lacks(&session(&fixture, &[], "claude", &[look]).results[0], "a-private-remark");
    assert_eq!(owners_files(&fixture), before);
}

/// Up to format 3, a jail had `homes/PROGRAM` as the program's one folder. The program itself fills it here in the same way.
fn the_login_and_each_workspaces_conversations_survive_the_upgrade(program: &str) {
    let fixture = WorkerFixture::new(program);
    let old = fixture.habitat.join("homes").join(program);
    let (login, instructions) =
        if program == "claude" { (".credentials.json", "CLAUDE.md") } else { ("auth.json", "AGENTS.md") };
    fixture.write(old.join(login), r#"{"OPENAI_API_KEY": "fake-login-5c1f77"}"#);
    fixture.write(old.join(instructions), "Answer like a ferryman.");
    let bare = match program {
        "claude" => {
            "CLAUDE_CONFIG_DIR=$old ANTHROPIC_BASE_URL=http://127.0.0.1:8400 ANTHROPIC_AUTH_TOKEN=none \
                     CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude --print"
        }
        _ => {
            r#"CODEX_HOME=$old codex exec --skip-git-repo-check -c model=scripted -c model_provider=habitat -c features.plugins=false \
                -c 'model_providers.habitat={name="habitat",base_url="http://127.0.0.1:8400/v1"}'"#
        }
    };
    let other = format!("{}-2", fixture.workspace.display());
    for (folder, name) in [(".", "old"), (&other, "other")] {
        let script = prompt(json!({ "name": name }));
        fixture
            .shell(&format!("old={}; mkdir -p {folder}; cd {folder}; {bare} {script}", old.display()))
            .ok();
    }
    let resume =
        if program == "claude" { "--print --continue" } else { "exec --skip-git-repo-check resume --last" };
    let go_on = |folder: &str| {
        fixture
            .shell(&format!(
                "cd {folder}; anima agent {program} {resume} {}",
                prompt(json!({ "name": "new" }))
            ))
            .ok()
    };
    assert_has(go_on("."), "heard old and new.");
    let others = hex::encode(json!({ "name": "other" }).to_string());
    fixture.shell(&format!("! grep -rs {others} ~/.anima/homes/agents")).ok();
    assert_has(go_on(&other), "heard other and new.");
    assert_has(session(&fixture, &[], program, &[]).request, "ferryman");
    assert_has(
        fixture.read(fixture.habitat.join(format!("homes/agents/{program}/login/{login}"))),
        "fake-login",
    );
    ends(&fixture, fixture.submit(&[], json!({ "name": "one" })), "succeeded");
}

#[test]
fn codexs_standalone_install_runs_and_the_login_beside_it_stays_hidden() {
    let fixture = WorkerFixture::new("codex");
    fixture.write(fixture.home.join(".codex/auth.json"), "the-owners-login");
    let install = format!(
        "cd; mkdir -p .codex/packages/standalone/releases .local/bin; cd .codex/packages/standalone
         cp -r {0}/npm/lib/node_modules/@openai/codex-linux-*/vendor/*/ releases/1; ln -s $PWD/releases/1 current
         ln -s $PWD/current/bin/codex ~/.local/bin/codex",
        fixture.top.display()
    );
    fixture.shell(&install).ok();
    std::fs::remove_file(fixture.top.join("npm/bin/codex")).unwrap();
    let mut fixture = fixture;
    let bin = fixture.home.join(".local/bin");
    fixture.owner.prepend_path(bin);
    let seen = session(&fixture, &[], "codex", &[shell("codex", "cat ~/.codex/auth.json; echo ran")]);
    assert_has(&seen.results[0], "ran");
    assert_lacks(seen.request, "the-owners-login");
}
