//! What a hosted server may be asked and may say, and how many may run. `peers/sized-server.py` is the server.

use habitat_api::limits::*;
use habitat_tests::{Owner, assert_has, wait_until};
use serde_json::json;

use super::Capped;
use crate::http::raw::{Answer, Request};

const ACT: &str = "mcp_sized_act";

fn host(owner: &Owner, description_bytes: usize) {
    owner.write("server.py", include_str!("../../peers/sized-server.py"));
    let server =
        json!({ "command": "/usr/bin/python3", "args": ["-S", "server.py", description_bytes.to_string()] });
    owner.anima_with_input(&["config", "set", "mcp_servers"], json!({ "sized": server }).to_string()).ok();
}

#[test]
fn calls_at_once() {
    let Capped(owner, http) = &Capped::new();
    host(owner, 1);
    http.text(ACT, json!({}));
    let hold = |number| Request::call(http, ACT, json!({ "held": format!("held{number}") })).start();
    let held = Vec::from_iter((0..REQUESTS_PER_LONG_LIVED_CALL).map(hold));
    wait_until("all to arrive", || (0..held.len()).all(|number| owner.has(format!("held{number}"))));
    assert_has(http.try_call(ACT, json!({})).fails(429), "32 calls");
    owner.write("go", "");
    held.into_iter().for_each(|socket| assert_eq!(Answer::read(socket).ok()["is_error"], false));
    http.text(ACT, json!({}));
}

#[test]
fn a_message() {
    let Capped(owner, http) = &Capped::new();
    host(owner, 1);
    assert_eq!(http.text(ACT, json!({ "bytes": 16 << 20 })), "done");
    assert_has(http.error(ACT, json!({ "bytes": (16 << 20) + 1 })), "limit of 16 MiB");
}

#[test]
fn a_list_of_tools() {
    let Capped(owner, _) = &Capped::new();
    let check = |description_bytes| {
        host(owner, description_bytes);
        owner.anima(&["mcp", "check", "sized"])
    };
    // The size is that of the list as Habitat offers it, with members that the server did not send.
    assert_has(check(HOSTED_TOOLS_BYTES - 512).ok(), "act");
    let over = check(HOSTED_TOOLS_BYTES);
    assert_has(&over.stdout, "limit of 1 MiB");
    over.fails(1);
}

#[test]
#[ignore = "starts 129 servers"]
fn servers_that_run() {
    let Capped(owner, http) = &Capped::new();
    host(owner, 1);
    let call = |conversation: &serde_json::Value| {
        http.post("tools/call", json!({ "name": ACT, "conversation_id": conversation["conversation_id"] }))
    };
    let open =
        Vec::from_iter((0..=LONG_LIVED_AT_ONCE).map(|_| http.post("conversations/create", json!({})).ok()));
    open[1..].iter().for_each(|conversation| assert_eq!(call(conversation).ok()["text"], "done"));
    assert_has(call(&open[0]).fails(429), "128 programs");
    http.post("conversations/close", open[1].clone()).ok();
    assert_eq!(call(&open[0]).ok()["text"], "done");
}
