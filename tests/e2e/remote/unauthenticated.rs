//! Clients without a valid token cannot lock out clients that have one.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use habitat_tests::{HANG, Http, Owner, assert_has, assert_lacks, wait_until};
use serde_json::json;

use crate::http::raw::{self, Answer, Request};

fn connect(url: &str) -> TcpStream {
    let stream = TcpStream::connect(url.split_once("//").unwrap().1).unwrap();
    stream.set_read_timeout(Some(HANG * 2)).unwrap();
    stream
}

#[test]
fn failed_authentication_is_limited_and_valid_tokens_still_pass() {
    let owner = Owner::new();
    let (used, unused) = (owner.http(&[]), owner.http(&[]));
    let wrong = format!("{}x", used.token);
    used.get("tools/list").ok();
    let list = Request::new(&used, "GET /rpc/v1/tools/list");
    let refused = (0..1000).take_while(|_| list.clone().bearer(&wrong).send().status == 401).count();
    assert!((100..1000).contains(&refused), "{refused}");

    // One failure is forgiven each second, so on a slow machine one attempt may get through.
    for request in [list, Request::new(&used, "GET /rpc/v1/health/probe"), raw::mcp_initialize(&used)] {
        let mut answers = (0..100).map(|_| request.clone().bearer(&wrong).send());
        let answer = answers.find(|answer| answer.status == 429).unwrap();
        assert_has(answer.fails(429, "rate_limited"), "failed authentications");
        assert_eq!(answer.header("retry-after"), Some("1"));
        for token in [&used.token, &unused.token] {
            assert_eq!(request.clone().bearer(token).send().status, 200);
        }
    }
    assert_eq!(owner.log().matches("too many failed authentications from 127.0.0.1").count(), 1);
    assert_lacks(owner.log(), "fa_at_");
}

#[test]
fn idle_unauthenticated_connections_are_evicted_at_the_limit() {
    let owner = Owner::new();
    // Room for 56 connections.
    owner.shell("prlimit --nofile=200 anima service start --port 0").ok();
    let http = owner.http(&[]);
    let arguments =
        json!({ "command": "touch started; until [ -e go ]; do sleep 0.02; done", "shell": true });
    let call = json!({ "name": "terminal_run", "arguments": arguments }).to_string();
    let oldest = Request::new(&http, "POST /rpc/v1/tools/call").body(call).start();
    wait_until("the command to start", || owner.has("started"));

    let mut idle: Vec<_> = (0..80).map(|_| connect(&http.url)).collect();
    http.get("tools/list").ok();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    // The newest connection is still served, so the room came from eviction and not from a timeout.
    let mut youngest = idle.pop().unwrap();
    youngest.write_all(b"GET /rpc/v1/health/probe HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    Answer::read(youngest).ok();
    owner.write("go", "");
    assert_eq!(Answer::read(oldest).ok()["is_error"], false);
}

#[test]
#[ignore = "waits for a minute"]
fn a_slow_handshake_head_or_body_is_cut_off() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("config.yaml"), "http: {tls: {enabled: true, port: 0}}\n");
    let Http { url, token, .. } = owner.http(&[]);
    let status = owner.anima(&["service", "status", "--json"]).json();
    let head =
        format!("POST /rpc/v1/tools/call HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n");
    let trickle = |url: &str, start: &str| {
        let mut stream = connect(url);
        stream.write_all(start.as_bytes()).unwrap();
        let mut dripping = stream.try_clone().unwrap();
        thread::spawn(move || {
            (0..200).try_for_each(|_| {
                thread::sleep(std::time::Duration::from_millis(700));
                dripping.write_all(b" ")
            })
        });
        stream
    };
    let handshake = trickle(status["tls_url"].as_str().unwrap(), "\x16\x03\x01\x10\x00");
    let slow_head = trickle(&url, &format!("{head}X-Slow:"));
    let mut slow_body = trickle(&url, &format!("{head}Content-Length: 1000\r\n\r\n"));
    for mut stream in [handshake, slow_head] {
        let end = stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
    assert_has(std::io::read_to_string(&mut slow_body).unwrap(), "did not arrive within 60 s");
}
