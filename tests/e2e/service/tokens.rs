//! `anima run` and `anima mcp` with a token in place of the owner's authority.

use std::process::Child;

use habitat_tests::{Owner, Ran, assert_has, is_alive, wait_for, wait_until};
use serde_json::json;

use crate::mcp::transports::Connection;

const PROFILES: &str = "profiles: {default: {secrets: {ask: [publish], deny: [bank]}}, other: {}}";

fn start(owner: &Owner, token: &str, script: &str) -> Child {
    owner.command("bash").args(["-c", script]).env("FREEANIMA_TOKEN", token).spawn().unwrap()
}

#[test]
fn a_command_has_its_tokens_rights_and_no_more() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), PROFILES);
    owner.add_secret("demo", "fake-value-61b0");
    owner.add_secret("bank", "fake-value-77d1");
    owner.shell("mkdir ~/elsewhere; mkfifo ~/socket").ok();
    let (agents, readers) = (owner.token(&[]), owner.token(&["--scope", "read"]));
    let run = |script| Ran::of(start(&owner, &agents, script));
    assert_eq!(
        run("echo in | anima run --secret T=demo -- sh -c 'cat; echo $T ${#T} $FREEANIMA_TOKEN'").ok(),
        "in\n*** 15"
    );
    let records = owner.anima(&["audit", "list", "--json"]).json();
    assert!(
        records.as_array().unwrap().iter().any(|one| one["kind"] == "call" && one["principal"] == "token:1")
    );

    let flags = [
        "read ~/elsewhere",
        "write ~/elsewhere",
        "allow-host a.test",
        "host-port 1",
        "host-socket ~/socket",
        "publish 1",
    ];
    for flag in flags {
        let ran = Ran::of(start(&owner, &agents, &format!("anima run --{flag} -- touch ran")));
        assert_has(
            ran.fails(125),
            &format!("cannot widen its jail with --{}", flag.split(' ').next().unwrap()),
        );
    }
    assert_has(run("anima run --secret T=bank -- touch ran").fails(125), "no vault item");
    assert_has(run("anima run --profile other -- touch ran").fails(125), "not made for the profile");
    assert_has(run("cd ~/elsewhere; anima run -- touch ran").fails(125), "outside the workspace");
    assert_has(run("anima vault get demo").fails(1), "`vault` scope");
    assert_has(Ran::of(start(&owner, &readers, "anima run -- touch ran")).fails(125), "`tools` scope");
    assert_has(Ran::of(start(&owner, "fa_at_wrong", "anima run -- touch ran")).fails(125), "not valid");
    assert!(!owner.has("ran"));
    owner.shell("anima run --read ~/elsewhere -- touch ran").ok();
}

#[test]
fn the_owner_is_asked_for_a_commands_item_and_revoking_ends_the_command() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), PROFILES);
    owner.add_secret("publish", "fake-value-61b0");
    let token = owner.token(&[]);
    let answer = |verb| {
        let call =
            start(&owner, &token, "anima run --secret T=publish -- sh -c 'echo ${#T}; exec sleep 600'");
        let id = wait_for("a request", || owner.approvals().first()?["id"].as_i64());
        owner.anima(&["approvals", verb, &id.to_string()]).ok();
        call
    };
    assert_has(Ran::of(answer("deny")).fails(125), "denied");
    let (call, sleeper) = (answer("allow"), owner.process("sleep"));
    owner.anima(&["token", "revoke", "1"]).ok();
    assert!(!is_alive(sleeper.pid));
    assert_eq!(Ran::of(call).stdout, "15\n");
}

#[test]
fn a_tokens_mcp_connection_takes_its_processes_with_it() {
    let mut owner = Owner::new();
    let token = owner.token(&[]);
    owner.set_env("FREEANIMA_TOKEN", token);
    assert_has(owner.anima(&["mcp", "--profile", "default"]).fails(1), "decides the profile");
    let mut connection = Connection::open(&owner, &[]);
    let started = connection.call("terminal_run", json!({ "command": "sleep 600", "background": true }));
    assert_eq!(started["isError"], false, "{started}");
    let sleeper = owner.process("sleep");
    connection.close();
    wait_until("the process to end", || !is_alive(sleeper.pid));
}
