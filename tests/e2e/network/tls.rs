//! Where TLS is ended, whom each side trusts, and that a connection keeps to one name.

use habitat_tests::network::Network;
use habitat_tests::{assert_has, assert_lacks};

const BOTH: &str = "--allow-host api.example.test --allow-host other.example.test";

/// Sends one request for each host on one connection, whose paths are `/0`, `/1` and so on.
fn raw(connection: &str, hosts: &[&str]) -> String {
    let mut requests = String::new();
    for (index, host) in hosts.iter().enumerate() {
        let last = if index + 1 == hosts.len() { "Connection: close\\r\\n" } else { "" };
        requests += &format!("GET /{index} HTTP/1.1\\r\\nHost: {host}\\r\\n{last}\\r\\n");
    }
    format!("printf '{requests}' | python3 clients/raw.py {connection} || true")
}

#[test]
fn tls_is_ended_only_for_a_host_with_an_item_or_a_request_rule() {
    let network = Network::new();
    network.add_item("token", "--host api.example.test");
    network.set_rules(
        "{allow: [api.example.test, other.example.test, {host: get.example.test, methods: [GET]}, {host: path.example.test, paths: [/a]}]}",
    );
    let script = "for name in api other get path; do
        case $(issuer $name.example.test:443) in 'Test Authority') echo tunnel;; ?*) echo ended;; esac
    done";
    assert_eq!(network.run("--secret token", script).ok(), "ended\ntunnel\nended\nended");
    assert_eq!(network.run("", script).ok(), "tunnel\ntunnel\nended\nended");
}

#[test]
fn a_calls_authority_is_trusted_by_no_other_call_and_not_by_the_host() {
    let network = Network::new();
    network.add_item("token", "--host api.example.test");
    let store = || network.shell("find /etc/ssl/certs /usr/local/share -type f -exec cksum {} +").ok();
    let before = store();
    let first = "certificates api.example.test:443 > chain; openssl verify -untrusted chain chain";
    assert_eq!(network.run("--secret token", first).ok(), "chain: OK");
    network.run("--secret token", "openssl verify -untrusted chain chain").fails(2);
    network.shell("openssl verify -untrusted chain chain").fails(2);
    assert_eq!(store(), before);
}

#[test]
fn a_bad_upstream_certificate_gets_no_request_whatever_the_client_accepts() {
    let network = Network::new();
    network.add_item("token", "--host *.example.test");
    let names = ["expired.example.test", "misnamed.example.test", "untrusted.example.test"];
    let script = format!(
        r#"for name in {}; do status -k -H "Authorization: Bearer $TOKEN" https://$name/; done"#,
        names.join(" ")
    );
    super::assert_upstream_failed(&network.run("--secret token", &script).ok());
    assert_eq!(network.denied(), names);
    assert_has(network.last_call()["result"]["denials"].to_string(), "certificate");
    assert_eq!(network.paths(), [""; 0]);
    assert_eq!(network.run("--secret token", "with_token https://api.example.test/private").ok(), "welcome");
}

#[test]
fn roots_come_from_the_system_store_or_the_ca_file_and_nowhere_else() {
    let network = Network::new();
    network.write(network.habitat.join("config.yaml"), "");
    network.add_item("token", "--host api.example.test");
    let statuses = || {
        let script = "status https://api.example.test/; status https://other.example.test/";
        network.run("--secret token --allow-host other.example.test", script).ok()
    };
    super::assert_upstream_failed(&statuses());
    network.stop();
    network.trust_in_system_store();
    assert_eq!(statuses(), "200\n200");
}

#[test]
fn a_ca_file_that_is_missing_or_holds_no_certificate_is_refused_with_its_line() {
    let network = Network::new();
    for file in ["absent.pem", "prepare.sh"] {
        let settings = format!("network:\n  ca_file: {}\n", network.folder.join(file).display());
        network.write(network.habitat.join("config.yaml"), settings);
        assert_has(network.run("--allow-host api.example.test", "true").fails(125), "config.yaml:2");
        network.stop();
    }
}

#[test]
fn the_server_name_must_be_the_one_that_was_resolved() {
    let network = Network::new();
    network.add_item("token", "--host api.example.test");
    for options in [BOTH.to_owned(), format!("{BOTH} --secret token")] {
        let send = |name: &str| {
            network
                .run(&options, &raw(&format!("api.example.test:443 --sni '{name}'"), &["api.example.test"]))
                .ok()
        };
        let before = network.paths();
        for name in ["other.example.test", "third.example.test"] {
            assert_lacks(send(name), "200 OK");
            assert_eq!(network.denied().len(), 1);
        }
        assert_eq!(network.paths(), before);
        assert_has(send("API.example.test"), "200 OK");
    }
}

#[test]
fn a_hello_that_comes_in_pieces_is_checked_too() {
    let network = Network::new();
    let send = |name: &str| {
        network.run(BOTH, &format!("python3 clients/split_hello.py api.example.test {name}")).ok()
    };
    assert_eq!(send("other.example.test"), "cut off");
    assert_eq!(network.denied().len(), 1);
    assert_eq!(send("api.example.test"), "answered");
}

#[test]
fn the_host_header_must_agree_in_every_request_that_the_broker_can_read() {
    let network = Network::new();
    network.add_item("token", "--host api.example.test --host other.example.test");
    for (options, connection) in [
        ("--secret token", "api.example.test:443 --sni api.example.test"),
        ("--allow-host api.example.test:80 --allow-host other.example.test:80", "api.example.test:80"),
    ] {
        let replies =
            network.run(options, &raw(connection, &["api.example.test", "other.example.test"])).ok();
        assert!(replies.starts_with("HTTP/1.1 200"), "{replies}");
        assert_has(replies, "HTTP/1.1 403");
        assert_eq!(network.denied().len(), 1);
        for hosts in
            ["other.example.test", "api.example.test:8443", "api.example.test\\r\\nHost: other.example.test"]
        {
            assert_lacks(network.run(options, &raw(connection, &[hosts])).ok(), "200 OK");
        }
        let absolute =
            raw(connection, &["api.example.test"]).replace("GET /", "GET http://other.example.test/");
        assert_lacks(network.run(options, &absolute).ok(), "200 OK");
    }
    assert_eq!(network.logged_field("request", "host"), ["api.example.test"; 2]);

    let over_http_2 = "for host in other api; do status --http2 -H \"Host: $host.example.test\" https://api.example.test/; done";
    assert_eq!(network.run("--secret token", over_http_2).ok(), "403\n200");
}
