//! Checkpoints: `anima changes`, `undo` and `redo`.

mod beside;
mod choosing;
mod crashes;
mod formats;
mod git;
mod random;
mod safety;
mod showing;
mod space;

use habitat_tests::{Owner, Ran};

use crate::cases::FUNCTIONS;

/// Runs a script outside the jail, with the cases' functions `put`, `repo`, `remember` and `unchanged`.
fn host(owner: &Owner, script: &str) -> Ran {
    owner.shell(&format!("{FUNCTIONS}\n{script}"))
}

#[track_caller]
fn owner_with(setup: &str) -> Owner {
    let owner = Owner::new();
    host(&owner, setup).ok();
    owner
}

/// Each item of `anima changes` as `CHANGE PATH`.
#[track_caller]
fn changes(owner: &Owner, choice: &[&str]) -> Vec<String> {
    let items = owner.anima(&[&["changes", "--json"], choice].concat()).json();
    let line = |item: &serde_json::Value| {
        format!("{} {}", item["change"].as_str().unwrap(), item["path"].as_str().unwrap())
    };
    items.as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn last_call(owner: &Owner) -> String {
    owner.anima(&["audit", "list", "--limit", "1", "--json"]).json()[0]["id"].to_string()
}

fn undo(owner: &Owner, more: &[&str]) -> Ran {
    owner.anima(&[&["undo", "--yes"], more].concat())
}

#[track_caller]
fn assert_undo_restores(owner: &Owner, script: &str) {
    host(owner, "remember").ok();
    owner.jailed(script).ok();
    host(owner, "anima undo --yes; unchanged").ok();
}

fn set_limits(owner: &Owner, limits: &str) {
    owner.write(owner.habitat.join("config.yaml"), format!("checkpoints: {{{limits}}}\n"));
}
