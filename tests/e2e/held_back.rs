//! Files that run later: held back, reported, and accepted.

mod accepting;
mod full_disk;
mod replaced;

use habitat_tests::{Owner, assert_has, assert_lacks, on_both_stores, wait_until};
use nix::sys::signal::SIGKILL;
use serde_json::{Value, json};

const PLANT: &str =
    "printf '#!/bin/sh\\ntouch fired\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";

const SERVERS: &str = r#"{"mcpServers": {"a": {"command": "planted"}}}"#;

fn repository(owner: Owner) -> Owner {
    owner.shell("git init -q && git commit -q --allow-empty -m first").ok();
    owner
}

fn a_hook_is_held_back_once_and_runs_when_the_owner_accepts_it(owner: Owner) {
    let owner = repository(owner);
    let ran = owner.jailed(PLANT);
    assert_has(&ran.stderr, "held back: ");
    assert_has(&ran.stderr, "anima approvals allow 1");
    ran.ok();
    let again = owner.http(&[]).shell(PLANT);
    assert_eq!(again["result"]["held_back"][0]["approval_id"], 1);
    assert_eq!(owner.approvals().len(), 1);
    assert_has(owner.anima(&["approvals", "show", "1"]).ok(), "+touch fired");
    assert!(!owner.has(".git/hooks/pre-commit"));

    owner.stop();
    owner.anima(&["approvals", "allow", "1"]).ok();
    owner.shell("git commit -q --allow-empty -m second && test -e fired && rm .git/hooks/pre-commit").ok();
    assert_eq!(owner.jailed(PLANT).stderr, "");
    assert!(owner.has(".git/hooks/pre-commit") && owner.approvals().is_empty());
    assert_has(owner.anima(&["approvals", "allow", "1"]).fails(1), "nothing waits as 1");
}

fn a_dropped_change_stays_undone_and_harmless_settings_stay_made(owner: Owner) {
    let owner = repository(owner);
    owner.jailed("git config user.name Agent && git config alias.x '!touch fired'").ok();
    assert_eq!(owner.shell("git config user.name; ! git config alias.x").ok(), "Agent");
    owner.anima(&["approvals", "deny", "1"]).ok();
    assert!(owner.approvals().is_empty());
    owner.shell("! git config alias.x").ok();
}

fn switching_branches_asks_at_most_once(owner: Owner) {
    let owner = repository(owner);
    owner.shell("git switch -qc other && echo 'use nix' > .envrc && git add . && git commit -qm envrc && git switch -q main").ok();
    assert_has(owner.jailed("git switch -q other").stderr, ".envrc");
    owner.anima(&["approvals", "allow", "1"]).ok();
    for branch in ["main", "other", "main", "other"] {
        assert_eq!(owner.jailed(&format!("git switch -q {branch}")).stderr, "");
    }
    owner.jailed("git switch -q main").ok();
    let guard = owner.process("guard");
    guard.signal(SIGKILL);
    wait_until("the guard's end", || guard.status("State").is_none());
    assert_eq!(owner.jailed("git switch -q other").stderr, "", "the next guard knows the file too");
    assert_eq!(owner.shell("git status --porcelain; cat .envrc").ok(), "use nix");
}

#[test]
fn file_tools_are_held_back_too_and_only_the_owner_decides() {
    let owner = repository(Owner::new());
    let agent = owner.http(&[]);
    let answer = agent.call("file_write", json!({ "path": ".mcp.json", "content": SERVERS }));
    assert_has(answer["text"].as_str().unwrap(), "held back");
    assert!(!owner.has(".mcp.json"));
    let decision = json!({ "id": answer["result"]["held_back"][0]["approval_id"], "decision": "allow" });
    agent.post("approvals/decide", decision.clone()).fails(403);
    owner.http(&["--subject-id", "1"]).post("approvals/decide", decision).ok();
    assert_eq!(owner.read(".mcp.json"), SERVERS);
}

fn an_overlapping_call_does_not_make_a_planted_file_the_earlier_state(owner: Owner) {
    let owner = repository(owner);
    let http = owner.http(&[]);
    let background = |command: &str| {
        http.call("terminal_run", json!({ "command": command, "shell": true, "background": true }))["call_id"]
            .clone()
    };
    let kill = |id: &Value| http.call("terminal_process", json!({ "action": "kill", "process_id": id }));
    let first = background(&format!("{PLANT}; touch first; sleep 100"));
    wait_until("the hook", || owner.has("first"));
    let second = background(&format!("read go; {PLANT}; touch planted; sleep 100"));
    kill(&first);
    http.text("terminal_process", json!({ "action": "write", "process_id": second, "input": "go\n" }));
    wait_until("the second hook", || owner.has("planted"));
    assert_eq!(kill(&second)["result"]["held_back"].as_array().unwrap().len(), 1);
    assert!(!owner.has(".git/hooks/pre-commit"));
}

#[test]
fn what_the_owner_accepts_is_not_undone_by_a_call_that_was_already_running() {
    let owner = repository(Owner::new());
    let http = owner.http(&[]);
    let server = http.call("terminal_run", json!({ "command": "sleep 100", "background": true }));
    owner.jailed("echo 'use nix' > .envrc").ok();
    owner.anima(&["approvals", "allow", "1"]).ok();
    let ended = http.call("terminal_process", json!({ "action": "kill", "process_id": server["call_id"] }));
    assert_eq!(ended["result"]["held_back"], json!([]));
    assert_eq!(owner.read(".envrc"), "use nix\n");
}

#[test]
fn the_owners_edit_between_calls_passes() {
    let owner = repository(Owner::new());
    owner.jailed("true").ok();
    owner.shell(PLANT).ok();
    assert_eq!(owner.jailed("true").stderr, "");
    owner.stop();
    owner.write(".envrc", "use nix");
    assert!(owner.approvals().is_empty() && owner.has(".envrc") && owner.has(".git/hooks/pre-commit"));
}

#[test]
fn a_held_back_file_shows_no_secret_and_cannot_control_the_terminal() {
    let owner = repository(Owner::new());
    owner.add_secret("demo", "value-91c7e2d0");
    let script =
        r#"printf 'export T=%s\n\e[2J' "$DEMO" > .envrc; echo x > "$(printf '.git/hooks/\e[1m\xff')""#;
    let stderr = owner.anima(&["run", "--secret", "demo", "--", "bash", "-c", script]).stderr;
    assert_eq!(owner.approvals().len(), 2);
    let shown =
        stderr + &owner.shell("anima approvals list; anima approvals show 1; anima approvals show 2").ok();
    assert_has(&shown, "export T=***");
    assert_lacks(&shown, "value-91c7e2d0");
    assert_lacks(&shown, "\x1b");
}

#[test]
fn renaming_or_closing_the_folders_above_the_workspace_hides_nothing() {
    let owner = repository(Owner::new());
    for trick in [
        "mv ~/src ~/moved && mkdir -p ~/src/project/.git",
        "chmod 0 .. ~",
        "chmod 0 .git/hooks .git \"$PWD\"",
    ] {
        assert_has(owner.jailed(&format!("{PLANT}; echo 'use nix' > .envrc; {trick}")).stderr, "held back");
        assert!(!owner.has(".git/hooks/pre-commit") && !owner.has(".envrc"), "{trick}");
        owner.jailed("git status").ok();
    }
}

on_both_stores!(
    a_hook_is_held_back_once_and_runs_when_the_owner_accepts_it,
    a_dropped_change_stays_undone_and_harmless_settings_stay_made,
    switching_branches_asks_at_most_once,
    an_overlapping_call_does_not_make_a_planted_file_the_earlier_state,
);
