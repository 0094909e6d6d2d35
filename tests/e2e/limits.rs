//! Limits on time, memory, processes, temporary space, output and rate. Every command here is bounded, even if
//! the limit fails.

use std::thread;

use habitat_tests::{Http, Owner, assert_has};
use serde_json::{Value, json};

fn limited(owner: &Owner, limits: &str) -> Http {
    owner.set_limits(limits);
    owner.http(&[])
}

/// Runs a command that exceeds a limit while other calls go on, and asserts which limit stopped it.
#[track_caller]
fn stopped(http: &Http, script: &str, target: &str, fix: &str) -> Value {
    let answer = thread::scope(|scope| {
        let hog = scope.spawn(|| http.shell(script));
        while !hog.is_finished() {
            assert_eq!(http.shell("echo fine")["result"]["stdout"], "fine\n");
            thread::sleep(std::time::Duration::from_millis(50));
        }
        hog.join().unwrap()
    });
    let denial = &answer["result"]["denials"][0];
    assert_eq!(
        (&denial["kind"], &denial["target"]),
        (&json!("limit"), &json!(target)),
        "{:.2000}",
        answer.to_string()
    );
    assert_has(answer["text"].as_str().unwrap(), fix);
    assert_eq!(answer["is_error"], true);
    answer
}

#[test]
fn time() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let script = "trap '' TERM; echo before; sleep 200";
    let answer = http.call("terminal_run", json!({ "command": script, "shell": true, "timeout": 2 }));
    assert_eq!(
        (&answer["result"]["timed_out"], &answer["result"]["stdout"]),
        (&json!(true), &json!("before\n"))
    );
    assert_has(answer["text"].as_str().unwrap(), "limit of 2 s");
    assert_has(owner.anima(&["run", "--timeout", "0.2", "--", "sleep", "200"]).fails(124), "limit of 0.2 s");
    owner.anima(&["run", "--timeout", "200", "--", "sleep", "0.2"]).ok();
}

#[test]
fn memory_in_both_jails() {
    let hog = |megabytes, seconds| {
        format!("python3 -c 'import time; held = b\"x\" * ({megabytes} << 20); time.sleep({seconds})'")
    };
    for is_reduced in [false, true] {
        let owner = Owner::new();
        if is_reduced {
            owner.serve_without_user_namespaces();
        }
        let http = limited(&owner, "memory_mb: 200");
        stopped(&http, &hog(400, 50), "memory", "limit of 200 MiB; fix: raise `limits.memory_mb`");
        stopped(
            &http,
            &format!("for n in 1 2 3 4; do {} & done; wait", hog(100, 50)),
            "memory",
            "limits.memory_mb",
        );
        assert_eq!(http.shell(&hog(100, 1))["is_error"], false);
    }
}

#[test]
fn memory_that_forks_share_counts_once() {
    let owner = Owner::new();
    let script = "python3 -c 'import os, time; held = b\"x\" * (100 << 20); [os.fork() for _ in range(3)]; time.sleep(1)'";
    assert_eq!(limited(&owner, "memory_mb: 300").shell(script)["is_error"], false);
}

#[test]
fn processes_also_for_root() {
    let forks = |count, seconds| format!("for n in $(seq {count}); do sleep {seconds} & done; wait");
    for owner in [Owner::new(), Owner::as_this_account()] {
        let http = limited(&owner, "processes: 20");
        stopped(&http, &forks(300, 50), "processes", "limit of 20; fix: raise `limits.processes`");
        assert_eq!(http.shell(&forks(15, 1))["is_error"], false);
    }
}

#[test]
fn temporary_space_in_memory_and_on_disk() {
    let owner = Owner::new();
    let http = limited(&owner, "tmp_mb: 8");
    assert_has(owner.jailed("head -c 20000000 /dev/zero > /tmp/f").fails(125), "raise `limits.tmp_mb`");
    owner.jailed("head -c 4000000 /dev/zero > /tmp/f").ok();
    stopped(&http, "head -c 20000000 /dev/zero > /dev/shm/f", "temporary space", "limits.tmp_mb");
    stopped(
        &http,
        "for n in $(seq 200); do head -c 1000000 /dev/zero > /tmp/$n; sleep 0.05; done",
        "temporary space",
        "limits.tmp_mb",
    );
    assert_eq!(http.shell("rm /tmp/*")["is_error"], false);
    stopped(&http, "fallocate -l 40M /tmp/at-once; sleep 50", "temporary space", "delete what is in /tmp");
}

#[test]
fn output_without_the_service_growing() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let peak = |role: &str| owner.process(role).kib("VmHWM") >> 10;
    http.shell("yes | head -c 4000000");
    let before = [peak("warden"), peak("gateway")];
    let answer = stopped(&http, "yes | head -c 2000000000", "output", "limit of 64 MiB");
    assert!(answer["result"]["stdout"].as_str().unwrap().len() <= 51_200);
    let log = http.call(
        "terminal_process",
        json!({ "action": "log", "process_id": answer["call_id"], "offset": 60 << 20 }),
    );
    assert_eq!(log["result"]["total_bytes"], 64 << 20);
    let after = [peak("warden"), peak("gateway")];
    assert!(after[0] < before[0] + 8 && after[1] < before[1] + 8, "{before:?} MiB became {after:?}");
}

#[test]
fn a_streamed_run_goes_on_past_what_the_audit_keeps() {
    let owner = Owner::new();
    assert_eq!(owner.shell("anima run -- head -c 80000000 /dev/zero | wc -c").ok(), "80000000");
    let http = owner.http(&["--subject-id", "1"]);
    let page = http.get("audit/get/1").ok();
    assert_eq!(page["result"]["unrecorded_bytes"], 80_000_000 - (64 << 20));
    assert!(page["next_after"].is_i64());
}

#[test]
fn rate_for_each_token_and_the_control_socket() {
    let owner = Owner::new();
    let (http, other) = (limited(&owner, "calls_per_minute: 2"), owner.http(&[]));
    let call = |http: &Http| http.try_call("terminal_run", json!({ "command": "true" }));
    assert_eq!([call(&http).status, call(&http).status], [200; 2]);
    assert_has(call(&http).fails(429), "limit of 2 calls a minute");
    call(&other).ok();
    assert_has(
        owner.shell("for n in 1 2 3; do anima run -- true; done").fails(125),
        "limits.calls_per_minute",
    );
    owner.anima(&["audit", "list"]).ok();
}

#[test]
fn more_calls_than_may_run_at_once_all_get_their_own_answer() {
    let owner = Owner::new();
    let http = &owner.http(&[]);
    thread::scope(|scope| {
        for number in 0..80 {
            scope.spawn(move || {
                assert_eq!(http.shell(&format!("sleep 1; echo {number}"))["text"], format!("{number}\n"))
            });
        }
    });
    owner.anima(&["audit", "verify"]).ok();
}
