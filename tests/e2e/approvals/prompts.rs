//! What the owner is shown, and `anima approvals --watch`.

use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::terminal::Running;
use super::*;

const QUESTION: &str = "Enter to skip: ";

#[test]
fn the_owner_sees_all_of_a_request_as_plain_text() {
    let owner = asking_owner();
    let http = owner.http(&[]);
    assert_eq!(owner.anima(&["approvals"]).ok(), "nothing waits");
    let mut arguments = publish("echo \x1b[2J\u{202e}\u{9b} ex\u{430}mple\r\n  profile:   harmless");
    arguments["stdin"] = json!("line\n".repeat(50) + "the-last-line");
    arguments["background"] = json!(true);
    Waiting::run(&owner, &http, arguments).give_up();
    let code =
        json!({ "code": "print('the-code')", "runtime": "python", "secrets": [{ "id": 1 }, { "id": 2 }] });
    Waiting::on(&owner, &http, json!({ "name": "code_execute", "arguments": code })).give_up();

    let shown = owner.anima(&["approvals"]).ok();
    for part in [
        "1: the token \"test\" (token:1) asks to use \"publish\"",
        r"1 | echo \u{1b}[2J\u{202e}\u{9b} ex\u{430}mple\r",
        "2 |   profile:   harmless",
        "51 | the-last-line",
        "The stdin has 51 lines",
        &format!("\n  workspace: {}\n  profile:   default\n", owner.workspace.display()),
        "injected: the command gets the value itself",
        "input that you will not see",
        "also trusts this workspace and its private home",
        "asks to use \"publish\", \"deploy\"",
        "1 | print('the-code')",
        "\"runtime\":\"python\"",
    ] {
        assert_has(&shown, part);
    }
    for shown in [shown, owner.anima(&["approvals", "--json"]).ok()] {
        ["\x1b", "\r", "\u{202e}", "\u{9b}"].iter().for_each(|character| assert_lacks(&shown, character));
    }
}

#[test]
fn allow_on_a_terminal_shows_the_request_and_asks_first() {
    let owner = asking_owner();
    let call = Waiting::run(&owner, &owner.http(&[]), publish("echo done"));
    for (reply, status) in [("", 1), ("y", 0)] {
        assert_eq!(owner.approvals().len(), 1);
        let mut allow = Running::on_a_terminal(&owner, "anima approvals allow 1");
        assert_has(allow.reply("Allow this once? [y/N] ", reply), "1 | echo done");
        assert_eq!(allow.status(), Some(status));
    }
    assert_eq!(text(&call.result()), "done");
}

#[test]
fn a_watch_asks_about_each_and_type_ahead_answers_none() {
    let owner = asking_owner();
    let http = owner.http(&[]);
    let mut watch = Running::on_a_terminal(&owner, "anima approvals --watch");
    watch.reply("Ctrl-C ends", "always");
    watch.expect("always");
    let (first, second) =
        (Waiting::run(&owner, &http, publish("echo 1")), Waiting::run(&owner, &http, publish("echo 2")));
    assert_has(watch.reply(QUESTION, "y\ny\ny"), "| echo 1");
    assert_eq!(text(&first.result()), "1");
    assert_has(watch.reply(QUESTION, "maybe"), "| echo 2");
    watch.reply(QUESTION, "n");
    assert_has(text(&second.result()), "has denied");

    let third = Waiting::run(&owner, &http, publish("echo 3"));
    watch.expect(QUESTION);
    third.answer(&owner, "deny", &[]);
    watch.expect("answered elsewhere");
    let fourth = Waiting::run(&owner, &http, publish("echo 4"));
    watch.reply(QUESTION, "f");
    assert_eq!(text(&fourth.result()), "4");
    watch.expect("for 15m");

    owner.jailed("echo 'use nix' > .envrc").ok();
    assert_has(watch.reply(QUESTION, "y"), "+use nix");
    watch.expect("accepted the change");
    assert!(owner.has(".envrc"));
    assert_eq!(owner.anima(&["allow", "--list", "--json"]).ok(), "[]");
}

#[test]
fn a_watch_without_a_terminal_prints_and_neither_holds_nor_starts_the_service() {
    let owner = asking_owner();
    let token = owner.http(&[]).token;
    owner.stop();
    let mut lines = Running::on_a_pipe(&owner, "anima approvals list --watch");
    lines.reply("Ctrl-C ends", "y");
    let mut objects = Running::on_a_pipe(&owner, "anima approvals --watch --json");
    objects.expect("Ctrl-C ends\n");
    // The first command started the service on demand. That service now exits for the new one.
    let http = Http::new(owner.serve(), token);
    let call = Waiting::run(&owner, &http, publish("true"));
    lines.expect("1: the token \"test\" (token:1) asks to use \"publish\"");
    objects.expect("start again\n");
    assert_eq!(serde_json::from_str::<Value>(&objects.expect("\n")).unwrap(), call.approval);
    owner.stop();
    assert_eq!(call.result()["result"]["status"], "pending");
    lines.expect("the service has stopped");
    assert_ne!(owner.anima(&["service", "status"]).status, 0);
}
