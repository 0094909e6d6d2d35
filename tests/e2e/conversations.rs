//! Conversations and their background processes.

use habitat_tests::{Http, Owner, assert_has, is_alive, wait_for, wait_until};
use serde_json::{Value, json};

const SERVER: &str = "python3 -u -m http.server 8123 --bind 127.0.0.1";
const CURL: &str = "curl -sS http://127.0.0.1:8123/page";

struct Conversation<'a> {
    http: &'a Http,
    id: Value,
}

impl<'a> Conversation<'a> {
    fn new(http: &'a Http) -> Self {
        Self { http, id: http.post("conversations/create", json!({})).ok()["conversation_id"].clone() }
    }

    fn try_call(&self, tool: &str, arguments: Value) -> habitat_tests::Response {
        self.http
            .post("tools/call", json!({ "name": tool, "arguments": arguments, "conversation_id": self.id }))
    }

    fn shell(&self, command: &str) -> Value {
        self.try_call("terminal_run", json!({ "command": command, "shell": true })).ok()
    }

    fn start(&self, command: &str) -> Value {
        self.try_call("terminal_run", json!({ "command": command, "background": true })).ok()["result"]["process_id"].clone()
    }

    fn serve(&self) {
        self.start(SERVER);
        wait_until("the server", || self.shell(CURL)["text"] == "pong");
    }
}

fn has_no_tmp(owner: &Owner) -> bool {
    std::fs::read_dir(owner.habitat.join("homes/tmp")).unwrap().next().is_none()
}

#[test]
fn a_background_server_answers_the_next_call_alone_and_is_gone_when_its_conversation_closes() {
    let owner = Owner::new();
    owner.write("page", "pong");
    let http = owner.http(&[]);
    let ours = Conversation::new(&http);
    ours.serve();
    ours.shell("echo shared > /tmp/note");
    assert_eq!(ours.shell("cat /tmp/note; pgrep -c python")["result"]["stdout"], "shared\n0\n");
    assert_eq!(ours.try_call("file_read", json!({ "path": "/tmp/note" })).ok()["text"], "1|shared\n");
    let other = Conversation::new(&http);
    assert_eq!(other.shell(&format!("{CURL} || cat /tmp/note"))["result"]["stdout"], "");
    other.serve();
    let other_token = owner.http(&[]);
    Conversation { http: &other_token, id: ours.id.clone() }
        .try_call("terminal_run", json!({ "command": "true" }))
        .fails(404);

    let servers: Vec<_> =
        owner.processes().into_iter().filter(|process| process.title == "python3").collect();
    assert_eq!(servers.len(), 2);
    for conversation in [&ours, &other] {
        http.post("conversations/close", json!({ "conversation_id": conversation.id })).ok();
    }
    assert!(servers.iter().all(|server| !is_alive(server.pid)) && has_no_tmp(&owner));
    assert_has(ours.try_call("terminal_run", json!({ "command": "true" })).fails(404), "no conversation");
}

#[test]
fn a_conversation_idles_out_with_its_processes() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let conversation = Conversation::new(&http);
    conversation.start("sleep 1000");
    let sleeper = owner.process("sleep");
    owner.set_limits("idle_seconds: 1");
    // A call that outlasts the idle timeout does not count as idle time.
    assert_eq!(conversation.shell("sleep 2; echo awake")["text"], "awake\n");
    wait_until("the process and /tmp to go", || !is_alive(sleeper.pid) && has_no_tmp(&owner));
    conversation.try_call("terminal_run", json!({ "command": "true" })).fails(404);
}

#[test]
fn a_token_that_names_no_conversation_has_one_until_it_is_revoked() {
    let owner = Owner::new();
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    http.shell("echo kept > /tmp/note");
    assert_eq!(http.shell("cat /tmp/note")["text"], "kept\n");
    assert_eq!(other.shell("cat /tmp/note")["is_error"], true);
    let id = &http.call("terminal_run", json!({ "command": "sleep 1000", "background": true }))["call_id"];
    assert_has(
        other.error("terminal_process", json!({ "action": "kill", "process_id": id })),
        "has no process",
    );
    let sleeper = owner.process("sleep");
    owner.anima(&["token", "revoke", "1"]).ok();
    assert!(!is_alive(sleeper.pid));
}

#[test]
fn a_background_process_is_written_to_polled_waited_for_listed_and_killed() {
    let owner = Owner::new();
    owner.add_secret("demo", "a-secret-value");
    let http = owner.http(&[]);
    let manage = |action: &str, id: &Value, mut more: Value| {
        (more["action"], more["process_id"]) = (json!(action), id.clone());
        http.call("terminal_process", more)
    };
    let arguments = json!({ "command": "cat; echo $DEMO; exit 4", "shell": true, "background": true, "secrets": [{ "id": "demo" }] });
    let cat = &http.call("terminal_run", arguments)["result"]["process_id"];
    let first = manage("write", cat, json!({ "input": "one\n" }))["result"]["stdout"].clone();
    let echoed = if first != "" {
        first
    } else {
        wait_for("the echo", || {
            Some(manage("poll", cat, json!({}))["result"]["stdout"].clone()).filter(|text| text != "")
        })
    };
    assert_eq!(echoed, "one\n");
    assert_eq!(manage("wait", cat, json!({ "timeout": 0.1 }))["result"]["status"], "running");
    manage("write", cat, json!({ "input": "a-secret-value\n", "eof": true }));
    assert_eq!(manage("wait", cat, json!({ "timeout": 60 }))["result"]["exit_code"], 4);
    assert_eq!(manage("log", cat, json!({}))["text"], "one\n***\n***\n");
    assert_has(manage("write", cat, json!({ "input": "late" }))["text"].as_str().unwrap(), "it has ended");
    assert_eq!(http.get(&format!("audit/get/{cat}")).ok()["stdin"], "one\n***\n");

    let stubborn =
        json!({ "command": "trap '' TERM; touch ready; sleep 1000", "shell": true, "background": true });
    let stubborn = &http.call("terminal_run", stubborn)["result"]["process_id"];
    wait_until("the trap", || owner.has("ready"));
    let listed = &http.call("terminal_process", json!({ "action": "list" }))["result"]["processes"];
    assert_eq!((&listed[0]["status"], &listed[1]["status"]), (&json!("failed"), &json!("running")));
    assert_eq!(manage("kill", stubborn, json!({}))["result"]["signal"], "SIGKILL");
}

#[test]
fn an_interactive_program_is_driven_on_a_terminal() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let id = &http.call("terminal_run", json!({ "command": "python3 -q", "pty": true, "background": true }))
        ["call_id"];
    let shows = |text: &str| {
        wait_until(text, || {
            http.text("terminal_process", json!({ "action": "log", "process_id": id })).contains(text)
        })
    };
    let write = |input: &str| {
        http.call("terminal_process", json!({ "action": "write", "process_id": id, "input": input }))
    };
    shows(">>>");
    write("import time; print(6 * 7); time.sleep(1000)\n");
    shows("42");
    write("\u{3}");
    shows("KeyboardInterrupt");
}

#[test]
fn a_conversation_may_have_sixteen_background_processes() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let conversation = Conversation::new(&http);
    let ids: Vec<_> = (0..16).map(|_| conversation.start("sleep 1000")).collect();
    let one_more =
        || conversation.try_call("terminal_run", json!({ "command": "sleep 1000", "background": true }));
    assert_has(one_more().fails(429), "16 background processes");
    assert_eq!(conversation.shell("echo fine")["text"], "fine\n");
    conversation.try_call("terminal_process", json!({ "action": "kill", "process_id": ids[0] })).ok();
    one_more().ok();
}
