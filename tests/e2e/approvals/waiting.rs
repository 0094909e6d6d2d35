//! How long a call waits, what ends its wait, and what outlasts it.

use habitat_tests::network::Network;
use habitat_tests::{assert_has, assert_lacks, on_both_stores, wait_until};
use serde_json::json;

use super::*;
use crate::mcp::transports::Connection;

/// The only test that waits the full 40 seconds, so it covers every kind of request at once.
#[test]
fn silence_never_allows_and_each_kind_of_call_says_that_it_is_pending() {
    let network = Network::new();
    let profiles = "profiles: {default: {secrets: {ask: [publish]}, network: {otherwise: ask}}}";
    network.write(network.habitat.join("profiles.yaml"), profiles);
    let http = network.http(&[]);
    network.add_secret("publish", VALUE);
    let item = Waiting::run(&network, &http, publish("touch ran"));
    let request =
        json!({ "name": "secret_request", "arguments": { "title": "npm", "reason": "to publish" } });
    let secret = Waiting::on(&network, &http, request.clone());
    // If each attempt waited again, the call would time out.
    let tries = json!({ "command": "for try in 1 2 3 4 5 6; do curl -sS https://a.example.test/; done", "shell": true });
    let host = Waiting::run(&network, &http, tries.clone());
    let mut mcp = Connection::open(&network, &[]);
    let over_mcp = mcp.call("terminal_run", publish("touch ran"));
    assert_eq!(over_mcp["isError"], true);
    assert_has(
        over_mcp["content"][0]["text"].as_str().unwrap(),
        "pending: \"publish\" needs the owner's approval",
    );

    let ids = [item, secret, host].map(|call| {
        let (id, result) = (call.id.clone(), call.result());
        assert_eq!(result["is_error"], true);
        assert_has(text(&result), "pending");
        assert_has(text(&result), &format!("`anima approvals allow {id}`"));
        id
    });
    assert_eq!(
        (network.approvals().len(), network.has("ran"), network.received()),
        (4, false, String::new())
    );

    for id in [&ids[0], &ids[2], "4"] {
        network.anima(&["approvals", "allow", id]).ok();
    }
    network.anima_with_input(&["approvals", "allow", &ids[1]], "a-new-value").ok();
    http.text("terminal_run", publish("touch ran"));
    assert_eq!(http.text("terminal_run", tries), ["ok"; 6].join("\n"));
    assert_eq!(http.post("tools/call", request).ok()["result"]["id"], 2);
    assert_eq!(mcp.call("terminal_run", publish("touch ran"))["isError"], false);
    mcp.close();
}

fn a_stopping_service_says_pending_and_the_request_outlasts_it_sealed(owner: Owner) {
    let owner = asking(owner);
    let http = owner.http(&[]);
    let call = Waiting::run(&owner, &http, publish("echo a-telling-word"));
    let (id, approval) = (call.id.clone(), call.approval.clone());
    Waiting::run(&owner, &http, publish("echo damaged")).give_up();
    owner.stop();
    let result = call.result();
    assert_eq!(
        (&result["result"]["status"], &result["result"]["approval_id"]),
        (&json!("pending"), &approval["id"])
    );
    owner.shell("! grep -rq a-telling-word ~/.anima").ok();
    owner.sql("UPDATE requests SET sealed = (SELECT sealed FROM requests WHERE id = 1) WHERE id = 2");
    assert_eq!(owner.approvals(), [approval]);
    assert_eq!(
        owner.anima(&["audit", "show", &result["call_id"].to_string(), "--json"]).json()["record"]["status"],
        "pending"
    );

    owner.anima(&["approvals", "allow", &id]).ok();
    owner.stop();
    let http = Http::new(owner.serve(), http.token);
    assert_eq!(http.text("terminal_run", publish("echo a-telling-word")), "a-telling-word");
    owner.stop();
    Waiting::run(&owner, &Http::new(owner.serve(), http.token), publish("echo a-telling-word")).give_up();
}

