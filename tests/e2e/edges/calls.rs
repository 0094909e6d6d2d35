//! How many calls, background processes and conversations there may be, and what they take in.

use std::net::TcpStream;

use habitat_api::limits::*;
use habitat_tests::{Http, assert_has, wait_for, wait_until};
use serde_json::json;

use super::{Capped, padded};
use crate::http::raw::{Answer, Request};

#[test]
fn calls_that_run_and_wait() {
    habitat_protocol::startup::allow_most_descriptors().unwrap();
    let Capped(owner, http) = &Capped::new();
    owner.set_limits("calls_per_minute: 60000");
    let request = Request::call(http, "terminal_run", json!({ "command": "sleep 600", "timeout": 600 }));
    let mut open = Vec::from_iter((0..=CALLS_AT_ONCE + CALLS_WAITING).map(|_| request.start()));
    open.iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let is_answered = |socket: &TcpStream| socket.peek(&mut [0]).is_ok();
    let refused = open.swap_remove(wait_for("a refusal", || open.iter().position(is_answered)));
    refused.set_nonblocking(false).unwrap();
    assert_has(
        Answer::read(refused).fails(429, "too_many_calls"),
        "64 calls are running and 1024 are waiting",
    );
    let sleeping = || owner.processes().iter().filter(|process| process.title == "sleep").count();
    wait_until("all places to fill", || sleeping() == CALLS_AT_ONCE);
    assert!(!open.iter().any(is_answered));
    // Close the last first, so that no waiting call gets to start.
    open.into_iter().rev().for_each(drop);
    assert_eq!(http.shell("echo still here")["text"], "still here\n");
}

#[test]
fn background_processes_of_all_callers() {
    let Capped(owner, last) = &Capped::new();
    let start =
        |http: &Http| http.try_call("terminal_run", json!({ "command": "sleep 600", "background": true }));
    let callers =
        Vec::from_iter((0..BACKGROUND_AT_ONCE / BACKGROUND_PER_CONVERSATION).map(|_| owner.http(&[])));
    let ids = Vec::from_iter((0..BACKGROUND_AT_ONCE).map(|number| {
        start(&callers[number % callers.len()]).ok()["result"]["process_id"].as_i64().unwrap()
    }));
    assert_has(start(last).fails(429), "the service may have 64 background processes");
    callers[0].call("terminal_process", json!({ "action": "kill", "process_id": ids[0] }));
    assert_eq!(start(last).ok()["is_error"], false);
}

#[test]
#[ignore = "writes 64 MiB to the audit"]
fn input_to_a_background_process() {
    let Capped(_, http) = &Capped::new();
    let id = &http.call("terminal_run", json!({ "command": "wc -c", "background": true }))["call_id"];
    let write = |bytes| json!({ "action": "write", "process_id": id, "input": padded("", bytes) });
    (0..16).for_each(|_| drop(http.text("terminal_process", write(OUTPUT_KEPT_BYTES / 16))));
    assert_has(http.error("terminal_process", write(1)), "64 MiB");
    http.call("terminal_process", json!({ "action": "write", "process_id": id, "eof": true }));
    http.call("terminal_process", json!({ "action": "wait", "process_id": id, "timeout": 200 }));
    let counted = http.text("terminal_process", json!({ "action": "log", "process_id": id }));
    assert_eq!(counted, OUTPUT_KEPT_BYTES.to_string());
}

#[test]
fn open_conversations() {
    let Capped(owner, http) = &Capped::new();
    let create = |http: &Http| http.post("conversations/create", json!({}));
    let mut open = Vec::from_iter((0..CONVERSATIONS_PER_CALLER).map(|_| create(http).ok()));
    assert_has(create(http).fails(409), "256 conversations");
    create(&owner.http(&[])).ok();
    http.post("conversations/close", open.pop().unwrap()).ok();
    create(http).ok();
}
