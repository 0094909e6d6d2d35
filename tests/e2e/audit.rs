//! Finding, summing up and pruning audit records.

mod commands;
mod large_records;
mod size_limit;
mod statuses;

use habitat_tests::{Owner, assert_has, assert_lacks, on_both_stores, wait_until};
use serde_json::{Value, json};

on_both_stores!(
    each_filter_finds_its_records_and_they_combine,
    old_payloads_are_pruned_and_the_chain_still_verifies
);

fn each_filter_finds_its_records_and_they_combine(owner: Owner) {
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    owner.add_secret("demo", "a-secret-value");
    owner.anima(&["run", "--secret", "demo", "--", "echo", "with-item"]).ok();
    owner.shell("mkdir ../other; cd ../other; anima run -- echo elsewhere").ok();
    let conversation =
        http.post("conversations/create", json!({})).ok()["conversation_id"].as_str().unwrap().to_owned();
    http.post("tools/call", json!({ "name": "terminal_run", "arguments": { "command": "echo talking" }, "conversation_id": conversation })).ok();
    let calls = |filter: &str| {
        let lines = owner.shell(&format!("anima audit export {filter}")).ok();
        let details = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let calls = details.filter(|detail| detail["record"]["kind"] == "call");
        String::from_iter(calls.map(|call| format!("{}|", call["stdout"].as_str().unwrap().trim())))
    };
    assert_eq!(calls("--item demo"), "with-item|");
    other.shell("echo denied; getent hosts example.test");
    other.error("terminal_run", json!({ "command": "true", "workdir": ".." }));
    owner.shell("anima job wait $(anima job submit --secret demo -- echo job)").ok();
    let cases = [
        ("--item 1", "with-item|job|"),
        ("--workspace ../other", "elsewhere|"),
        (&format!("--conversation {conversation}"), "talking|"),
        ("--job 1", "job|"),
        ("--token 1", "talking|"),
        ("--denied", "denied||"),
        ("--denied --token 1", ""),
        ("--item 1 --job 1 --workspace . --since 1h", "job|"),
        ("--until 1h", ""),
        ("--since 2999-01-01", ""),
        ("--since 2020-01-01 --until 2999-01-01T08:00:00 --token 2", "denied||"),
    ];
    for (filter, expected) in cases {
        assert_eq!(calls(filter), expected, "{filter}");
    }
    assert_eq!(
        owner.anima(&["audit", "list", "--json", "--job", "1", "--limit", "1"]).json()[0]["kind"],
        "job.ended"
    );
    assert_eq!(http.get("audit/list?denied=true").ok()["items"], json!([]));
    let exported = other.get("audit/export?denied=true&limit=1").ok();
    assert_eq!(json!([exported["items"][0]["stdout"], exported["items"][1]]), json!(["denied\n", null]));

    let summary = owner.anima(&["audit", "summary", "--json"]).json();
    assert_eq!(summary["calls"], json!({ "failed": 1, "refused": 1, "succeeded": 4 }));
    assert_eq!(json!([summary["commands"], summary["items"]]), json!([{ "echo": 5, "true": 1 }, { "1": 2 }]));
    assert_has(summary["denials"].to_string(), "example.test");
    assert_has(owner.anima(&["audit", "summary", "--job", "1"]).ok(), "1  1 demo");
}

fn old_payloads_are_pruned_and_the_chain_still_verifies(owner: Owner) {
    let restart_keeping = |days: &str| {
        owner.stop();
        owner.write(owner.habitat.join("config.yaml"), format!("audit: {{keep_days: {days}}}"));
    };
    let export = || owner.anima(&["audit", "export"]).ok();
    owner.shell("anima job wait $(anima job submit -- echo old-output)").ok();
    restart_keeping("1");
    assert_has(export(), "old-output");
    restart_keeping("0.00000001");
    wait_until("the pruning", || !export().contains("old-output"));
    restart_keeping("1");
    let id = owner.http(&[]).shell("echo new-output")["call_id"].as_i64().unwrap();
    assert_has(export(), "new-output");
    assert_has(export(), r#""pruned":true"#);
    assert_lacks(owner.anima(&["job", "logs", "1"]).ok(), "old-output");
    owner.anima(&["audit", "verify"]).ok();

    owner.stop();
    owner.sql(&format!("UPDATE audit SET payload = substr(payload, length(payload) - 15) WHERE id = {id}"));
    assert_eq!(owner.anima(&["audit", "verify"]).stdout, format!("entry {id} has lost its payload\n"));
}
