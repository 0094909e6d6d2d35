//! A server that is reached over Streamable HTTP.

use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::host;
use crate::mcp::peers::readable_peers;

#[test]
fn an_imported_remote_server_is_reached_through_the_broker_with_its_key() {
    let mut network = Network::new();
    network.on_server(&format!("ln -s {} peers", readable_peers(&network).display()));
    network.start("everything");
    let (http, url) = (network.http(&[]), "https://mcp.example.test/mcp");
    let server =
        json!({ "type": "http", "url": url, "headers": { "Authorization": format!("Bearer {SECRET}") } });
    network.write(".mcp.json", json!({ "mcpServers": { "far": server } }).to_string());
    assert_has(network.anima(&["mcp", "import", ".mcp.json"]).ok(), "mcp far Authorization (brokered)");

    assert_has(http.text("mcp_far_get-sum", json!({ "a": 2, "b": 40 })), "is 42");
    let slow = json!({ "duration": 0.2, "steps": 2 });
    assert_has(http.text("mcp_far_trigger-long-running-operation", slow), "completed");
    assert_eq!(http.text("mcp_far_echo", json!({ "message": SECRET })), "Echo: ***");
    assert_eq!(network.last_request()["headers"]["authorization"], format!("Bearer {SECRET}"));

    host(&network, json!({ "keyless": { "url": url }, "near": { "url": "http://localhost:3001/mcp" } }));
    assert_has(http.error("mcp_keyless_echo", json!({ "message": "a" })), "refuses the credentials");
    assert_eq!(http.text("mcp_near_echo", json!({ "message": "a" })), "Echo: a");

    host(&network, json!({ "expired": { "url": "https://expired.example.test/mcp" } }));
    assert_has(http.error("mcp_expired_echo", json!({})), "expired");
    assert_lacks(network.anima(&["audit", "export"]).ok(), SECRET_TAIL);
}
