//! A server that hangs, crashes or floods affects only its own calls.

use std::thread;

use habitat_tests::{Http, Owner, assert_has, wait_until};
use serde_json::json;

use super::{host, hosted_tools, owner_with_node, state, unruly};

/// Starts the servers `good` and `bad`. Also returns when `good` was started.
fn two_servers() -> (Owner, Http, String) {
    let owner = owner_with_node("");
    let http = owner.http(&[]);
    host(&owner, json!({ "good": unruly(&owner, json!({})), "bad": unruly(&owner, json!({})) }));
    let started = http.text("mcp_good_started", json!({}));
    (owner, http, started)
}

#[track_caller]
fn assert_unharmed(http: &Http, started: &str) {
    assert_eq!(http.text("mcp_good_started", json!({})), started);
    assert_eq!(http.shell("echo alive")["text"], "alive\n");
}

#[test]
fn a_server_that_crashes_says_why_and_is_started_again() {
    let (owner, http, started) = two_servers();
    let first = http.text("mcp_bad_started", json!({}));
    let words = http.error("mcp_bad_crash", json!({}));
    ["out of luck", "exit code: 3"].iter().for_each(|part| assert_has(&words, part));
    assert_eq!(state(&owner, "bad")["status"], "failed");
    assert_unharmed(&http, &started);
    assert_ne!(http.text("mcp_bad_started", json!({})), first);
    assert_eq!(state(&owner, "bad")["status"], "running");
}

#[test]
fn a_server_that_hangs_or_chatters_holds_up_nothing_else_and_ends_with_its_conversation() {
    let (owner, http, started) = two_servers();
    for tool in ["mcp_bad_hang", "mcp_bad_flood_notices"] {
        let conversation = http.post("conversations/create", json!({})).ok();
        let (client, body) =
            (http.clone(), json!({ "name": tool, "conversation_id": conversation["conversation_id"] }));
        let call = thread::spawn(move || client.post("tools/call", body).ok());
        wait_until("the call to start", || owner.anima(&["audit", "list"]).ok().contains(tool));
        assert_unharmed(&http, &started);
        // Another conversation has a process of its own.
        http.text("mcp_bad_started", json!({}));
        assert!(!call.is_finished());
        http.post("conversations/close", conversation).ok();
        assert_eq!(call.join().unwrap()["is_error"], true);
        assert_eq!(state(&owner, "bad")["processes"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_server_that_never_answers_is_stopped_at_its_timeout() {
    let (owner, http, started) = two_servers();
    host(&owner, json!({ "bad": { "command": "sleep", "args": ["1000"], "timeout": 0.3 } }));
    assert_has(http.error("mcp_bad_started", json!({})), "gave no answer in 0.3 s");
    assert_eq!(state(&owner, "bad")["status"], "failed");
    assert!(hosted_tools(&http).iter().all(|tool| tool.starts_with("mcp_good_")));
    assert_unharmed(&http, &started);
}

#[test]
fn a_flood_is_cut_off() {
    let (_owner, http, started) = two_servers();
    let long = http.call("mcp_bad_long", json!({}));
    assert_eq!(json!([long["is_error"], long["result"]["truncated"]]), json!([false, true]));
    assert_has(http.error("mcp_bad_flood_one_line", json!({})), "limit");
    assert_unharmed(&http, &started);
    http.text("mcp_bad_started", json!({}));
}

#[test]
#[ignore = "writes 64 MiB to the audit"]
fn a_flood_on_stderr_stops_the_server() {
    let (_owner, http, started) = two_servers();
    assert_has(http.error("mcp_bad_flood_stderr", json!({})), "64 MiB");
    assert_unharmed(&http, &started);
    http.text("mcp_bad_started", json!({}));
}

#[test]
fn check_names_what_a_server_lacks() {
    let owner = owner_with_node("");
    let servers = json!({
        "absent": { "command": "no-such-server" },
        "unset": unruly(&owner, json!({ "env": { "KEY": "env('NOT_SET')" } })),
        "homeless": unruly(&owner, json!({ "profile": "nowhere" })),
        "offline": { "command": "curl", "args": ["-sS", "https://registry.example.test"] },
    });
    host(&owner, servers);
    let causes = [
        ("absent", "no-such-server"),
        ("unset", "NOT_SET is not set"),
        ("homeless", "no profile"),
        ("offline", "anima allow registry.example.test"),
    ];
    for (name, cause) in causes {
        let checked = owner.anima(&["mcp", "check", name]);
        assert_eq!(checked.status, 1);
        assert_has(checked.stdout, cause);
    }
}
