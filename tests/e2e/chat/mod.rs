//! The chat worker and `anima chat`, against the scripted model in `peers/network/servers/chat.js`.

mod kept_key;
mod real_model;
mod replies;
mod session;
mod tools;
mod trouble;

use habitat_tests::network::Network;
use habitat_tests::{Owner, assert_has};
use serde_json::{Value, json};

use crate::jobs::ends;

const PROFILES: &str = "profiles:
  default: {secrets: {ask: [publish]}}
  talk: {worker: chat}
  short: {worker: chat, max_turns: 3}
  reading: {allowed_tools: [file_read, file_search]}";

/// The model is behind TLS, and wants the brokered item `llm`.
fn with_a_model() -> Network {
    let network = Network::new();
    network.write(network.habitat.join("profiles.yaml"), PROFILES);
    network.add_item("llm", "--host llm.example.test");
    set_llm(
        &network,
        json!({ "base_url": "https://llm.example.test/v1/", "model": "scripted", "api_key": r#"vault("llm")"# }),
    );
    network
}

#[track_caller]
fn set_llm(owner: &Owner, changes: Value) {
    owner.anima_with_input(&["config", "set", "llm", "--merge"], changes.to_string()).ok();
}

#[track_caller]
fn fails_with(owner: &Owner, id: i64, failure: Value, words: &str) -> Value {
    let job = ends(owner, id, "failed");
    assert_has(job["result"]["error"].as_str().unwrap(), words);
    assert_eq!(job["result"]["failure"], failure);
    job
}

/// The last request that the model received.
fn last_request(network: &Network) -> Value {
    network.logged("chat").pop().unwrap()["body"].take()
}

/// The texts of that request's messages with this role.
fn told(network: &Network, role: &str) -> Vec<String> {
    let request = last_request(network);
    let messages = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
    messages.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

fn shell(command: &str) -> Value {
    json!(["terminal_run", { "command": command, "shell": true }])
}
