//! A server that sends the secret back. The command saves each reply in a file, since its output is masked anyway.

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};

use super::scripts::{ECHOES, WEBSOCKET};

/// curl's options and the URL's prefix, for each pair of protocols on the broker's two sides.
const WAYS: [&str; 3] = [
    "--http1.1 https://api.example.test",
    "--http2 https://api.example.test",
    "--http2 https://api.example.test:4431",
];

fn with_item() -> Network {
    let network = Network::new();
    network.add_item("token", "--host api.example.test --host api.example.test:4431");
    network
}

/// Returns the headers and the decoded body.
#[track_caller]
fn echo(network: &Network, way: &str, query: &str) -> String {
    network.run("--secret token", &format!("with_token --compressed -D - {way}'/echo?{query}' > reply")).ok();
    assert_eq!(network.last_request()["headers"]["authorization"], format!("Bearer {SECRET}"));
    let reply = network.read("reply");
    assert_lacks(&reply, SECRET_TAIL);
    reply
}

#[test]
fn the_secret_is_masked_wherever_a_reply_has_it() {
    let network = with_item();
    for way in WAYS {
        assert!(echo(&network, way, "in=body").ends_with("\r\n\r\n<***>\n"));
        for query in ECHOES {
            let reply = echo(&network, way, query);
            // A trailer may be dropped instead.
            assert!(reply.contains("***") || query == "in=trailer", "{way} {query}: {reply}");
        }
    }
}

#[test]
fn the_secret_comes_back_neither_as_a_headers_name_nor_in_the_status_line() {
    let network = with_item();
    for query in ["in=header-name", "in=reason"] {
        echo(&network, "--http1.1 https://api.example.test:4431", query);
    }
}

#[test]
fn other_spellings_are_masked_too() {
    let network = with_item();
    for spelling in ["base64", "hex"] {
        let reply = echo(&network, WAYS[1], &format!("as={spelling}"));
        assert!(reply.lines().last().unwrap().len() <= "<***==>".len() + 2, "{reply}");
    }
    for user in ["a", "ab", "abc"] {
        network
            .run(
                "--secret token",
                &format!("curl -sS -u {user}:$TOKEN 'https://api.example.test/echo?as=header' > reply"),
            )
            .ok();
        let sent = BASE64_STANDARD.encode(format!("{user}:{SECRET}"));
        assert_has(network.read("reply"), "***");
        assert_lacks(network.read("reply"), &sent[20..40]);
    }
}

#[test]
fn a_large_body_keeps_its_length() {
    let network = with_item();
    let expected =
        format!("{}<{}>\n{}", ".".repeat((2 << 20) - 20), "*".repeat(SECRET.len()), ".".repeat(1 << 20));
    for way in WAYS {
        let reply = echo(&network, way, "in=large");
        let (headers, body) = reply.split_once("\r\n\r\n").unwrap();
        assert_has(headers.to_lowercase(), &format!("content-length: {}", expected.len()));
        assert!(body == expected, "{}", body.trim_matches('.'));
    }
    assert_has(echo(&network, WAYS[0], "in=large&coding=gzip").replace('.', ""), "<***");
}

#[test]
fn an_encoding_that_cannot_be_masked_is_refused() {
    let network = with_item();
    for way in WAYS {
        assert_has(echo(&network, way, "coding=br").lines().next().unwrap(), " 502");
        assert_eq!(network.denied().len(), 1);
    }
    // The client offers br, so a server that honours the offer must not see it.
    assert_lacks(network.last_request()["headers"]["accept-encoding"].to_string(), "br");
    let tunnelled = "curl -sS --compressed -u ada:own 'https://api.example.test/echo?coding=br'";
    assert_eq!(network.run("--allow-host api.example.test", tunnelled).ok(), "<ada:own>");
}

#[test]
fn an_unusual_compression_is_masked_or_refused() {
    let network = with_item();
    for coding in ["gzip-members", "gzip-twice", "raw-deflate"] {
        let script = format!("with_token -f --compressed {}/echo?coding={coding} > reply || true", WAYS[0]);
        network.run("--secret token", &script).ok();
        let reply = network.read("reply");
        assert!(reply == "<***>\n" || reply.is_empty() && network.denied().len() == 1, "{coding}: {reply}");
    }
}

#[test]
fn a_reply_without_a_body_keeps_its_headers() {
    let network = with_item();
    for way in WAYS {
        let head = network.run("--secret token", &format!("with_token -I {way}'/echo?in=large'")).ok();
        assert_has(head.to_lowercase(), &format!("content-length: {}", (3 << 20) - 17 + SECRET.len()));
    }
}

#[test]
fn a_websocket_message_is_masked_also_across_frames() {
    let network = with_item();
    network.run("--secret token", &format!("{WEBSOCKET} credential 'in fragments' > reply")).ok();
    let reply = network.read("reply");
    assert_eq!(reply.replace('*', ""), "<>\n<>\n", "{reply}");
}
