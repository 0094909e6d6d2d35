//! Behind nginx, set up as the manual says.

use habitat_tests::assert_has;
use habitat_tests::network::Network;

use super::{DESK, Events, curl, isolated_network};

/// Minimal nginx settings in front of each port, as a careless owner would write them.
const CARELESS: &str = "
    server { listen 8058; location / { proxy_pass http://127.0.0.1:2658; } }
    server { listen 8060; location / { proxy_pass http://127.0.0.1:2660; } }";

fn behind_nginx() -> Network {
    let origins = "cors_origins: ['https://app.example.test']";
    let mut network =
        isolated_network(&format!("proxy_port: 2660, allowed_hosts: [{DESK}, 'localhost:9000'], {origins}"));
    let (_, manual) = include_str!("../../../docs/remote.md").split_once("```nginx").unwrap();
    let site = manual.split("```").next().unwrap().replace("/etc/ssl/private/desk", "tls/server");
    network.write(network.folder.join("sites.conf"), site + CARELESS);
    network.start("reverse-proxy");
    assert_eq!(network.anima(&["service", "start", "--json"]).json()["proxy_url"], "http://127.0.0.1:2660");
    network
}

#[test]
fn events_stream_through_nginx_and_end_with_their_token() {
    let network = behind_nginx();
    let (root, token) = (network.authority().display().to_string(), network.token(&[]));
    let mut events = Events::open(&network, &root, &format!("https://{DESK}"), &token);
    let api = format!("--cacert {root} --oauth2-bearer {token} https://{DESK}/rpc/v1");
    let job = r#"-d '{"command": "until [ -e go ]; do sleep 0.02; done", "shell": true}'"#;
    curl(&network, &format!("{api}/jobs/submit {job}")).ok();
    events.wait_for("job.started");
    network.write("go", "");
    events.wait_for("job.ended");
    events.assert_ends_with_its_token(&network);
    curl(&network, &format!("{api}/events")).fails(401);
}

#[test]
fn a_proxy_gets_only_listed_names_and_origins_through_and_no_plaintext() {
    let network = behind_nginx();
    network.add_secret("ci", "agent-value");
    let (root, token) = (network.authority(), network.token(&["--scope", "vault"]));
    let ask =
        |rest: &str| curl(&network, &format!("--cacert {} --oauth2-bearer {token} {rest}", root.display()));
    let list = |header: &str| ask(&format!("https://{DESK}/rpc/v1/vault/list -H '{header}'"));
    for (allowed, refused, setting) in [
        ("Host: desk.example.test", "Host: other.example.test", "allowed_hosts"),
        ("Host: localhost:9000", "Host: localhost", "allowed_hosts"),
        ("Origin: https://desk.example.test", "Origin: http://localhost:2658", "cors_origins"),
        ("Origin: https://app.example.test", "Origin: https://app.example.test:8443", "cors_origins"),
    ] {
        list(allowed).ok();
        assert_has(list(refused).fails(403), setting);
    }
    assert_has(ask(&format!("http://{DESK}:8060/rpc/v1/vault/list")).fails(403), "allowed_hosts");

    let get = |url: &str| ask(&format!("-X POST {url}/rpc/v1/vault/get/1"));
    assert_eq!(get("http://localhost:2658").ok()["secrets"]["password"], "agent-value");
    for url in [
        "https://desk.example.test",
        "-H 'Host: localhost:9000' https://desk.example.test",
        // A tunnel, which changes nothing in a request.
        "--connect-to ::127.0.0.1:2660 http://localhost:9000",
        "http://desk.example.test:8058",
    ] {
        assert_has(get(url).fails(403), "through no proxy");
    }
}
