//! If any one step of setting up a call fails, its command never starts, in no kind of jail.

use std::fs;

use habitat_tests::{Owner, Ran, StoreKind, assert_has};
use serde_json::json;

use super::support::strace::FaultInjector;
use super::support::{at_rest, call_running, observable_owner, replace_runners, serve_observably, with_role};

/// Runs a command that creates a file, and returns whether it did.
fn attempt(owner: &Owner) -> (Ran, bool) {
    let ran = owner.anima(&["run", "--", "touch", "started"]);
    (ran, fs::remove_file(owner.workspace.join("started")).is_ok())
}

#[track_caller]
fn assert_refused((ran, has_started): (Ran, bool), failed: &str) -> String {
    assert!(!has_started, "the command started after {failed}");
    assert_eq!(ran.status, 125, "after {failed}: {ran:?}");
    ran.stderr
}

#[track_caller]
fn assert_started((ran, has_started): (Ran, bool)) {
    assert!(ran.status == 0 && has_started, "{ran:?}");
}

/// Fails the first such system call, then the second, and so on. The last round, with none left to fail, is the
/// control.
fn fail_each_in_turn(call: &str, round: impl Fn(&str) -> (Option<String>, (Ran, bool))) {
    for nth in 1.. {
        match round(&format!("error=EPERM:when={nth}")) {
            (Some(failed), attempt) => drop(assert_refused(attempt, &failed)),
            (None, attempt) => {
                assert!(nth > 1, "the jail never calls {call}");
                return assert_started(attempt);
            }
        }
    }
}

/// The steps that a jail takes before it has a call.
fn fail_each_early(call: &str) {
    let owner = observable_owner();
    fail_each_in_turn(call, |how| {
        let injector = FaultInjector::start(&[&owner.process("supervisor")], call, how, &["--follow-forks"]);
        replace_runners(&owner);
        (injector.end(), attempt(&owner))
    });
}

fn attempt_in_a_failing_jail(owner: &Owner, call: &str, how: &str) -> (Option<String>, (Ran, bool)) {
    let tree = at_rest(owner);
    let injector = FaultInjector::start(&with_role(&tree, "jail").collect::<Vec<_>>(), call, how, &[]);
    let attempt = attempt(owner);
    (injector.end(), attempt)
}

/// The steps that a ready jail takes for its call.
fn fail_each_late(owner: &Owner, calls: &[&str]) {
    for call in calls {
        fail_each_in_turn(call, |how| attempt_in_a_failing_jail(owner, call, how));
    }
}

#[test]
fn no_command_starts_if_any_one_namespace_cannot_be_made() {
    for kind in ["user", "mnt", "pid", "ipc", "uts", "net"] {
        let owner = Owner::new();
        // The limit is that of a user namespace of the test's own.
        let lower = format!("echo 0 > /proc/sys/user/max_{kind}_namespaces");
        let script = format!("anima service start --port 0; anima run -- touch before; {lower}");
        owner.shell(&format!("unshare --user --map-current-user --keep-caps bash -ec '{script}'")).ok();
        assert!(owner.has("before"));
        replace_runners(&owner);
        assert_has(assert_refused(attempt(&owner), kind), "cannot make the jail's namespaces");
    }
}

#[test]
fn no_command_starts_if_it_cannot_join_its_conversations_namespaces() {
    let owner = observable_owner();
    let http = owner.http(&[]);
    http.text("terminal_run", json!({ "command": "sleep 600", "background": true }));
    let touch = || http.try_call("terminal_run", json!({ "command": "touch started" })).body.to_string();
    let injector =
        FaultInjector::start(&[&owner.process("supervisor")], "setns", "error=EPERM", &["--follow-forks"]);
    assert_has(touch(), "cannot join the conversation");
    assert!(injector.end().is_some() && !owner.has("started"));
    assert_has(touch(), "succeeded");
    assert!(owner.has("started"));
    // Kill the background process, so that the service need not wait for it.
    call_running(&owner, "sleep")[2].signal(nix::sys::signal::SIGKILL);
}

#[test]
fn no_command_starts_if_the_account_cannot_be_mapped() {
    let owner = observable_owner();
    for file in ["/proc/self/setgroups", "/proc/self/uid_map", "/proc/self/gid_map"] {
        let options = ["--follow-forks", "--trace-path", file];
        let injector =
            FaultInjector::start(&[&owner.process("supervisor")], "openat", "error=EPERM", &options);
        replace_runners(&owner);
        assert_has(assert_refused(attempt(&owner), &injector.end().unwrap()), "cannot map this account");
    }
    replace_runners(&owner);
    assert_started(attempt(&owner));
}

#[test]
fn no_command_starts_if_any_one_new_file_system_of_the_root_cannot_be_mounted() {
    fail_each_early("mount");
}

#[test]
fn no_command_starts_if_any_one_system_folder_or_device_cannot_be_restricted() {
    fail_each_early("mount_setattr");
}

#[test]
fn no_command_starts_if_any_one_mount_of_its_call_or_pivot_root_fails() {
    let owner = observable_owner();
    owner.shell("git init -q; echo TOKEN=fake > .env").ok();
    fail_each_late(&owner, &["mount", "open_tree", "mount_setattr", "move_mount", "pivot_root", "umount2"]);
}

#[test]
fn no_command_starts_if_capabilities_cannot_be_dropped() {
    let owner = observable_owner();
    fail_each_late(&owner, &["capset"]);
    let (failed, attempt) = attempt_in_a_failing_jail(&owner, "prctl", "error=EPERM");
    assert_has(assert_refused(attempt, &failed.unwrap()), "no_new_privs");
}

#[test]
fn no_command_starts_if_the_bounding_set_or_the_first_filter_fails_ahead_of_the_call() {
    let owner = observable_owner();
    // After three of its own, a jail asks about each of 41 capabilities and drops it. A runner makes far fewer.
    for (nth, step) in [(3 + 2 * 41, "bounding set"), (3 + 2 * 41 + 1, "seccomp filter")] {
        let how = format!("error=EPERM:when={nth}");
        let injector =
            FaultInjector::start(&[&owner.process("supervisor")], "prctl", &how, &["--follow-forks"]);
        replace_runners(&owner);
        assert_has(assert_refused(attempt(&owner), &injector.end().unwrap()), step);
    }
    replace_runners(&owner);
    assert_started(attempt(&owner));
}

const SEALING: [&str; 4] =
    ["landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self", "seccomp"];

#[test]
fn no_command_starts_if_any_one_step_of_landlock_or_seccomp_fails() {
    fail_each_late(&observable_owner(), &SEALING);
}

#[test]
fn no_command_starts_in_the_reduced_jail_if_landlock_or_seccomp_cannot_be_applied() {
    let owner = Owner::new();
    owner.serve_without_user_namespaces();
    assert_eq!(owner.anima(&["service", "status", "--json"]).json()["jail"], "reduced");
    fail_each_late(&owner, &["capset", "landlock_create_ruleset", "landlock_restrict_self", "seccomp"]);
}

#[test]
fn no_command_starts_if_the_audit_cannot_be_written() {
    // Only with SQLite does the warden itself write to the disk.
    let owner = Owner::on(StoreKind::Sqlite);
    serve_observably(&owner);
    let full_disk = FaultInjector::start(&[&owner.process("warden")], "pwrite64", "error=ENOSPC", &[]);
    let refused = attempt(&owner);
    assert_has(assert_refused(refused, &full_disk.end().unwrap()), "disk is full");
    at_rest(&owner);
    assert!(!owner.has("started"));
    assert_started(attempt(&owner));
    owner.anima(&["audit", "verify"]).ok();
}
