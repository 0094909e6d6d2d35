//! `network.otherwise: ask`.

use habitat_tests::assert_has;
use habitat_tests::network::Network;
use serde_json::json;

use super::terminal::Running;
use super::*;

fn asking_network() -> (Network, Http) {
    let network = Network::new();
    network.set_rules("{otherwise: ask, allow: [known.example.test]}");
    let http = network.http(&[]);
    (network, http)
}

fn script(script: &str) -> Value {
    json!({ "command": script, "shell": true })
}

fn fetch(host: &str) -> Value {
    script(&format!("curl -sS https://{host}/"))
}

#[test]
fn a_connection_waits_for_the_answer_and_nothing_leaves_before_it() {
    let (network, http) = asking_network();
    network.add_secret("key", VALUE);
    let twice = with_item("curl -sS https://a.example.test/; curl -sS https://a.example.test/", "key");
    let call = Waiting::run(&network, &http, twice.clone());
    let shown = network.anima(&["approvals"]).ok();
    for part in
        ["asks to connect to a.example.test", "a.example.test:443", "it has:    \"key\"", "private home"]
    {
        assert_has(&shown, part);
    }
    let denied = call.answer(&network, "deny", &[]);
    assert_eq!(denied["result"]["denials"][0]["reason"], "the owner has denied this host");
    assert_eq!((network.received(), network.approvals()), (String::new(), Vec::new()));

    assert_eq!(text(&Waiting::run(&network, &http, twice.clone()).answer(&network, "allow", &[])), "ok\nok");
    Waiting::run(&network, &http, twice).give_up();
    assert_eq!(http.text("terminal_run", fetch("known.example.test")), "ok");
    network.set_rules("{otherwise: deny}");
    assert_has(http.error("terminal_run", fetch("b.example.test")), "`anima allow b.example.test`");
    assert_eq!(network.approvals().len(), 1);
}

#[test]
fn a_span_and_always_cover_that_host_and_port_alone() {
    let (network, http) = asking_network();
    Waiting::run(&network, &http, fetch("a.example.test")).answer(&network, "allow", &["--for", "15m"]);
    assert_eq!(http.text("terminal_run", fetch("a.example.test/other/..")), "ok");
    Waiting::run(&network, &http, script("curl -sS http://a.example.test/")).give_up();
    Waiting::run(&network, &http, fetch("b.a.example.test")).give_up();

    let other = network.http(&[]);
    assert_eq!(
        text(&Waiting::run(&network, &other, fetch("a.example.test")).answer(
            &network,
            "allow",
            &["--always"]
        )),
        "ok"
    );
    assert_eq!(network.anima(&["allow", "--list", "--json"]).json(), json!([{ "host": "a.example.test" }]));
    assert_eq!(network.jailed("curl -sS https://a.example.test/").ok(), "ok");
    network.anima(&["allow", "--remove", "a.example.test"]).ok();
    let call = Waiting::run(&network, &other, fetch("a.example.test"));
    network.anima(&["allow", "*.example.test"]).ok();
    assert_eq!(text(&call.result()), "ok");
    assert_eq!(network.approvals().len(), 1);
}

#[test]
fn a_command_that_cannot_wait_is_told_the_id_and_works_the_next_time() {
    let (network, http) = asking_network();
    // The first gives up by itself. The second is refused at once, as on every port but 22, 80 and 443.
    let impatient = script("curl -sS https://a.example.test/ & until test -e asked; do sleep 0.05; done");
    let call = Waiting::run(&network, &http, impatient);
    network.write("asked", "");
    assert_has(text(&call.result()), "`anima approvals allow 1`; then repeat");

    let odd_port = script(
        "curl -sS https://a.example.test:8443/ || { until test -e filed; do sleep 0.05; done; false; }",
    );
    for flags in [&[][..], &["--for", "15m"]] {
        network.shell("rm -f filed").ok();
        let call = Waiting::run(&network, &http, odd_port.clone());
        let id = call.id.clone();
        network.write("filed", "");
        assert_has(text(&call.result()), &format!("`anima approvals allow {id}`"));
        network.anima(&[&["approvals", "allow", &id], flags].concat()).ok();
        assert_eq!(http.text("terminal_run", odd_port.clone()), "ok");
    }
    let at_once = http.error("terminal_run", fetch("b.example.test:8443"));
    assert_has(at_once, "`anima approvals allow 4`");
}

#[test]
fn a_background_process_and_the_owners_own_command_say_what_they_wait_for() {
    let (network, http) = asking_network();
    let id =
        http.call(
            "terminal_run",
            json!({ "command": "curl -sS https://a.example.test/", "background": true }),
        )["call_id"]
            .clone();
    let look = |action: &str| http.text("terminal_process", json!({ "action": action, "process_id": id }));
    wait_for("the hint", || look("poll").contains("`anima approvals allow 1`").then_some(()));
    assert_eq!(network.approvals()[0]["call_id"], id);
    network.anima(&["approvals", "allow", "1"]).ok();
    assert_eq!(look("wait"), "ok");

    let mut own = Running::on_a_pipe(&network, "anima run -- curl -sS https://a.example.test/");
    own.expect("a.example.test waits for your approval; in another terminal, run `anima approvals allow 2`");
    network.anima(&["approvals", "allow", "2"]).ok();
    own.expect("ok\n");
    assert_eq!(own.status(), Some(0));
}
