//! What a jail gets of a secret file, and what its edits do.

use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::{SECRET, Session, host, owner_with};

const ENV: &str = "put api/.env 'PORT=3000\\nKEY=@SECRET@\\nURL=https://me:@SECRET@@one.test/'; git init -q";

#[test]
fn every_way_of_reading_gets_the_copy() {
    let owner =
        owner_with(&format!("{ENV}; put .env.test KEY=; git add .env.test; put .env.test KEY=@SECRET@"));
    let http = owner.http(&[]);
    let read = [
        owner.jailed("cat api/.env; grep -r = --exclude-dir=.git .; git diff; tar c . | strings; cp -r api b; cat b/.env").ok(),
        http.text("file_read", json!({ "path": "api/.env" })),
        http.text("file_search", json!({ "pattern": "=" })),
        owner.shell("anima run -- sed -i s/3000/3001/ api/.env; anima changes --patch").ok(),
    ];
    for text in read {
        assert_has(&text, "PORT=3000");
        assert_lacks(&text, SECRET);
    }
}

#[test]
fn an_edit_reaches_the_real_file_around_its_secrets() {
    let owner = owner_with(&format!("{ENV}; chmod 640 api/.env"));
    let http = owner.http(&[]);
    assert_eq!(owner.jailed("sed -i s/3000/3001/ api/.env; echo OWN_KEY=mine >> api/.env").fails(0), "");
    http.text("file_patch", json!({ "path": "api/.env", "old_string": "3001", "new_string": "3002" }));
    assert_eq!(
        owner.read("api/.env"),
        format!("PORT=3002\nKEY={SECRET}\nURL=https://me:{SECRET}@one.test/\nOWN_KEY=mine\n")
    );
    owner.stop();
    host(&owner, "echo OTHER_KEY=@SECRET@ >> api/.env");
    assert_eq!(
        owner.jailed("tail -2 api/.env; stat -c %a api/.env").ok(),
        "OWN_KEY=mine\nOTHER_KEY=anima-stand-in-for-OTHER_KEY\n640"
    );
}

#[test]
fn a_secret_cannot_be_moved_overwritten_or_removed_unasked() {
    let owner = owner_with(&format!("{ENV}; cp api/.env ~/original"));
    for (id, edit) in
        (1..).zip(["s/^KEY/HOST/", "/^KEY/d", "s/^PORT=.*/HOST=\"/; $a\"", "s/one.test/two.test/"])
    {
        let ran = owner.jailed(&format!("sed -i '{edit}' api/.env"));
        assert_has(ran.fails(0), "holds a secret");
        assert_lacks(
            owner.jailed("cat api/.env").ok() + &owner.anima(&["approvals", "show", &id.to_string()]).ok(),
            SECRET,
        );
        host(&owner, "cmp api/.env ~/original");
        owner.anima(&["approvals", if id < 4 { "deny" } else { "allow" }, &id.to_string()]).ok();
    }
    assert_has(owner.read("api/.env"), &format!("URL=https://me:{SECRET}@two.test/"));
    for script in ["rm api/.env", "mv api/.env other", "ln api/.env other", "git clean -qfdx", "rm -r api"] {
        assert_ne!(owner.jailed(script).status, 0, "{script}");
        assert_has(owner.read("api/.env"), SECRET);
    }
    owner.jailed("echo PORT=1 > .env; mv .env .env.local; rm .env.local").ok();
}

#[test]
fn a_stand_in_is_never_committed() {
    let owner = owner_with(ENV);
    assert_eq!(owner.jailed("touch a; git add -A; git commit -qm one; git ls-files").ok(), "a");
    assert_has(owner.jailed("git add -f api/.env").fails(128), "only stand-ins");
    owner.jailed("echo PORT=1 > .env; git add .env").ok();
    assert_eq!(host(&owner, "git ls-files"), ".env\na");
}

