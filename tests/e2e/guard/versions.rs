//! The jail's own version of a file that runs later.

use habitat_tests::{assert_has, wait_until};
use nix::sys::signal::SIGKILL;
use serde_json::json;

use super::{Session, host, owner_with};

#[test]
fn every_way_of_writing_stays_in_the_jail_and_later_calls_see_it() {
    let owner = owner_with("put .envrc mine; repo");
    for (number, script) in (1..).zip([
        "echo $n > .envrc",
        ": > .envrc; sleep 0.1; echo $n >> .envrc",
        "sed -i s/.*/$n/ .envrc",
        "echo $n > new; mv new .envrc",
        "mv .envrc old; echo $n > .envrc; rm old",
        "echo $n > new; cp --remove-destination new .envrc",
        "echo $n > new; install -m 444 new .envrc",
        "echo $n > new; tar c --transform s/new/.envrc/ new | tar x",
    ]) {
        assert_has(owner.jailed(&format!("n={number}; {script}")).fails(0), "held back");
        assert_eq!(
            (owner.read(".envrc"), owner.jailed("cat .envrc").ok()),
            ("mine\n".into(), number.to_string()),
            "{script}"
        );
        assert_eq!(owner.approvals().len(), 1, "{script}");
    }
    owner.stop();
    assert_eq!(owner.http(&[]).text("file_read", json!({ "path": ".envrc" })), "1|8");
    owner.anima(&["approvals", "deny", &owner.approvals()[0]["id"].to_string()]).ok();
    assert_eq!(owner.jailed("cat .envrc").ok(), "mine");
}

#[test]
fn a_change_that_a_call_takes_back_no_longer_waits() {
    let owner = owner_with("put .envrc mine; repo");
    owner.jailed("echo planted > .envrc; git config alias.a '!true'").ok();
    owner.jailed("git config user.name Agent").ok();
    assert_eq!(Vec::from_iter(owner.approvals().iter().map(|one| one["id"].clone())), [1, 2]);
    assert_eq!(owner.jailed("git checkout -q .envrc; git config --unset alias.a").fails(0), "");
    assert!(owner.approvals().is_empty());
}

#[test]
fn what_gets_past_the_copies_is_set_aside_while_the_call_runs() {
    let owner = owner_with("put web/.envrc mine; repo");
    let mut session = Session::start(&owner);
    for (count, (script, path, left)) in (1..).zip([
        ("echo planted | tee x > .git/x; ln .git/x .git/hooks/pre-push", ".git/hooks/pre-push", None),
        (
            "mkdir d; echo planted > d/pre-commit; ln -s ../../d/pre-commit .git/hooks",
            ".git/hooks/pre-commit",
            None,
        ),
        ("mv web other; mkdir web; ln x web/.envrc", "web/.envrc", Some("mine\n")),
    ]) {
        assert_eq!(session.run(script), "");
        wait_until(path, || owner.approvals().len() == count);
        assert_eq!(owner.has(path).then(|| owner.read(path)).as_deref(), left);
    }
    assert_eq!(session.end().fails(0).matches("held back").count(), 3);
}

#[test]
fn all_that_a_workspace_has_held_back_is_shown_and_accepted_at_once() {
    let owner = owner_with("repo; mkdir ../other; cd ../other; anima run -- sh -c 'echo other > .envrc'");
    let husky = "mkdir -p .husky/_; printf '#!/bin/sh\\necho ran\\n' > .husky/_/pre-commit; chmod +x .husky/_/*; git config core.hooksPath .husky/_";
    owner.jailed(&format!("{husky}; echo planted > .envrc")).ok();
    let session = Session::start(&owner);
    let shown = owner.anima(&["approvals", "allow", "--held-back"]).ok();
    assert!(
        shown.contains("+planted") && shown.contains("hooksPath") && !shown.contains("+other"),
        "{shown}"
    );
    assert_eq!(session.end().fails(0), "");
    assert_eq!(host(&owner, "git commit -q --allow-empty -m a 2>&1; cat .envrc"), "ran\nplanted");
    assert_eq!(owner.approvals().len(), 1);
    assert_has(owner.anima(&["approvals", "allow", "--held-back"]).ok(), "nothing");
}

#[test]
fn a_call_ends_with_its_guard_and_the_next_guard_goes_on() {
    let owner = owner_with("put .envrc mine; put .env KEY=@SECRET@; git init -q");
    let mut session = Session::start(&owner);
    session.run("echo planted > .envrc; echo PORT=1 >> .env");
    owner.process("guard").signal(SIGKILL);
    wait_until("the call's end", || session.child.try_wait().unwrap().is_some());
    assert_has(session.end().fails(125), "held back");
    assert_eq!(owner.jailed("cat .envrc .env").ok(), "planted\nKEY=anima-stand-in-for-KEY\nPORT=1");
    assert_eq!(host(&owner, "cat .envrc; tail -1 .env"), "mine\nPORT=1");
}

#[test]
fn where_no_listener_can_be_installed_secrets_are_covered_and_changes_undone_at_the_end() {
    let owner = owner_with("put .envrc mine; put .env KEY=@SECRET@; git init -q");
    // As a container does that listens to system calls itself.
    let listen = r#"import ctypes, os, platform, struct, subprocess, sys
libc, allow = ctypes.CDLL(None), ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
libc.prctl(38, 1, 0, 0, 0)
assert libc.syscall({"x86_64": 317, "aarch64": 277}[platform.machine()], 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))) > 0
sys.exit(subprocess.call(["bash", "-ec", sys.argv[1]]))"#;
    let script = "anima service start --port 0 > /dev/null; anima run -- sh -c 'cat .env; git config a.b c; echo planted > .envrc'; anima service stop > /dev/null";
    let ran = habitat_tests::Ran::of(owner.command("python3").args(["-c", listen, script]).spawn().unwrap());
    assert_eq!(ran.stderr.matches("held back").count(), 2, "{ran:?}");
    assert_eq!((ran.ok(), owner.read(".envrc")), ("KEY=anima-stand-in-for-KEY".into(), "mine\n".into()));
    assert_has(owner.log(), "cannot listen to system calls");
}