fn a_caller_that_leaves_runs_nothing_and_a_revoked_token_loses_its_requests(owner: Owner) {
    let owner = asking(owner);
    let http = owner.http(&[]);
    let body = json!({ "name": "terminal_run", "arguments": publish("touch ran") }).to_string();
    let mut curl = owner.command("curl");
    curl.args(["-s", &format!("{}/rpc/v1/tools/call", http.url), "-d", &body]);
    let mut curl = curl.args(["-H", &format!("Authorization: Bearer {}", http.token)]).spawn().unwrap();
    wait_until("the request", || owner.approvals().len() == 1);
    curl.kill().and_then(|()| curl.wait()).unwrap();
    wait_until("the call's end", || audit_kinds(&owner).contains(&"call".to_owned()));
    owner.anima(&["approvals", "allow", "1"]).ok();
    assert_has(owner.anima(&["approvals", "--allowed"]).ok(), "once, until");

    let call = Waiting::run(&owner, &http, publish("touch ran too"));
    let others = Waiting::run(&owner, &owner.http(&[]), publish("echo done"));
    owner.anima(&["token", "revoke", "1"]).ok();
    assert_has(text(&call.result()), "given up");
    assert_eq!(owner.anima(&["approvals", "--allowed", "--json"]).ok(), "[]");
    assert_eq!(owner.approvals(), std::slice::from_ref(&others.approval));
    assert_eq!(text(&others.answer(&owner, "allow", &[])), "done");
    assert!(!owner.has("ran"));
}

#[test]
fn a_flood_of_requests_is_bounded_and_keeps_no_other_call_waiting() {
    let owner = asking_owner();
    let http = owner.http(&[]);
    let ask = |script: &str| start(&http, json!({ "name": "terminal_run", "arguments": publish(script) }));
    // Sixteen identical requests may wait. The rest get an answer at once.
    let twins = Vec::from_iter((0..70).map(|_| ask("echo twin")));
    wait_until("the surplus", || twins.iter().filter(|call| call.is_finished()).count() == 70 - 16);
    assert_eq!(owner.approvals().len(), 1);
    assert_eq!(text(&http.shell("echo free")), "free");
    for number in 2..=32 {
        assert_eq!(ask(&format!("echo {number}")).join().unwrap()["result"]["approval_id"], number);
    }
    assert_has(http.error("terminal_run", publish("echo 33")), "32 requests of this caller already wait");
    Waiting::run(&owner, &owner.http(&[]), publish("echo 33")).give_up();

    owner.anima(&["approvals", "deny", "1"]).ok();
    let results = Vec::from_iter(twins.into_iter().map(|call| call.join().unwrap()));
    assert_eq!(results.iter().filter(|result| text(result).contains("has denied")).count(), 16);
    let mut large = publish("cat");
    large["stdin"] = json!("x".repeat(300 << 10));
    assert_has(http.error("terminal_run", large), "256 KiB");
    assert_lacks(owner.anima(&["approvals"]).ok(), "twin");
}

fn one_yes_runs_one_of_two_identical_calls(owner: Owner) {
    let owner = asking(owner);
    let http = owner.http(&[]);
    let first = Waiting::run(&owner, &http, publish("echo x >> runs"));
    let second = start(&http, json!({ "name": "terminal_run", "arguments": publish("echo x >> runs") }));
    owner.anima(&["approvals", "allow", "1"]).ok();
    wait_until("the second request", || owner.approvals().len() == 1);
    owner.anima(&["approvals", "deny", "2"]).ok();
    assert_ne!(first.result()["is_error"], second.join().unwrap()["is_error"]);
    assert_eq!(owner.read("runs"), "x\n");
}

on_both_stores!(
    a_stopping_service_says_pending_and_the_request_outlasts_it_sealed,
    a_caller_that_leaves_runs_nothing_and_a_revoked_token_loses_its_requests,
    one_yes_runs_one_of_two_identical_calls,
);
