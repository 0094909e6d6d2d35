//! Which changes a command means, for every way in.

use std::process::Stdio;

use habitat_tests::{Owner, Ran, assert_has, assert_lacks, wait_until};
use serde_json::json;

use super::{changes, host, last_call, owner_with, undo};
use crate::jobs::UNTIL_GO;
use crate::tree::support::result_over_mcp;

#[test]
fn each_way_in_is_undone_by_itself() {
    let owner = owner_with("put a.txt zero");
    let http = owner.http(&[]);
    http.shell("echo one > a.txt");
    http.text("file_write", json!({ "path": "a.txt", "content": "two\n" }));
    http.text("file_read", json!({ "path": "a.txt" }));
    result_over_mcp(&owner, "", "echo three > a.txt").join().unwrap();
    owner.shell("anima job wait $(anima job submit -- sh -c 'echo four > a.txt')").ok();
    http.text("file_delete", json!({ "path": "a.txt" }));
    for expected in ["four", "three", "two", "one", "zero"] {
        undo(&owner, &[]).ok();
        assert_eq!(owner.read("a.txt").trim(), expected);
    }
    assert_has(undo(&owner, &[]).fails(1), "nothing to undo");
}

#[test]
fn a_conversation_a_job_a_call_and_a_time_can_be_chosen() {
    let owner = owner_with("put a.txt zero; remember");
    let http = owner.http(&[]);
    let conversation =
        http.post("conversations/create", json!({})).ok()["conversation_id"].as_str().unwrap().to_owned();
    let in_it = |command| {
        let arguments = json!({ "command": command, "shell": true });
        http.post(
            "tools/call",
            json!({ "name": "terminal_run", "arguments": arguments, "conversation_id": conversation }),
        )
        .ok()
    };
    in_it("echo one > a.txt; echo scratch > gone.txt");
    owner.jailed("echo run > run.txt").ok();
    let run = last_call(&owner);
    in_it("echo two > a.txt; rm gone.txt");
    let job = owner.shell("anima job submit -- touch job.txt").ok();
    assert_has(owner.anima(&["job", "wait", &job]).fails(0), "changes: 1 added; `anima changes ");

    assert_eq!(changes(&owner, &["--conversation", &conversation]), ["modified a.txt"]);
    assert_eq!(changes(&owner, &["--job", &job]), ["added job.txt"]);
    assert_eq!(changes(&owner, &[&run]), ["added run.txt"]);
    assert_eq!(changes(&owner, &["--since", "1h"]), ["modified a.txt", "added job.txt", "added run.txt"]);
    assert_has(owner.anima(&["audit", "show", &run]).ok(), "--- changes: 1 added ---\nadded      run.txt");
    assert_eq!(owner.anima(&["audit", "show", &run, "--json"]).json()["changes"][0]["path"], "run.txt");

    undo(&owner, &["--conversation", &conversation]).ok();
    assert_eq!(owner.shell("cat a.txt; ls").ok(), "zero\na.txt\njob.txt\nrun.txt");
    let listed = owner.anima(&["changes", "--list", "--json"]).json();
    let rows = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["command"], row["added"], row["deleted"], row["undone"]]));
    assert_eq!(
        json!(Vec::from_iter(rows)),
        json!([
            ["echo one > a.txt; echo scratch > gone.txt", 1, 0, true],
            ["bash -c 'echo run > run.txt'", 1, 0, false],
            ["echo two > a.txt; rm gone.txt", 0, 1, true],
            ["touch job.txt", 1, 0, false],
        ])
    );
    host(&owner, "anima undo --yes --since 1h; unchanged; anima audit verify").ok();
}

