//! Holding a change back in a workspace whose disk has no room left.

use habitat_tests::{Owner, StoreKind, assert_has};

const FILL: &str = "cat /dev/zero >> ballast 2> /dev/null || true";

/// `~/original` has a copy of the workspace's files.
fn on_a_small_disk() -> Owner {
    let mut owner = Owner::on(StoreKind::Sqlite);
    owner.mount_privately("mount -t tmpfs -o size=1m,mode=755 none $PWD");
    owner.shell("git init -q; seq 5000 > .envrc; mkdir ~/original; cp .envrc .git/config ~/original").ok();
    owner
}

#[track_caller]
fn assert_original(owner: &Owner) {
    owner.shell("cmp .envrc ~/original/.envrc; cmp .git/config ~/original/config").ok();
    assert_eq!(owner.shell("find . -name '*.held-back'").ok(), "");
}

/// The call deletes the owner's file, fills the freed space and links another in its place, which gets no copy.
fn displace_the_original(owner: &Owner) {
    assert_has(
        owner.jailed(&format!("rm .envrc; echo planted > x; {FILL}; ln x .envrc")).fails(0),
        "your version is kept",
    );
    owner.shell("test ! -e .envrc").ok();
}

#[test]
fn the_owners_files_are_put_back_with_no_room_for_a_copy() {
    let owner = &on_a_small_disk();
    owner.shell(FILL).ok();
    owner.jailed("echo planted >> .envrc; printf '[alias]\\nx = !planted\\n' >> .git/config").ok();
    assert_original(owner);
    assert_eq!(owner.approvals().len(), 2);
    owner.anima(&["approvals", "deny", "1"]).ok();
    assert_has(owner.anima(&["approvals", "allow", "2"]).fails(1), "No space left");
    assert_original(owner);
    owner.shell("rm -f ballast x; anima approvals allow 2; git config alias.x").ok();
}

#[test]
fn an_answer_puts_back_a_file_that_did_not_fit_and_never_drops_the_only_copy() {
    let owner = &on_a_small_disk();
    displace_the_original(owner);
    assert_has(owner.anima(&["approvals", "deny", "1"]).fails(1), "your only copy");
    owner.shell("rm -f ballast x; anima approvals deny 1").ok();
    assert_original(owner);

    displace_the_original(owner);
    assert_eq!(owner.shell("rm -f ballast x; anima approvals allow 2 >&2; cat .envrc").ok(), "planted");
}

#[test]
fn a_file_that_did_not_fit_returns_unasked_once_there_is_room() {
    let owner = &on_a_small_disk();
    displace_the_original(owner);
    owner.stop();
    assert_has(owner.jailed("true").fails(0), "your version is kept");
    assert_eq!(owner.jailed("rm -f ballast x").stderr, "");
    assert_original(owner);
}

#[test]
fn a_file_that_did_not_fit_goes_beside_the_one_that_the_owner_has_made_since() {
    let owner = &on_a_small_disk();
    displace_the_original(owner);
    owner.shell("rm -f ballast x; echo newer > .envrc; anima approvals deny 1").ok();
    assert_eq!(owner.shell("cmp .envrc.*.held-back ~/original/.envrc; cat .envrc").ok(), "newer");
}
