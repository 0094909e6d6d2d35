//! `anima agent`.

use habitat_tests::{assert_has, assert_lacks, wait_for, wait_until};
use serde_json::json;

use super::{SECRET, WorkerFixture, prompt, shell};
use crate::jobs::ends;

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

#[test]
fn claude_on_a_terminal_asks_for_consent_once_and_uses_a_secret_that_it_never_holds() {
    let fixture = WorkerFixture::new("claude");
    fixture.add_secret("demo", SECRET);
    let tmux = |arguments: &str| fixture.shell(&format!("SHELL=/bin/sh tmux -S ~/tmux {arguments}")).ok();
    let screen_with = |text: &str| {
        let mut last = String::new();
        wait_for(text, || {
            let screen = tmux("capture-pane -p");
            if std::mem::replace(&mut last, screen.clone()) != screen {
                eprintln!("the screen:\n{screen}");
            }
            Some(screen).filter(|screen| screen.contains(text))
        })
    };
    let script = prompt(json!({ "name": "one", "calls": [use_of_the_secret()] }));
    tmux(&format!(
        "new -d -x 150 -y 50 'anima agent claude -- {script}; echo $? > status; mv status ended; sleep 60'"
    ));
    // Its first run goes through its own questions, which ignore a key that comes too soon.
    screen_with("text style");
    let keys = [
        ("text style", "Enter"),
        ("Press Enter", "Enter"),
        ("❯ No, exit", "Down"),
        ("❯ Yes, I trust", "Enter"),
    ];
    wait_until("the answer", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let screen = screen_with("");
        keys.iter()
            .find(|(question, _)| screen.contains(question))
            .inspect(|(_, key)| drop(tmux(&format!("send-keys {key}"))));
        screen.contains("heard one.")
    });
    assert_lacks(screen_with("heard one."), SECRET);
    assert_an_agent_has_used_the_secret(&fixture);
    tmux("send-keys /exit Enter");
    wait_until("its end", || fixture.has("ended"));
    assert_eq!(fixture.read("ended"), "0\n");
    tmux("new -d -x 150 -y 50 bash --norc");
    tmux("send-keys 'anima agent claude' Enter");
    assert_lacks(screen_with("shift+tab"), "Trust this");
    tmux("send-keys C-z");
    screen_with("Stopped");
    tmux("send-keys 'clear; fg; echo left=$?' Enter");
    wait_until("its return", || !screen_with("shift+tab").contains("Stopped"));
    tmux("send-keys /exit Enter");
    screen_with("left=0");
    tmux("kill-server");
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
fn a_login_lasts_is_not_recorded_and_is_in_no_other_jail() {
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

    let look = "grep -rl fake-login- /.habitat/worker ~ > found";
    assert_ne!(fixture.jailed(look).status, 0);
    assert_eq!(fixture.read("found"), "");
    // The worker's own commands can read it.
    ends(&fixture, fixture.submit(&[], json!({ "calls": [shell("codex", look)] })), "succeeded");
    assert_has(fixture.read("found"), "/.habitat/worker/auth.json");
}
