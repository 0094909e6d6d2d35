//! Which names and ports a jail reaches, and where they may lead.

use habitat_tests::assert_has;
use habitat_tests::network::{Network, PUBLIC};
use serde_json::json;

#[test]
fn a_name_that_is_not_allowed_is_denied_and_never_looked_up() {
    let network = Network::new();
    let script = "curl -sS https://api.example.test/; curl -s https://other.example.test/ || echo $?";
    let ran = network.run("--allow-host api.example.test", script);
    assert_has(&ran.stderr, "anima allow other.example.test");
    assert_eq!(ran.ok(), "ok\n6");
    assert_eq!(network.denied(), ["other.example.test"]);
    assert_eq!(network.looked_up(), ["api.example.test"]);
}

#[test]
fn a_tool_call_has_the_denial_also_when_its_command_succeeds() {
    let network = Network::new();
    network.set_rules("{allow: [api.example.test]}");
    let answer = network.http(&[]).shell("curl -s https://{api,other,other}.example.test/; true");
    let (result, denial) = (&answer["result"], &answer["result"]["denials"][0]);
    assert_eq!((&result["exit_code"], &result["stdout"]), (&json!(0), &json!("ok\n")));
    assert_eq!(result["denials"].as_array().unwrap().len(), 1, "{result:#}");
    assert_eq!((&denial["kind"], &denial["target"]), (&json!("network"), &json!("other.example.test")));
    assert_ne!(denial["reason"].as_str().unwrap(), "");
    assert_has(denial["fix"].as_str().unwrap(), "anima allow other.example.test");
}

#[test]
fn an_absent_empty_or_unreadable_list_allows_nothing() {
    let network = Network::new();
    let fetch = || network.run("", "curl -sS https://api.example.test/");
    fetch().fails(6);
    for rules in ["{}", "{allow: []}"] {
        network.set_rules(rules);
        fetch().fails(6);
    }
    for rules in [
        "{allow: [api.example.test",
        "{allow: ['']}",
        "{allow: [{methods: [GET]}]}",
        "{alow: [api.example.test]}",
    ] {
        network.set_rules(rules);
        assert_has(fetch().fails(125), "profiles.yaml");
    }
    assert_eq!(network.received(), "");
    network.set_rules("{allow: [api.example.test]}");
    assert_eq!(fetch().ok(), "ok");
    network.shell("chmod 0 ~/.anima/profiles.yaml; touch ~/.anima/profiles.yaml").ok();
    assert_has(fetch().fails(125), "profiles.yaml");
}

#[test]
fn a_rule_that_cannot_mean_anything_is_refused() {
    let network = Network::new();
    for host in
        ["api.example.test:0", "api.example.test:65536", "api.*.test", "*example.test", "a..test", "a/b.test"]
    {
        let ran = network.run(&format!("--allow-host {host}"), "touch ran");
        assert!(ran.status != 0 && !network.has("ran"), "{host} was accepted");
        assert_has(ran.stderr, host);
    }
}

#[test]
fn a_wildcard_matches_subdomains_and_nothing_that_only_looks_like_one() {
    let network = Network::new();
    let script = "curl -sS https://{api,a.deep}.example.test/
        for name in example.test badexample.test api.example.test.another.test; do resolves $name; done";
    assert_eq!(network.run("--allow-host *.example.test", script).ok(), "ok\nok\nno\nno\nno");
    assert_eq!(network.denied(), ["api.example.test.another.test", "badexample.test", "example.test"]);
    assert_eq!(network.looked_up(), ["a.deep.example.test", "api.example.test"]);
    assert_eq!(
        network.run("--allow-host example.test", "resolves example.test; resolves api.example.test").ok(),
        "yes\nno"
    );
}

#[test]
fn case_and_a_final_dot_make_no_difference() {
    let network = Network::new();
    network.add_item("token", "--host API.Example.Test.");
    let script = "with_token https://{api.example.test,API.EXAMPLE.TEST,api.example.test.}/private
        curl -sS https://{other.example.test,Other.Example.Test.}/; resolves THIRD.example.test.";
    let ran = network.run("--secret token --allow-host OTHER.example.test.", script);
    assert_eq!(ran.ok(), "welcome\nwelcome\nwelcome\nok\nok\nno");
    assert_eq!(network.denied(), ["third.example.test"]);
}

#[test]
fn a_rule_opens_its_own_port_alone() {
    let network = Network::new();
    let options = "--allow-host api.example.test --allow-host other.example.test:8443";
    let script = "status https://api.example.test/; status https://other.example.test:8443/
        status https://api.example.test:8443/; status https://other.example.test/; status http://api.example.test/
        status https://api.example.test:4431/";
    assert_eq!(network.run(options, script).ok(), "200\n200\n000\n000\n000\n000");
    let refused =
        ["api.example.test:4431", "api.example.test:80", "api.example.test:8443", "other.example.test"];
    assert_eq!(network.denied(), refused);
    assert_eq!(network.logged_field("connection", "port"), ["443", "8443"]);
}

#[test]
fn an_address_is_reached_only_by_a_rule_of_its_own() {
    let network = Network::new();
    let script = format!("status https://{PUBLIC}/; status -k https://203.0.113.11/");
    assert_eq!(network.run("--allow-host api.example.test", &script).ok(), "000\n000");
    assert_eq!(network.received(), "");
    assert_eq!(network.run(&format!("--allow-host {PUBLIC}"), &script).ok(), "200\n000");
    network.add_item("token", &format!("--host {PUBLIC}"));
    assert_eq!(
        network.run("--secret token", &format!("with_token https://{PUBLIC}/private")).ok(),
        "welcome"
    );
}

