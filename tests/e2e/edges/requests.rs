//! What one request may hold, and what comes back.

use habitat_api::limits::*;
use habitat_tests::assert_has;
use serde_json::{Value, json};

use super::{Capped, padded};
use crate::http::raw::Request;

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
