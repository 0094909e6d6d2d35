//! Adding, changing and finding items at the command line.

use habitat_tests::{Owner, assert_has, assert_lacks, on_both_stores};
use serde_json::json;

use super::{get, titles, unlock, vault};
use crate::approvals::terminal::Running;

on_both_stores!(
    an_item_of_each_type_keeps_all_its_parts_in_either_library,
    a_search_finds_metadata_and_never_a_value
);

fn an_item_of_each_type_keeps_all_its_parts_in_either_library(owner: Owner) {
    unlock(&owner);
    for library in ["agent", "user"] {
        let add = |words: &str, value| vault(&owner, &format!("add {words} --library {library}"), value).ok();
        let login = add(
            "forge --url https://a.test --url https://b.test --username zoë --tag b --tag a",
            " pässword ",
        );
        vault(&owner, &format!("edit {login} --field 'api key'"), "key-1").ok();
        vault(&owner, &format!("edit {login} --field notes"), "one\ntwo\n").ok();
        let typed = [
            (add("note --type secure_note", "text"), "secure_note", "notes", "text"),
            (add("card --type card", "4111"), "card", "card.number", "4111"),
            (add("me --field identity.passport", "X1"), "identity", "identity.passport", "X1"),
            (add("other --type custom --field pin", "007"), "custom", "pin", "007"),
        ];
        owner.stop();

        let item = vault(&owner, &format!("show {login} --json"), "").json();
        let members = ["library", "item_type", "url", "uris", "username", "tags", "fields"];
        assert_eq!(
            json!(members.map(|member| &item[member])),
            json!([
                library,
                "login",
                "https://a.test",
                ["https://b.test"],
                "zoë",
                ["a", "b"],
                ["api key", "notes", "password"]
            ])
        );
        assert_eq!(vault(&owner, &format!("get {login}"), "").stdout, " pässword \n");
        assert_eq!(get(&owner, &format!("{login} notes")), "one\ntwo");
        for (id, item_type, field, value) in typed {
            assert_eq!(vault(&owner, &format!("show {id} --json"), "").json()["item_type"], item_type);
            assert_eq!(get(&owner, &format!("{id} {field}")), value);
        }
        vault(&owner, &format!("edit {login} --remove-field notes --tag '' --url ''"), "").ok();
        let item = vault(&owner, &format!("show {login} --json"), "").json();
        assert_eq!(
            json!([item["fields"], item["tags"], item["url"]]),
            json!([["api key", "password"], [], null])
        );
        assert_eq!(get(&owner, &format!("{login} 'api key'")), "key-1");
    }
}

fn a_search_finds_metadata_and_never_a_value(owner: Owner) {
    vault(
        &owner,
        "add 'Ärzte Portal' --url https://Med.example.test --username Ada --tag health",
        "sought-value",
    )
    .ok();
    vault(&owner, "add 100%_sure --field notes --tag work --tag health", "sought-note").ok();
    vault(&owner, "add 100x-sure --field 'recovery code' --tag work", "sought-code").ok();
    let cases: [(&str, &[&str]); 9] = [
        ("search äRZTE", &["Ärzte Portal"]),
        ("search med.example ada", &["Ärzte Portal"]),
        ("search 0%_s", &["100%_sure"]),
        ("search recovery", &["100x-sure"]),
        ("search sure --tag health", &["100%_sure"]),
        ("search sought", &[]),
        ("search ada work", &[]),
        ("list --tag work --tag health", &["100%_sure"]),
        ("list --library user", &[]),
    ];
    for (words, expected) in cases {
        assert_eq!(titles(&vault(&owner, &format!("{words} --json"), "").json()), expected, "{words}");
    }
    assert_lacks(vault(&owner, "list --json", "").ok(), "sought");
}

#[test]
fn an_edit_decides_where_a_value_goes_and_a_wrong_one_changes_nothing() {
    let owner = Owner::new();
    unlock(&owner);
    for library in ["agent", "user"] {
        vault(&owner, &format!("add {library} --library {library}"), "real-value").ok();
        let edit = |words: &str| vault(&owner, &format!("edit {library} {words}"), "");
        let seen = || {
            owner.anima(&["run", "--secret", &format!("T={library}"), "--", "sh", "-c", "echo $T | rev"]).ok()
        };
        assert_has(edit("--host api.example.test").stderr, "brokered");
        assert_ne!(seen(), "eulav-laer");
        edit("--inject").ok();
        assert_eq!(seen(), "eulav-laer");
        edit("--broker").ok();
        assert_ne!(seen(), "eulav-laer");
        for (words, cause) in
            [("--title 7", "id"), ("--env PATH", "PATH"), ("--remove-field pin", "no field"), ("", "empty")]
        {
            assert_has(edit(words).fails(1), cause);
        }
        assert_has(edit("--host ''").stderr, "injected");
        assert_eq!(seen(), "eulav-laer");
    }
}

#[test]
fn a_value_that_was_injected_stays_masked_after_the_item_has_changed() {
    let owner = Owner::new();
    owner.add_secret("demo", "first-5e81c0d2");
    let save = || owner.anima(&["run", "--secret", "demo", "--", "sh", "-c", "echo $DEMO >> saved"]).ok();
    save();
    vault(&owner, "edit demo", "second-77d1a9f4").ok();
    save();
    assert_eq!(owner.read("saved"), "first-5e81c0d2\nsecond-77d1a9f4\n");
    assert_eq!(owner.jailed("cat saved").ok(), "***\n***");
    for number in 0..11 {
        vault(&owner, &format!("edit demo --tag t{number}"), "").ok();
    }
    assert_eq!(owner.jailed("cat saved").ok(), "first-5e81c0d2\n***");
    vault(&owner, "edit demo --field token --remove-field password", "second-77d1a9f4").ok();
    assert_eq!(owner.jailed("cat saved").ok(), "first-5e81c0d2\n***");
    assert_has(vault(&owner, "edit demo", "third-value").fails(1), "name one of token");
    vault(&owner, "edit demo --field token", "abc").ok();
    assert_has(vault(&owner, "edit demo --host a.test", "").fails(1), "under six characters");
}

#[test]
fn at_a_terminal_a_paste_of_several_lines_is_refused_and_removing_asks() {
    let owner = Owner::new();
    let mut shell =
        Running::on_a_terminal(&owner, "sh -c 'anima vault add codes; echo next; read line; echo got $line'");
    shell.reply_unseen(&owner, "for codes: ", "first-line\nsecond-line\nthird-line");
    assert_has(shell.expect("next"), "takes one line");
    shell.press("typed\n");
    shell.expect("got typed");
    owner.add_secret("codes", "a-value");
    for (answer, status) in [("", 1), ("y", 0)] {
        let mut remove = Running::on_a_terminal(&owner, "anima vault rm codes");
        remove.reply("[y/N] ", answer);
        assert_eq!((remove.status(), vault(&owner, "get codes", "").status), (Some(status), 1 - status));
    }
}
