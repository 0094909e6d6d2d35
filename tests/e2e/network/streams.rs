//! Connections that last, and bodies that do not fit in memory.

use std::collections::HashSet;

use habitat_tests::network::Network;
use serde_json::json;

use super::scripts::{EVENTS, PRIVATE, UPLOAD, WEBSOCKET};

fn with_item() -> Network {
    let network = Network::new();
    network.add_item("token", "--host api.example.test --host api.example.test:4431");
    network
}

#[test]
fn a_connection_is_kept_alive_on_both_sides() {
    for (words, version) in
        [("--http1.1 https://api.example.test", "1.1"), ("--http2 https://api.example.test", "2")]
    {
        let network = with_item();
        let script = format!("with_token -w '%{{http_version}} %{{num_connects}}\n' {words}'/private?[1-3]'");
        let expected = format!("welcome\n{version} 1\nwelcome\n{version} 0\nwelcome\n{version} 0");
        assert_eq!(network.run("--secret token", &script).ok(), expected);
        assert_eq!(HashSet::<String>::from_iter(network.logged_field("request", "peer")).len(), 1);
    }
}

#[test]
fn a_connection_that_the_server_has_closed_is_made_anew() {
    let network = with_item();
    for version in ["--http1.1", "--http2"] {
        let script =
            format!("with_token {version} https://api.example.test:4431/{{last,private,last,private}}");
        assert_eq!(network.run("--secret token", &script).ok(), "bye\nwelcome\nbye\nwelcome");
    }
}

#[test]
fn requests_on_one_http_2_connection_do_not_wait_for_each_other() {
    let network = with_item();
    for port in [443, 4431] {
        let script = format!(
            "with_token --http2 --parallel -w '%{{num_connects}}\n' https://api.example.test:{port}/gate/{{wait,wait,open}}?gate={port} | sort"
        );
        assert_eq!(network.run("--secret token", &script).ok(), "0\n0\n1");
    }
}

#[test]
fn many_connections_at_once_all_get_their_answers() {
    let network = with_item();
    let script = format!(
        "with_token --http1.1 --parallel --parallel-immediate --parallel-max 100 '{PRIVATE}?[1-200]' | grep -c welcome"
    );
    assert_eq!(network.run("--secret token", &script).ok(), "200");
}

#[test]
fn an_event_arrives_before_its_stream_ends_and_is_masked() {
    let network = with_item();
    network.run("--secret token", &format!("{EVENTS}; (events --http1.1; events --http2) > events")).ok();
    assert_eq!(network.read("events"), "data: first\ndata: <***>\n".repeat(2));
}

#[test]
fn an_upload_arrives_while_it_is_still_being_sent() {
    let network = with_item();
    let script = format!("{UPLOAD}; upload --http1.1; upload --http2");
    assert_eq!(network.run("--secret token", &script).ok(), "whole\nwhole");
}

#[test]
fn a_reply_that_the_server_cuts_short_does_not_look_whole() {
    let network = with_item();
    for version in ["--http1.1", "--http2"] {
        let script = format!(
            "with_token {version} -f https://api.example.test:4431/cut > /dev/null || echo failed; with_token {PRIVATE}"
        );
        assert_eq!(network.run("--secret token", &script).ok(), "failed\nwelcome");
    }
}

#[test]
fn a_websocket_works_brokered_and_without_tls() {
    let network = with_item();
    assert_eq!(network.run("--secret token", &format!("{WEBSOCKET} one two")).ok(), "one\ntwo");
    network.add_item("injected", "--env TOKEN");
    let plain = WEBSOCKET.replace("wss:", "ws:");
    assert_eq!(
        network.run("--secret injected --allow-host api.example.test:80", &format!("{plain} one")).ok(),
        "one"
    );
}

#[test]
fn a_tunnel_lets_the_server_speak_first_and_the_client_close_its_half() {
    let network = Network::new();
    let script = "read -r greeting < /dev/tcp/db.example.test/7000; echo $greeting
        head -c 3M /dev/urandom | sed '1s/^/data/' > data; sha256sum < data | cut -c-64 > expected
        for host in db.example.test localhost; do python3 clients/raw.py $host:7000 --half-close < data | tail -1 | cmp - expected; done";
    assert_eq!(network.run("--allow-host db.example.test:7000 --host-port 7000", script).ok(), "hello");
}

