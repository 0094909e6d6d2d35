//! The official TypeScript client and the conformance suite.

use habitat_api::tools::TOOLS;
use habitat_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::peers::{DOT, MASKED, SECRET, owner_with_files, print_secret, run_client};

const VERSIONS: [&str; 3] = ["2025-06-18", "2025-11-25", "2026-07-28"];

#[test]
fn the_official_client_works_on_stdio() {
    VERSIONS.into_iter().for_each(|version| converse(version, false));
}

#[test]
fn the_official_client_works_over_http() {
    VERSIONS.into_iter().for_each(|version| converse(version, true));
}

fn converse(version: &str, over_http: bool) {
    let owner = owner_with_files();
    let http = over_http.then(|| owner.http(&[]));
    let run = |command| json!({ "command": command, "shell": true });
    let waiting = run("touch started; until [ -e released ]; do sleep 0.05; done; echo finished");
    let calls = json!([
        { "name": "terminal_run", "arguments": print_secret() },
        { "name": "file_read", "arguments": { "path": "dot.png" } },
        { "name": "terminal_run", "arguments": run("exit 3") },
        { "name": "terminal_run", "arguments": { "canary": "true" } },
        { "name": "canary" },
        { "name": "terminal_run", "arguments": waiting, "then": "release" },
        { "name": "terminal_run", "arguments": run("flock /tmp/lock sh -c 'touch started; sleep 1000'"), "then": "cancel" },
        { "name": "terminal_run", "arguments": run("ls /tmp/lock && flock /tmp/lock echo free") },
    ]);
    let seen = run_client(&owner, http.as_ref(), "client.js", &[version, &calls.to_string()]);
    assert_eq!((&seen["version"], &seen["errors"]), (&json!(version), &json!([])));
    assert_tools(seen["tools"].as_array().unwrap());

    let results = seen["results"].as_array().unwrap();
    let [masked, picture, failed, misspelt, unknown, slow, cancelled, after] = &results[..] else { panic!() };
    let text = |result: &Value| result["content"][0]["text"].as_str().unwrap().trim().to_owned();
    assert_eq!((text(masked), &masked["isError"]), (MASKED.to_owned(), &json!(false)));
    assert_eq!(masked.get("structuredContent"), None);
    assert_eq!(picture["content"][1], json!({ "type": "image", "data": DOT, "mimeType": "image/png" }));
    assert_eq!(picture.to_string().matches(DOT).count(), 1);
    assert_eq!(json!([failed["isError"], failed["_meta"]["habitat/result"]["exit_code"]]), json!([true, 3]));
    assert_eq!(misspelt["isError"], true);
    assert_has(text(misspelt), "unknown field `canary`");
    assert_eq!(unknown["error"]["code"], -32602);
    assert_eq!(text(slow), "finished");
    assert!(slow["progress"][0].as_f64().is_some());
    assert_eq!(cancelled["cancelled"], true);
    // The calls share a `/tmp`, and the lock in it is free only if the cancelled command has ended.
    assert_eq!(text(after), "/tmp/lock\nfree");

    assert_lacks(seen.to_string(), SECRET);
    for payload in ["canary", "habitat-tests", "fa_at_"] {
        assert_lacks(owner.log(), payload);
    }
}

#[track_caller]
fn assert_tools(listed: &[Value]) {
    let offered = Vec::from_iter(TOOLS.iter().filter(|tool| tool.group != "vault").map(|tool| tool.info()));
    assert_eq!(listed.len(), offered.len());
    for (listed, tool) in listed.iter().zip(offered) {
        assert_eq!(listed["name"], tool.name);
        let hints = json!({ "readOnlyHint": tool.read_only, "destructiveHint": tool.destructive });
        assert_eq!(listed["annotations"], hints);
    }
    assert_has(listed[0]["inputSchema"]["properties"]["secrets"]["description"].as_str().unwrap(), "demo");
}

#[test]
fn the_conformance_scenarios_for_a_server_of_tools_pass() {
    let scenarios = [
        "server-initialize",
        "ping",
        "tools-list",
        "tools-call-simple-text",
        "tools-call-image",
        "tools-call-error",
        "tools-call-with-progress",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ];
    let owner = owner_with_files();
    let report = run_client(&owner, Some(&owner.http(&[])), "conformance.js", &scenarios);
    for scenario in scenarios {
        let checks = report[scenario].as_array().unwrap();
        assert!(!checks.is_empty() && checks.iter().all(|check| check["status"] == "SUCCESS"), "{checks:#?}");
    }
}
