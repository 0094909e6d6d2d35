//! What each route does, and what the documents say of it.

use std::collections::BTreeSet;

use habitat_tests::{Http, Owner, assert_has, is_alive, on_both_stores, wait_until};
use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP};
use serde_json::{Value, json};

use super::raw::{Answer, Request};

#[test]
fn the_openapi_document_and_the_manual_match_the_routes() {
    let owner = Owner::new();
    let admin = owner.http(&["--subject-id", "1"]);
    let scoped = ["tools", "read", "submit", "control", "vault", "admin"]
        .map(|scope| (scope, owner.http(&["--subject-id", "1", "--scope", scope]).token));
    let revoked = owner.http(&["--subject-id", "1"]).token;
    owner.anima(&["token", "revoke", "8"]).ok();
    owner.anima(&["job", "submit", "--", "true"]).ok();
    // Something for the routes to undo and to redo.
    owner
        .shell("anima job wait 1; for name in a b c; do anima run -- touch $name; done; anima undo --yes")
        .ok();
    let document = admin.get("openapi.json").ok();
    let mut described = BTreeSet::new();
    let mut item = owner.add_secret("first", "a-value");
    for (path, operations) in document["paths"].as_object().unwrap() {
        for verb in ["GET", "POST"] {
            let id = if path.contains("/vault/") { item } else { 1 };
            let request = Request::new(&admin, &format!("{verb} {}", path.replace("{id}", &id.to_string())));
            // A stream would never end, so send a request that it refuses after checking the token.
            let request =
                if path.ends_with("/events") { request.with("last-event-id", "none") } else { request };
            let Some(operation) = operations.get(verb.to_lowercase()) else {
                request.send().fails(405, "method_not_allowed");
                continue;
            };
            described.insert(format!("{verb} {path}"));
            let mut parameters = operation["parameters"].as_array().into_iter().flatten();
            if operation["requestBody"]["required"] == true
                || parameters.any(|key| key["required"] == true && key["in"] == "query")
            {
                assert_has(request.send().fails(400, "invalid_request"), "missing field");
            } else if path.ends_with("/events") || path.contains("/jobs/submit") {
                request.send().fails(400, "invalid_request");
            } else if path.ends_with("/tls/ca") {
                assert_has(request.send().fails(404, "not_found"), "only with TLS");
            } else if path.contains("/vault/patch/") {
                assert_has(request.send().fails(409, "conflict"), "agent library");
            } else {
                assert_fits(&request.send().ok(), &operation["responses"]["200"], &document);
            }
            let needs = operation["security"][0]["bearer"].as_array();
            assert_eq!(
                request.clone().without("authorization").send().status == 401,
                needs.is_some(),
                "{path}"
            );
            assert_eq!(request.clone().bearer(&revoked).send().status == 401, needs.is_some(), "{path}");
            for (scope, token) in &scoped {
                let lacks = needs.is_some_and(|scopes| scopes.iter().any(|needed| needed != scope));
                assert_eq!(request.clone().bearer(token).send().status == 403, lacks, "{path} with {scope}");
            }
            if path.contains("/vault/delete/") {
                item = owner.add_secret("next", "a-value");
            }
        }
    }
    let quoted = include_str!("../../../docs/http.md").split('`');
    let in_manual = quoted.filter(|text| text.starts_with("GET /") || text.starts_with("POST /"));
    assert_eq!(in_manual.map(str::to_owned).collect::<BTreeSet<_>>(), described);
}

/// An answer has the keys that its schema names.
#[track_caller]
fn assert_fits(answer: &Value, response: &Value, document: &Value) {
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    match response["content"]["application/json"]["schema"]["$ref"].as_str() {
        Some(target) => {
            let mut named = keys(&document.pointer(&target[1..]).unwrap()["properties"]);
            // Only a User item has an envelope.
            named.retain(|key| !["secrets_enc", "dek_wrapped"].contains(&key.as_str()));
            assert_eq!(keys(answer), named)
        }
        None => assert!(answer == document || answer["llm"] == json!({}), "{answer}"),
    }
}

fn a_token_is_made_listed_and_revoked(owner: Owner) {
    let admin = owner.http(&["--subject-id", "1"]);
    let made = admin.post("tokens/createForSubject", json!({ "id": 2, "name": "ci" })).ok();
    let agent = Http::new(admin.url.clone(), made["plaintext"].as_str().unwrap().to_owned());
    assert_eq!(agent.shell("pwd")["text"], format!("{}\n", owner.workspace.display()));
    let listed = admin.get("tokens/listForSubject?id=2").ok();
    assert_eq!(json!([listed["items"][0]["name"], listed["items"][1]]), json!(["ci", null]));

    let revoke = json!({ "id": made["token"]["id"] });
    agent.post("tokens/revoke", revoke.clone()).fails(403);
    admin.post("tokens/revoke", revoke).ok();
    agent.get("tools/list").fails(401);
}

fn a_call_and_a_conversation_belong_to_their_token(owner: Owner) {
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    let record = format!("audit/get/{}", http.shell("echo mine")["call_id"]);
    assert_eq!(http.get(&record).ok()["stdout"], "mine\n");
    other.get(&record).fails(404);

    let conversation = http.post("conversations/create", json!({})).ok();
    other.post("conversations/close", conversation.clone()).fails(404);
    http.post("conversations/close", conversation.clone()).ok();
    http.post("conversations/close", conversation).fails(404);
}

fn endless_call(http: &Http) -> Request {
    let arguments = json!({ "command": "flock lock sh -c 'touch started; sleep 1000'" });
    Request::call(http, "terminal_run", arguments)
}

#[test]
fn a_client_that_hangs_up_ends_its_command() {
    let owner = Owner::new();
    let connection = endless_call(&owner.http(&[])).start();
    let is_running = || owner.shell("flock --nonblock lock true").status != 0;
    wait_until("the command to start", || owner.has("started"));
    assert!(is_running());
    drop(connection);
    wait_until("the command to end", || !is_running());
}

#[test]
fn a_call_in_flight_gets_503_when_the_warden_dies() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let connection = endless_call(&http).start();
    wait_until("the command to start", || owner.has("started"));
    owner.process("warden").signal(SIGKILL);
    let answer = Answer::read(connection);
    assert_has(answer.fails(503, "unavailable"), "had started");
    assert_eq!(answer.header("retry-after"), Some("1"));
    wait_until("the service to recover", || http.get("tools/list").status == 200);
    let error = serde_json::from_str::<serde_json::Value>(&answer.body).unwrap()["error"].take();
    assert_eq!(error["outcome_unknown"], true);
    let record = owner.anima(&["audit", "show", &error["call_id"].to_string(), "--json"]).json();
    assert_eq!(record["record"]["status"], "interrupted");
}

#[test]
fn a_request_gets_503_while_the_warden_is_not_up() {
    let owner = Owner::new();
    let probe = Request::new(&owner.http(&[]), "GET /rpc/v1/health/probe");
    let (warden, gateway) = (owner.process("warden"), owner.process("gateway"));
    // The next gateway then meets a warden that does not answer its handshake.
    warden.signal(SIGSTOP);
    gateway.signal(SIGKILL);
    wait_until("the gateway to die", || !is_alive(gateway.pid));
    let answer = probe.send();
    warden.signal(SIGCONT);
    answer.fails(503, "unavailable");
    assert!(!answer.body.contains("outcome_unknown"));
    wait_until("the service to recover", || probe.send().status == 200);
}

on_both_stores!(a_token_is_made_listed_and_revoked, a_call_and_a_conversation_belong_to_their_token,);
