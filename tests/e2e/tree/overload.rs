//! More commands at once than the service has descriptors for, and a service that stops responding.

use std::process::Stdio;

use habitat_tests::{Owner, Ran, assert_has, assert_lacks, is_alive, wait_until};
use nix::sys::signal::{SIGCONT, SIGSTOP};
use serde_json::json;

use super::support::OpenCall;

/// Starts `count` commands, none of which can end until `enough` of them have said something on stderr. Gives
/// their exit statuses, and what they have said.
fn run_many(open_files: usize, count: usize, enough: usize) -> (Vec<String>, String) {
    let owner = Owner::new();
    let script = format!(
        "ulimit -n {open_files}; anima run -- true; exec 9> gate; flock 9
        for n in $(seq {count}); do (set +e; anima run -- flock -s gate true 2>> said; echo $?) 9>&- & done
        read -r _ || true; flock -u 9; wait"
    );
    owner.write("said", "");
    let all = owner.command("bash").args(["-ec", &script]).stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the notices", || owner.read("said").lines().count() >= enough);
    let statuses = Ran::of(all).ok().lines().map(str::to_owned).collect();
    assert_lacks(owner.log(), "open files");
    (statuses, owner.read("said"))
}

#[test]
fn four_hundred_commands_queue_with_a_notice_under_1024_descriptors() {
    let (statuses, said) = run_many(1024, 400, 360);
    assert_eq!(statuses, ["0"; 400], "{said}");
    let notice = "anima: waiting for other calls to end: the service runs 40 calls at once under its limit of 1024 open files";
    assert_eq!(said.lines().find(|line| *line != notice), None);
}

#[test]
fn those_that_cannot_even_wait_are_refused_with_the_cause() {
    let (statuses, said) = run_many(128, 50, 48);
    let count = |status: &str| statuses.iter().filter(|other| *other == status).count();
    let refusal = "as many connected commands as its limit of 128 open files allows, so nothing was started";
    assert_eq!(said.matches(refusal).count(), count("125"), "{said}");
    assert!(count("0") >= 30 && count("125") >= 18 && count("0") + count("125") == 50, "{statuses:?}");
}

#[test]
fn background_processes_leave_descriptors_for_other_calls() {
    let owner = Owner::new();
    owner.shell("ulimit -n 128; anima service start --port 0").ok();
    let http = owner.http(&[]);
    let start = || http.try_call("terminal_run", json!({ "command": "sleep 600", "background": true }));
    (0..4).for_each(|_| assert_eq!(start().ok()["is_error"], false));
    assert_has(start().fails(429), "limit of 128 open files");
    assert_eq!(http.shell("echo still here")["text"], "still here\n");
}

#[test]
fn nobody_waits_for_ever_on_a_silent_warden_and_a_quiet_command_goes_on() {
    let (owner, other) = (Owner::new(), Owner::new());
    let quiet = OpenCall::start(&other, &[], "");
    let http = owner.http(&[]);
    http.shell("true");
    let mut running = owner.command("anima");
    running.args(["run", "--", "sh", "-c", "echo printed; exec sleep 600"]);
    let running = running.spawn().unwrap();
    let (warden, _) = (owner.process("warden"), owner.process("sleep"));
    warden.signal(SIGSTOP);
    let late = owner.command("anima").args(["run", "--", "touch", "late"]).spawn().unwrap();
    let unread = http.try_call("terminal_run", json!({ "command": "touch unread" })).fails(503);
    let (running, late) = (Ran::of(running), Ran::of(late));
    warden.signal(SIGCONT);

    assert_has(&unread, "the warden has not answered for 30 s");
    assert_has(&unread, "was not carried out");
    assert_eq!(running.stdout, "printed\n");
    assert_has(running.fails(125), "had started");
    assert_has(late.fails(125), "does not answer");
    // The warden now reads what was sent meanwhile.
    owner.jailed("true").ok();
    assert!(is_alive(warden.pid) && !owner.has("unread") && !owner.has("late"));
    quiet.finish().ok();
}

#[test]
fn nobody_waits_for_ever_on_a_silent_vault_keeper() {
    let owner = Owner::new();
    owner.add_secret("first", "value-5d1c9e07");
    let keeper = owner.process("vault-keeper");
    keeper.signal(SIGSTOP);
    let get = owner.anima(&["vault", "get", "first"]);
    keeper.signal(SIGCONT);
    assert_has(get.fails(1), "try again");
    wait_until("the service to recover", || owner.anima(&["vault", "get", "first"]).status == 0);
}
