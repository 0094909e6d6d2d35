//! `audit.max_mb`.

use std::fs;

use habitat_tests::{Owner, Ran, StoreKind, assert_has, on_both_stores, wait_until};
use serde_json::{Value, json};

const MIB: i64 = 1 << 20;

on_both_stores!(
    the_largest_outputs_go_and_every_command_stays,
    a_large_input_goes_and_its_command_cannot_be_removed_unseen,
    a_running_call_keeps_its_output_and_pushes_out_none,
);

fn set_limit(owner: &Owner, max_mb: u32) {
    owner.stop();
    owner.write(owner.habitat.join("config.yaml"), format!("audit: {{max_mb: {max_mb}}}"));
}

fn stored_bytes(owner: &Owner) -> i64 {
    owner.sql_number("SELECT sum(length(payload)) FROM audit")
}

fn calls(owner: &Owner) -> Vec<Value> {
    let lines = owner.anima(&["audit", "export"]).ok();
    let details = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    details.filter(|detail| detail["record"]["kind"] == "call").collect()
}

/// For each call, how much of its stdout is left, or `None` if it reads as pruned.
fn kept(owner: &Owner) -> Vec<Option<usize>> {
    let length = |call: &Value| (call["pruned"] == false).then(|| call["stdout"].as_str().unwrap().len());
    calls(owner).iter().map(length).collect()
}

fn print(owner: &Owner, bytes: usize) {
    owner.jailed(&format!("yes | head -c {bytes}")).ok();
}

fn the_largest_outputs_go_and_every_command_stays(owner: Owner) {
    set_limit(&owner, 1);
    [10, 150_000, 400_000, 160_000, 170_000].into_iter().for_each(|bytes| print(&owner, bytes));
    let under_the_limit = [Some(10), Some(150_000), Some(400_000), Some(160_000), Some(170_000)];
    assert_eq!(kept(&owner), under_the_limit);

    // However much a call prints, only its own output is pruned.
    (0..3).for_each(|_| print(&owner, 1_500_000));
    wait_until("the drop", || stored_bytes(&owner) < MIB);
    assert_eq!(kept(&owner), [&under_the_limit[..], &[None; 3]].concat());

    // In the second round the newest output is the largest, and an older one is pruned instead.
    for bytes in [200_000, 250_000, 260_000] {
        print(&owner, bytes);
        wait_until("the drop", || stored_bytes(&owner) < MIB);
    }
    let left = Vec::from_iter(kept(&owner).into_iter().flatten());
    assert_eq!(left, [10, 150_000, 160_000, 170_000, 200_000, 260_000]);
    let dropped = &calls(&owner)[2];
    assert_eq!(dropped["record"]["command"], "bash -c 'yes | head -c 400000'");
    assert_eq!(json!([dropped["record"]["principal"], dropped["result"]["exit_code"]]), json!(["owner", 0]));
    assert_has(owner.anima(&["audit", "show", &dropped["record"]["id"].to_string()]).ok(), "audit.max_mb");
    assert_has(owner.anima(&["audit", "list"]).ok(), "audit.dropped");
    owner.anima(&["audit", "verify"]).ok();

    owner.stop();
    owner.sql("UPDATE audit SET payload = substr(payload, length(payload) - 15) WHERE id = 2");
    assert_eq!(owner.anima(&["audit", "verify"]).stdout, "entry 2 has lost its payload\n");
}

