//! Whose conversation and session a call is in, and when they end.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use habitat_api::limits::REQUEST_BODY_BYTES;
use habitat_tests::{Owner, Ran, assert_has, assert_lacks, wait_until};
use serde_json::{Value, json};

use crate::http::raw::{self, Request};

/// `anima mcp`, spoken to a line at a time.
pub struct Connection {
    server: Child,
    answers: BufReader<ChildStdout>,
}

impl Connection {
    pub fn open(owner: &Owner, arguments: &[&str]) -> Self {
        Self::to(owner.command("anima").arg("mcp").args(arguments))
    }

    pub fn to(server: &mut Command) -> Self {
        let mut server = server.stdin(Stdio::piped()).spawn().unwrap();
        let mut connection = Self { answers: BufReader::new(server.stdout.take().unwrap()), server };
        let client = json!({ "name": "test", "version": "0" });
        connection.ask(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        );
        connection.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        connection
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        self.receive()["result"].take()
    }

    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    fn succeeds(&mut self, command: &str) -> bool {
        !self.call("terminal_run", json!({ "command": command }))["isError"].as_bool().unwrap()
    }

    pub fn close(self) {
        Ran::of(self.server).ok();
    }
}

#[test]
fn a_stdio_connection_is_one_conversation_and_ends_with_its_processes() {
    let owner = Owner::new();
    let (mut first, mut second) = (Connection::open(&owner, &[]), Connection::open(&owner, &[]));
    assert!(first.succeeds("touch /tmp/note"));
    assert!(first.succeeds("test -e /tmp/note"));
    assert!(!second.succeeds("test -e /tmp/note"));

    let holder = "flock lock sh -c 'touch started; sleep 1000'";
    first.call("terminal_run", json!({ "command": holder, "background": true }));
    let is_running = || owner.shell("flock --nonblock lock true").status != 0;
    wait_until("the process to start", || owner.has("started"));
    second.close();
    assert!(is_running());
    first.close();
    wait_until("the process to end", || !is_running());
}

#[test]
fn a_stdio_connection_outlives_the_service() {
    let owner = Owner::new();
    let mut connection = Connection::open(&owner, &[]);
    assert!(connection.succeeds("touch /tmp/note"));
    owner.stop();
    assert!(connection.succeeds("test ! -e /tmp/note"));
    connection.close();
}

#[test]
fn a_stdio_connection_refuses_a_line_past_the_limits_and_goes_on() {
    let owner = Owner::new();
    let mut connection = Connection::open(&owner, &[]);
    let ping = |key: &str, text: &str| {
        let params = json!({ "_meta": { "more": { key: text } } });
        json!({ "jsonrpc": "2.0", "id": 7, "method": "ping", "params": params })
    };
    for (message, code) in [
        (ping("note", "[]"), None),
        (ping("$serde_json::private::RawValue", "[]"), Some(-32600)),
        (ping("note", &"x".repeat(REQUEST_BODY_BYTES)), Some(-32600)),
    ] {
        connection.send(message);
        assert_eq!(connection.receive()["error"]["code"].as_i64(), code);
    }
    assert!(connection.succeeds("true"));
    connection.close();
}

#[test]
fn a_stdio_connection_has_only_its_profiles_tools() {
    let owner = Owner::new();
    owner
        .write(owner.habitat.join("profiles.yaml"), "profiles:\n  reader:\n    allowed_tools: [file_read]\n");
    owner.write("note", "hello");
    let mut connection = Connection::open(&owner, &["--profile", "reader"]);
    let tools = connection.ask("tools/list", json!({}))["tools"].take();
    assert_eq!(json!([tools[0]["name"], tools[1]]), json!(["file_read", null]));
    assert_has(connection.call("file_read", json!({ "path": "note" })).to_string(), "1|hello");
    assert!(!connection.succeeds("true"));
    connection.close();
}

#[test]
fn a_call_that_outlasts_a_clients_timeout_goes_on_in_the_background() {
    let owner = Owner::new();
    let mut connection = Connection::open(&owner, &[]);
    let command = "echo so far; until [ -e released ]; do sleep 0.2; done; echo the rest";
    let answer = connection.call("terminal_run", json!({ "command": command, "shell": true }));
    assert_eq!(answer["isError"], false);
    assert_has(answer["content"].to_string(), "so far");
    owner.write("released", "");
    let wait = json!({ "action": "wait", "process_id": answer["_meta"]["habitat/result"]["process_id"] });
    assert_has(connection.call("terminal_process", wait)["content"].to_string(), "the rest");
    connection.close();
}

#[test]
fn an_http_session_belongs_to_its_token() {
    let owner = Owner::new();
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    let opened = raw::mcp_initialize(&http).send();
    let in_session =
        |request: Request| request.with("mcp-session-id", opened.header("mcp-session-id").unwrap());
    assert_eq!(in_session(raw::mcp(&http, r#""method": "notifications/initialized""#)).send().status, 202);

    let list = in_session(raw::mcp(&http, r#""id": 2, "method": "tools/list""#));
    let listen = in_session(Request::new(&http, "GET /mcp")).with("accept", "text/event-stream");
    let end = in_session(Request::new(&http, "DELETE /mcp"));
    for request in [&list, &listen, &end] {
        request.clone().bearer(&other.token).send().fails(404, "not_found");
    }
    assert_has(list.send().body, "terminal_run");
    assert_eq!(end.send().status, 202);
    list.send().fails(404, "not_found");
    assert_lacks(owner.log(), "raw-client");
}

#[test]
fn a_token_has_a_bounded_number_of_sessions() {
    let owner = Owner::new();
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    let open = raw::mcp_initialize(&http);
    let sessions: Vec<_> =
        (0..256).map(|_| open.send().header("mcp-session-id").unwrap().to_owned()).collect();
    assert_has(open.send().fails(429, "too_many_calls"), "256 MCP sessions");
    assert_eq!(raw::mcp_initialize(&other).send().status, 200);
    Request::new(&http, "DELETE /mcp").with("mcp-session-id", &sessions[0]).send();
    assert_eq!(open.send().status, 200);
}
