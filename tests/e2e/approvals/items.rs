//! `secrets.ask`: what each answer covers, and who may give one.

use habitat_tests::{Http, assert_has, assert_lacks, on_both_stores};
use serde_json::json;

use super::*;

fn a_call_runs_once_it_is_allowed_and_not_when_it_is_denied(owner: Owner) {
    let owner = asking(owner);
    let http = owner.http(&[]);
    assert_has(http.get("tools/list").ok().to_string(), "(password; the owner is asked first)");
    let arguments = publish("touch ran; echo ${#T}");
    let denied = Waiting::run(&owner, &http, arguments.clone()).answer(&owner, "deny", &[]);
    assert_has(text(&denied), "blocked: the owner has denied");
    let call = Waiting::run(&owner, &http, arguments.clone());
    assert!(!owner.has("ran"));
    assert_eq!(text(&call.answer(&owner, "allow", &[])), VALUE.len().to_string());
    assert!(owner.approvals().is_empty());
    Waiting::run(&owner, &http, arguments).give_up();

    owner.anima(&["run", "--secret", "publish", "--", "true"]).ok();
    assert!(http.error("terminal_run", publish("rm -rf /usr")).starts_with("blocked"));
    let kinds = audit_kinds(&owner);
    let kinds = Vec::from_iter(kinds.iter().filter_map(|kind| kind.strip_prefix("approval.")));
    assert_eq!(kinds, ["requested", "denied", "denial_heard", "requested", "allowed", "used", "requested"]);
    owner.anima(&["audit", "verify"]).ok();
}

#[test]
fn once_binds_to_the_exact_request_and_is_used_up_by_it() {
    let owner = asking_owner();
    let http = owner.http(&["--profile", "default", "--profile", "other"]);
    let arguments = publish("echo done");
    let id = Waiting::run(&owner, &http, arguments.clone()).give_up();
    owner.anima(&["approvals", "allow", &id]).ok();

    for (name, value) in [("command", "echo done "), ("stdin", "x"), ("workdir", ".")] {
        let mut other = arguments.clone();
        other[name] = json!(value);
        Waiting::run(&owner, &http, other).give_up();
    }
    Waiting::run(&owner, &http, with_item("echo done", "deploy")).give_up();
    Waiting::run(&owner, &owner.http(&[]), arguments.clone()).give_up();
    Waiting::on(&owner, &http, json!({ "name": "terminal_run", "arguments": arguments, "profile": "other" }))
        .give_up();

    assert_eq!(http.text("terminal_run", arguments.clone()), "done");
    assert_has(owner.anima(&["approvals", "allow", &id]).fails(1), "nothing waits");
    Waiting::run(&owner, &http, arguments).give_up();
}

#[test]
fn commands_that_read_alike_when_masked_are_different_requests() {
    let owner = asking_owner();
    let http = owner.http(&[]);
    let first = Waiting::run(&owner, &http, publish(&format!("echo {VALUE}")));
    assert_eq!(first.approval["request"]["arguments"]["command"], "echo ***");
    owner.anima(&["approvals", "allow", &first.give_up()]).ok();
    Waiting::run(&owner, &http, publish("echo ***")).give_up();
    assert_lacks(owner.anima(&["audit", "export"]).ok(), VALUE);
}

fn a_span_covers_that_item_for_that_caller_until_it_ends_or_is_taken_back(owner: Owner) {
    let owner = asking(owner);
    let http = owner.http(&[]);
    let (first, second) =
        (Waiting::run(&owner, &http, publish("echo 1")), Waiting::run(&owner, &http, publish("echo 2")));
    let id = first.id.clone();
    assert_has(owner.anima(&["approvals", "allow", &id, "--for", "2d"]).fails(1), "up to a day");
    assert_eq!(text(&first.answer(&owner, "allow", &["--for", "15m"])), "1");
    assert_eq!(text(&second.result()), "2");
    assert!(owner.approvals().is_empty());
    assert_eq!(http.text("terminal_run", publish("echo 3")), "3");
    Waiting::run(&owner, &http, with_item("echo 3", "deploy")).give_up();
    Waiting::run(&owner, &owner.http(&[]), publish("echo 3")).give_up();

    assert_has(owner.anima(&["approvals", "--allowed"]).ok(), "for any command, until");
    owner.anima(&["approvals", "deny", &id]).ok();
    let id = Waiting::run(&owner, &http, publish("echo 4")).give_up();
    owner.anima(&["approvals", "allow", &id, "--for", "1ms"]).ok();
    wait_for("the span's end", || {
        (owner.anima(&["approvals", "--allowed", "--json"]).ok() == "[]").then_some(())
    });
    Waiting::run(&owner, &http, publish("echo 4")).give_up();
    assert!(audit_kinds(&owner).contains(&"approval.lapsed".to_owned()));
}

