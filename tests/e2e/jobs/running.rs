//! A job from its submission to its end.

use std::thread;

use habitat_tests::{Owner, assert_has, assert_lacks, on_both_stores, wait_until};
use serde_json::json;

use super::{UNTIL_GO, control, ends, show, statuses, submit, until};
use crate::approvals::terminal::Running;
use crate::http::raw::Request;

on_both_stores!(a_job_runs_jailed_after_its_client_has_gone, one_key_gives_one_job);

fn a_job_runs_jailed_after_its_client_has_gone(owner: Owner) {
    owner.add_secret("demo", "job-secret-7c1f20");
    owner.shell("git init -q; mkdir sub").ok();
    owner.write(owner.home.join("outside"), "");
    let script =
        format!("echo $DEMO job-secret-7c1f20 in ${{PWD##*/}}; cd ..; {UNTIL_GO}; cat ~/outside || exit 3");
    let submit = owner
        .command("anima")
        .current_dir(owner.workspace.join("sub"))
        .args(["job", "submit", "--secret", "demo", "--", "sh", "-c", &script])
        .output();
    assert_eq!(submit.unwrap().stdout, b"1\n");
    let mut logs = Running::on_a_pipe(&owner, "anima job logs -f 1");
    logs.expect("*** *** in sub\n");
    assert_eq!(statuses(&show(&owner, 1)), ["running"]);
    owner.write("go", "");
    logs.expect("outside");
    assert_eq!(logs.status(), Some(0));
    owner.anima(&["job", "wait", "1"]).fails(1);

    owner.stop();
    let job = ends(&owner, 1, "failed");
    assert_eq!(json!([job["attempts"][0]["exit_code"], job["result"]["jail"]]), json!([3, "full"]));

    let record = owner.anima(&["audit", "show", &job["attempts"][0]["call_id"].to_string(), "--json"]).json();
    assert_eq!(json!([record["record"]["facts"]["job"], record["stdout"]]), json!([1, "*** *** in sub\n"]));
    assert_lacks(owner.anima(&["job", "list", "--json"]).ok(), "echo");
    for shown in [
        job.to_string(),
        owner.anima(&["audit", "export"]).ok(),
        String::from_utf8_lossy(&owner.dump()).into(),
    ] {
        assert_lacks(shown, "job-secret");
    }
}

fn one_key_gives_one_job(owner: Owner) {
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    let send = |http, command: &str| {
        let body = json!({ "command": ["sh", "-c", command] }).to_string();
        Request::new(http, "POST /rpc/v1/jobs/submit").with("idempotency-key", "k").body(body).send()
    };
    thread::scope(|scope| {
        (0..6).for_each(|_| drop(scope.spawn(|| assert_eq!(send(&http, "echo >> ran").ok()["id"], 1))))
    });
    ends(&owner, 1, "succeeded");
    assert_eq!(send(&http, "echo >> ran").ok()["status"], "succeeded");
    assert_has(send(&http, "true").fails(409, "conflict"), "job 1");
    assert_eq!(send(&other, "true").ok()["id"], 2);
    assert_eq!(owner.read("ran"), "\n");
    let from_the_cli = || owner.anima(&["job", "submit", "--key", "k", "--", "true"]).ok();
    assert_eq!([from_the_cli(), from_the_cli()], ["3", "3"]);
}

#[test]
fn what_cannot_run_is_refused_at_once_and_makes_no_job() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {files: {allowed_tools: ['@file']}}");
    let http = owner.http(&[]);
    let cases = [
        (json!({}), 400, "`command`"),
        (json!({ "prompt": "hello" }), 400, "takes a `command` and no prompt"),
        (json!({ "command": [1] }), 400, "list of strings"),
        (json!({ "command": [] }), 400, "empty"),
        (json!({ "command": "true", "worker": "claude" }), 400, "unknown field"),
        (json!({ "command": "true", "timeout": 0 }), 400, "more than 0"),
        (json!({ "command": "true", "profile": "files" }), 403, "not made for"),
        (json!({ "command": "true", "workdir": ".." }), 409, "outside the workspace"),
        (json!({ "command": "true", "secrets": [{ "id": 9 }] }), 404, "no vault item"),
    ];
    for (body, status, cause) in cases {
        assert_has(http.post("jobs/submit", body).fails(status), cause);
    }
    assert_has(
        owner.http(&["--profile", "files"]).post("jobs/submit", json!({ "command": "true" })).fails(409),
        "terminal_run",
    );
    assert_eq!(http.get("jobs/list").ok()["items"], json!([]));
    let id = http.post("jobs/submit", json!({ "command": "sleep 30", "timeout": 0.1 })).ok()["id"]
        .as_i64()
        .unwrap();
    ends(&owner, id, "timed_out");
    assert_has(
        ends(&owner, submit(&http, "exec no-such-program"), "failed")["output"].as_str().unwrap(),
        "not found",
    );
}

#[test]
fn a_caller_has_four_jobs_running_and_1024_waiting_and_keeps_no_other_waiting() {
    let owner = Owner::new();
    owner.set_limits("calls_per_minute: 1000000");
    let http = owner.http(&[]);
    let count = |status| {
        http.get(&format!("jobs/list?status={status}&limit=1000")).ok()["items"].as_array().unwrap().len()
    };
    (0..4).for_each(|_| _ = submit(&http, "sleep 600"));
    wait_until("four to run", || count("running") == 4);
    (0..1024).for_each(|_| _ = submit(&http, "sleep 600"));
    assert_has(http.post("jobs/submit", json!({ "command": "true" })).fails(429), "1024 jobs");
    ends(&owner, submit(&owner.http(&[]), "true"), "succeeded");
    assert_eq!(count("running"), 4);
    control(&http, "cancel", 2);
    until(&http, 5, |job| job["status"] == "running");
    submit(&http, "true");
    owner.process("warden").signal(nix::sys::signal::SIGKILL);
    owner.process("supervisor").signal(nix::sys::signal::SIGKILL);
}

#[test]
fn long_output_is_paged() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let job = ends(&owner, submit(&http, "seq 100000"), "succeeded");
    assert!(job["output"].as_str().unwrap().ends_with("\n100000\n"));
    assert_eq!((&job["total_bytes"], &job["next_offset"]), (&json!(588_895), &json!(588_895)));
    assert!(http.get("jobs/get/1?offset=2").ok()["output"].as_str().unwrap().starts_with("2\n3\n"));
    assert_eq!(owner.anima(&["job", "logs", "1"]).stdout, owner.shell("seq 100000").stdout);
}

#[test]
fn the_end_of_a_long_output_starts_with_a_whole_character() {
    let owner = Owner::new();
    let id = submit(&owner.http(&[]), r"yes é | head -n 100000 | tr -d '\n'; echo");
    let job = ends(&owner, id, "succeeded");
    let output = job["output"].as_str().unwrap();
    assert_eq!(output.trim_start_matches('é'), "\n");
    assert_eq!(job["offset"], 200_001 - output.len());
}
