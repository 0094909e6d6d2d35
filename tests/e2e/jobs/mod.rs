//! Durable jobs, and events.

mod callers;
mod control;
pub mod events;
mod recovery;
mod running;

use habitat_tests::{Http, Owner, wait_for};
use serde_json::{Value, json};

/// Runs until the workspace has the file `go`.
pub const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

#[track_caller]
pub fn submit(http: &Http, script: &str) -> i64 {
    http.post("jobs/submit", json!({ "command": script, "shell": true })).ok()["id"].as_i64().unwrap()
}

/// The prompt is what a scripted model or agent is to do.
#[track_caller]
pub fn submit_script(owner: &Owner, profile: &str, script: &Value) -> i64 {
    owner
        .anima(&["job", "submit", "--profile", profile, "--prompt", &script.to_string()])
        .ok()
        .parse()
        .unwrap()
}

#[track_caller]
pub fn show(owner: &Owner, id: i64) -> Value {
    owner.anima(&["job", "show", &id.to_string(), "--json"]).json()
}

/// Waits for the job to end, and asserts its status.
#[track_caller]
pub fn ends(owner: &Owner, id: i64, status: &str) -> Value {
    owner.anima(&["job", "wait", &id.to_string()]);
    let job = show(owner, id);
    assert_eq!(job["status"], status, "{job:#}");
    job
}

#[track_caller]
fn until(http: &Http, id: i64, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for("the job", || Some(http.get(&format!("jobs/get/{id}")).body).filter(&holds))
}

#[track_caller]
fn control(http: &Http, action: &str, id: i64) -> Value {
    http.post(&format!("jobs/{action}"), json!({ "id": id })).ok()
}

pub fn statuses(job: &Value) -> Vec<&str> {
    job["attempts"].as_array().unwrap().iter().map(|attempt| attempt["status"].as_str().unwrap()).collect()
}
