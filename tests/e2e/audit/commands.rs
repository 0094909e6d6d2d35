//! What `audit list` says of what ran.

use habitat_tests::{Owner, assert_has, assert_lacks, on_both_stores};
use serde_json::{Value, json};

on_both_stores!(a_list_shows_each_calls_masked_command_and_cannot_control_the_terminal);

fn a_list_shows_each_calls_masked_command_and_cannot_control_the_terminal(owner: Owner) {
    let (http, value) = (owner.http(&[]), "k7Qw9ZpX2mVb8LcR4tYn");
    owner.add_secret("demo", value);
    owner.anima(&["run", "--secret", "demo", "--", "echo", "two words", value]).ok();
    let hostile = "echo '\x1b[2J\u{202e}'\necho second";
    http.shell(hostile);
    http.call("file_write", json!({ "path": "large.txt", "content": "x".repeat(100_000) }));
    http.shell(&format!(": {}", "é".repeat(5000)));

    let commands = |records: &Value| {
        let calls = records.as_array().unwrap().iter().filter(|record| record["kind"] == "call");
        Vec::from_iter(calls.map(|call| call["command"].as_str().unwrap_or("none").to_owned()))
    };
    let listed = owner.anima(&["audit", "list", "--json"]).json();
    let cut = format!(": {}…", "é".repeat(998));
    assert_eq!(commands(&listed), ["echo 'two words' '***'", hostile, "large.txt", &cut]);
    assert_eq!(listed[0]["command"], Value::Null);
    assert_eq!(commands(&http.get("audit/list").ok()["items"]), [hostile, "large.txt", &cut]);

    let table = owner.anima(&["audit", "list"]).ok();
    assert_eq!(table.lines().count(), listed.as_array().unwrap().len() + 1);
    for shown in ["COMMAND", "echo 'two words' '***'", r"echo '\u{1b}[2J\u{202e}'\necho second", "éé…"] {
        assert_has(&table, shown);
    }
    [value, "\x1b", "\u{202e}"].iter().for_each(|hidden| assert_lacks(&table, hidden));
}
