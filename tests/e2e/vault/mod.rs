//! Whole items, the two libraries, history and keys.

mod crashes;
mod history;
mod items;
mod master_password;
mod rotation;
mod routes;
mod settings;
mod theft;
mod tools;
mod totp;
mod user_library;

use habitat_tests::{Owner, Ran};
use serde_json::{Value, json};

const MASTER: &str = "correct horse 3f9a1c77";

/// Runs `anima vault` with these words, which a shell splits.
fn vault(owner: &Owner, words: &str, input: &str) -> Ran {
    let script = format!("printf %s \"$0\" | anima vault {words}");
    Ran::of(owner.command("sh").args(["-c", &script, input]).spawn().unwrap())
}

#[track_caller]
fn get(owner: &Owner, words: &str) -> String {
    vault(owner, &format!("get {words}"), "").ok()
}

/// The first time, this sets the master password.
#[track_caller]
fn unlock(owner: &Owner) {
    vault(owner, "unlock", MASTER).ok();
}

/// The titles in a list, bare or as a route gives it.
fn titles(list: &Value) -> Vec<&str> {
    list.get("items")
        .unwrap_or(list)
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["title"].as_str().unwrap())
        .collect()
}

/// Arguments for `terminal_run` that print an item's value backwards, which masking lets through.
fn reversed(id: impl Into<Value>) -> Value {
    json!({ "command": "echo \"$T\" | rev", "shell": true, "secrets": [{ "id": id.into(), "env_name": "T" }] })
}

fn backwards(text: &str) -> String {
    text.chars().rev().collect()
}

/// It is outside the service's tree, so the kernel is asked who listens on its socket.
fn key_holder(owner: &Owner) -> habitat_tests::Process {
    let home = habitat_protocol::home::Home::open(&owner.habitat).unwrap();
    let socket = habitat_protocol::socket::connect(&home, habitat_protocol::role::Role::Holder).unwrap();
    let pid =
        nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::PeerCredentials).unwrap().pid();
    habitat_tests::Process { pid, parent: 0, role: "key-holder".to_owned(), title: String::new(), call: None }
}
