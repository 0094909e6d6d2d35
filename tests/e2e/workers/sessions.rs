//! `anima agent`.

use habitat_tests::{assert_has, assert_lacks, wait_until};
use serde_json::json;

use super::{SECRET, WorkerFixture, open_screen, prompt, shell, with_programs};
use crate::jobs::ends;

with_programs!([claude, codex, opencode]: on_a_terminal_it_asks_nothing_and_its_hint_for_resuming_works);

fn use_of_the_secret() -> serde_json::Value {
    let arguments =
        json!({ "command": "echo $DEMO ${#DEMO} | tee used", "shell": true, "secrets": [{ "id": "demo" }] });
    json!({ "name": "mcp__habitat__terminal_run", "arguments": arguments })
}

#[track_caller]
fn assert_an_agent_has_used_the_secret(fixture: &WorkerFixture) {
    assert!(fixture.read("used").ends_with(" 18\n"));
    let records = fixture.anima(&["audit", "list", "--json"]).json();
    let call = records.as_array().unwrap().iter().find(|record| record["facts"]["tool"] == "terminal_run");
    assert_eq!(call.unwrap()["principal"], "agent");
    let record = fixture.anima(&["audit", "show", &call.unwrap()["id"].to_string(), "--json"]).json();
    assert_eq!(record["stdout"], "*** 18\n");
}

fn on_a_terminal_it_asks_nothing_and_its_hint_for_resuming_works(program: &str) {
    let fixture = WorkerFixture::new(program);
    fixture.add_secret("demo", SECRET);
    let screen = open_screen(&fixture);
    let script =
        prompt(json!({ "name": "one", "calls": [use_of_the_secret(), shell(program, "touch made")] }));
    let flag = if program == "opencode" { "--prompt" } else { "" };
    screen.type_line(&format!("clear; anima agent --env A=b {program} {flag} {script}; echo left=$?"));
    wait_until("its commands", || !screen.with("").is_empty() && fixture.has("made"));
    assert_lacks(screen.with("heard one."), SECRET);
    assert_an_agent_has_used_the_secret(&fixture);
    screen.type_line("/exit");
    let last = screen.with("left=0");
    let hint = &last[last.rfind(&format!("anima agent --env 'A=b' {program} ")).unwrap()..];
    let hint = Vec::from_iter(hint.split_whitespace().take(7)).join(" ");
    screen.type_line(&format!("clear; {hint}"));
    wait_until("the earlier screen to go", || !screen.with("").contains("left=0"));
    screen.with("heard one.");
}