#[test]
fn no_spelling_of_a_loopback_address_is_a_way_to_the_host() {
    let network = Network::new();
    for host in [
        "127.0.0.1",
        "127.1",
        "2130706433",
        "0x7f.0.0.1",
        "0177.0.0.1",
        "0.0.0.0",
        "[::1]",
        "[::ffff:127.0.0.1]",
        "localhost",
    ] {
        let ran =
            network.run(&format!("--allow-host {host}:8080"), &format!("curl -fsS 'http://{host}:8080/'"));
        assert_ne!(ran.status, 0, "{host}");
    }
    assert_eq!(network.received(), "");
    assert_eq!(network.run("--host-port 8080", "curl -fsS http://127.1:8080/").ok(), "ok");
}

#[test]
fn a_name_that_leads_to_a_local_address_needs_connect() {
    let network = Network::new();
    network.add_item("token", "--host *.example.test");
    let labels =
        ["carrier-grade", "link-local", "loopback-six", "loopback", "mapped", "private", "unspecified"];
    let names = labels.map(|label| format!("{label}.example.test"));
    let script = format!("for name in {}; do status https://$name/; done", names.join(" "));
    for options in ["--allow-host *.example.test", "--secret token"] {
        super::assert_upstream_failed(&network.run(options, &script).ok());
        assert_eq!(network.denied(), names);
        assert_has(network.last_call()["result"]["denials"].to_string(), "anima allow private.example.test");
    }
    assert_eq!(network.logged_field("connection", "address"), [""; 0]);

    network.set_rules(
        "{allow: [{host: loopback.example.test, connect: '127.0.0.1:443'}, {host: private.example.test, connect: '10.77.0.1:443'}]}",
    );
    assert_eq!(network.run("", "curl -sS https://{loopback,private}.example.test/").ok(), "ok\nok");
    assert_eq!(network.logged_field("connection", "address"), ["127.0.0.1", "10.77.0.1"]);
}

#[test]
fn the_owners_grant_of_a_private_host_holds_for_the_address_that_was_confirmed() {
    let network = Network::new();
    let move_to = |address: &str| network.on_server(&format!("echo {address} nas.example.test > etc/hosts"));
    let status = || network.run("", "status https://nas.example.test/");
    move_to("10.77.0.1");
    assert_has(network.anima(&["allow", "nas.example.test"]).stderr, "is at 10.77.0.1");
    assert_eq!(status().ok(), "200");

    move_to("127.0.0.1");
    assert_has(status().stderr, "`anima allow nas.example.test`");
    assert_has(network.anima(&["allow", "nas.example.test"]).fails(1), "--yes");
    assert_eq!(network.logged_field("connection", "address"), ["10.77.0.1"]);
    network.anima(&["allow", "--yes", "nas.example.test"]).ok();
    assert_eq!(status().ok(), "200");
    move_to("10.77.0.1");
    super::assert_upstream_failed(&status().ok());

    network.anima(&["allow", "--remove", "nas.example.test"]).ok();
    assert_eq!(network.anima(&["allow", "--list", "--json"]).ok(), "[]");
}

#[test]
fn connect_dials_its_address_without_a_lookup_and_still_checks_the_certificate() {
    let network = Network::new();
    network.add_item("token", "--host api.example.test --host misnamed.example.test");
    network.set_rules(
        "{allow: [{host: api.example.test, connect: '127.0.0.1:8443'}, {host: misnamed.example.test, connect: '127.0.0.1:8443'}]}",
    );
    assert_eq!(network.run("--secret token", "with_token https://api.example.test/private").ok(), "welcome");
    assert_eq!(network.logged_field("connection", "port"), ["8443"]);
    super::assert_upstream_failed(
        &network.run("--secret token", "status https://misnamed.example.test/").ok(),
    );
    assert_eq!((network.looked_up(), network.paths()), (vec![], vec!["/private".to_owned()]));
}

#[test]
fn the_address_that_was_checked_is_the_one_that_is_dialled() {
    let network = Network::new();
    // One name is public only the first time, and the other has a loopback address before its public one.
    let script = "status https://rebinding.example.test/; status https://rebinding.example.test/ > /dev/null
        status https://mixed.example.test/ > /dev/null";
    assert_eq!(network.run("--allow-host *.example.test", script).ok(), "200");
    let dialled = network.logged_field("connection", "address");
    assert!(dialled.iter().all(|address| address == PUBLIC), "{dialled:?}");
}

#[test]
fn the_hosts_own_hosts_file_counts() {
    let network = Network::new();
    let script = "curl -sS https://listed.example.test/";
    network.run("", script).fails(6);
    assert_eq!(network.run("--allow-host listed.example.test", script).ok(), "ok");
    assert_eq!(network.logged_field("connection", "address"), ["203.0.113.11"]);
}

#[test]
fn a_host_that_cannot_be_reached_has_a_denial() {
    let network = Network::new();
    network.add_item("token", "--host missing.example.test --host api.example.test:9");
    let script = "status https://missing.example.test/; status https://api.example.test:9/";
    for options in ["--allow-host missing.example.test --allow-host api.example.test:9", "--secret token"] {
        super::assert_upstream_failed(&network.run(options, script).ok());
        assert_eq!(network.denied(), ["api.example.test:9", "missing.example.test"]);
    }
}

#[test]
fn many_names_under_one_wildcard_each_reach_their_own_host() {
    let network = Network::new();
    let script = "curl -sS 'http://host[1-300].example.test/' | grep -c ok";
    assert_eq!(network.run("--allow-host *.example.test:80", script).ok(), "300");
    assert_eq!(network.looked_up().len(), 300);
}