#[test]
fn paths_count_from_the_current_folder_and_bring_their_folders_back() {
    let owner =
        owner_with("put src/deep/a.txt one; put src/deep/b.txt one; put c.txt one; repo; chmod 700 src/deep");
    owner.jailed("rm -r src/deep").ok();
    owner.jailed("echo two > c.txt").ok();
    owner.shell("cd src; anima undo --yes -- deep/a.txt").ok();
    assert_eq!(owner.shell("ls src/deep; cat c.txt; stat -c %a src/deep").ok(), "a.txt\ntwo\n700");
    assert_has(undo(&owner, &["--", "../elsewhere"]).fails(1), "outside the workspace");
    owner.shell("anima undo --yes; anima undo --yes; git diff --exit-code").ok();
}

#[test]
fn undo_shows_its_list_and_asks_first() {
    let owner = owner_with("put a.txt one");
    owner.jailed("echo two > a.txt").ok();
    assert_has(owner.anima(&["undo", "--dry-run"]).ok(), "a.txt");
    assert_has(owner.anima(&["undo"]).fails(1), "--yes");
    let answer = |word: &str| {
        let mut terminal = owner.command("script");
        let mut terminal =
            terminal.args(["-qfec", "anima undo", "../screen"]).stdin(Stdio::piped()).spawn().unwrap();
        wait_until("the question", || owner.has("../screen") && owner.read("../screen").contains("[y/N]"));
        std::io::Write::write_all(terminal.stdin.as_mut().unwrap(), word.as_bytes()).unwrap();
        let _stays_open = terminal.stdin.take();
        let shown = Ran::of(terminal).stdout;
        owner.shell("rm ../screen").ok();
        shown
    };
    assert_has(answer("n\n"), "modified   a.txt");
    assert_eq!(owner.read("a.txt"), "two\n");
    answer("y\n");
    assert_eq!(owner.read("a.txt"), "one\n");
}

#[test]
fn edits_beside_a_server_that_still_runs_are_not_the_last_change() {
    let owner = owner_with("put a.txt one; put b.txt one");
    let http = owner.http(&[]);
    http.call("terminal_run", json!({ "command": UNTIL_GO, "shell": true, "background": true }));
    http.shell("echo two > a.txt");
    host(&owner, "put b.txt mine; anima undo --yes").ok();
    assert_eq!(owner.shell("cat a.txt b.txt").ok(), "one\nmine");
}

#[test]
fn the_routes_are_the_owners_alone() {
    let owner = owner_with("put a.txt one");
    let (agent, own) = (owner.http(&["--scope", "full"]), owner.http(&["--subject-id", "1"]));
    let call = agent.shell("echo two > a.txt")["call_id"].clone();
    for refused in [
        agent.get("changes/list"),
        agent.get("changes/get"),
        agent.post("changes/undo", json!({})),
        agent.post("changes/redo", json!({})),
    ] {
        assert_has(refused.fails(403), "owner's alone");
    }
    assert_eq!(own.get("changes/list").ok()["items"][0]["call_id"], call);
    assert_has(
        own.get(&format!("changes/get?call={call}&patch=true")).ok()["items"][0]["diff"].as_str().unwrap(),
        "-one\n+two",
    );
    assert_eq!(own.post("changes/undo", json!({ "call": call })).ok()["complete"], true);
    assert_eq!(owner.read("a.txt"), "one\n");
    own.post("changes/redo", json!({})).ok();
    assert_eq!(owner.read("a.txt"), "two\n");
    own.post("changes/redo", json!({})).fails(404);
    own.get(&format!("changes/get?workspace={}", owner.home.display())).fails(400);
    assert_eq!(owner.anima(&["audit", "list", "--limit", "1", "--json"]).json()[0]["facts"]["tool"], "redo");
}

#[test]
fn a_profile_can_switch_checkpoints_off() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {fast: {checkpoints: false}}");
    owner.anima(&["run", "--profile", "fast", "--", "touch", "unrecorded"]).ok();
    assert_lacks(owner.anima(&["ps"]).ok(), "watcher");
    owner.jailed("touch recorded").ok();
    assert_has(owner.anima(&["ps"]).ok(), "anima: watcher");
    assert_eq!(changes(&owner, &["--since", "1h"]), ["added recorded"]);
}
