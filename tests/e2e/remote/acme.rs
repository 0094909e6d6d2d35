//! ACME, against pebble.

use std::fs;

use habitat_tests::network::Network;
use habitat_tests::{assert_has, assert_lacks, wait_for, wait_until};

use super::{DESK, Events, configure, curl, isolated_network, serial};

const ADDRESS: &str = "desk.example.test:2659";

fn settings(domains: &str, more: &str) -> String {
    let acme = "email: owner@example.test, directory: 'https://listed.example.test:14000/dir'";
    format!(
        "host: 0.0.0.0, tls: {{enabled: true, mode: acme, acme: {{{acme}, domains: [{domains}], {more}}}}}"
    )
}

/// Starts pebble, and returns the path of its root certificate.
fn start_pebble(network: &mut Network, lifetime_seconds: u32) -> String {
    network.write(network.folder.join("lifetime"), lifetime_seconds.to_string());
    network.start("pebble");
    network.folder.join("pebble.ready").display().to_string()
}

fn pebble_has_logged(network: &Network, words: &str) -> usize {
    fs::read_to_string(network.folder.join("pebble.log")).unwrap().matches(words).count()
}

#[test]
fn a_certificate_is_issued_and_renewed_under_an_open_stream() {
    let mut network = isolated_network(&settings(DESK, ""));
    let root = start_pebble(&mut network, 9);
    network.anima(&["service", "start"]).ok();
    let (gateway, token) = (network.process("gateway"), network.token(&[]));
    let first = wait_for("a certificate", || serial(&network, &root, ADDRESS));
    let mut events = Events::open(&network, &root, &format!("https://{ADDRESS}"), &token);
    wait_for("its successor", || serial(&network, &root, ADDRESS).filter(|serial| *serial != first));

    let api = format!("--cacert {root} https://{ADDRESS}/rpc/v1");
    curl(&network, &format!("{api}/tools/list")).fails(401);
    curl(&network, &format!("{api}/tls/ca")).fails(404);
    let call = r#"-d '{"name": "terminal_run", "arguments": {"command": "echo renewed"}}'"#;
    assert_eq!(
        curl(&network, &format!("{api}/tools/call --oauth2-bearer {token} {call}")).ok()["text"],
        "renewed\n"
    );
    events.wait_for("call.finished");
    events.assert_ends_with_its_token(&network);
    assert_eq!(network.process("gateway").pid, gateway.pid);
    assert_eq!(pebble_has_logged(&network, "accounts in memory"), 1);
    assert_lacks(network.log(), "ERROR");
    for path in ["rpc/v1/health/probe", ".well-known/acme-challenge/unknown"] {
        assert_eq!(curl(&network, &format!("http://{DESK}/{path}")).status, 404);
    }
}

#[test]
fn a_stored_certificate_serves_until_the_names_change_and_while_orders_fail() {
    let mut network = isolated_network(&settings(DESK, ""));
    let root = start_pebble(&mut network, 86_400);
    let restart = |domains, more| {
        configure(&network, &settings(domains, more));
        network.anima(&["service", "restart"]).ok();
    };
    restart(DESK, "");
    let first = wait_for("a certificate", || serial(&network, &root, ADDRESS));
    restart(DESK, "");
    assert_eq!(serial(&network, &root, ADDRESS).unwrap(), first);
    assert_eq!(pebble_has_logged(&network, "Added order"), 1);

    let both = "desk.example.test, other.example.test";
    restart(both, "challenge_port: 8080");
    wait_until("the failure", || network.log().contains("the authority cannot check"));
    assert_has(network.log(), "connection refused");
    assert_eq!(serial(&network, &root, ADDRESS).unwrap(), first);

    restart(both, "");
    let other = format!("--cacert {root} https://other.example.test:2659/rpc/v1/health/probe");
    wait_until("the new name", || curl(&network, &other).status == 200);
    assert_eq!(network.shell("stat -c %a ~/.anima/tls ~/.anima/tls/*").ok(), "700\n600\n600");
}

#[test]
fn an_authority_that_is_away_is_asked_again_and_an_untrusted_one_is_told_nothing() {
    let mut network = isolated_network(&settings(DESK, ""));
    network.anima(&["service", "start"]).ok();
    wait_until("the failure", || network.log().contains("cannot order one from listed.example.test"));
    curl(&network, "http://localhost:2658/rpc/v1/health/probe").ok();
    let root = start_pebble(&mut network, 86_400);
    wait_for("a certificate", || serial(&network, &root, ADDRESS));

    network.stop();
    let requests = pebble_has_logged(&network, "calling handler");
    network.shell("rm ~/.anima/tls/*.pem; sed -i /ca_file/d ~/.anima/config.yaml; anima service start").ok();
    wait_until("the refusal", || network.log().contains("network.ca_file"));
    assert!(requests > 0 && pebble_has_logged(&network, "calling handler") == requests);
}
