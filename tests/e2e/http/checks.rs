//! The checks that every request passes, and their order.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use super::raw::{self, Request};

const UNKNOWN_TOKEN: &str = "fa_at_aaaaaaaaaaaa_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const TRUE: &str = r#"{"name": "terminal_run", "arguments": {"command": "true"}}"#;

type AddFault<'a> = &'a dyn Fn(Request) -> Request;

/// Adds one fault at a time to a valid request. Each new fault must be caught by an earlier check.
#[test]
fn the_first_check_to_fail_answers_on_every_kind_of_route() {
    let owner = Owner::new();
    let (http, reader) = (owner.http(&[]), owner.http(&["--scope", "read"]));
    let faults: [(AddFault, u16, &str); 8] = [
        (&|request| request.body("{"), 400, "invalid_json"),
        (&|request| request.with("content-length", "99999999"), 413, "too_large"),
        (&|request| request.bearer(&reader.token), 403, "scope_forbidden"),
        (&|request| request.bearer(UNKNOWN_TOKEN), 401, "unauthorized"),
        (&|request| request.without("authorization"), 401, "unauthorized"),
        (&|request| request.query(&format!("t={}", http.token)), 400, "token_in_query"),
        (&|request| request.with("origin", "https://page.example.test"), 403, "invalid_origin"),
        (&|request| request.with("host", "page.example.test"), 403, "invalid_host"),
    ];
    for (mut request, status, faults) in [
        (Request::new(&http, "POST /rpc/v1/tools/call").body(TRUE), 200, &faults[..]),
        (raw::mcp_initialize(&http), 200, &faults[..]),
        (Request::new(&http, "PUT /rpc/v1/tools/call"), 405, &faults[2..]),
        (Request::new(&http, "PUT /mcp"), 405, &faults[2..]),
        (Request::new(&http, "GET /rpc/v1/no/such"), 404, &faults[3..]),
        (Request::new(&http, "GET /rpc/v1/openapi.json"), 200, &faults[3..]),
        (Request::new(&http, "GET /rpc/v1/health/probe"), 200, &faults[5..]),
    ] {
        assert_eq!(request.send().status, status);
        for (add_fault, status, code) in faults {
            request = add_fault(request);
            assert_lacks(request.send().fails(*status, code), &http.token);
        }
    }
    assert_lacks(owner.log(), "fa_at_");
}

#[test]
fn a_bad_token_or_scope_comes_before_a_bad_body() {
    let owner = Owner::new();
    let (http, reader) = (owner.http(&[]), owner.http(&["--scope", "read"]));
    for (body, status) in [("{", 400), (r#"{"name": "none"}"#, 404), (TRUE, 200)] {
        let request = Request::new(&http, "POST /rpc/v1/tools/call").body(body);
        assert_eq!(request.send().status, status);
        request.clone().bearer(&reader.token).send().fails(403, "scope_forbidden");
        let answer = request.bearer(UNKNOWN_TOKEN).send();
        answer.fails(401, "unauthorized");
        assert_eq!(answer.header("www-authenticate"), Some("Bearer"));
    }
}

#[test]
fn settings_admit_a_host_and_an_origin() {
    let owner = Owner::new();
    let settings =
        "http:\n  allowed_hosts: [desk.example.test]\n  cors_origins: ['https://app.example.test']\n";
    owner.write(owner.habitat.join("config.yaml"), settings);
    let http = owner.http(&[]);
    for request in [Request::new(&http, "GET /rpc/v1/tools/list"), raw::mcp_initialize(&http)] {
        let with = |name, value| request.clone().with(name, value).send();
        assert_eq!(with("host", "desk.example.test:8080").status, 200);
        assert_eq!(with("host", "localhost").status, 200);
        assert_has(with("host", "localhost.example.test").fails(403, "invalid_host"), "http.allowed_hosts");
        request.clone().without("host").send().fails(403, "invalid_host");
        request.clone().also("host", "page.example.test").send().fails(403, "invalid_host");

        for origin in ["https://app.example.test", &http.url] {
            let answer = with("origin", origin);
            assert_eq!((answer.status, answer.header("access-control-allow-origin")), (200, Some(origin)));
        }
        let answer = with("origin", "null");
        assert_has(answer.fails(403, "invalid_origin"), "http.cors_origins");
        assert_eq!(answer.header("access-control-allow-origin"), None);
    }

    let preflight = Request::new(&http, "OPTIONS /rpc/v1/tools/call?token=x")
        .without("authorization")
        .with("access-control-request-method", "POST")
        .with("access-control-request-headers", "authorization");
    let answer = preflight.clone().with("origin", "https://app.example.test").send();
    assert_eq!((answer.status, answer.header("access-control-allow-headers")), (204, Some("authorization")));
    preflight.with("origin", "https://page.example.test").send().fails(403, "invalid_origin");
}

#[test]
fn the_rate_is_checked_last_and_for_each_token() {
    let owner = Owner::new();
    owner.set_limits("calls_per_minute: 1");
    let (http, other) = (owner.http(&[]), owner.http(&[]));
    let list = Request::new(&http, "GET /rpc/v1/tools/list");
    list.send().ok();
    let refusal = (0..100).map(|_| list.send()).find(|answer| answer.status != 200).unwrap();
    assert_has(refusal.fails(429, "rate_limited"), "calls_per_minute");
    assert!((1..=60).contains(&refusal.header("retry-after").unwrap().parse::<u32>().unwrap()));
    http.get("status/get").fails(403);
    other.get("tools/list").ok();
}

#[test]
fn the_probes_need_no_token_and_show_none() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let probe = Request::new(&http, "GET /rpc/v1/health/probe");
    let health = |authed| json!({ "status": "ok", "version": habitat_protocol::VERSION, "authed": authed });
    assert_eq!(probe.send().ok(), health(true));
    assert_eq!(probe.clone().bearer(UNKNOWN_TOKEN).send().ok(), health(false));
    assert_eq!(probe.without("authorization").send().ok(), health(false));

    let echo = Request::new(&http, "POST /rpc/v1/echo?a=1").with("x-via", "proxy").body("hello");
    let shown = echo.clone().with("x-key", &http.token).with("cookie", "a=b").send().ok();
    assert_eq!(
        json!([shown["query"], shown["body"], shown["headers"]["x-via"]]),
        json!(["a=1", "hello", ["proxy"]])
    );
    for name in ["authorization", "x-key", "cookie"] {
        assert_eq!(shown["headers"][name], json!(["***"]));
    }
    let anonymous = echo.without("authorization");
    anonymous.clone().body("x".repeat(64 << 10)).send().ok();
    assert_has(anonymous.chunked(&"x".repeat((64 << 10) + 1)).send().fails(413, "too_large"), "64 KiB");
}
