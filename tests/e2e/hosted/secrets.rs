//! `vault()` and `env()` in a server's settings.

use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{allow_servers, host, owner_with_node, unruly};

#[test]
fn an_injected_value_reaches_the_server_and_is_masked_on_the_way_back() {
    let mut owner = owner_with_node("strict: {inherits: [default], secrets: {deny: [key]}}");
    owner.set_env("FROM_SERVICE", "service-value-31c9");
    let (http, strict) = (owner.http(&[]), owner.http(&["--profile", "strict"]));
    owner.add_secret("key", "vault-value-80aa");
    let mut server = unruly(&owner, json!({ "env": { "KEY": "k:vault('key')" } }));
    server["args"].as_array_mut().unwrap().push(json!("--word=env('FROM_SERVICE')"));
    host(&owner, json!({ "s": server }));
    let given = || http.text("mcp_s_given", json!({ "said": "vault-value-80aa" })).parse::<Value>().unwrap();
    assert_eq!(given(), json!({ "key": "k:***", "length": 18, "arguments": ["--word=***"] }));
    assert_has(strict.error("mcp_s_given", json!({})), "does not give");

    owner
        .anima_with_input(&["vault", "edit", "key", "--field", "password"], "a-longer-vault-value-80aa")
        .ok();
    assert_eq!(given()["length"], 27);
    let audit = owner.anima(&["audit", "export"]).ok();
    ["value-80aa", "value-31c9"].iter().for_each(|value| assert_lacks(&audit, value));

    // A server with a profile of its own keeps its key from the caller's commands.
    host(&owner, json!({ "s": { "profile": "default" } }));
    assert_has(strict.text("mcp_s_given", json!({})), "k:***");
    strict.error("terminal_run", json!({ "command": "true", "secrets": [{ "id": "key" }] }));
}

#[test]
fn a_brokered_value_works_at_its_host_and_never_enters_the_servers_jail() {
    let network = Network::new();
    allow_servers(&network, "");
    let http = network.http(&[]);
    network.add_item("api", "--host api.example.test");
    host(&network, json!({ "s": unruly(&network, json!({ "env": { "KEY": "vault('api')" } })) }));
    assert_eq!(http.text("mcp_s_fetch", json!({ "url": "https://api.example.test/private" })), "welcome");
    assert_has(network.received(), SECRET);
    let given = http.text("mcp_s_given", json!({}));
    ["***", SECRET_TAIL].iter().for_each(|real| assert_lacks(&given, real));
    let refused = http.error("mcp_s_fetch", json!({ "url": "https://other.example.test/private" }));
    assert_has(refused, "anima allow other.example.test");
}

#[test]
fn a_secret_that_a_tool_returns_as_a_number_is_masked() {
    for value in ["739201846502", "4821"] {
        let owner = owner_with_node("");
        let http = owner.http(&[]);
        owner.add_secret("key", value);
        host(&owner, json!({ "s": unruly(&owner, json!({ "env": { "KEY": "vault('key')" } })) }));
        let result = http.call("mcp_s_given", json!({ "as_number": true }))["result"].take();
        assert_eq!(result["structured_content"], json!({ "key": "***", "count": 48210 }));
        assert_eq!(result["masked"], 1);
    }
}
