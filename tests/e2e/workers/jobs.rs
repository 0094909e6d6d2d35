//! Jobs that an agent program finishes.

use habitat_tests::{assert_has, assert_lacks, wait_until};
use nix::sys::signal::SIGKILL;
use serde_json::{Value, json};

use super::{SECRET, WorkerFixture, commands, prompt, shell, with_programs};
use crate::jobs::{ends, show};

with_programs!([claude, codex]:
    it_writes_a_file_and_a_message_continues_its_conversation,
    bypass_opens_no_way_out_of_the_jail_and_secrets_stay_masked,
    a_tool_call_that_a_crash_cut_off_is_unknown,
);

fn write(fixture: &WorkerFixture, program: &str, name: &str) -> Value {
    match program {
        "claude" => {
            let arguments = json!({ "file_path": fixture.workspace.join(name), "content": "written\n" });
            json!({ "name": "Write", "arguments": arguments })
        }
        _ => shell(program, &format!("echo written > {name}")),
    }
}

fn it_writes_a_file_and_a_message_continues_its_conversation(program: &str) {
    let fixture = WorkerFixture::new(program);
    let id = fixture.submit(&[], json!({ "name": "one", "calls": [write(&fixture, program, "first")] }));
    let job = ends(&fixture, id, "succeeded");
    assert_eq!(fixture.read("first"), "written\n");
    assert_eq!((&job["worker"], &job["result"]["answer"]), (&json!(program), &json!("heard one.")));
    let calls = fixture.record(&job)["tool_calls"].take();
    assert_eq!((calls.as_array().unwrap().len(), &calls[0]["status"]), (1, &json!("succeeded")));
    assert_has(calls[0]["input"].to_string(), "written");
    assert!(!calls[0]["output"].is_null());
    assert_has(fixture.anima(&["job", "logs", "1"]).ok(), "heard one.");

    let message = prompt(json!({ "name": "two", "calls": [write(&fixture, program, "second")] }));
    for _ in 0..2 {
        fixture.anima(&["job", "message", "1", &message, "--key", "once"]).ok();
    }
    let later = ends(&fixture, id, "succeeded");
    assert_eq!(later["result"]["answer"], "heard one and two.");
    assert_eq!(later["conversation"], job["conversation"]);
    assert_eq!(
        (later["attempts"].as_array().unwrap().len(), fixture.read("second")),
        (2, "written\n".into())
    );

    let lists =
        [["job", "list", "--json"], ["audit", "list", "--json"]].map(|list| fixture.anima(&list).ok());
    let dump = String::from_utf8_lossy(&fixture.dump()).into_owned();
    assert_lacks(lists.concat() + &dump, "heard");
    // The audit's list has the prompt and the commands, as it has any call's command.
    for payload in ["script:", "written"] {
        assert_lacks(dump.clone() + &lists[0], payload);
    }
    assert!(!fixture.has(fixture.home.join(format!(".{program}"))));
    fixture.anima(&["audit", "verify"]).ok();
}

fn bypass_opens_no_way_out_of_the_jail_and_secrets_stay_masked(program: &str) {
    let fixture = WorkerFixture::new(program);
    fixture.add_secret("demo", SECRET);
    let (beside, login) = (fixture.top.join("bin/beside"), fixture.home.join(format!(".{program}/login")));
    fixture.write(&login, "the-owners-login");
    let lines = [
        "echo $DEMO ${#DEMO} | tee inside".to_owned(),
        format!("touch {}", beside.display()),
        format!("cat {}", login.display()),
    ];
    let script = json!({ "name": "one", "calls": lines.map(|command| shell(program, &command)) });
    let job =
        ends(&fixture, fixture.submit(&["--profile", "bypass", "--secret", "demo"], script), "succeeded");
    assert!(fixture.has("inside") && !fixture.has(beside));
    let record = fixture.record(&job);
    let statuses = record["tool_calls"].as_array().unwrap().iter().map(|call| &call["status"]);
    assert_eq!(Vec::from_iter(statuses), ["succeeded", "failed", "failed"], "{record:#}");
    assert_has(record["tool_calls"][0]["output"].to_string(), "*** 18");
    assert_has(record["tool_calls"][1]["output"].to_string(), "Read-only file system");
    let own_records = commands(&fixture);
    assert_eq!(Vec::from_iter(own_records.iter().map(|record| &record["principal"])), ["worker"; 3]);
    for hidden in [SECRET, "the-owners-login"] {
        assert_lacks(format!("{job} {record}"), hidden);
    }
}

#[test]
fn without_bypass_claude_is_denied_what_it_would_ask_about() {
    let fixture = WorkerFixture::new("claude");
    let script = json!({ "name": "one", "calls": [shell("claude", "perl -e 'mkdir q(made)'")] });
    let job = ends(&fixture, fixture.submit(&[], script.clone()), "succeeded");
    assert!(job["tool_calls"][0]["status"] == "failed" && !fixture.has("made"));
    ends(&fixture, fixture.submit(&["--profile", "bypass"], script), "succeeded");
    assert!(fixture.has("made"));
}

fn a_tool_call_that_a_crash_cut_off_is_unknown(program: &str) {
    let fixture = WorkerFixture::new(program);
    let script = json!({ "name": "one", "calls": [shell(program, "touch begun; tail -f /dev/null")] });
    let id = fixture.submit(&["--profile", "bypass"], script);
    wait_until("the call", || {
        fixture.has("begun") && show(&fixture, id)["tool_calls"][0]["status"] == "running"
    });
    fixture.process("warden").signal(SIGKILL);
    wait_until("the next warden", || fixture.anima(&["job", "list"]).stdout.contains("interrupted"));
    let call = fixture.record(&show(&fixture, id))["tool_calls"][0].take();
    assert_eq!((&call["status"], &call["output"]), (&json!("unknown"), &Value::Null));
    assert_has(call["input"].to_string(), "touch begun");
}
