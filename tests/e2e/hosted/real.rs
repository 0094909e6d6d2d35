//! The reference servers.

use habitat_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{host, owner_with_node, state};
use crate::mcp::peers::{readable_peers, run_client};

pub fn reference(owner: &habitat_tests::Owner, name: &str, arguments: &[&str]) -> Value {
    let script =
        readable_peers(owner).join(format!("node_modules/@modelcontextprotocol/server-{name}/dist/index.js"));
    json!({ "command": "node", "args": ([&[script.to_str().unwrap()], arguments].concat()) })
}

#[test]
fn server_filesystem_given_the_root_works_in_the_workspace_and_cannot_read_the_home() {
    let owner = owner_with_node("");
    let canary = owner.home.join("canary");
    owner.write(&canary, "canary-7be1");
    owner.write("note", "in the workspace");
    owner.shell("git init -q").ok();
    let http = owner.http(&[]);
    host(&owner, json!({ "files": reference(&owner, "filesystem", &["/"]) }));
    assert_eq!(state(&owner, "files")["status"], "idle");

    let at = |name: &str| owner.workspace.join(name);
    assert_has(http.text("mcp_files_list_allowed_directories", json!({})), "\n/");
    assert_eq!(http.text("mcp_files_read_text_file", json!({ "path": at("note") })), "in the workspace");
    http.text("mcp_files_write_file", json!({ "path": at("made"), "content": "by the server" }));
    assert_eq!(owner.read("made"), "by the server");
    owner.shell("anima undo --yes; test ! -e made").ok();
    for path in [canary.clone(), owner.habitat.join("vault/agent-machine.key")] {
        assert_lacks(http.error("mcp_files_read_text_file", json!({ "path": path })), "canary-7be1");
    }
    let planted =
        http.call("mcp_files_write_file", json!({ "path": at(".envrc"), "content": "echo planted" }));
    assert_has(planted["result"]["held_back"].to_string(), ".envrc");
    assert!(!owner.has(".envrc"));
    assert_eq!(state(&owner, "files")["processes"].as_array().unwrap().len(), 1);

    // Control: with a grant the same read works, so the jail was the only obstacle.
    owner.anima(&["allow", canary.to_str().unwrap()]).ok();
    assert_eq!(http.text("mcp_files_read_text_file", json!({ "path": canary })), "canary-7be1");
}

#[test]
fn server_everything_reaches_the_official_client_with_its_pictures_and_structures() {
    let owner = owner_with_node("");
    host(&owner, json!({ "all": reference(&owner, "everything", &[]) }));
    assert_has(owner.anima(&["mcp", "check", "all"]).ok(), "mcp_all_get-sum");
    let calls = json!([
        { "name": "mcp_all_get-sum", "arguments": { "a": 2, "b": 40 } },
        { "name": "mcp_all_get-tiny-image", "arguments": {} },
        { "name": "mcp_all_get-structured-content", "arguments": { "location": "Chicago" } },
        { "name": "mcp_all_get-sum", "arguments": { "a": "two" } },
    ]);
    let seen = run_client(&owner, None, "client.js", &["2025-11-25", &calls.to_string()]);
    let (tools, results) = (seen["tools"].as_array().unwrap(), &seen["results"]);
    let sum = tools.iter().find(|tool| tool["name"] == "mcp_all_get-sum").unwrap();
    assert_eq!(sum["inputSchema"]["required"], json!(["a", "b"]));
    assert_has(results[0]["content"].to_string(), "is 42");
    assert_eq!(results[1]["content"][1]["mimeType"], "image/png", "{results:#}");
    assert!(results[2]["_meta"]["habitat/result"]["structured_content"]["temperature"].is_number());
    assert_eq!(results[3]["isError"], true);
    assert_eq!(seen["errors"], json!([]));

    let call_id = results[0]["_meta"]["habitat/call_id"].to_string();
    let record = owner.anima(&["audit", "show", &call_id]).ok();
    ["mcp_all_get-sum", "40", "is 42"].iter().for_each(|part| assert_has(&record, part));
    owner.anima(&["audit", "verify"]).ok();
}

#[test]
fn mcp_server_git_commits() {
    let owner = owner_with_node("");
    owner.shell("git init -q && git commit -qm first --allow-empty && echo new > file").ok();
    let (http, packages) = (owner.http(&[]), readable_peers(&owner).join("python"));
    let git = json!({ "command": "/usr/bin/python3", "args": ["-m", "mcp_server_git"], "env": { "PYTHONPATH": packages } });
    host(&owner, json!({ "git": git }));
    let repository = &owner.workspace;
    assert_has(http.text("mcp_git_git_status", json!({ "repo_path": repository })), "file");
    http.text("mcp_git_git_add", json!({ "repo_path": repository, "files": ["file"] }));
    http.text("mcp_git_git_commit", json!({ "repo_path": repository, "message": "second" }));
    assert_eq!(
        owner.shell("git log -1 --format='%s by %an' --name-only").ok(),
        "second by Test User\n\nfile"
    );
}
