//! Who may use a User item, and for how long.

use std::thread;

use habitat_tests::{Http, Owner, assert_has, assert_lacks, on_both_stores, wait_for, wait_until};
use nix::sys::signal::{SIGKILL, SIGSTOP};
use serde_json::json;

use super::{MASTER, backwards, get, key_holder, reversed, unlock, vault};

const VALUE: &str = "user-value-81c4e2";

on_both_stores!(a_user_item_serves_calls_only_while_unlocked);

fn with_a_user_item(owner: &Owner, secrets: &str) -> Http {
    owner
        .write(owner.habitat.join("profiles.yaml"), format!("profiles: {{default: {{secrets: {secrets}}}}}"));
    let http = owner.http(&[]);
    unlock(owner);
    vault(owner, "add bank --library user --tag money", VALUE).ok();
    http
}

#[track_caller]
fn assert_locked(owner: &Owner, http: &Http) {
    let refusals = [
        http.error("terminal_run", reversed("bank")),
        owner.anima(&["run", "--secret", "bank", "--", "touch", "ran"]).fails(125),
        vault(owner, "get bank", "").fails(1),
        vault(owner, "add other --library user", VALUE).fails(1),
        vault(owner, "export", "").fails(1),
    ];
    for refusal in refusals {
        assert_has(&refusal, "user vault locked");
        assert_has(&refusal, "anima vault unlock");
    }
    assert!(!owner.has("ran"));
}

fn a_user_item_serves_calls_only_while_unlocked(owner: Owner) {
    let http = with_a_user_item(&owner, "{allow: [bank]}");
    assert_eq!(http.text("terminal_run", reversed("bank")), backwards(VALUE));
    assert_eq!(owner.anima(&["run", "--secret", "bank", "--", "printenv", "BANK"]).ok(), "***");
    let holder = key_holder(&owner);
    vault(&owner, "lock", "").ok();
    assert!(!habitat_tests::is_alive(holder.pid));
    wait_until("the warden to notice", || vault(&owner, "status", "").ok() == "locked");
    assert_locked(&owner, &http);
    assert_has(vault(&owner, "unlock", "not the password").fails(1), "wrong");
    assert_locked(&owner, &http);
    owner.jailed("true").ok();
    vault(&owner, "edit bank --tag other", "").ok();

    unlock(&owner);
    assert_eq!(http.text("terminal_run", reversed("bank")), backwards(VALUE));
    let audit = owner.anima(&["audit", "export"]).ok();
    ["vault.unlocked", "vault.locked"].iter().for_each(|kind| assert_has(&audit, kind));
    [VALUE, MASTER].iter().for_each(|secret| assert_lacks(&audit, secret));
}

#[test]
fn it_locks_by_itself_and_lock_also_ends_a_holder_that_hangs() {
    let owner = Owner::new();
    let http = with_a_user_item(&owner, "{allow: [bank]}");
    key_holder(&owner).signal(SIGSTOP);
    vault(&owner, "lock", "").ok();
    assert_locked(&owner, &http);

    owner.write(owner.habitat.join("config.yaml"), "vault: {unlock_minutes: 0.02}");
    assert_has(vault(&owner, "unlock", MASTER).stderr, "unlocked for 1s");
    wait_until("the time to be up", || vault(&owner, "get bank", "").status != 0);
    assert_locked(&owner, &http);
}

#[test]
fn it_stays_unlocked_through_a_restart_and_locks_without_a_service() {
    let owner = Owner::new();
    with_a_user_item(&owner, "{}");
    let is_served = || owner.anima(&["run", "--secret", "bank", "--", "true"]).status == 0;
    owner.process("warden").signal(SIGKILL);
    wait_until("the key-holder's return", is_served);
    owner.stop();
    wait_until("the key-holder's return", is_served);
    owner.stop();
    vault(&owner, "lock", "").ok();
    assert!(!is_served());
}

#[test]
fn an_item_that_no_profile_names_is_in_no_list_and_needs_the_owners_approval() {
    let owner = Owner::new();
    let http = with_a_user_item(&owner, "{}");
    assert_lacks(http.get("tools/list").ok().to_string(), "bank");
    assert_eq!(http.call("vault_list", json!({}))["result"]["items"], json!([]));
    assert_has(http.error("vault_get_meta", json!({ "id": "bank" })), "no vault item");
    assert_has(http.error("terminal_run", reversed("tag:money")), "no vault item");
    let wrong_field = json!({ "command": "true", "secrets": [{ "id": 1, "field": "x" }] });
    assert_has(http.error("terminal_run", wrong_field), "no vault item \"1\" for this caller");
    for (verb, expected) in [("deny", "denied this call the use of item 1"), ("allow", &backwards(VALUE))] {
        let caller = http.clone();
        let call = thread::spawn(move || caller.call("terminal_run", reversed(1)));
        let id = wait_for("the request", || owner.anima(&["approvals", "--json"]).json()[0]["id"].as_i64());
        owner.anima(&["approvals", verb, &id.to_string()]).ok();
        assert_has(call.join().unwrap()["text"].as_str().unwrap(), expected);
    }
    for record in http.get("audit/list").ok()["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|record| record["kind"] != "call")
    {
        assert_lacks(http.get(&format!("audit/get/{}", record["id"])).ok().to_string(), "bank");
    }

    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {allow: [other]}}}");
    assert_has(http.error("terminal_run", reversed("bank")), "no vault item");
    owner
        .write(owner.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {allow: ['tag:money']}}}");
    assert_has(http.error("terminal_run", reversed("bank")), "no vault item");
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {allow: [1]}}}");
    assert_eq!(http.text("terminal_run", reversed("bank")), backwards(VALUE));
    assert_eq!(http.call("vault_get_meta", json!({ "id": "bank" }))["result"]["library"], "user");
}

#[test]
fn a_rules_title_means_the_agent_item_and_not_a_user_item() {
    let owner = Owner::new();
    let http = with_a_user_item(&owner, "{allow: [bank], attach: [bank]}");
    owner.add_secret("bank", "agent-value");
    assert_has(http.error("terminal_run", reversed(1)), "no vault item");
    assert_eq!(owner.jailed("echo $BANK | rev").ok(), backwards("agent-value"));
    assert_eq!(http.text("terminal_run", reversed("bank")), backwards("agent-value"));
    assert_has(vault(&owner, "get bank", "").fails(1), "items 1, 2");
    assert_eq!(get(&owner, "1"), VALUE);
}

#[test]
fn many_calls_at_once_each_get_their_own_value() {
    let owner = Owner::new();
    let http = with_a_user_item(&owner, &format!("{{allow: {:?}}}", Vec::from_iter(2..14)));
    let items = Vec::from_iter((0..12).map(|number| format!("account-{number}")));
    items.iter().for_each(|title| {
        drop(vault(&owner, &format!("add {title} --library user --tag money"), title).ok())
    });
    thread::scope(|scope| {
        for title in &items {
            scope.spawn(|| assert_eq!(http.text("terminal_run", reversed(title.as_str())), backwards(title)));
        }
    });
}
