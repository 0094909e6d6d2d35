//! The servers and the clients work with each other directly, so a failure in another test is Habitat's.

use habitat_tests::assert_has;
use habitat_tests::network::{Network, PUBLIC, SECRET};

use super::scripts::*;

#[test]
fn the_namespace_has_no_way_out_and_its_own_names() {
    let network = Network::new();
    let script = "ip -brief link | cut -d' ' -f1; ip route; address_of api.example.test; address_of private.example.test
        resolves missing.example.test; address_of listed.example.test";
    assert_eq!(network.run_directly(script).ok(), format!("lo\n{PUBLIC}\n10.77.0.1\nno\n203.0.113.11"));
    assert_eq!(network.looked_up(), ["api.example.test", "missing.example.test", "private.example.test"]);
    for name in ["loopback", "unspecified", "private", "carrier-grade", "link-local", "mapped"] {
        assert_eq!(network.run_directly(&format!("curl -sS https://{name}.example.test/")).ok(), "ok");
    }
}

#[test]
fn the_service_runs_in_the_namespace_and_its_api_is_reached_from_outside() {
    let network = Network::new();
    network.write(network.habitat.join("config.yaml"), "");
    let http = network.http(&[]);
    assert_eq!(http.shell("echo relayed")["text"], "relayed\n");
    assert_eq!(network.run_directly(&format!("status {}/rpc/v1/health/probe", http.url)).ok(), "200");
}

#[test]
fn the_web_servers_want_the_secret_and_have_their_flawed_certificates() {
    let network = Network::new();
    for client in [URLLIB, REQUESTS, FETCH, "with_token --http1.1", "with_token --http2"] {
        assert_eq!(network.run_directly(&format!("{client} {PRIVATE}")).ok(), "welcome");
    }
    assert_eq!(network.last_request()["version"], "2.0");
    assert_eq!(network.run_directly(&format!("status {PRIVATE}")).ok(), "401");
    let java = format!(
        "keytool -importcert -noprompt -file $SSL_CERT_FILE -keystore roots -storepass public
        JAVA_TOOL_OPTIONS='-Djavax.net.ssl.trustStore=roots -Djavax.net.ssl.trustStorePassword=public' {JAVA} {PRIVATE}"
    );
    assert_eq!(network.run_directly(&java).ok(), "welcome");
    for (name, flaw) in [("expired", "expired"), ("misnamed", "subject name"), ("untrusted", "self")] {
        assert_has(network.run_directly(&format!("curl -sS https://{name}.example.test/")).fails(60), flaw);
    }
}

#[test]
fn the_secret_is_echoed_in_every_way() {
    let network = Network::new();
    for version in ["--http1.1", "--http2"] {
        for query in ECHOES.into_iter().chain(["in=large", "coding=br", "coding=raw-deflate"]) {
            let script =
                format!("with_token {version} --compressed -D - 'https://api.example.test/echo?{query}'");
            assert_has(network.run_directly(&script).ok(), SECRET);
        }
    }
}

#[test]
fn the_streams_flow() {
    let network = Network::new();
    for version in ["--http1.1", "--http2"] {
        let events = network.run_directly(&format!("{EVENTS}; events {version}")).ok();
        assert_eq!(events, format!("data: first\ndata: <{SECRET}>"));
    }
    assert_eq!(
        network.run_directly(&format!("{UPLOAD}; upload --http1.1; upload --http2")).ok(),
        "whole\nwhole"
    );
    let answers = network.run_directly(&format!("{WEBSOCKET} hi 'in fragments'")).ok();
    assert_eq!(answers, format!("hi\n<{SECRET}>"));
}

#[test]
fn git_gh_pip_and_npm_work() {
    let network = Network::new();
    network.host_repository();
    network.on_server("sh make-packages.sh");
    let git =
        format!("git clone -q https://ada:$TOKEN@git.example.test/acme/project.git clone; {COMMIT_AND_PUSH}");
    assert_eq!(network.run_directly(&git).ok(), "hello");
    assert_eq!(network.last_pushed(), "second");
    assert_eq!(network.run_directly(&format!("export GH_TOKEN=$TOKEN; {GH}")).ok(), "octocat\nbroken");
    assert_eq!(network.run_directly(PIP).ok(), "hello from pip");
    assert_eq!(network.run_directly(NPM).ok(), "hello from npm");
}

#[test]
fn sshd_postgres_and_nginx_answer() {
    let mut network = Network::new();
    ["sshd", "postgres", "nginx"].into_iter().for_each(|server| network.start(server));
    network.on_server("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519; cat ~/.ssh/*.pub > ssh/authorized_keys; echo page > www/page");
    let script = format!(
        "ssh git.example.test whoami; ssh -p 2222 git.example.test whoami
        psql -At -h db.example.test postgres -c 'select 1'; psql -At -h {} postgres -c 'select 2'
        curl -sS https://files.example.test:9443/page",
        network.folder.display()
    );
    assert_eq!(network.run_directly(&script).ok(), "tester\ntester\n1\n2\npage");
}

#[test]
fn the_proxies_reach_a_name_that_does_not_resolve() {
    let network = Network::new();
    let script =
        "for proxy in http://ada:pw@proxy.example.test:3128 socks5h://ada:pw@proxy.example.test:1080; do
        curl -sS -x $proxy https://missing.example.test/ http://missing.example.test/
        status -x $proxy https://forbidden.example.test/
    done";
    assert_eq!(network.run_directly(script).ok(), "ok\nok\n000\nok\nok\n000");
    assert_eq!(network.logged_field("proxied", "login"), ["ada:pw"; 6]);
}
