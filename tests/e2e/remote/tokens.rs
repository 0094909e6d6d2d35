//! What one token can hold of the gateway, and for how long.

use std::io::{self, BufRead, BufReader};
use std::net::TcpStream;

use habitat_tests::{HANG, Owner, assert_has, wait_for, wait_until};

use crate::http::raw::{self, Answer, Request};

/// Returns once the response has begun with a 200.
fn stream(request: &Request) -> BufReader<TcpStream> {
    let (mut stream, mut status) = (BufReader::new(request.start()), String::new());
    stream.get_ref().set_read_timeout(Some(HANG)).unwrap();
    stream.read_line(&mut status).unwrap();
    assert_has(status, " 200 ");
    stream
}

#[test]
fn one_token_cannot_take_every_connection() {
    let owner = Owner::new();
    // Room for 56 connections.
    owner.shell("prlimit --nofile=200 anima service start --port 0").ok();
    let (greedy, other) = (owner.http(&[]), owner.http(&[]));
    let mut open: Vec<_> = (0..42).map(|_| stream(&Request::new(&greedy, "GET /rpc/v1/events"))).collect();
    let list = Request::new(&greedy, "GET /rpc/v1/tools/list");
    assert_has(list.send().fails(429, "too_many_calls"), "limit of 42 connections");
    other.get("tools/list").ok();
    open.pop();
    wait_until("the connection to be given back", || list.send().status == 200);
}

#[test]
fn one_token_cannot_fill_the_memory_with_bodies() {
    let owner = Owner::new();
    let (greedy, other) = (owner.http(&[]), owner.http(&[]));
    let padded = |bytes| Request::new(&greedy, "POST /rpc/v1/conversations/create").body(vec![b' '; bytes]);
    let unfinished = padded((16 << 20) - 1).with("content-length", &(16 << 20).to_string());
    let mut open: Vec<_> = (0..17).map(|_| unfinished.start()).collect();
    let has_answer = |stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let peeked = stream.peek(&mut [0]);
        stream.set_nonblocking(false).unwrap();
        peeked.is_ok()
    };
    let refused = wait_for("a refusal", || open.iter().position(has_answer));
    assert_has(Answer::read(open.remove(refused)).fails(429, "too_many_calls"), "limit of 256 MiB");
    padded(100).send().ok();
    let large = padded(1 << 20);
    large.clone().bearer(&other.token).send().ok();
    assert!(!open.iter().any(has_answer));
    open.pop();
    wait_until("the room to be given back", || large.send().status == 200);
}

#[test]
fn an_mcp_stream_ends_with_its_token_and_no_other() {
    let owner = Owner::new();
    let [revoked, kept] = [(); 2].map(|()| {
        let http = owner.http(&[]);
        let session = raw::mcp_initialize(&http).send().header("mcp-session-id").unwrap().to_owned();
        let initialized = raw::mcp(&http, r#""method": "notifications/initialized""#);
        assert_eq!(initialized.with("mcp-session-id", &session).send().status, 202);
        let listen = Request::new(&http, "GET /mcp").with("accept", "text/event-stream");
        stream(&listen.with("mcp-session-id", &session))
    });
    owner.anima(&["token", "revoke", "1"]).ok();
    // A stream that goes on has an empty comment every 15 s.
    assert!(revoked.lines().all(|line| line.unwrap() != ":"));

    let mut kept = kept.into_inner();
    kept.set_nonblocking(true).unwrap();
    assert_eq!(io::copy(&mut kept, &mut io::sink()).unwrap_err().kind(), io::ErrorKind::WouldBlock);
}
