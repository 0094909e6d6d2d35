//! `secret_request`.

use habitat_tests::network::{Network, SECRET};
use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::terminal::Running;
use super::*;
use crate::mcp::transports::Connection;

fn request(title: &str, hosts: &[&str]) -> Value {
    json!({ "name": "secret_request", "arguments": { "title": title, "reason": "to publish", "hosts": hosts } })
}

fn hosts_of(owner: &Owner, item: &str) -> Value {
    owner.anima(&["vault", "show", item, "--json"]).json()["hosts"].clone()
}

#[test]
fn the_owner_types_the_value_unseen_and_the_agent_uses_it_by_id() {
    let network = Network::new();
    let http = network.http(&[]);
    let call = Waiting::on(&network, &http, request("forge", &["https://API.example.test"]));
    let mut allow = Running::on_a_terminal(&network, "anima approvals allow 1");
    assert_has(allow.reply("or hosts: ", ""), "1 | to publish");
    allow.reply("or hosts: ", "n");
    assert_has(allow.reply("or hosts: ", "y"), "`y` for api.example.test:443");
    allow.reply_unseen(&network, "Value for forge: ", SECRET);
    allow.expect("works only at api.example.test");
    assert_eq!(allow.status(), Some(0));

    let result = call.result();
    assert_eq!(result["result"], json!({ "status": "succeeded", "id": 1, "obstacle": null }));
    let script = "curl -fsS -o /dev/null -u ada:$T https://api.example.test/private";
    http.text("terminal_run", with_item(script, "1"));
    assert_lacks(allow.screen() + &result.to_string() + &network.anima(&["audit", "export"]).ok(), SECRET);
}

#[test]
fn a_watch_takes_the_value_and_other_hosts_for_an_agent_on_mcp() {
    let owner = Owner::new();
    let mut watch = Running::on_a_terminal(&owner, "anima approvals --watch");
    watch.expect("Ctrl-C ends");
    let mut mcp = Connection::open(&owner, &[]);
    let call = thread::spawn(move || {
        let result = mcp.call("secret_request", request("forge", &["wrong.test"])["arguments"].clone());
        mcp.close();
        result
    });
    assert_has(
        watch.reply("Enter to skip: ", "y"),
        "an agent on `anima mcp` asks for a new secret, \"forge\"",
    );
    watch.reply("or hosts: ", "a.test, b.test:8443");
    watch.reply_unseen(&owner, "Value for forge: ", VALUE);
    assert_has(call.join().unwrap()["content"][0]["text"].as_str().unwrap(), "The item 1 has been added");
    assert_eq!(hosts_of(&owner, "1"), json!(["a.test", "b.test:8443"]));
    assert_eq!(owner.anima(&["vault", "get", "1"]).ok(), VALUE);
}

#[test]
fn proposed_hosts_are_never_set_unconfirmed() {
    let owner = Owner::new();
    let (http, owners) = (owner.http(&[]), owner.http(&["--subject-id", "1"]));
    for (title, flags, hosts) in [
        ("a", &["--proposed-hosts"][..], json!(["wanted.test"])),
        ("b", &["--host", "other.test"], json!(["other.test"])),
        ("c", &["--no-hosts"], json!([])),
    ] {
        let call = Waiting::on(&owner, &http, request(title, &["wanted.test"]));
        let allow = |flags: &[&str]| {
            owner.anima_with_input(&[&["approvals", "allow", &call.id], flags].concat(), VALUE)
        };
        assert_has(allow(&[]).fails(1), "--proposed-hosts");
        assert_has(allow(&["--always"]).fails(1), "for good");
        owners.post("approvals/decide", json!({ "id": call.approval["id"], "decision": "allow" })).fails(409);
        let item = allow(flags).ok();
        assert_eq!((call.result()["result"]["id"].to_string(), hosts_of(&owner, title)), (item, hosts));
    }
    let declined = Waiting::on(&owner, &http, request("d", &[])).answer(&owner, "deny", &[]);
    assert_has(text(&declined), "declined");
}

#[test]
fn a_title_is_never_reused_and_a_denied_item_stays_unknown() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {deny: [hidden]}}}");
    let http = owner.http(&[]);
    owner.add_secret("known", VALUE);
    owner.add_secret("hidden", VALUE);
    assert_eq!(http.post("tools/call", request("known", &[])).ok()["result"]["id"], 1);

    let id = Waiting::on(&owner, &http, request("hidden", &[])).give_up();
    assert_has(owner.anima_with_input(&["approvals", "allow", &id], "new-value").fails(1), "--title");
    owner.anima_with_input(&["approvals", "allow", &id, "--title", "fresh"], "new-value").ok();
    let reworded = json!({ "title": "hidden", "reason": "as I said" });
    assert_eq!(http.call("secret_request", reworded)["result"]["id"], 3);
    owner.anima(&["vault", "rm", "3"]).ok();
    Waiting::on(&owner, &http, request("hidden", &[])).give_up();
}

#[test]
fn an_agents_title_matches_no_rule_that_gives_and_both_are_told() {
    let owner = Owner::new();
    let profiles = "profiles: {narrow: {secrets: {allow: [npm, pypi]}}, always: {secrets: {attach: [npm]}}}";
    owner.write(owner.habitat.join("profiles.yaml"), profiles);
    let http = owner.http(&["--profile", "narrow"]);
    let call = Waiting::on(&owner, &http, request("npm", &[]));
    let told = owner.anima_with_input(&["approvals", "allow", &call.id], VALUE).fails(0);
    assert_has(&told, "match only its id, 1");
    for told in [&told, text(&call.result())] {
        assert_has(told, "add 1 to `secrets.allow`");
    }
    assert_has(http.error("terminal_run", with_item("true", "1")), "no vault item");
    assert_has(
        owner.anima(&["run", "--profile", "always", "--", "true"]).fails(125),
        "an agent chose that title",
    );
    owner.http(&[]).text("terminal_run", with_item("true", "npm"));

    let call = Waiting::on(&owner, &http, request("pypi", &[]));
    owner.anima_with_input(&["approvals", "allow", &call.id, "--title", "pypi"], VALUE).ok();
    assert_eq!(call.result()["result"]["obstacle"], json!(null));
    http.text("terminal_run", with_item("true", "pypi"));
}

#[test]
fn a_malformed_or_forbidden_request_reaches_nobody() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {mute: {denied_tools: ['@secret']}}");
    let http = owner.http(&[]);
    for (arguments, problem) in [
        (json!({ "title": "a" }), "`reason`"),
        (json!({ "title": "a", "reason": " " }), "the reason"),
        (json!({ "title": "a", "reason": "x".repeat(2001) }), "the reason"),
        (json!({ "title": "12", "reason": "x" }), "an id or a tag"),
        (json!({ "title": "tag:ci", "reason": "x" }), "an id or a tag"),
        (json!({ "title": "a\nb", "reason": "x" }), "one line"),
        (json!({ "title": "a ", "reason": "x" }), "a space"),
        (json!({ "title": "a", "reason": "x", "hosts": ["a.test", "a b"] }), "hosts[1]"),
        (json!({ "title": "a", "reason": "x", "value": "x" }), "`value`"),
    ] {
        assert_has(http.try_call("secret_request", arguments).fails(400), problem);
    }
    let refused = owner.http(&["--profile", "mute"]).post("tools/call", request("a", &[])).ok();
    assert_has(text(&refused), "may not use");
    assert!(owner.approvals().is_empty());
    Waiting::on(&owner, &http, request("a", &["a.test"])).give_up();
}
