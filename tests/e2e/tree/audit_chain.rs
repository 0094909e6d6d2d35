//! What `anima audit verify` finds after the store was changed behind the service's back.

use std::fs;
use std::os::unix::fs::MetadataExt;

use habitat_tests::{Owner, assert_has, on_both_stores};
use nix::sys::signal::SIGKILL;

/// Three calls, each with an entry for its start, its output and its end.
const ENTRIES: i64 = 9;

/// An owner whose service is stopped, and whose audit is sound.
fn with_history(owner: Owner) -> Owner {
    for word in ["one", "two", "three"] {
        owner.anima(&["run", "--", "echo", word]).ok();
    }
    assert_eq!(owner.anima(&["audit", "verify"]).ok(), format!("ok: {ENTRIES} entries"));
    owner.stop();
    owner
}

/// Asserts that the check exits 1, gives what it printed, and stops the service again.
#[track_caller]
fn findings(owner: &Owner) -> String {
    let ran = owner.anima(&["audit", "verify"]);
    assert_eq!(ran.status, 1, "{ran:#?}");
    owner.stop();
    ran.stdout.trim_end().to_owned()
}

const SAVE: &str = "CREATE TABLE saved AS SELECT * FROM audit;";
const RESTORE: &str = "DELETE FROM audit; INSERT INTO audit SELECT * FROM saved;";

fn verify_names_an_entry_in_which_any_column_was_edited(owner: Owner) {
    let owner = with_history(owner);
    owner.sql(SAVE);
    let edits = [
        "at = at + 1",
        "kind = 'token.created'",
        "parent = 1",
        "principal = 'agent'",
        "workspace = '/elsewhere'",
        "workspace = NULL",
        "conversation = 'other'",
        "facts = '{}'",
        "mac = (SELECT mac FROM saved WHERE id = 1)",
        "mac = 'short'",
        "payload = NULL",
        "payload = (SELECT payload FROM saved WHERE id = 1)",
        "payload = substr(payload, 2)",
        "service = 1",
    ];
    for edit in edits {
        owner.sql(&format!("{RESTORE} UPDATE audit SET {edit} WHERE id = 4"));
        assert_eq!(findings(&owner).lines().next(), Some("entry 4 was edited"), "{edit}");
    }
    owner.sql(&format!(
        "{RESTORE} UPDATE audit SET id = -id WHERE id IN (4, 7); UPDATE audit SET id = 11 + id WHERE id < 0"
    ));
    let swapped = findings(&owner);
    ["entry 4 was edited", "entry 7 was edited"].iter().for_each(|line| assert_has(&swapped, line));
    owner.sql(RESTORE);
    owner.anima(&["audit", "verify"]).ok();
}

fn verify_names_a_removed_entry(owner: Owner) {
    let owner = with_history(owner);
    owner.sql("DELETE FROM audit WHERE id = 5");
    assert_eq!(findings(&owner), "entry 5 was removed");
    owner.sql("DELETE FROM audit WHERE id <= 3");
    assert_eq!(findings(&owner), "entry 1 was removed, with all up to 3\nentry 5 was removed");
}

fn verify_names_a_cut_tail_also_after_the_service_has_gone_on(owner: Owner) {
    let owner = with_history(owner);
    owner.sql("DELETE FROM audit WHERE id > 6");
    assert_eq!(findings(&owner), "entry 7 was cut from the end, with all up to 9");
    for _ in 0..2 {
        owner.jailed("echo more").ok();
        assert_eq!(findings(&owner), "entry 7 was removed, with all up to 9");
    }
}

fn verify_notices_an_emptied_audit_and_a_replaced_store(owner: Owner) {
    let owner = with_history(owner);
    owner.sql("DELETE FROM audit");
    assert_eq!(findings(&owner), "entry 1 was cut from the end, with all up to 9");
    owner.sql("DELETE FROM keys");
    assert_has(owner.anima(&["audit", "verify"]).fails(1), "is empty. This home has had data");
    fs::remove_dir_all(owner.habitat.join("store")).unwrap();
    assert_has(owner.anima(&["audit", "verify"]).fails(1), "is empty. This home has had data");
}

