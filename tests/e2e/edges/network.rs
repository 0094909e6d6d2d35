//! What a call's network may hold. All of it happens in the namespace of the test's own servers.

use habitat_api::limits::*;
use habitat_tests::network::Network;
use habitat_tests::{Ran, assert_has};

use super::CappedNetwork;

fn python(network: &Network, options: &str, script: &str) -> Ran {
    network.write("script.py", script);
    network.run(options, "ulimit -n hard; /usr/bin/python3 script.py")
}

#[test]
fn ports_sockets_and_addresses() {
    let CappedNetwork(network) = &CappedNetwork::new();
    let bind = "import socket; [socket.socket(socket.AF_UNIX).bind(f'{n}.sock') for n in range(100, 133)]";
    network.shell(&format!("cd ~; /usr/bin/python3 -c \"{bind}\"")).ok();
    for (option, what) in [
        ("--host-port 20#", "host ports"),
        ("--publish 21#", "published ports"),
        ("--host-socket ../../#.sock", "host sockets"),
        ("--allow-host 203.0.113.#", "rules that name an IP address"),
    ] {
        let run = |count| {
            let options =
                (100..100 + count).map(|number: usize| option.replace('#', &number.to_string()) + " ");
            network.run(&String::from_iter(options), "true")
        };
        run(PORTS_PER_CALL).ok();
        assert_has(run(PORTS_PER_CALL + 1).fails(125), &format!("a call may have 32 {what}"));
    }
}

#[test]
fn names() {
    let CappedNetwork(network) = &CappedNetwork::new();
    let script = "
import socket
def resolves(number):
    try: return bool(socket.gethostbyname(f'n{number}.example.test'))
    except OSError: return False
print(sum(map(resolves, range(1024))), resolves(1024), resolves(0))";
    let ran = python(network, "--allow-host *.example.test", script);
    assert_has(&ran.stderr, "a call may use 1024 names");
    assert_eq!(ran.ok(), format!("{NAMES_PER_CALL} False True"));
}

#[test]
fn open_connections() {
    let CappedNetwork(network) = &CappedNetwork::new();
    let script = "
import socket, time
address, held = (socket.gethostbyname('echo.example.test'), 7000), []
def is_greeted():
    try:
        held.append(socket.create_connection(address))
        return held[-1].recv(5) == b'hello'
    except ConnectionError: return False
print(sum(is_greeted() for _ in range(512)), is_greeted())
held[0].close()
print(any(time.sleep(0.1) or is_greeted() for _ in range(400)))";
    let ran = python(network, "--allow-host echo.example.test:7000", script);
    assert_has(&ran.stderr, "a call may have 512 connections open");
    assert_eq!(ran.ok(), format!("{CONNECTIONS_PER_CALL} False\nTrue"));
}

#[test]
fn refusals_in_a_result() {
    let CappedNetwork(network) = &CappedNetwork::new();
    // The trailing dot makes one lookup per name. The first name is repeated, and must not count twice.
    let denied = |count| {
        network
            .run(
                "--allow-host api.example.test",
                &format!("for n in $(seq {count}) 1; do resolves n$n.example.test.; done"),
            )
            .ok();
        network.denied()
    };
    let (all, cut) = (denied(64), denied(65));
    assert_eq!((all.len(), all.iter().all(|name| name.contains(".example.test"))), (64, true));
    assert_eq!(cut, [all, vec!["network".to_owned()]].concat());
    assert_has(network.last_call().to_string(), "n65.example.test");
}

#[test]
fn websockets_and_their_messages() {
    let CappedNetwork(network) = &CappedNetwork::new();
    network.add_item("token", "--host api.example.test");
    let script = r"
import os, socket, ssl
context = ssl.create_default_context()
def ask():
    peer = context.wrap_socket(socket.create_connection(('api.example.test', 443)), server_hostname='api.example.test')
    peer.sendall(('GET / HTTP/1.1\r\nHost: api.example.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n'
        'Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n'
        'Authorization: Bearer %s\r\n\r\n' % os.environ['TOKEN']).encode())
    return peer
def opened(peer):
    assert peer.recv(4096).startswith(b'HTTP/1.1 101')
    return peer
def echoes(peer, length):
    try:
        peer.sendall(b'\x82\xff' + length.to_bytes(8, 'big') + bytes(4 + length))
        return peer.makefile('rb').read(10 + length) == b'\x82\x7f' + length.to_bytes(8, 'big') + bytes(length)
    except OSError: return False
def is_waiting(peer):
    peer.setblocking(False)
    try: return peer.recv(1) is None
    except ssl.SSLWantReadError: return True
    finally: peer.setblocking(True)

held, one_more = [opened(ask()) for _ in range(16)], ask()
print(echoes(held[0], 16 << 20), is_waiting(one_more))
print(echoes(held[1], (16 << 20) + 1), echoes(opened(one_more), 1 << 16))";
    assert_eq!(python(network, "--secret token", script).ok(), "True True\nFalse True");
}
