//! Another repository takes a workspace's path while a baseline of the first is kept.

use habitat_tests::{Owner, assert_has, is_alive, wait_until};
use nix::sys::signal::SIGKILL;
use serde_json::json;

const FILL: &str = "git init -q; git config alias.mine '!true'; echo mine > .envrc";

fn with_an_open_call() -> Owner {
    let owner = Owner::new();
    owner.shell("git init -q; echo first > .envrc").ok();
    let arguments = json!({ "command": "echo planted > .envrc; touch done; sleep 600", "shell": true, "background": true });
    owner.http(&[]).call("terminal_run", arguments);
    wait_until("the change", || owner.has("done"));
    owner
}

fn after_a_crash(change: &str) -> Owner {
    let owner = with_an_open_call();
    let processes = owner.processes();
    owner.process("supervisor").signal(SIGKILL);
    wait_until("the service to end", || processes.iter().all(|process| !is_alive(process.pid)));
    owner.shell(change).ok();
    owner.jailed("true").ok();
    owner
}

#[track_caller]
fn assert_untouched(owner: &Owner) {
    assert_eq!(owner.shell("cat .envrc; git config alias.mine").ok(), "mine\n!true");
    assert!(owner.approvals().is_empty());
}

#[test]
fn recovery_leaves_another_repository_alone() {
    for removal in ["cd ..; rm -rf project; mkdir project; cd project", "rm -rf .git .envrc"] {
        let owner = after_a_crash(&format!("{removal}; {FILL}"));
        assert_untouched(&owner);
        assert_has(owner.anima(&["audit", "list"]).ok(), "workspace.unchecked");
    }
    let same = after_a_crash("git commit -q --allow-empty -m one; git gc -q");
    assert_eq!((same.read(".envrc").as_str(), same.approvals().len()), ("first\n", 1));
}

#[test]
fn a_call_leaves_another_repository_alone_while_one_in_the_earlier_folder_runs() {
    let owner = with_an_open_call();
    owner.shell(&format!("cd ..; mv project earlier; mkdir project; cd project; {FILL}")).ok();
    assert_eq!(owner.jailed("true").fails(0), "");
    assert_untouched(&owner);
    assert_has(owner.jailed("echo planted > .envrc").fails(0), "held back");
    assert_eq!(owner.read(".envrc"), "mine\n");
}
