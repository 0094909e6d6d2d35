//! SQLite on a disk with no room left.

use habitat_tests::{Owner, Ran, StoreKind, assert_has, wait_until};
use serde_json::json;

use super::damage::failed_checks;

const FILL: &str = "cat /dev/zero >> ~/.anima/ballast 2> /dev/null || true";

fn on_a_small_disk() -> Owner {
    let mut owner = Owner::on(StoreKind::Sqlite);
    owner.make_folder(&owner.habitat);
    owner.mount_privately("mount -t tmpfs -o size=8m,mode=700 none ~/.anima");
    owner
}

#[test]
fn a_full_disk_gives_an_error_loses_nothing_and_works_again_once_there_is_room() {
    let owner = on_a_small_disk();
    owner.add_secret("before", "value-before");
    let warden = owner.process("warden").pid;
    let script = "touch running; until [ -e go ]; do sleep 0.02; done; echo whole";
    let running = owner.command("anima").args(["run", "--", "bash", "-c", script]).spawn().unwrap();
    wait_until("the call", || owner.has("running"));
    owner.shell(FILL).ok();

    assert_has(
        owner.anima_with_input(&["vault", "add", "during"], "value").fails(1),
        "make room on the disk",
    );
    assert_has(owner.jailed("touch started").fails(125), "make room on the disk");
    assert!(!owner.has("started"));
    owner.write("go", "");
    assert_has(Ran::of(running).stderr, "it is recorded then");
    assert_eq!(owner.anima(&["vault", "list", "--json"]).json().as_array().unwrap().len(), 1);

    owner.shell("rm ~/.anima/ballast").ok();
    owner.add_secret("after", "value-after");
    assert_eq!(owner.process("warden").pid, warden);
    owner.shell(FILL).ok();
    owner.stop();
    owner.shell("rm ~/.anima/ballast").ok();
    for title in ["before", "after"] {
        assert_eq!(owner.anima(&["vault", "get", title]).ok(), format!("value-{title}"));
    }
    assert_eq!(super::audited(&owner, &json!(2))["stdout"], "whole\n");
    owner.anima(&["audit", "verify"]).ok();
}

#[test]
fn doctor_fails_on_a_full_disk_and_tokens_can_still_be_revoked() {
    let owner = on_a_small_disk();
    let tokens = [(); 4].map(|()| owner.token(&[]));
    let with_token =
        |index: usize, command: &str| format!("FREEANIMA_TOKEN={} anima {command}", tokens[index]);
    owner.anima(&["doctor"]).ok();
    let script = "touch running; until [ -e go ]; do sleep 0.02; done; seq 300000; touch printed; sleep 600";
    owner.shell(&with_token(0, &format!("job submit -- sh -c '{script}'"))).ok();
    wait_until("the job", || owner.has("running"));
    owner.shell(FILL).ok();
    assert_has(failed_checks(&owner), "is full");
    // Its output waits for room, and must not get the room that is made for a revocation.
    owner.write("go", "");
    wait_until("its output", || owner.has("printed"));
    for id in ["1", "2"] {
        owner.anima(&["token", "revoke", id]).ok();
        owner.shell(FILL).ok();
    }
    assert!(owner.processes().iter().all(|process| process.role != "command"));
    assert_has(owner.shell(&with_token(0, "audit list")).fails(1), "revoked");

    owner.shell("rm ~/.anima/ballast").ok();
    let recorded = || owner.anima(&["audit", "list"]).ok().matches("token.revoked").count();
    wait_until("the audit's entries", || recorded() == 2);
    owner.stop();
    owner.shell(FILL).ok();
    assert_has(failed_checks(&owner), "is full");
    owner.anima(&["token", "revoke", "3"]).ok();
    owner.stop();
    owner.shell("rm ~/.anima/ballast").ok();
    (0..3).for_each(|index| assert_has(owner.shell(&with_token(index, "audit list")).fails(1), "revoked"));
    owner.shell(&with_token(3, "audit list")).ok();
    owner.anima(&["audit", "verify"]).ok();
}