#[test]
fn a_call_ends_with_its_command_though_connections_are_open() {
    let network = with_item();
    let script = "exec 3< <(with_token -N 'https://api.example.test/events?gate=never'); read -r first <&3; echo $first";
    assert_eq!(network.run("--secret token", script).ok(), "data: first");
    assert_eq!(
        super::audited(&network, "request")[0]["path"].as_str().map(|path| &path[..7]),
        Some("/events")
    );
}

#[test]
fn the_runners_memory_does_not_grow_with_what_passes_through() {
    const MIB: u64 = 96;
    let network = with_item();
    network.set_rules("{allow: [other.example.test]}");
    // Each reader starts late, so that the server is far ahead of it.
    let command = format!(
        r#". clients/functions.sh; step() {{ touch $1; until [ -e $1.seen ]; do sleep 0.05; done; }}
        with_token {PRIVATE}; step before
        for words in https://other.example.test/zeros? {{--http1.1,--http2}}' https://api.example.test/zeros?' '--compressed https://api.example.test/zeros?gzip&'; do
            with_token ${{words}}mib={MIB} | (sleep 1; wc -c)
        done
        head -c {MIB}M /dev/zero | with_token -T - https://api.example.test/upload | wc -c
        step after"#
    );
    let http = network.http(&[]);
    network.write("script", command);
    let arguments = json!({ "command": "bash script", "background": true, "secrets": [{ "id": "token" }] });
    let id = &http.call("terminal_run", arguments)["call_id"];
    let runner = network.process(&format!("anima: runner call {id} terminal_run"));
    let peak_kib_at = |step: &str| {
        habitat_tests::wait_until(step, || network.has(step));
        let peak = runner.kib("VmHWM");
        network.write(format!("{step}.seen"), "");
        peak
    };
    let (before, after) = (peak_kib_at("before"), peak_kib_at("after"));
    http.call("terminal_process", json!({ "action": "wait", "process_id": id }));
    let output = http.text("terminal_process", json!({ "action": "log", "process_id": id }));
    assert_eq!(output, format!("welcome\n{}65", format!("{}\n", MIB << 20).repeat(4)));
    assert!(after - before < 24 << 10, "it grew from {before} to {after} KiB");
}

#[test]
fn hundreds_of_replies_that_are_never_read_do_not_fill_the_runner() {
    let network = with_item();
    let hoard = "
        let answered = 0;
        for (let connection = 0; connection < 4; connection++) {
            const session = require('http2').connect('https://api.example.test');
            for (let stream = 0; stream < 100; stream++) {
                session.request({ ':path': '/zeros?mib=1' }).on('response', () => {
                    if (++answered == 128) setTimeout(() => require('fs').writeFileSync('full', `${answered}`), 1000);
                });
            }
        }";
    network.write("hoard.js", hoard);
    let arguments = json!({ "command": "node hoard.js", "background": true, "secrets": [{ "id": "token" }] });
    let id = &network.http(&[]).call("terminal_run", arguments)["call_id"];
    let runner = network.process(&format!("anima: runner call {id} terminal_run"));
    habitat_tests::wait_until("the replies to start", || network.has("full"));
    let peak_kib = runner.kib("VmHWM");
    assert!(peak_kib < 100 << 10, "it took {peak_kib} KiB");
}

#[test]
fn a_plain_request_is_answered_after_its_client_has_closed_its_half() {
    let client = r#"/usr/bin/python3 -c '
import socket
client = socket.create_connection(("api.example.test", 80))
client.sendall(b"GET /private HTTP/1.0\r\nHost: api.example.test\r\n\r\n")
client.shutdown(socket.SHUT_WR)
print(client.recv(12).decode())'"#;
    assert_eq!(Network::new().run("--allow-host api.example.test:80", client).ok(), "HTTP/1.0 401");
}
