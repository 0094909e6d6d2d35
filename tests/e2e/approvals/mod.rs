//! Requests that wait for the owner: for an item, a host or a new secret.

mod desktop;
mod hosts;
mod items;
mod prompts;
mod secret_requests;
pub mod terminal;
mod waiting;
mod workspaces;

use std::thread::{self, JoinHandle};

use habitat_tests::{Http, Owner, wait_for};
use serde_json::{Value, json};

const VALUE: &str = "publish-value-5e81c0";
const ASKS: &str = "profiles: {default: {secrets: {ask: [publish, deploy]}}, other: {}}";

/// An owner with the items `publish` (1) and `deploy` (2), which need approval.
fn asking_owner() -> Owner {
    asking(Owner::new())
}

fn asking(owner: Owner) -> Owner {
    owner.write(owner.habitat.join("profiles.yaml"), ASKS);
    owner.serve();
    owner.add_secret("publish", VALUE);
    owner.add_secret("deploy", "deploy-value-77d1a9");
    owner
}

/// Arguments for `terminal_run`.
fn with_item(script: &str, item: &str) -> Value {
    json!({ "command": script, "shell": true, "secrets": [{ "id": item, "env_name": "T" }] })
}

fn publish(script: &str) -> Value {
    with_item(script, "publish")
}

fn audit_kinds(owner: &Owner) -> Vec<String> {
    let records = owner.anima(&["audit", "list", "--json"]).json();
    records.as_array().unwrap().iter().map(|record| record["kind"].as_str().unwrap().to_owned()).collect()
}

fn start(http: &Http, body: Value) -> JoinHandle<Value> {
    let http = http.clone();
    thread::spawn(move || http.post("tools/call", body).ok())
}

/// A call that has made a new request, and waits.
struct Waiting {
    id: String,
    approval: Value,
    call: JoinHandle<Value>,
    http: Http,
    conversation: Value,
}

impl Waiting {
    #[track_caller]
    fn run(owner: &Owner, http: &Http, arguments: Value) -> Self {
        Self::on(owner, http, json!({ "name": "terminal_run", "arguments": arguments }))
    }

    /// Starts a call. `body` is the request body of `tools.call`.
    #[track_caller]
    fn on(owner: &Owner, http: &Http, mut body: Value) -> Self {
        let before = owner.approvals();
        let conversation = http.post("conversations/create", json!({})).ok();
        body["conversation_id"] = conversation["conversation_id"].clone();
        let call = start(http, body);
        let approval = wait_for("a new request", || {
            let has_ended = call.is_finished();
            let new =
                owner.approvals().into_iter().find(|one| before.iter().all(|old| old["id"] != one["id"]));
            (has_ended || new.is_some()).then_some(new)
        });
        let Some(approval) = approval else { panic!("nobody was asked: {:#}", call.join().unwrap()) };
        Self { id: approval["id"].to_string(), approval, call, http: http.clone(), conversation }
    }

    /// Returns the call's result after `anima approvals VERB ID FLAGS`.
    #[track_caller]
    fn answer(self, owner: &Owner, verb: &str, flags: &[&str]) -> Value {
        owner.anima(&[&["approvals", verb, &self.id], flags].concat()).ok();
        self.result()
    }

    fn result(self) -> Value {
        self.call.join().unwrap()
    }

    /// Ends the call, and gives the id of the request that it leaves pending.
    fn give_up(self) -> String {
        self.http.post("conversations/close", self.conversation).ok();
        self.call.join().unwrap();
        self.id
    }
}

fn text(result: &Value) -> &str {
    result["text"].as_str().unwrap().trim_end()
}
