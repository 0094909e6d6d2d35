//! A job's prompt and attempts, and how many run at once.

use habitat_api::limits::*;
use habitat_tests::{assert_has, wait_until};
use serde_json::json;

use super::{Capped, padded};
use crate::jobs::{UNTIL_GO, ends, show, submit};

#[test]
fn a_prompt_and_a_message() {
    let Capped(owner, _) = &Capped::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {talk: {worker: chat}}");
    let llm = "{base_url: 'https://model.example.test/v1', model: none}";
    owner.anima_with_input(&["config", "set", "llm"], llm).ok();
    let http = &owner.http(&["--profile", "default", "--profile", "talk"]);
    // The caller is at its limit of running jobs, so this job stays queued and never reaches a model.
    (0..JOBS_AT_ONCE_PER_CALLER).for_each(|_| _ = submit(http, UNTIL_GO));
    let prompt = |bytes| http.post("jobs/submit", json!({ "profile": "talk", "prompt": padded("", bytes) }));
    let id = &prompt(PROMPT_BYTES).ok()["id"];
    assert_has(prompt(PROMPT_BYTES + 1).fails(400), "the prompt is over the limit of 128 KiB");
    let message = |bytes| http.post("jobs/message", json!({ "id": id, "message": padded("", bytes) }));
    message(PROMPT_BYTES).ok();
    assert_has(message(PROMPT_BYTES + 1).fails(400), "the message is over the limit of 128 KiB");
    http.post("jobs/cancel", json!({ "id": id })).ok();
    owner.write("go", "");
}

#[test]
fn jobs_of_all_callers_that_run() {
    let Capped(owner, last) = &Capped::new();
    let callers = Vec::from_iter((0..JOBS_AT_ONCE / JOBS_AT_ONCE_PER_CALLER).map(|_| owner.http(&[])));
    let ids = Vec::from_iter(
        (0..JOBS_AT_ONCE).map(|number| submit(&callers[number % callers.len()], "exec sleep 600")),
    );
    let sleeping = || owner.processes().iter().filter(|process| process.title == "sleep").count();
    wait_until("all places to fill", || sleeping() == JOBS_AT_ONCE);
    let one_more = submit(last, "true");
    // A call that came later has run from start to end, and the job has not begun.
    last.text("terminal_run", json!({ "command": "true" }));
    assert_eq!(show(owner, one_more)["status"], "queued");
    let cancel = |id: &i64| drop(owner.anima(&["job", "cancel", &id.to_string()]).ok());
    cancel(&ids[0]);
    ends(owner, one_more, "succeeded");
    // A stopping service would wait for these jobs.
    ids[1..].iter().for_each(cancel);
}

#[test]
#[ignore = "runs 100 jails, one after another"]
fn attempts() {
    let Capped(owner, http) = &Capped::new();
    owner.set_limits("calls_per_minute: 60000");
    let id = submit(http, "false");
    let retry_after_it_has_failed = || {
        wait_until("the attempt", || http.get(&format!("jobs/get/{id}")).ok()["status"] == "failed");
        http.post("jobs/retry", json!({ "id": id }))
    };
    (1..100).for_each(|_| drop(retry_after_it_has_failed().ok()));
    assert_has(retry_after_it_has_failed().fails(409), "100 attempts");
    assert_eq!(show(owner, id)["attempts"].as_array().unwrap().len(), 100);
}