fn a_large_input_goes_and_its_command_cannot_be_removed_unseen(owner: Owner) {
    set_limit(&owner, 1);
    let (http, padded) = (owner.http(&[]), format!("{}yes | head -c 2000000", " ".repeat(100_000)));
    let id =
        http.call("file_write", json!({ "path": "large", "content": "x".repeat(2 << 20) }))["call_id"].take();
    http.shell(&padded);
    owner.shell("anima job wait $(anima job submit -- head -c 2000000 large)").ok();
    wait_until("the drop", || stored_bytes(&owner) < MIB);
    let calls = calls(&owner);
    assert_eq!(json!([calls[0]["input"], calls[0]["pruned"]]), json!([{ "path": "large" }, true]));
    assert!(calls[1]["input"]["command"] == padded && calls[1]["stdout"] == "");
    assert_has(owner.anima(&["job", "logs", "1"]).fails(0), "audit.max_mb");
    owner.anima(&["audit", "verify"]).ok();

    owner.stop();
    owner.sql(&format!("DELETE FROM audit_inputs WHERE id = {id}"));
    assert_eq!(owner.anima(&["audit", "verify"]).stdout, format!("entry {id} has lost its payload\n"));
    owner.stop();
    owner.write(owner.habitat.join("config.yaml"), "audit: {keep_days: 0.00000001}");
    owner.serve();
    wait_until("the pruning", || owner.sql_number("SELECT count(*) FROM audit_inputs") == 0);
    owner.anima(&["audit", "verify"]).ok();
}

fn a_running_call_keeps_its_output_and_pushes_out_none(owner: Owner) {
    set_limit(&owner, 1);
    print(&owner, 500_000);
    let script = "yes | head -c 3000000; until [ -e go ]; do sleep 0.02; done";
    let running =
        owner.command("sh").args(["-c", &format!("anima run -- sh -c '{script}' | wc -c")]).spawn().unwrap();
    wait_until("its output", || kept(&owner) == [Some(500_000), Some(3_000_000)]);
    print(&owner, 2_000_000);
    wait_until("the drop", || kept(&owner) == [Some(500_000), Some(3_000_000), None]);
    owner.write("go", "");
    Ran::of(running).ok();
    wait_until("its own drop", || kept(&owner) == [Some(500_000), None, None]);
}

#[test]
fn the_stores_file_stops_growing() {
    let owner = Owner::on(StoreKind::Sqlite);
    set_limit(&owner, 1);
    let size_after_printing = || {
        for _ in 0..4 {
            print(&owner, 1_000_000);
            wait_until("the drop", || stored_bytes(&owner) < MIB);
        }
        owner.stop();
        fs::metadata(owner.habitat.join("store/habitat.db")).unwrap().len()
    };
    let (first, second) = (size_after_printing(), size_after_printing());
    assert!(second < first + 200_000, "{first} and then {second}");
}

#[test]
fn what_a_home_held_at_the_upgrade_counts_only_once_the_limit_is_set() {
    let owner = crate::store::formats::owner_of("format-3");
    // The fixture is small, so one of its outputs is made large. Its tag stays, which is what the chain signs.
    let id = owner.sql_number("SELECT min(id) FROM audit WHERE kind = 'output'");
    owner.sql(&format!(
        "UPDATE audit SET payload = unhex(hex(zeroblob(2000000)) || hex(payload)) WHERE id = {id}"
    ));
    print(&owner, 5_000_000);
    let counted =
        || owner.sql_number("SELECT COALESCE(max(latest), 0) FROM counters WHERE name = 'audit_bytes'");
    wait_until("the new output to count", || counted() > 0);
    owner.stop();
    assert!(counted() < 5_100_000 && stored_bytes(&owner) > 7_000_000);

    set_limit(&owner, 1);
    owner.serve();
    wait_until("the drop", || stored_bytes(&owner) < MIB);
    owner.anima(&["audit", "verify"]).ok();
}

#[test]
fn services_that_share_a_store_keep_one_limit() {
    let first = Owner::on(StoreKind::Postgres);
    set_limit(&first, 1);
    let second = first.further_service("");
    std::thread::scope(|scope| {
        for owner in [&first, &second] {
            scope.spawn(|| (0..6).for_each(|_| print(owner, 400_000)));
        }
    });
    wait_until("the drop", || stored_bytes(&first) < MIB);
    assert_eq!(kept(&first).into_iter().flatten().count(), 2);
    for owner in [&first, &second] {
        owner.anima(&["audit", "verify"]).ok();
    }
}
