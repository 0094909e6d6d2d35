//! Calls that share a network namespace with a conversation's background process.

use habitat_tests::network::Network;
use habitat_tests::{Http, wait_for, wait_until};
use serde_json::{Value, json};

use super::scripts::PRIVATE;

/// A background shell that runs each line that it is given.
struct Shell<'a> {
    network: &'a Network,
    http: &'a Http,
    id: Value,
}

impl<'a> Shell<'a> {
    fn start(network: &'a Network, http: &'a Http, secrets: Value) -> Self {
        let arguments = json!({ "command": "bash", "background": true, "secrets": secrets });
        Self { network, http, id: http.call("terminal_run", arguments)["result"]["process_id"].clone() }
    }

    fn run(&self, script: &str) -> String {
        let input = format!("({script}) > partial 2>&1; mv partial answer\n");
        self.http
            .text("terminal_process", json!({ "action": "write", "process_id": self.id, "input": input }));
        let path = self.network.workspace.join("answer");
        let answer = wait_for("the answer", || std::fs::read_to_string(&path).ok());
        std::fs::remove_file(path).unwrap();
        answer
    }

    fn kill(self) {
        self.http.call("terminal_process", json!({ "action": "kill", "process_id": self.id }));
    }
}

fn fetch() -> String {
    format!("curl -sS -u ada:$TOKEN {PRIVATE} https://other.example.test/")
}

fn with_item() -> (Network, Http) {
    let network = Network::new();
    network.add_item("token", "--host api.example.test");
    network.set_rules("{allow: [other.example.test], host_ports: [8080]}");
    let http = network.http(&[]);
    (network, http)
}

fn with_secret(http: &Http, script: &str) -> Value {
    http.call("terminal_run", json!({ "command": script, "shell": true, "secrets": [{ "id": "token" }] }))
}

#[test]
fn a_background_process_and_the_calls_that_join_it_each_keep_their_network() {
    let (network, http) = with_item();
    let script = format!("{} http://localhost:8080/", fetch());
    let first = Shell::start(&network, &http, json!([{ "id": "token" }]));
    for _ in 0..2 {
        assert_eq!(first.run(&script), "welcome\nok\nok\n");
        assert_eq!(with_secret(&http, &script)["text"], "welcome\nok\nok\n");
    }
    let second = Shell::start(&network, &http, json!([{ "id": "token" }]));
    assert_eq!(second.run(&script), "welcome\nok\nok\n");
    first.kill();
    assert_eq!(second.run(&fetch()), "welcome\nok\n");
    wait_until("the host port to pass on", || second.run("curl -s http://localhost:8080/") == "ok\n");
    assert_eq!(second.run(&script), "welcome\nok\nok\n");
    assert_eq!(with_secret(&http, &script)["text"], "welcome\nok\nok\n");
}

#[test]
fn the_hosts_of_a_call_that_joined_close_when_it_ends() {
    let (network, http) = with_item();
    let shell = Shell::start(&network, &http, json!([]));
    let script = format!(
        "{}; echo $TOKEN > placeholder; getent ahostsv4 api.example.test | sed -n '1s/ .*//p' > address",
        fetch()
    );
    assert_eq!(with_secret(&http, &script)["text"], "welcome\nok\n");
    let late = format!(
        ". clients/functions.sh; resolves api.example.test
        status -k -u ada:$(cat placeholder) --resolve api.example.test:443:$(cat address) {PRIVATE}"
    );
    assert_eq!(shell.run(&late), "no\n000\n");
}

#[test]
fn a_denial_goes_to_the_call_that_caused_it() {
    let (network, http) = with_item();
    let shell = Shell::start(&network, &http, json!([]));
    shell.run("curl https://first.example.test/");
    let denials = &http.shell("curl https://second.example.test/")["result"]["denials"];
    assert_eq!(
        Vec::from_iter(denials.as_array().unwrap().iter().map(|denial| &denial["target"])),
        ["second.example.test"]
    );
}
