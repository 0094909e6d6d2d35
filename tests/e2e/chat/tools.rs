//! What a model can and cannot have done.

use habitat_tests::network::{SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks, wait_for, wait_until};
use serde_json::{Value, json};

use super::{fails_with, last_request, shell, told, with_a_model};
use crate::jobs::{ends, submit_script};

#[test]
fn a_task_of_many_steps_is_finished_and_a_masked_tool_and_an_endless_loop_are_stopped() {
    let network = with_a_model();
    network.write(network.habitat.join("masks.yaml"), "masks: {keep: {denied_tools: [file_delete]}}");
    let http = network.http(&["--profile", "talk"]);
    let calls = json!([
        ["file_write", { "path": "sum.py", "content": "print(6 * 7)" }],
        shell("python3 sum.py | tee /tmp/out"),
        ["file_delete", { "path": "sum.py" }],
        ["job_submit", { "prompt": "{}" }],
        ["file_read", "{not JSON"],
        shell("cp /tmp/out answer"),
    ]);
    let prompt = json!({ "calls": calls, "say": "It is 42." }).to_string();
    let mut job = http
        .post("jobs/submit", json!({ "prompt": prompt, "capability_mask": { "presets": ["keep"] } }))
        .ok();
    let id = job["id"].as_i64().unwrap();
    job = ends(&network, id, "succeeded");
    assert_eq!((network.read("answer"), network.has("sum.py")), ("42\n".into(), true));
    assert_eq!(job["result"]["answer"], "It is 42.");
    let results = told(&network, "tool");
    assert_eq!(
        results[1..4],
        [
            "42\n",
            "blocked: this caller may not use file_delete",
            "blocked: this caller may not use job_submit"
        ]
    );
    assert_has(&results[4], "the arguments are not JSON");
    assert_has(
        job["output"].as_str().unwrap(),
        "! file_delete has failed: blocked: this caller may not use file_delete\n",
    );
    let offered = last_request(&network)["tools"].to_string();
    let is_offered = |name| offered.contains(&format!(r#""name":"{name}""#));
    assert_eq!(
        ["file_write", "vault_list", "file_delete", "job_submit"].map(is_offered),
        [true, true, false, false]
    );
    let denied = http.get(&format!("audit/list?job={id}&denied=true")).ok();
    assert_eq!(denied["items"][0]["facts"]["tool"], "file_delete");

    let endless = json!({ "calls": [["vault_list", {}]], "forever": true });
    http.post("jobs/message", json!({ "id": id, "message": endless.to_string() })).ok();
    let job =
        fails_with(&network, id, json!("max_turns"), "MaxTurnsExceeded: chat was stopped after 50 turns");
    assert_eq!(network.logged("chat").len(), 7 + 50);
    assert_eq!(told(&network, "tool")[1], "42\n", "the conversation goes on");
    assert_eq!(job["tool_calls"].as_array().unwrap().len(), 50);
    assert_lacks(job["output"].as_str().unwrap(), "times a minute");
    fails_with(&network, submit_script(&network, "short", &endless), json!("max_turns"), "after 3 turns");

    ends(&network, submit_script(&network, "talk", &json!({ "calls": [calls[2]] })), "succeeded");
    assert!(!network.has("sum.py"), "without the mask it may");
}

#[test]
fn no_secret_is_shown_to_the_model_or_kept_in_the_clear() {
    let (network, made) = (with_a_model(), "made-by-the-model-41c7");
    let calls = json!([
        ["vault_create", { "title": "db", "secrets": { "password": made } }],
        ["vault_create", { "title": "typo", "password": made }],
        ["terminal_run", { "command": "echo $T ${#T}", "shell": true, "secrets": [{ "id": "db", "env_name": "T" }] }],
    ]);
    // Spelled so that the prompt does not hold the value.
    let script = json!({ "calls": calls, "say": "a-telling-answer" })
        .to_string()
        .replace("made-by", r"\u006dade-\u0062y");
    let id: i64 =
        network.anima(&["job", "submit", "--profile", "talk", "--prompt", &script]).ok().parse().unwrap();
    ends(&network, id, "succeeded");
    assert_eq!(network.anima(&["vault", "get", "db"]).ok(), made);
    assert_eq!(
        told(&network, "tool")[2],
        "*** 22\n--- masked: a secret was replaced with *** in 1 place of the output ---"
    );
    network.anima(&["job", "message", &id.to_string(), &format!("{made}\n{}", json!({ "say": made }))]).ok();
    assert_eq!(ends(&network, id, "succeeded")["output"], "***\n");
    assert_eq!(told(&network, "assistant")[3], "a-telling-answer");

    assert_eq!(network.last_request()["headers"]["authorization"], format!("Bearer {SECRET}"));
    let (audit, stored) = (network.anima(&["audit", "export"]).ok(), network.dump());
    assert_has(&audit, "a-telling-answer");
    assert_lacks(String::from_utf8_lossy(&stored), "a-telling-answer");
    for secret in [made, SECRET_TAIL] {
        assert_lacks(&audit, secret);
        assert_lacks(json!(network.logged("chat")).to_string(), secret);
    }
    let first = network.anima(&["job", "show", &id.to_string(), "--json"]).json()["attempts"][0]["call_id"]
        .to_string();
    let traffic = network.anima(&["audit", "show", &first, "--json"]).json()["network"].take();
    let brokered = traffic.as_array().unwrap().iter().filter(|one| one["items"] == json!([1]));
    assert_eq!(brokered.count(), 4, "{traffic:#}");
}

#[test]
fn the_owners_model_is_not_the_owner_and_only_the_owner_chooses_chat() {
    let network = with_a_model();
    network.add_secret("publish", "publish-value-5e81c0");
    let (agent, owner) = (network.http(&[]), network.http(&["--subject-id", "1"]));
    let call = json!(["terminal_run", { "command": "touch ran", "secrets": [{ "id": "publish" }] }]);
    let submit = json!({ "chat": true, "prompt": json!({ "calls": [call] }).to_string() });
    assert_has(agent.post("jobs/submit", submit.clone()).fails(403), "only the owner");
    for (decision, has_run) in [("deny", false), ("allow", true)] {
        let id = owner.post("jobs/submit", submit.clone()).ok()["id"].as_i64().unwrap();
        let approval =
            wait_for("the request", || owner.get("approvals/list").ok()["items"][0]["id"].as_i64());
        owner.post("approvals/decide", json!({ "id": approval, "decision": decision })).ok();
        ends(&network, id, "succeeded");
        assert_eq!((network.has("ran"), told(&network, "tool")[0].contains("denied")), (has_run, !has_run));
    }

    let id = owner.post("jobs/submit", submit.clone()).ok()["id"].as_i64().unwrap();
    wait_for("the request", || owner.get("approvals/list").ok()["items"][0]["id"].as_i64());
    owner.post("jobs/cancel", json!({ "id": id })).ok();
    assert_eq!(owner.get("approvals/list").ok()["items"], json!([]));

    let id = owner.post("jobs/submit", submit).ok()["id"].as_i64().unwrap();
    wait_for("the request", || owner.get("approvals/list").ok()["items"][0]["id"].as_i64());
    network.stop();
    ends(&network, id, "interrupted");
}

#[test]
fn a_cancel_ends_what_the_model_runs_and_a_message_goes_on_from_there() {
    let network = with_a_model();
    let background = json!(["terminal_run", { "command": "sleep 600", "background": true }]);
    let id =
        submit_script(&network, "talk", &json!({ "calls": [background, shell("touch began; sleep 600")] }));
    let running =
        || -> Value { network.anima(&["service", "status", "--json"]).json()["running_calls"].take() };
    wait_until("the command", || network.has("began"));
    assert_eq!(running(), 3);
    network.anima(&["job", "cancel", &id.to_string()]).ok();
    assert_eq!(running(), 0);
    network.stop();
    network.anima(&["job", "message", &id.to_string(), "{}"]).ok();
    ends(&network, id, "succeeded");
    assert_has(&told(&network, "tool")[1], "stopped before this call returned");
}
