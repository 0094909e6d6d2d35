//! Why a worker does not work.

use habitat_tests::{Owner, assert_has};
use serde_json::{Value, json};

use super::{WorkerFixture, shell, with_programs};
use crate::jobs::ends;

with_programs!([claude, codex]: each_cause_has_its_own_state, what_would_change_who_pays_is_refused_by_name);

#[track_caller]
fn fails_for(owner: &Owner, id: i64, failure: Value, advice: &str) {
    let job = ends(owner, id, "failed");
    assert_eq!(job["attempts"][0]["failure"], failure, "{job:#}");
    assert_has(job["result"]["error"].as_str().unwrap(), advice);
}

fn each_cause_has_its_own_state(program: &str) {
    let fixture = WorkerFixture::new(program);
    let id = fixture.submit(&["--profile", "provider"], json!({}));
    fails_for(&fixture, id, json!("logged_out"), &format!("anima agent {program}"));

    let kind = if program == "claude" { "rate_limit_error" } else { "usage_limit_reached" };
    let refusal = json!({
        "status": 429,
        "headers": { "x-should-retry": "false" },
        "error": { "type": kind, "message": "No more until Monday" },
    });
    fails_for(
        &fixture,
        fixture.submit(&[], json!({ "refusal": refusal })),
        json!("quota"),
        "used up its quota",
    );

    let calls = vec![shell(program, "echo >> turns; sleep 0.1"); 20];
    let id = fixture.submit(&["--profile", "short"], json!({ "calls": calls }));
    fails_for(&fixture, id, json!("max_turns"), "MaxTurnsExceeded");
    assert!((2..20).contains(&fixture.read("turns").len()));

    std::fs::remove_file(fixture.top.join("npm/bin").join(program)).unwrap();
    fails_for(&fixture, fixture.submit(&[], json!({})), json!("missing_program"), "install it");
    assert_has(fixture.anima(&["job", "wait", "4"]).stdout, "failed (missing_program)");
}

fn what_would_change_who_pays_is_refused_by_name(program: &str) {
    let (variable, file, harmless, costly, key) = match program {
        "claude" => (
            "ANTHROPIC_API_KEY",
            ".claude/settings.json",
            r#"{"env": {"COLOR": "1"}}"#,
            r#"{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}"#,
            "env.ANTHROPIC_BASE_URL",
        ),
        _ => {
            ("OPENAI_API_KEY", ".codex/config.toml", "model = 'a'", "model_provider = 'a'", "model_provider")
        }
    };
    let fixture = WorkerFixture::new(program);
    fixture.add_secret("key", "fake-api-key-1");
    assert_has(fixture.anima(&["agent", "--env", &format!("{variable}=a"), program]).fails(125), variable);

    fixture.write(file, costly);
    fails_for(&fixture, fixture.submit(&[], json!({})), Value::Null, key);
    assert_has(fixture.anima(&["agent", program, "--", "--version"]).fails(125), key);
    fixture.write(file, harmless);
    // An item goes only to the commands, so it may have any name.
    let script = json!({ "name": "one", "calls": [shell(program, &format!("echo ${variable} > given"))] });
    ends(
        &fixture,
        fixture.submit(&["--profile", "bypass", "--secret", &format!("{variable}=key")], script),
        "succeeded",
    );
    assert_eq!(fixture.read("given"), "fake-api-key-1\n");
}

#[test]
fn the_profile_chooses_the_worker_and_no_rule_has_its_providers_requests_read() {
    let owner = Owner::new();
    owner.write(
        owner.habitat.join("profiles.yaml"),
        "profiles: {default: {}, agent: {worker: claude},
  read: {worker: claude, network: {allow: [{host: api.anthropic.com, methods: [POST]}]}}}",
    );
    let http = owner.http(&["--profile", "default", "--profile", "agent"]);
    let refusal = |request: Value, status| http.post("jobs/submit", request).fails(status);
    assert_has(refusal(json!({ "profile": "agent", "command": "true" }), 400), "takes a `prompt`");
    assert_has(refusal(json!({ "profile": "agent", "prompt": " " }), 400), "the prompt is empty");
    assert_has(refusal(json!({ "profile": "agent", "prompt": "a".repeat(129 << 10) }), 400), "128 KiB");

    assert_has(
        owner.anima(&["job", "submit", "--profile", "read", "--prompt", "go"]).fails(1),
        "its login too",
    );

    let id = http.post("jobs/submit", json!({ "profile": "default", "command": "true" })).ok()["id"].take();
    assert_has(
        http.post("jobs/message", json!({ "id": id, "message": "more" })).fails(409),
        "takes no message",
    );
}

#[test]
fn any_switch_of_claudes_provider_is_refused() {
    let fixture = WorkerFixture::new("claude");
    let settings =
        |name: &str| fixture.write(".claude/settings.json", json!({ "env": { name: "1" } }).to_string());
    for provider in ["ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY", "BEDROCK", "ONE_YET_TO_COME"] {
        let name = format!("CLAUDE_CODE_USE_{provider}");
        let submitted = fixture.anima(&["agent", "--env", &format!("{name}=1"), "claude"]);
        assert_has(submitted.fails(125), &format!("{name} would change who pays"));
        settings(&name);
        assert_has(fixture.anima(&["agent", "claude", "--", "--version"]).fails(125), &name);
    }
    settings("CLAUDE_CODE_USE_NATIVE_FILE_SEARCH");
    ends(&fixture, fixture.submit(&[], json!({ "name": "one" })), "succeeded");
}
