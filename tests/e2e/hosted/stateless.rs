//! Servers that speak only MCP 2026-07-28.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use habitat_tests::{Owner, assert_has};
use serde_json::{Value, json};

use super::{host, hosted_tools, owner_with_node, sdk_server, state};
use crate::mcp::peers::readable_peers;

#[track_caller]
fn assert_works(owner: &Owner, server: Value) {
    let http = owner.http(&[]);
    host(owner, json!({ "new": server, "old": sdk_server(owner, "any", &["hello"]) }));
    assert_eq!(http.text("mcp_old_hello", json!({})), "hello");
    assert_eq!(http.text("mcp_new_hello", json!({})), "hello");
    assert_eq!(hosted_tools(&http), ["mcp_new_hello", "mcp_new_later", "mcp_new_change", "mcp_old_hello"]);
    assert_eq!(http.text("mcp_new_later", json!({})), "resumed here");
    assert_eq!(state(owner, "new")["status"], "running");

    // Such a server announces no change unasked.
    http.text("mcp_new_change", json!({}));
    assert_has(http.error("mcp_new_hello", json!({})), "pending");
}

#[test]
fn one_on_stdio_works() {
    let owner = owner_with_node("");
    assert_works(&owner, sdk_server(&owner, "stateless", &["hello"]));
}

#[test]
fn one_that_ends_at_the_older_handshake_works() {
    let owner = owner_with_node("");
    host(&owner, json!({ "checked": sdk_server(&owner, "ending", &["hello"]) }));
    assert_has(owner.anima(&["mcp", "check", "checked"]).ok(), "mcp_checked_hello");
    assert_eq!(state(&owner, "checked")["error"], Value::Null);
    host(&owner, json!({ "checked": null }));
    owner.stop();
    assert_works(&owner, sdk_server(&owner, "ending", &["hello"]));
}

#[test]
fn one_over_http_works() {
    let owner = owner_with_node("");
    let mut start = owner.command("node");
    start.arg(readable_peers(&owner).join("sdk-server.js")).args(["http", "hello"]);
    let mut server = start.stdin(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_works(&owner, json!({ "url": format!("http://127.0.0.1:{port}/mcp") }));
    server.wait().unwrap();
}
