//! Whose a job is, and with whose rights it runs.

use habitat_tests::{Owner, assert_has, wait_for};
use serde_json::json;

use super::{UNTIL_GO, control, ends, show, submit, until};
use crate::approvals::terminal::Running;

#[test]
fn anothers_job_is_absent_and_the_owner_sees_all() {
    let owner = Owner::new();
    let (http, other, admin) = (owner.http(&[]), owner.http(&[]), owner.http(&["--subject-id", "1"]));
    let id = submit(&http, "sleep 600");
    other.get(&format!("jobs/get/{id}")).fails(404);
    for action in ["pause", "resume", "cancel", "retry"] {
        other.post(&format!("jobs/{action}"), json!({ "id": id })).fails(404);
        assert_has(other.error("job_control", json!({ "id": id, "action": action })), "no job");
    }
    other.post("jobs/reconcile", json!({ "id": id, "outcome": "failed" })).fails(404);
    assert_eq!(other.get("jobs/list").ok()["items"], json!([]));
    assert_eq!(admin.get("jobs/list").ok()["items"][0]["principal"], "token:1");
    assert_eq!(control(&admin, "cancel", id)["status"], "canceled");
}

#[test]
fn revoking_a_token_ends_its_jobs_and_a_retry_does_not_revive_its_rights() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let ids = [(); 5].map(|()| submit(&http, "sleep 600"));
    until(&http, ids[3], |job| job["status"] == "running");
    owner.anima(&["token", "revoke", "1"]).ok();
    ids.iter().for_each(|id| drop(ends(&owner, *id, "canceled")));
    owner.anima(&["job", "retry", "1"]).ok();
    assert_has(ends(&owner, 1, "failed")["result"]["error"].as_str().unwrap(), "revoked");
}

#[test]
fn a_job_waits_in_the_queue_for_an_approval_and_for_sound_profiles() {
    let (owner, asks) = (Owner::new(), "profiles: {default: {secrets: {ask: [demo]}}}");
    let profiles = |text| owner.write(owner.habitat.join("profiles.yaml"), text);
    profiles(asks);
    let http = owner.http(&[]);
    owner.add_secret("demo", "a-secret-value");
    let waits_for = |id, cause: &str| {
        until(&http, id, |job| {
            job["status"] == "queued" && job["waiting_for"].as_str().is_some_and(|text| text.contains(cause))
        })
    };
    for (id, verb, status) in [(1, "deny", "failed"), (2, "allow", "succeeded")] {
        http.post("jobs/submit", json!({ "command": "printenv DEMO", "secrets": [{ "id": "demo" }] })).ok();
        waits_for(id, "anima approvals allow");
        let request =
            wait_for("the request", || owner.anima(&["approvals", "--json"]).json()[0]["id"].as_i64());
        owner.anima(&["approvals", verb, &request.to_string()]).ok();
        ends(&owner, id, status);
    }
    let ids = [(); 5].map(|()| submit(&http, UNTIL_GO));
    until(&http, ids[3], |job| job["status"] == "running");
    profiles("profiles: [");
    owner.write("go", "");
    waits_for(ids[4], "profiles.yaml");
    profiles(asks);
    ends(&owner, ids[4], "succeeded");
}

#[test]
fn a_request_is_withdrawn_with_the_last_job_that_waits_for_it_and_outlasts_a_restart() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {ask: [demo]}}}");
    owner.add_secret("demo", "a-secret-value");
    let http = owner.http(&[]);
    for id in [1, 2] {
        http.post("jobs/submit", json!({ "command": "true", "secrets": [{ "id": "demo" }] })).ok();
        until(&http, id, |job| job["waiting_for"].is_string());
    }
    let requests = || owner.anima(&["approvals", "--json"]).json();
    let asked = requests();
    control(&http, "cancel", 1);
    assert_eq!(requests(), asked);
    owner.stop();
    assert_eq!(requests(), asked);
    wait_for("the job to ask again", || show(&owner, 2)["waiting_for"].as_str().map(drop));
    owner.anima(&["job", "cancel", "2"]).ok();
    assert_eq!(requests(), json!([]));
}

#[test]
fn the_tools_need_the_routes_scopes_and_keep_to_a_conversations_mask() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {jobs: {allowed_tools: ['@job']}}");
    let http = owner.http(&[]);
    let id = http.call("job_submit", json!({ "command": "echo done" }))["result"]["id"].as_i64().unwrap();
    ends(&owner, id, "succeeded");
    assert_eq!(http.call("job_get", json!({ "id": id }))["result"]["output"], "done\n");
    assert_eq!(http.call("job_list", json!({ "status": "succeeded" }))["result"]["items"][0]["id"], id);
    owner.http(&["--scope", "tools"]).try_call("job_submit", json!({ "command": "true" })).fails(403);
    let mut call =
        http.post("conversations/create", json!({ "capability_mask": { "presets": ["jobs"] } })).ok();
    (call["name"], call["arguments"]) = (json!("job_submit"), json!({ "command": "true" }));
    assert_has(http.post("tools/call", call).ok()["text"].as_str().unwrap(), "may not use terminal_run");
}

#[test]
fn an_agent_on_stdio_finds_its_jobs_again_and_none_of_another_workspace() {
    let owner = Owner::new();
    let call = |folder: &str, tool: &str, arguments| {
        owner.write(format!("../{folder}/file"), "");
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let mut server = Running::on_a_pipe(&owner, &format!("env -C ../{folder} anima mcp"));
        let lines = [
            json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
            json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
            json!({ "jsonrpc": "2.0", "id": 22, "method": "tools/call", "params": { "name": tool, "arguments": arguments } }),
        ];
        lines.iter().for_each(|line| server.press(&format!("{line}\n")));
        server.expect(r#""id":22"#);
        server.expect("\n")
    };
    call("project", "job_submit", json!({ "command": "echo from-a-job" }));
    ends(&owner, 1, "succeeded");
    assert_has(call("project", "job_get", json!({ "id": 1 })), "succeeded");
    assert_has(call("other", "job_get", json!({ "id": 1 })), "no job");
}

#[test]
fn a_job_gives_nobody_rights_that_they_lack() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {narrow: {secrets: {allow: []}}, wide: {}}");
    let (admin, http) =
        (owner.http(&["--scope", "full"]), owner.http(&["--profile", "narrow", "--profile", "wide"]));
    owner.anima(&["job", "submit", "--", "false"]).ok();
    ends(&owner, 1, "failed");
    assert_has(admin.post("jobs/retry", json!({ "id": 1 })).fails(409), "other rights");
    control(&owner.http(&["--subject-id", "1"]), "retry", 1);

    let wide = json!({ "command": "false", "profile": "wide" });
    assert_has(http.error("job_submit", wide.clone()), "own profile");
    http.post("jobs/submit", wide).ok();
    ends(&owner, 2, "failed");
    assert_has(http.error("job_control", json!({ "id": 2, "action": "retry" })), "other rights");
    control(&http, "retry", 2);
}
