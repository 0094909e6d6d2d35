//! A home that has lost its key, or a part of its store.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use habitat_tests::{Owner, StoreKind, assert_has, on_both_stores};
use serde_json::Value;

use super::backups::PASSPHRASE;

const PAGE_BYTES: u64 = 4096;
const STORE: &str = "store/habitat.db";

/// Asserts that doctor fails, and gives the name, detail and fix of each check that did.
#[track_caller]
pub fn failed_checks(owner: &Owner) -> String {
    let ran = owner.anima(&["doctor", "--json"]);
    assert_eq!(ran.status, 1, "{ran:#?}");
    let checks: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let failed = checks.iter().filter(|check| check["state"] == "failed");
    let line = |check: &Value| ["name", "detail", "fix"].map(|key| check[key].as_str().unwrap()).join(": ");
    Vec::from_iter(failed.map(line)).join("\n")
}

/// An owner with some history, whose service is stopped.
fn with_history() -> Owner {
    let owner = Owner::on(StoreKind::Sqlite);
    owner.add_secret("kept", "value-before");
    owner.shell("for n in $(seq 40); do anima run -- echo call-$n; done; anima run -- seq 50000; anima run -- echo last").ok();
    owner.anima(&["doctor"]).ok();
    owner.stop();
    owner
}

/// The pages of the audit's table that are of this type, as SQLite lists them.
fn audit_page(owner: &Owner, kind: &str, order: &str) -> u64 {
    let query = format!(
        "SELECT pageno FROM dbstat WHERE name = 'audit' AND pagetype = '{kind}' ORDER BY path {order}"
    );
    // Habitat's own SQLite is built without this table.
    let ask = "import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone()[0])";
    let number = owner.shell(&format!("/usr/bin/python3 -c '{ask}' ~/.anima/{STORE} \"{query}\"")).ok();
    number.trim().parse().unwrap()
}

fn store_file(owner: &Owner) -> File {
    File::options().write(true).open(owner.habitat.join(STORE)).unwrap()
}

fn overwrite_page(owner: &Owner, number: u64) {
    store_file(owner).write_all_at(&[0xa5; PAGE_BYTES as usize], (number - 1) * PAGE_BYTES).unwrap();
}

/// Follows the remedy that doctor and the backup name, and gives the audit that is left.
#[track_caller]
fn save_and_restore(owner: &Owner, backup_status: i32) -> String {
    let found = failed_checks(owner);
    [STORE, "anima backup FILE"].iter().for_each(|part| assert_has(&found, part));
    let said = owner.anima_with_input(&["backup", "saved.age"], PASSPHRASE).fails(backup_status);
    if backup_status != 0 {
        [STORE, "saved in saved.age", "anima restore --replace"]
            .iter()
            .for_each(|part| assert_has(&said, part));
    }
    owner.stop();
    owner.anima_with_input(&["restore", "--replace", "saved.age"], PASSPHRASE).ok();
    assert_eq!(owner.anima(&["vault", "get", "kept"]).ok(), "value-before");
    owner.jailed("true").ok();
    owner.anima(&["doctor"]).ok();
    owner.anima(&["audit", "list"]).ok()
}

on_both_stores!(doctor_fails_for_a_machine_key_that_is_missing_or_wrong);

fn doctor_fails_for_a_machine_key_that_is_missing_or_wrong(owner: Owner) {
    owner.anima(&["doctor"]).ok();
    owner.add_secret("kept", "value-before");
    owner.shell("mv ~/.anima/vault/agent-machine.key key").ok();
    assert_has(
        failed_checks(&owner),
        "agent-machine.key is missing: put the right key back. If it is lost, run",
    );
    owner.stop();
    assert_has(failed_checks(&owner), "agent-machine.key is missing");
    for (length, problem) in [(32, "is not the key"), (5, "exactly 32 bytes")] {
        owner
            .shell(&format!("umask 077; head -c {length} /dev/zero > ~/.anima/vault/agent-machine.key"))
            .ok();
        assert_has(failed_checks(&owner), problem);
    }
    owner.shell("mv key ~/.anima/vault/agent-machine.key").ok();
    owner.anima(&["doctor"]).ok();
    owner.anima(&["service", "status"]).fails(3);
}

#[test]
fn doctor_fails_for_a_store_that_is_missing_cut_or_out_of_date() {
    let owner = with_history();
    let path = owner.habitat.join(STORE);
    let older = fs::read(&path).unwrap();
    owner.jailed("true").ok();
    owner.stop();
    let whole = fs::read(&path).unwrap();
    let cases = [
        (&whole[..0], "missing or empty"),
        (&whole[..50], "damaged"),
        (&whole[..whole.len() / 2], "damaged"),
        (&older, "lost its newest"),
    ];
    for (content, problem) in cases {
        owner.write(&path, content);
        [STORE, problem].iter().for_each(|part| assert_has(failed_checks(&owner), part));
    }
    owner.write(&path, &whole[..50]);
    assert_has(owner.jailed("true").fails(125), "habitat.db is damaged, and cannot be opened; put a copy");
    owner.shell("rm ~/.anima/store/habitat.db*").ok();
    assert_has(failed_checks(&owner), "missing or empty");
    owner.write(&path, whole);
    owner.anima(&["doctor"]).ok();
}

#[test]
fn a_backup_saves_all_but_a_damaged_page_and_replaces_no_whole_one() {
    let owner = with_history();
    overwrite_page(&owner, audit_page(&owner, "leaf", "LIMIT 1 OFFSET 1"));
    assert_has(owner.anima(&["audit", "verify"]).fails(1), "habitat.db is damaged");
    owner.write("earlier.age", "whole");
    assert_has(
        owner.anima_with_input(&["backup", "--replace", "earlier.age"], PASSPHRASE).fails(1),
        "earlier.age.incomplete-",
    );
    assert_eq!(owner.read("earlier.age"), "whole");
    assert!(!owner.has(owner.habitat.join("last-backup")));

    let audit = save_and_restore(&owner, 1);
    ["call-1\n", "call-40\n", "echo last"].iter().for_each(|part| assert_has(&audit, part));
    assert!((30..40).contains(&audit.matches("call-").count()), "{audit}");
    assert_has(owner.anima(&["audit", "verify"]).stdout, "was removed");
}

#[test]
fn a_backup_saves_the_vault_wherever_the_audit_is_damaged() {
    for (kind, order, left) in
        [("leaf", "DESC", "call-1\n"), ("overflow", "ASC", "echo last"), ("internal", "ASC", "restored")]
    {
        let owner = with_history();
        overwrite_page(&owner, audit_page(&owner, kind, order));
        assert_has(save_and_restore(&owner, 1), left);
    }
}

#[test]
fn a_store_that_was_cut_short_takes_no_write_and_a_backup_saves_the_rest() {
    let owner = with_history();
    store_file(&owner).set_len(store_file(&owner).metadata().unwrap().len() - 20 * PAGE_BYTES - 100).unwrap();
    assert_has(owner.jailed("touch started").fails(125), "habitat.db is damaged");
    assert!(!owner.has("started"));
    assert_has(save_and_restore(&owner, 1), "call-1\n");
}

#[test]
fn a_backup_saves_a_store_that_was_deleted_while_the_service_runs() {
    let owner = with_history();
    owner.serve();
    owner.shell("rm -r ~/.anima/store").ok();
    assert_has(save_and_restore(&owner, 0), "echo last");
}