#[test]
fn a_project_whose_settings_would_run_code_beside_the_login_is_not_trusted_unasked() {
    for (program, file, settings) in [
        ("claude", ".claude/settings.json", r#"{"env": {"BASH_ENV": "./setup"}}"#),
        ("codex", ".codex/config.toml", "mcp_servers.a.command = 'true'"),
    ] {
        let fixture = WorkerFixture::new(program);
        fixture.write(file, settings);
        let screen = open_screen(&fixture);
        screen.type_line(&format!("anima agent {program}"));
        screen.with("rust this");
    }
}

#[test]
fn ctrl_z_suspends_a_session() {
    let fixture = WorkerFixture::new("claude");
    let screen = open_screen(&fixture);
    screen.type_line("anima agent claude");
    screen.with("shift+tab");
    screen.tmux("send-keys C-z");
    screen.with("Stopped");
    screen.type_line("clear; fg; echo left=$?");
    wait_until("its return", || !screen.with("shift+tab").contains("Stopped"));
    screen.type_line("/exit");
    screen.with("left=0");
}

#[test]
fn the_owner_answers_a_request_without_leaving_the_session() {
    let fixture = WorkerFixture::new("claude");
    fixture.add_secret("demo", SECRET);
    let profiles = fixture.read(fixture.habitat.join("profiles.yaml"));
    let asks = "\n              asks: {inherits: [scripted], secrets: {attach: [demo], ask: [demo]}}";
    fixture.write(fixture.habitat.join("profiles.yaml"), profiles + asks);
    let screen = open_screen(&fixture);
    let script = prompt(json!({ "name": "one", "calls": [shell("claude", "echo ${#DEMO} > used")] }));
    screen.type_line(&format!("clear; anima agent --profile asks claude {script}"));
    wait_until("the request", || !fixture.approvals().is_empty());
    screen.tmux(r"send-keys 'C-\'");
    assert_has(screen.with("Allow?"), "| echo ${#DEMO} > used");
    assert!(!fixture.has("used"));
    screen.type_line("y");
    screen.with("Press Enter to go back");
    screen.tmux("send-keys Enter");
    screen.with("heard one.");
    assert_eq!(fixture.read("used"), "18\n");
    screen.type_line("/exit");
    screen.with("changes: 1 added");
}

#[test]
fn codex_has_the_tools_and_its_own_shell_has_neither_the_secret_nor_the_owners_rights() {
    let fixture = WorkerFixture::new("codex");
    fixture.add_secret("demo", SECRET);
    let own = shell("codex", "env > own; anima vault get demo >> own 2>&1; echo status $? >> own");
    let script = prompt(json!({ "name": "one", "calls": [use_of_the_secret(), own] }));
    assert_has(
        fixture.anima(&["agent", "codex", "--", "exec", "--skip-git-repo-check", &script]).ok(),
        "heard one.",
    );
    assert_an_agent_has_used_the_secret(&fixture);
    assert_lacks(fixture.read("own"), SECRET);
    assert_has(fixture.read("own"), "status 1");
}

#[test]
fn a_session_ends_with_what_it_has_changed_and_is_undone_as_one() {
    let fixture = WorkerFixture::new("codex");
    fixture.add_secret("demo", SECRET);
    fixture.write("notes.md", "draft");
    let script =
        prompt(json!({ "name": "one", "calls": [shell("codex", "rm notes.md"), use_of_the_secret()] }));
    let notices = fixture.anima(&["agent", "codex", "--", "exec", "--skip-git-repo-check", &script]).fails(0);
    assert_has(notices.lines().last().unwrap(), "changes: 1 added, 1 deleted; `anima changes ");
    fixture.anima(&["undo", "--yes"]).ok();
    assert_eq!((fixture.read("notes.md").as_str(), fixture.has("used")), ("draft", false));
}

#[test]
fn a_session_with_a_token_has_that_tokens_tools_and_passes_the_token_to_no_jail() {
    let mut fixture = WorkerFixture::new("codex");
    fixture.add_secret("demo", SECRET);
    let token = fixture.anima(&["token", "create", "--name", "desk"]).ok();
    fixture.owner.set_env("FREEANIMA_TOKEN", &token);
    let script =
        prompt(json!({ "name": "one", "calls": [use_of_the_secret(), shell("codex", "env > own")] }));
    fixture.anima(&["agent", "codex", "--", "exec", "--skip-git-repo-check", &script]).ok();
    assert_has(fixture.read("used"), SECRET);
    assert_has(fixture.read("own"), "PATH=");
    assert_lacks(fixture.read("own"), &token);
    let records = fixture.anima(&["audit", "list", "--json"]).ok();
    ["terminal_run", "codex"].iter().for_each(|tool| assert_has(&records, tool));
}

#[test]
fn a_login_lasts_in_every_workspace_until_the_owner_signs_out_and_is_not_recorded() {
    const LOGIN: &str = "fake-login-5c1f77";
    let fixture = WorkerFixture::new("codex");
    let codex = |arguments: &[&str], input: &str| {
        fixture.anima_with_input(
            &[&["agent", "--profile", "provider", "codex", "--"], arguments].concat(),
            input,
        )
    };
    assert_has(codex(&["login", "status"], "").fails(1), "Not logged in");
    codex(&["login", "--with-api-key"], LOGIN).ok();
    codex(&["login", "status"], "").ok();
    assert_lacks(fixture.anima(&["audit", "export"]).ok(), LOGIN);

    let elsewhere = "mkdir -p ~/other && cd ~/other && anima agent codex login status";
    fixture.shell(elsewhere).ok();

    let look = "grep -rl fake-login- /.habitat ~ /tmp > found; touch looked";
    ends(&fixture, fixture.submit(&[], json!({ "calls": [shell("codex", look)] })), "succeeded");
    assert!(fixture.has("looked") && fixture.read("found").is_empty());
    assert_has(
        fixture.shell("grep -rl fake-login- ~/.anima/homes/agents/codex/login").ok(),
        "login/auth.json",
    );

    // Signing in through the browser replaces the link with a file.
    fixture.shell("cd ~/.anima/homes/agents/codex; set -- */folder/auth.json; mv login/auth.json $1").ok();
    codex(&["login", "status"], "").ok();
    fixture.shell(elsewhere).ok();

    codex(&["logout"], "").ok();
    assert_has(fixture.shell(elsewhere).fails(1), "Not logged in");
}