#[test]
fn a_tracked_file_with_local_secrets_survives_the_jails_git() {
    let owner = owner_with("put .env KEY=; put a one; repo; put .env KEY=@SECRET@");
    let ran =
        owner.jailed("echo two > a; git reset -q --hard; git checkout -q .; git status --short; cat .env a");
    assert_eq!((ran.stderr.as_str(), ran.stdout.as_str()), ("", "KEY=\none\n"));
    assert_eq!(host(&owner, "git status --short; cat .env"), format!(" M .env\nKEY={SECRET}"));
}

#[test]
fn what_a_call_writes_is_its_own_and_what_the_owner_adds_to_it_is_not() {
    let owner = owner_with("repo");
    let mut session = Session::start(&owner);
    session.run("echo OWN_KEY=mine > .env; ssh-keygen -q -t ed25519 -N '' -f deploy; openssl genpkey -algorithm ed25519 -out a.pem");
    habitat_tests::wait_until("the new file", || owner.read(".env") == "OWN_KEY=mine\n");
    host(&owner, "echo KEY=@SECRET@ >> .env; ssh-keygen -q -t ed25519 -N '' -f owners");
    session.wait_for("cat .env", "OWN_KEY=mine\nKEY=anima-stand-in-for-KEY");
    session.wait_for("test -r owners; echo $?", "1");
    session.end().ok();
    owner.stop();
    assert_eq!(
        owner.jailed("head -1 .env; grep -ls PRIVATE deploy a.pem owners").stdout,
        "OWN_KEY=mine\ndeploy\na.pem\n"
    );
}

#[test]
fn the_copies_and_the_real_files_are_out_of_a_commands_reach() {
    let owner = owner_with(ENV);
    let script = "chmod 700 /.habitat/closed; ls /.habitat/closed/copies; cat /proc/1/task/*/fd/*; umount api/.env
                  mkdir node_modules; mv api node_modules/a; cat node_modules/a/.env; prlimit --pid 2 --nofile=1; echo $?";
    assert_eq!(
        owner.jailed(script).stdout.lines().filter(|line| !line.contains('=')).collect::<Vec<_>>(),
        ["1"]
    );
    owner.stop();
    assert_lacks(owner.jailed("cat node_modules/a/.env").ok(), SECRET);
}

#[test]
fn why_and_doctor_name_the_secret_files_and_the_way_to_the_vault() {
    let owner = owner_with(&format!(
        "{ENV}; put .env PORT=1; put .envrc 'use nix'; put a.pem '-----BEGIN PRIVATE KEY-----'"
    ));
    assert_has(owner.anima(&["why", "api/.env"]).ok(), "stand-in");
    assert_has(owner.anima(&["why", "./a.pem"]).ok(), "is not allowed: it holds a private key");
    assert_has(owner.anima(&["why", "./.envrc"]).ok(), "direnv runs this file");
    let checks = owner.anima(&["doctor", "--json"]).stdout.parse::<serde_json::Value>().unwrap();
    let fixes = checks
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["name"] == "secret file")
        .map(|check| check["fix"].as_str().unwrap());
    let [_, import] = Vec::from_iter(fixes)[..] else { panic!("{checks:#}") };
    host(&owner, import);
    assert_eq!(owner.anima(&["vault", "get", "KEY"]).ok(), SECRET);
}

#[test]
fn hide_matches_at_any_depth_also_what_appears_during_a_call() {
    let owner = owner_with("put a/b/old.db @SECRET@; put a/b/open.txt open");
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {hide: ['**/*.db']}}");
    assert_eq!(
        host(&owner, "cd a/b; FREEANIMA_WRITE_SAFE_ROOT=~/src/project anima run -- cat old.db open.txt"),
        "open"
    );
    let mut session = Session::start(&owner);
    assert_eq!(session.run("cat a/b/*"), "open");
    host(&owner, "put c/new.db @SECRET@");
    session.wait_for("cat c/new.db", "");
    session.end().ok();
}
