//! What the audit counts as a denial.

use habitat_tests::{Owner, assert_has};
use serde_json::{Value, json};

fn denied(owner: &Owner) -> Vec<Value> {
    let records = owner.anima(&["audit", "list", "--denied", "--json"]).json();
    records.as_array().unwrap().iter().map(|record| record["id"].clone()).collect()
}

#[test]
fn a_file_tool_that_policy_blocks_is_a_denial() {
    let owner = Owner::new();
    owner.write(".netrc", "machine a.example login me password 1\n");
    owner.write("key", "-----BEGIN OPENSSH PRIVATE KEY-----");
    let (http, mut blocked) = (owner.http(&[]), Vec::new());
    for (tool, arguments, kind) in [
        ("file_write", json!({ "path": "/etc/hosts", "content": "" }), "write"),
        ("file_read", json!({ "path": "key" }), "read"),
        ("file_search", json!({ "path": "~/.anima", "pattern": "a" }), "read"),
        ("file_delete", json!({ "path": "~/.ssh/id_rsa" }), "write"),
        ("file_patch", json!({ "path": ".netrc", "old_string": "1", "new_string": "2" }), "hidden"),
    ] {
        let answer = http.call(tool, arguments);
        assert!(answer["text"].as_str().unwrap().starts_with("blocked"), "{answer:#}");
        assert_eq!(answer["result"]["denials"][0]["kind"], kind, "{answer:#}");
        blocked.push(answer["call_id"].clone());
    }
    assert_has(owner.anima(&["allow", "--denied"]).ok(), "anima allow");
    assert_eq!(http.call("file_read", json!({ "path": "missing" }))["result"]["denials"], json!([]));
    assert_eq!(denied(&owner), blocked);
    assert_has(owner.anima(&["audit", "summary"]).ok(), "/etc/hosts");
}

#[test]
fn an_internal_fault_is_a_failure_and_no_refusal() {
    let owner = Owner::new();
    owner.add_secret("damaged", "k7Qw9ZpX2mVb8LcR4tYn");
    owner.stop();
    owner.sql("UPDATE items SET secrets_enc = dek_wrapped");
    let http = owner.http(&[]);
    let call = |id: &str| http.call("terminal_run", json!({ "command": "true", "secrets": [{ "id": id }] }));
    let (failed, refused) = (call("damaged"), call("missing"));
    assert_has(failed["text"].as_str().unwrap(), "does not open");
    assert_eq!([&failed["result"]["status"], &refused["result"]["status"]], ["failed", "refused"]);
    owner.anima(&["run", "--secret", "damaged", "--", "true"]).fails(125);
    assert_eq!(denied(&owner), [refused["call_id"].clone()]);
    assert_eq!(
        owner.anima(&["audit", "summary", "--json"]).json()["calls"],
        json!({ "failed": 2, "refused": 1 })
    );
}
