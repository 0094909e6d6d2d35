//! Requests written byte by byte, because a client library would correct the invalid ones.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use habitat_tests::{HANG, Http};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    address: String,
    line: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Request {
    /// `line` is a method and a target. The request starts out with the right Host and the client's token.
    pub fn new(http: &Http, line: &str) -> Self {
        let address = http.url.strip_prefix("http://").unwrap();
        Self { address: address.to_owned(), line: line.to_owned(), headers: Vec::new(), body: Vec::new() }
            .with("host", address)
            .with("connection", "close")
            .bearer(&http.token)
    }

    pub fn call(http: &Http, tool: &str, arguments: Value) -> Self {
        Self::new(http, "POST /rpc/v1/tools/call")
            .body(json!({ "name": tool, "arguments": arguments }).to_string())
    }

    pub fn with(self, name: &str, value: &str) -> Self {
        self.without(name).also(name, value)
    }

    pub fn also(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn query(self, query: &str) -> Self {
        Self { line: format!("{}?{query}", self.line), ..self }
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self { body: body.clone(), ..self }.with("content-length", &body.len().to_string())
    }

    /// A body whose length is not declared.
    pub fn chunked(self, body: &str) -> Self {
        let body = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
        self.body(body).without("content-length").with("transfer-encoding", "chunked")
    }

    /// Sends all of the request before reading anything, as simple clients do.
    pub fn start(&self) -> TcpStream {
        let (stream, sent) = self.try_start();
        sent.unwrap();
        stream
    }

    /// For a gateway that may be killed before it has read the request.
    pub fn try_start(&self) -> (TcpStream, io::Result<()>) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{} HTTP/1.1\r\n{headers}\r\n", self.line);
        let sent = stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(&self.body));
        (stream, sent)
    }

    pub fn send(&self) -> Answer {
        Answer::read(self.start())
    }
}

impl Answer {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.set_read_timeout(Some(HANG)).unwrap();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:#?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// Asserts the status and the shape of the error, and gives its message.
    #[track_caller]
    pub fn fails(&self, status: u16, code: &str) -> String {
        assert_eq!(
            (self.status, self.header("content-type")),
            (status, Some("application/json")),
            "{self:#?}"
        );
        let body: Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(body["error"]["code"], code, "{self:#?}");
        body["error"]["message"].as_str().unwrap().to_owned()
    }
}

/// The first request of an MCP client that uses sessions.
pub fn mcp_initialize(http: &Http) -> Request {
    let client = r#""capabilities": {}, "clientInfo": {"name": "raw-client", "version": "0"}"#;
    mcp(
        http,
        &format!(
            r#""id": 1, "method": "initialize", "params": {{"protocolVersion": "2025-11-25", {client}}}"#
        ),
    )
}

pub fn mcp(http: &Http, members: &str) -> Request {
    Request::new(http, "POST /mcp")
        .with("accept", "application/json, text/event-stream")
        .with("content-type", "application/json")
        .body(format!(r#"{{"jsonrpc": "2.0", {members}}}"#))
}
