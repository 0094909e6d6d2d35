//! Wrong input gets a message that names the cause.

use habitat_api::limits::REQUEST_BODY_BYTES;
use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use super::raw::{self, Request};

const TRUE: &str = r#"{"name": "terminal_run", "arguments": {"command": "true"}}"#;

#[test]
fn a_wrong_body_is_explained_and_not_logged() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let call = |body: &str| Request::new(&http, "POST /rpc/v1/tools/call").body(body).send();
    let deep = format!(r#"{{"name": "canary", "arguments": {}{}}}"#, "[".repeat(64), "]".repeat(64));
    for (body, status, code, cause) in [
        ("{\n  \"canary\": ,\n}", 400, "invalid_json", "line 2 column 13"),
        (&deep, 400, "invalid_json", "depth limit of 64"),
        ("[]", 400, "invalid_request", "JSON object"),
        ("", 400, "invalid_request", "missing field `name`"),
        (&TRUE.replace("arguments", "canary"), 400, "invalid_request", "unknown field `canary`"),
        (&TRUE.replace("command", "canary"), 400, "invalid_arguments", "unknown field `canary`"),
        (&TRUE.replace("terminal_run", "canary"), 404, "unknown_tool", "canary"),
    ] {
        assert_has(call(body).fails(status, code), cause);
    }
    assert_eq!(call(TRUE).ok()["is_error"], false);
    assert_lacks(owner.log(), "canary");
}

#[test]
fn a_wrong_url_is_explained() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let send = |line| Request::new(&http, line).send();
    for (line, cause) in [
        ("GET /rpc/v1/audit/list?limit=many", "limit"),
        ("GET /rpc/v1/audit/list?size=1", "unknown field `size`"),
        ("GET /rpc/v1/audit/get/first", "id"),
        ("GET /rpc/v1/audit/get/1?id=2", "duplicate field `id`"),
        ("GET /rpc/v1/audit/get/%ff", "UTF-8"),
        ("POST /rpc/v1/conversations/create?profile=a", "no query"),
    ] {
        assert_has(send(line).fails(400, "invalid_request"), cause);
    }
    send("GET /rpc/v1/audit/list?limit=1").ok();
    send("POST /rpc/v1/conversations/create").ok();
    assert_has(send("GET /rpc/v1/audit").fails(404, "not_found"), "openapi.json");
    let answer = send("GET /rpc/v1/tools/call");
    assert_has(answer.fails(405, "method_not_allowed"), "POST");
    assert_eq!(answer.header("allow"), Some("POST"));
}

#[test]
fn a_body_may_fill_the_limit_and_no_more() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let call = Request::new(&http, "POST /rpc/v1/tools/call");
    let full = TRUE.to_owned() + &" ".repeat(REQUEST_BODY_BYTES - TRUE.len());
    let over = format!("{full} ");
    call.clone().body(full.as_str()).send().ok();
    call.clone().chunked(&full).send().ok();
    for request in [call, raw::mcp_initialize(&http)] {
        assert_has(request.clone().body(over.as_str()).send().fails(413, "too_large"), "limit of 16 MiB");
        assert_has(request.chunked(&over).send().fails(413, "too_large"), "limit of 16 MiB");
    }
}

/// Neither body is ever finished, so an answer shows that the gateway did not wait to collect it.
#[test]
fn a_large_body_is_not_buffered_without_a_valid_token() {
    let owner = Owner::new();
    let call = Request::new(&owner.http(&[]), "POST /rpc/v1/tools/call").bearer("fa_at_wrong");
    call.clone().with("content-length", "1000000").send().fails(401, "unauthorized");
    let endless = call.body(format!("ffffff\r\n{}", " ".repeat(100_000))).without("content-length");
    endless.with("transfer-encoding", "chunked").send().fails(401, "unauthorized");
}

#[test]
fn curl_needs_no_content_type() {
    let mut owner = Owner::new();
    let http = owner.http(&[]);
    owner.set_env("TOKEN", http.token);
    let curl = format!(
        r#"curl -fsS {}/rpc/v1/tools/call -H @- -d '{TRUE}' <<< "Authorization: Bearer $TOKEN""#,
        http.url
    );
    assert_eq!(owner.shell(&curl).json()["result"]["exit_code"], json!(0));
}