fn forge(id: i64) -> String {
    format!(
        "INSERT INTO audit SELECT {id}, at, kind, parent, principal, workspace, conversation, facts, mac, payload, \
         service FROM audit WHERE id = 1"
    )
}

fn verify_names_a_forged_entry_wherever_it_is(owner: Owner) {
    for id in [ENTRIES + 1, 1000, 0, -1, i64::MAX] {
        let owner = with_history(Owner::on(owner.store_kind()));
        owner.sql(&forge(id));
        assert_has(findings(&owner), &format!("entry {id} was "));
    }
}

fn verify_says_for_good_that_the_head_was_removed_or_changed(owner: Owner) {
    for replacement in [None, Some([0; 80])] {
        let owner = with_history(Owner::on(owner.store_kind()));
        let head = owner.habitat.join("vault/audit-head");
        replacement.map_or_else(|| fs::remove_file(&head), |bytes| fs::write(&head, bytes)).unwrap();
        owner.sql("DELETE FROM audit WHERE id > 6");
        assert_has(findings(&owner), "entry 7 follows a lost head");
        owner.jailed("true").ok();
        assert_has(findings(&owner), "entry 7 follows a lost head");
    }
}

fn verify_passes_after_a_crash_that_left_entries_past_the_head(owner: Owner) {
    let owner = with_history(owner);
    let head = owner.habitat.join("vault/audit-head");
    let older_head = fs::read(&head).unwrap();
    owner.jailed("echo more").ok();
    let tree = owner.processes();
    tree[0].signal(SIGKILL);
    habitat_tests::wait_until("the crash", || {
        tree.iter().all(|process| !habitat_tests::is_alive(process.pid))
    });
    fs::write(&head, older_head).unwrap();
    assert_eq!(owner.anima(&["audit", "verify"]).ok(), format!("ok: {} entries", ENTRIES + 3));
    owner.stop();
    owner.sql(&format!("DELETE FROM audit WHERE id > {ENTRIES}"));
    assert_has(findings(&owner), "entry 10 was cut from the end");
}

fn a_store_from_a_newer_release_is_refused_and_left_as_it_is(owner: Owner) {
    let owner = with_history(owner);
    owner.sql("INSERT INTO migrations (version) VALUES (1000)");
    assert_has(owner.jailed("touch started").fails(125), "use the newer anima");
    assert_has(owner.anima(&["service", "start", "--port", "0"]).fails(1), "it has format 1000");
    assert!(!owner.has("started"));
    owner.sql("DELETE FROM migrations WHERE version = 1000");
    assert_eq!(owner.anima(&["audit", "verify"]).ok(), format!("ok: {ENTRIES} entries"));
}

#[test]
fn an_export_to_a_file_gets_mode_600() {
    let owner = with_history(Owner::new());
    owner.shell("umask 022; anima audit export > export; anima audit list > list").ok();
    let mode = |name| fs::metadata(owner.workspace.join(name)).unwrap().mode() & 0o777;
    assert_eq!((mode("export"), mode("list")), (0o600, 0o644));
    assert_eq!(owner.read("export").lines().count(), 3);
    assert_has(owner.read("export"), r#""stdout":"three\n""#);
}

on_both_stores!(
    verify_names_an_entry_in_which_any_column_was_edited,
    verify_names_a_removed_entry,
    verify_names_a_cut_tail_also_after_the_service_has_gone_on,
    verify_notices_an_emptied_audit_and_a_replaced_store,
    verify_names_a_forged_entry_wherever_it_is,
    verify_says_for_good_that_the_head_was_removed_or_changed,
    verify_passes_after_a_crash_that_left_entries_past_the_head,
    a_store_from_a_newer_release_is_refused_and_left_as_it_is,
);
