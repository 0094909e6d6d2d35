//! Unmodified clients, with no flag for trust or for a proxy.

use habitat_tests::network::{Network, SECRET};
use habitat_tests::{assert_has, assert_lacks};

use super::scripts::*;

/// One host is brokered and the other tunnelled, so the client must trust both authorities at once.
#[track_caller]
fn works_brokered_and_tunnelled(client: &str) {
    let network = Network::new();
    network.add_item("token", "--host api.example.test");
    let script = format!("{client} {PRIVATE} https://other.example.test/ {PRIVATE}");
    assert_eq!(
        network.run("--secret token --allow-host other.example.test", &script).ok(),
        "welcome\nok\nwelcome"
    );
    assert_eq!(network.denied(), [""; 0]);
}

#[test]
fn curl_works_over_http_1() {
    works_brokered_and_tunnelled("with_token --http1.1");
}

#[test]
fn curl_works_over_http_2() {
    works_brokered_and_tunnelled("with_token --http2");
}

#[test]
fn urllib_works_with_strict_certificate_checks() {
    works_brokered_and_tunnelled(URLLIB);
}

#[test]
fn requests_works() {
    works_brokered_and_tunnelled(REQUESTS);
}

#[test]
fn the_fetch_of_node_works() {
    works_brokered_and_tunnelled(FETCH);
}

#[test]
fn the_http_client_of_java_works() {
    works_brokered_and_tunnelled(JAVA);
}

#[track_caller]
fn installs_only_with_the_item(host: &str, script: &str, greeting: &str) -> Network {
    let network = Network::new();
    network.on_server("sh make-packages.sh");
    network.add_item("token", &format!("--host {host}"));
    network.run(&format!("--allow-host {host}"), &format!("export TOKEN=guessed; {script}")).fails(1);
    assert!(!network.paths().is_empty());
    assert_eq!(network.run("--secret token", script).ok(), greeting);
    network
}

#[test]
fn pip_installs_from_a_private_index() {
    installs_only_with_the_item("pypi.example.test", PIP, "hello from pip");
}

#[test]
fn npm_installs_a_scoped_package_from_a_private_registry() {
    let network = installs_only_with_the_item("npm.example.test", NPM, "hello from npm");
    network.set_rules(r#"{allow: [{host: npm.example.test, methods: [GET], paths: ["/@acme*"]}]}"#);
    let again = format!("rm -r node_modules package-lock.json ~/.npm; {NPM}");
    assert_eq!(network.run("--secret token", &again).ok(), "hello from npm");
    assert_eq!(network.paths().iter().filter(|path| *path == "/@acme%2fgreeting").count(), 3);
}

#[test]
fn gh_works_with_the_github_preset() {
    let network = Network::new();
    network.add_item("github", "--preset github");
    assert_eq!(network.run("--secret github", GH).ok(), "octocat\nbroken");
    assert_lacks(network.read("status"), SECRET);
    let script =
        r#"TOKEN=$GH_TOKEN; with_token https://{,uploads.}github.com/private; resolves gist.github.com"#;
    assert_eq!(network.run("--secret github", script).ok(), "welcome\nwelcome\nno");
}

#[test]
fn the_github_preset_takes_other_hosts_in_place_of_its_own() {
    let network = Network::new();
    network.add_item("github", "--preset github --host api.example.test");
    let script =
        format!("TOKEN=$GH_TOKEN; with_token {PRIVATE}; resolves github.com; resolves api.github.com");
    assert_eq!(network.run("--secret github", &script).ok(), "welcome\nno\nno");
}

#[test]
fn no_proxy_variable_is_set() {
    let network = Network::new();
    let script = "curl -sS https://api.example.test/; env | cut -d= -f1 | grep -i proxy || echo none";
    assert_eq!(network.run("--allow-host api.example.test", script).ok(), "ok\nnone");
}

#[test]
fn a_commands_first_act_may_be_to_connect() {
    let network = Network::new();
    // More calls than there are ready runners, of a program that starts quickly and tries only once.
    let script = "for _ in {1..12}; do
        anima run --allow-host db.example.test:7000 -- bash -c 'read -r line < /dev/tcp/db.example.test/7000; echo $line' &
    done; wait";
    assert_eq!(network.shell(script).ok(), ["hello"; 12].join("\n"));
}

#[test]
fn httplib2_and_chromium_trust_the_calls_authority() {
    let mut network = Network::new();
    network.borrow_clients();
    network.add_item("token", "--host api.example.test");
    let script = r#"/usr/bin/python3 -c 'import httplib2; print(httplib2.Http().request("https://api.example.test/")[1].decode())'
        chromium --headless --dump-dom https://api.example.test/ 2> /dev/null | grep -o '>ok'"#;
    assert_eq!(network.run("--secret token", script).ok(), "ok\n\n>ok");
}

#[test]
fn a_client_with_a_bundle_of_its_own_is_told_why_it_fails() {
    let network = Network::new();
    network.add_item("token", "--host api.example.test");
    network.on_server(&format!("cp tls/authority.pem {}/own.pem", network.workspace.display()));
    for client in [
        r#"/usr/bin/python3 -c 'import requests, sys; requests.get("https://api.example.test/", verify=sys.argv[1])'"#,
        r#"node -e 'https.get("https://api.example.test/", {ca: fs.readFileSync(process.argv[1])}, (reply) => reply.resume())'"#,
    ] {
        assert_has(
            network.run("--secret token", &format!("{client} own.pem")).fails(1),
            "a bundle of its own",
        );
        network.run("--secret token", &format!("{client} $SSL_CERT_FILE")).ok();
    }
}
