//! MCP servers that Habitat hosts.

mod changes;
mod import;
mod kept_secrets;
mod names;
mod real;
mod remote;
mod secrets;
mod stateless;
mod trouble;

use std::path::PathBuf;

use habitat_tests::{Http, Owner};
use serde_json::{Value, json};

use crate::mcp::peers::readable_peers;

/// Lets the owner's jails read the test servers, and returns their folder. `profiles` is YAML for further
/// profiles.
fn allow_servers(owner: &Owner, profiles: &str) -> PathBuf {
    let peers = readable_peers(owner);
    let profiles = format!("profiles: {{default: {{read: [{}]}}, {profiles}}}", peers.display());
    owner.write(owner.habitat.join("profiles.yaml"), profiles);
    peers
}

/// The settings of `unruly-server.js`, with `more`.
fn unruly(owner: &Owner, more: Value) -> Value {
    let mut server = json!({ "command": "node", "args": [readable_peers(owner).join("unruly-server.js")] });
    server.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    server
}

/// The settings of `sdk-server.js`.
fn sdk_server(owner: &Owner, mode: &str, tools: &[&str]) -> Value {
    let script = readable_peers(owner).join("sdk-server.js");
    json!({ "command": "node", "args": ([&[script.to_str().unwrap(), mode], tools].concat()) })
}

fn owner_with_node(profiles: &str) -> Owner {
    let mut owner = Owner::new();
    owner.borrow_node();
    allow_servers(&owner, profiles);
    owner
}

#[track_caller]
fn host(owner: &Owner, servers: Value) {
    owner.anima_with_input(&["config", "set", "mcp_servers", "--merge"], servers.to_string()).ok();
}

#[track_caller]
fn hosted_tools(http: &Http) -> Vec<String> {
    let tools = http.get("tools/list").ok();
    let names =
        tools["items"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned());
    names.filter(|name| name.starts_with("mcp_")).collect()
}

#[track_caller]
fn state(owner: &Owner, name: &str) -> Value {
    let servers = owner.anima(&["mcp", "list", "--json"]).json();
    servers.as_array().unwrap().iter().find(|server| server["name"] == name).unwrap().clone()
}
