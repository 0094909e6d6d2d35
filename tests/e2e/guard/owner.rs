//! The owner's own work while a call runs.

use habitat_tests::{assert_lacks, wait_until};

use super::{SECRET, Session, host, owner_with, servers};

#[test]
fn edits_and_pulls_during_an_agent_session_stand() {
    let settings = |path: &str| format!(r#"'{{"git.path": "{path}"}}'"#);
    let mut owner = owner_with(&format!(
        "put .gitignore .env; put .mcp.json {}; put .vscode/settings.json {}; repo; put .env PORT=1; git clone -q . ../theirs
         put ~/bin/codex '#!/bin/sh\\nexec bash'; chmod +x ~/bin/codex",
        servers("first"),
        settings("first"),
    ));
    owner.prepend_path(owner.home.join("bin"));
    let mut session = Session::of(&owner, &["agent", "codex"]);
    let count = |word: &str| format!("cat .mcp.json .vscode/settings.json | grep -c {word}");
    let both =
        |word| format!("put .mcp.json {}; put .vscode/settings.json {}", servers(word), settings(word));
    for (word, edit) in [
        ("renamed", both("renamed")),
        (
            "inplace",
            format!(
                "echo {} > .mcp.json; echo {} > .vscode/settings.json",
                servers("inplace"),
                settings("inplace")
            ),
        ),
        (
            "backup",
            format!(
                "mv .mcp.json .mcp.json~; echo {} > .mcp.json; rm .mcp.json~; sed -i s/inplace/backup/ .vscode/*",
                servers("backup")
            ),
        ),
        (
            "pulled",
            format!(
                "git checkout -q .; (cd ../theirs; {}; git commit -qam new); git pull -q ../theirs",
                both("pulled")
            ),
        ),
    ] {
        host(&owner, &edit);
        session.wait_for(&count(word), "2");
        assert_eq!(owner.jailed(&count(word)).ok(), "2");
        assert_eq!(host(&owner, &count(word)), "2");
    }
    host(&owner, "put .env 'PORT=2\\nKEY=@SECRET@'; put api/.env 'PORT=3\\nKEY=@SECRET@'");
    let served = "PORT=2\nKEY=anima-stand-in-for-KEY\nPORT=3\nKEY=anima-stand-in-for-KEY";
    assert_eq!(owner.jailed("cat .env api/.env").ok(), served);
    session.wait_for("cat .env api/.env", served);
    assert_lacks(session.end().fails(0), "held back");
    assert_eq!(
        host(
            &owner,
            &format!("git status --short; {}; cat .env api/.env | grep -c {SECRET}", count("pulled"))
        ),
        "2\n2"
    );
    assert!(owner.approvals().is_empty());
}

#[test]
fn the_owners_edit_replaces_the_jails_version_and_git_settings_are_merged() {
    let owner = owner_with("put .envrc first; repo");
    let mut session = Session::start(&owner);
    session.run("echo planted > .envrc; git config alias.jail '!true'");
    wait_until("both approvals", || owner.approvals().len() == 2);
    host(&owner, "put .envrc mine; git config alias.mine '!true'");
    session.wait_for("cat .envrc; git config alias.jail; git config alias.mine", "mine\n!true\n!true");
    session.end().ok();
    assert_eq!(host(&owner, "cat .envrc; git config --local --get-regexp alias"), "mine\nalias.mine !true");
}

#[test]
fn a_new_file_of_the_owners_is_set_aside_and_can_be_accepted_at_once() {
    let owner = owner_with("repo");
    let mut session = Session::start(&owner);
    host(&owner, r#"put .envrc mine; put .vscode/settings.json '{"editor.tabSize": 2}'"#);
    wait_until("the approval", || owner.approvals().len() == 1);
    owner.anima(&["approvals", "allow", "1"]).ok();
    session.wait_for("cat .envrc", "mine");
    session.end().ok();
    assert_eq!(host(&owner, "cat .envrc .vscode/settings.json"), "mine\n{\"editor.tabSize\": 2}");
}
