//! The limits of age and space, and a full disk.

use habitat_tests::{Owner, StoreKind, assert_has, is_alive, wait_until};
use serde_json::json;

use super::{changes, host, owner_with, set_limits, undo};

#[track_caller]
fn stored_mebibytes(owner: &Owner) -> f64 {
    // It answers only once the last checkpoint is stored.
    changes(owner, &[]);
    owner.anima(&["workspace", "list", "--json"]).json()[0]["checkpoint_bytes"].as_f64().unwrap()
        / f64::from(1 << 20)
}

#[test]
fn a_flood_stays_within_the_limit_and_cannot_push_out_the_state_before_its_conversation() {
    let owner = owner_with("head -c 1M /dev/urandom > work.bin; put a.txt one; remember");
    set_limits(&owner, "max_mb: 8");
    let http = owner.http(&[]);
    let id = http.shell("rm work.bin; echo two > a.txt")["call_id"].to_string();
    let conversation =
        owner.anima(&["audit", "show", &id, "--json"]).json()["record"]["conversation_id"].clone();
    for _ in 0..24 {
        http.shell("head -c 1M /dev/urandom > churn.bin");
    }
    assert_eq!(changes(&owner, &[]), ["modified churn.bin"]);
    http.shell("head -c 20M /dev/urandom | split -b 200K - flood");
    assert!(stored_mebibytes(&owner) <= 8.0);
    assert_has(owner.anima(&["changes"]).ok(), "checkpoints.max_mb left no room");
    owner.write("mine.txt", "there is still room for this");
    assert_eq!(http.call("terminal_run", json!({ "command": "rm mine.txt" }))["text"], "");
    undo(&owner, &[]).ok();
    undo(&owner, &["--force", "--conversation", conversation.as_str().unwrap()]).ok();
    host(&owner, "rm mine.txt; unchanged").ok();
}

#[test]
fn a_workspace_over_the_limit_is_refused_with_the_way_to_go_on() {
    let owner = owner_with("head -c 3M /dev/urandom > data.bin");
    set_limits(&owner, "max_mb: 2");
    let refusal = owner.jailed("touch ran").fails(125);
    ["checkpoints.max_mb", "checkpoints: false"].iter().for_each(|part| assert_has(&refusal, part));
    assert!(!owner.has("ran"));
    // The owner can replace what is there with as much again.
    for _ in 0..3 {
        owner.shell("head -c 1500K /dev/urandom > data.bin").ok();
        owner.jailed("touch ran").ok();
    }
}

#[test]
fn on_a_full_disk_a_call_is_refused_and_nothing_is_lost() {
    let mut owner = Owner::on(StoreKind::Sqlite);
    owner.mount_privately("mkdir -pm 700 ~/.anima ~/.anima/checkpoints; mount -t tmpfs -o size=1m,mode=700 none ~/.anima/checkpoints");
    host(&owner, "put a.txt one; remember").ok();
    owner.jailed("true").ok();
    owner.shell("cat /dev/zero > ~/.anima/checkpoints/ballast || true").ok();
    owner.jailed("seq 50000 > a.txt").ok();
    assert_has(owner.jailed("touch ran").fails(125), "No space left");
    assert!(!owner.has("ran"));
    host(&owner, "rm ~/.anima/checkpoints/ballast; anima run -- true; anima undo --yes; unchanged").ok();
}

#[test]
fn old_checkpoints_expire_also_those_of_a_workspace_that_is_no_longer_used() {
    let owner = owner_with("head -c 2M /dev/urandom > old.bin; mkdir ../other");
    owner.shell("anima run -- rm old.bin; cd ../other; anima run -- true").ok();
    assert_eq!(changes(&owner, &[]), ["deleted old.bin"]);
    owner.stop();
    set_limits(&owner, "keep_days: 0.000001");
    owner.shell("sleep 0.2").ok();
    assert_has(undo(&owner, &[]).fails(1), "nothing to undo");
    assert_eq!(
        owner.shell("ls ~/.anima/checkpoints | wc -l; du -sm ~/.anima/checkpoints | cut -f1").ok(),
        "1\n1"
    );
}

#[test]
fn workspace_list_shows_the_space_and_clean_frees_it() {
    let owner =
        owner_with("head -c 2M /dev/urandom > data.bin; cp data.bin same.bin; put a.txt one; remember");
    owner.jailed("true").ok();
    assert!((2.0..2.5).contains(&stored_mebibytes(&owner)));
    let watcher = owner.process("watcher");
    assert_has(owner.anima(&["workspace", "clean"]).ok(), "checkpoints removed: 2.0 MiB");
    wait_until("the watcher to leave", || !is_alive(watcher.pid));
    assert_eq!(owner.shell("ls ~/.anima/checkpoints").ok(), "");
    host(&owner, "anima run -- rm a.txt; anima undo --yes; unchanged").ok();
}
