//! The fixed limits, each met exactly and passed by one, while no process of the service may take over 256 MiB.

use std::net::TcpStream;

use habitat_protocol::limits::*;
use habitat_tests::{Http, Owner, assert_has, wait_for, wait_until};
use serde_json::{Value, json};

use crate::http::raw::{Answer, Request};

const CAP: &str = "ulimit -d 262144";

/// It fails if a process has died of the cap.
struct Capped(Owner, Http);

impl Capped {
    fn new() -> Self {
        let owner = Owner::new();
        owner.shell(&format!("{CAP}; anima service start --port 0")).ok();
        let http = owner.http(&[]);
        Self(owner, http)
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        let log = self.0.log();
        assert!(std::thread::panicking() || !log.contains("SIGABRT") && !log.contains("allocation"), "{log}");
    }
}

fn padded(start: &str, bytes: usize) -> String {
    start.to_owned() + &"x".repeat(bytes - start.len())
}

#[test]
fn a_body_and_its_depth() {
    let Capped(owner, http) = &Capped::new();
    let call = |name: &str, arguments: Value| json!({ "name": name, "arguments": arguments }).to_string();
    let send = |body: String| Request::new(http, "POST /rpc/v1/tools/call").body(body).send();
    let room = REQUEST_BODY_BYTES - call("file_write", json!({ "path": "f", "content": "" })).len();
    let write = |bytes| send(call("file_write", json!({ "path": "f", "content": padded("", bytes) })));
    assert_eq!(write(room).ok()["is_error"], false);
    assert_has(write(room + 1).fails(413, "too_large"), "16 MiB");
    assert_eq!(owner.read("f").len(), room);

    let nested = |depth| send(call("file_read", (1..depth).fold(json!(0), |inner, _| json!({ "a": inner }))));
    assert_has(nested(JSON_DEPTH).fails(400, "invalid_arguments"), "unknown field `a`");
    assert_has(nested(JSON_DEPTH + 1).fails(400, "invalid_json"), "depth limit of 64");
}

#[test]
fn a_command_and_its_time() {
    let Capped(_, http) = &Capped::new();
    for shell in [false, true] {
        let command = |bytes| json!({ "command": padded("true ", bytes), "shell": shell });
        http.text("terminal_run", command(COMMAND_BYTES));
        assert_has(http.try_call("terminal_run", command(COMMAND_BYTES + 1)).fails(400), "128 KiB");
    }
    let within = |seconds| http.try_call("terminal_run", json!({ "command": "true", "timeout": seconds }));
    assert_eq!(within(TOOL_TIMEOUT_SECONDS).ok()["is_error"], false);
    assert_has(within(TOOL_TIMEOUT_SECONDS + 1).fails(400), "600 s");
}

#[test]
fn secrets_by_size_and_number() {
    let Capped(owner, http) = &Capped::new();
    let largest = String::from_iter((0..SECRET_BYTES / 8).map(|number| format!("{number:7x}.")));
    assert_has(
        owner.anima_with_input(&["vault", "add", "over"], format!("{largest}x")).fails(1),
        "65536 bytes",
    );
    let (large, small) = (owner.add_secret("large", &largest), owner.add_secret("small", "a-small-value"));
    let with = |count: usize| {
        let one = |n| json!({ "id": if n == 0 { large } else { small }, "env_name": format!("S{n}") });
        let (command, secrets) = (r#"echo "$S0" ${#S0} $S63"#, Vec::from_iter((0..count).map(one)));
        http.try_call("terminal_run", json!({ "command": command, "shell": true, "secrets": secrets }))
    };
    assert_eq!(with(SECRETS_PER_CALL).ok()["text"], format!("*** {SECRET_BYTES} ***\n"));
    assert_has(with(SECRETS_PER_CALL + 1).fails(400), "64 secrets");
}

#[test]
fn output_that_is_returned() {
    let Capped(_, http) = &Capped::new();
    let print = |bytes: usize| http.shell(&format!("yes | head -c {bytes}"))["result"].take();
    assert_eq!(print(OUTPUT_RETURNED_CHARS)["stdout"], "y\n".repeat(OUTPUT_RETURNED_CHARS / 2));
    assert_has(print(OUTPUT_RETURNED_CHARS + 1)["stdout"].as_str().unwrap(), "characters dropped");
}

#[test]
#[ignore = "writes 128 MiB to the audit"]
fn output_that_is_kept() {
    let Capped(_, http) = &Capped::new();
    let print = |bytes: usize| http.shell(&format!("yes | head -c {bytes}"))["result"].take();
    assert_eq!(print(OUTPUT_KEPT_BYTES)["denials"], json!([]));
    assert_has(print(OUTPUT_KEPT_BYTES + 1)["denials"].to_string(), "64 MiB");
}

#[test]
fn calls_that_run_and_wait() {
    habitat_protocol::boot::allow_most_descriptors().unwrap();
    let Capped(owner, http) = &Capped::new();
    owner.write(
        owner.habitat.join("profiles.yaml"),
        "profiles: {default: {limits: {calls_per_minute: 60000}}}",
    );
    let call = json!({ "name": "terminal_run", "arguments": { "command": "sleep 600", "timeout": 600 } });
    let request = Request::new(http, "POST /rpc/v1/tools/call").body(call.to_string());
    let mut open = Vec::from_iter((0..=CALLS_AT_ONCE + CALLS_WAITING).map(|_| request.start()));
    open.iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let is_answered = |socket: &TcpStream| socket.peek(&mut [0]).is_ok();
    let refused = open.swap_remove(wait_for("a refusal", || open.iter().position(is_answered)));
    refused.set_nonblocking(false).unwrap();
    assert_has(
        Answer::read(refused).fails(429, "too_many_calls"),
        "64 calls are running and 1024 are waiting",
    );
    let sleeping = || owner.processes().iter().filter(|process| process.title == "sleep").count();
    wait_until("all places to fill", || sleeping() == CALLS_AT_ONCE);
    assert!(!open.iter().any(is_answered));
    // The last first, so that none that waits gets to start.
    open.into_iter().rev().for_each(drop);
    assert_eq!(http.shell("echo still here")["text"], "still here\n");
}

#[test]
fn a_file_to_import() {
    let Capped(owner, _) = &Capped::new();
    let import = |bytes| {
        owner.write("a.env", padded("API_KEY=a-small-value\n# ", bytes));
        owner.shell(&format!("{CAP}; anima vault import a.env --library agent"))
    };
    assert_has(import(IMPORT_BYTES + 1).fails(1), "64 MiB");
    assert_has(import(IMPORT_BYTES).ok(), "added 1");
}