fn always_is_a_grant_for_the_workspace_that_a_profiles_denial_beats(owner: Owner) {
    let owner = asking(owner);
    let http = owner.http(&[]);
    assert_eq!(
        text(&Waiting::run(&owner, &http, publish("echo 1")).answer(&owner, "allow", &["--always"])),
        "1"
    );
    assert_eq!(owner.http(&[]).text("terminal_run", publish("echo 2")), "2");
    assert_has(owner.anima(&["allow", "--list"]).ok(), "the vault item 1 (publish)");
    let elsewhere = owner.home.join("src/other");
    owner.make_folder(&elsewhere);
    Waiting::run(&owner, &owner.http(&["--workspace", elsewhere.to_str().unwrap()]), publish("true"))
        .give_up();

    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {deny: [publish]}}}");
    assert_has(http.error("terminal_run", publish("true")), "no vault item");
    owner.write(owner.habitat.join("profiles.yaml"), ASKS);
    owner.anima(&["allow", "--remove", "--item", "publish"]).ok();
    let call = Waiting::run(&owner, &http, publish("echo 3"));
    owner.anima(&["allow", "--item", "publish"]).ok();
    assert_eq!(text(&call.result()), "3");
}

#[test]
fn what_the_owner_forbids_while_a_call_waits_counts() {
    let owner = asking_owner();
    let http = owner.http(&[]);
    for rule in
        ["secrets: {deny: [publish]}", "denied_tools: ['@terminal']", "secrets: {ask: [1, 2], attach: [2]}"]
    {
        owner.write(owner.habitat.join("profiles.yaml"), ASKS);
        let call = Waiting::run(&owner, &http, publish("touch ran"));
        owner.write(owner.habitat.join("profiles.yaml"), format!("profiles: {{default: {{{rule}}}}}"));
        assert_eq!(call.answer(&owner, "allow", &[])["result"]["status"], "refused", "{rule}");
    }
    assert!(!owner.has("ran"));
}

#[test]
fn a_token_that_an_agent_makes_does_not_outlive_its_maker() {
    let owner = Owner::new();
    let expiry = |maker: &[&str], expires: Option<&str>| {
        let maker = owner.http(&[maker, &["--expires", "1h"]].concat());
        let made =
            maker.post("tokens/createForSubject", json!({ "id": 2, "name": "x", "expires": expires })).ok();
        let tokens = owner.anima(&["token", "list", "--json"]).json();
        let makers = tokens.as_array().unwrap().iter().rfind(|token| token["name"] == "test").unwrap();
        [&made["token"], makers].map(|token| token["expires_at"].as_str().map(str::to_owned))
    };
    for asked in [None, Some("30d")] {
        let [made, makers] = expiry(&["--scope", "full"], asked);
        assert!(makers.is_some() && made == makers, "{made:?} {makers:?}");
    }
    let [made, makers] = expiry(&["--scope", "full"], Some("1m"));
    assert!(made.is_some() && made < makers);
    assert_eq!(expiry(&["--subject-id", "1"], None)[0], None);
}

#[test]
fn no_agent_token_decides_or_makes_itself_a_wider_one() {
    let owner = asking_owner();
    let (agent, admin) = (owner.http(&[]), owner.http(&["--scope", "full"]));
    let call = Waiting::run(&owner, &admin, publish("echo done"));
    let decision = json!({ "id": call.approval["id"], "decision": "allow" });
    agent.get("approvals/list").fails(403);
    assert_eq!(admin.get("approvals/list").ok()["items"], json!([call.approval]));
    for wider in [
        json!({ "id": 1, "name": "x" }),
        json!({ "id": 1, "name": "x", "scopes": ["admin"] }),
        json!({ "id": 2, "name": "x", "profiles": ["other"] }),
        json!({ "id": 2, "name": "x", "workspace": owner.home.join("src/other") }),
    ] {
        admin.post("tokens/createForSubject", wider).fails(403);
    }
    let narrow = owner.http(&["--scope", "admin"]);
    narrow.post("tokens/createForSubject", json!({ "id": 2, "name": "x", "scopes": ["vault"] })).fails(403);
    let made =
        admin.post("tokens/createForSubject", json!({ "id": 2, "name": "x", "scopes": ["admin"] })).ok();
    let made = Http::new(admin.url.clone(), made["plaintext"].as_str().unwrap().to_owned());
    for http in [&agent, &admin, &made] {
        http.post("approvals/decide", decision.clone()).fails(403);
    }

    let owners = owner.http(&["--subject-id", "1"]);
    for wrong in [
        json!({ "for": "soon" }),
        json!({ "for": "1m", "always": true }),
        json!({ "decision": "deny", "always": true }),
    ] {
        let mut body = decision.clone();
        body.as_object_mut().unwrap().extend(wrong.as_object().unwrap().clone());
        owners.post("approvals/decide", body).fails(400);
    }
    owners
        .post("approvals/decide", json!({ "id": call.approval["id"], "decision": "allow", "for": "15m" }))
        .ok();
    assert_eq!(text(&call.result()), "done");
}

on_both_stores!(
    a_call_runs_once_it_is_allowed_and_not_when_it_is_denied,
    a_span_covers_that_item_for_that_caller_until_it_ends_or_is_taken_back,
    always_is_a_grant_for_the_workspace_that_a_profiles_denial_beats,
);
