//! Jobs that an agent program finishes.

use habitat_tests::{assert_has, assert_lacks, wait_until};
use nix::sys::signal::SIGKILL;
use serde_json::{Value, json};

use super::{Desk, SECRET, prompt, shell, with_both_programs};
use crate::jobs::{ends, show};

with_both_programs!(
    it_writes_a_file_and_a_message_continues_its_conversation,
    bypass_opens_no_way_out_of_the_jail_and_secrets_stay_masked,
    a_tool_call_that_a_crash_cut_off_is_unknown,
);

fn write(desk: &Desk, program: &str, name: &str) -> Value {
    match program {
        "claude" => {
            let arguments = json!({ "file_path": desk.workspace.join(name), "content": "written\n" });
            json!({ "name": "Write", "arguments": arguments })
        }
        _ => shell(program, &format!("echo written > {name}")),
    }
}

fn it_writes_a_file_and_a_message_continues_its_conversation(program: &str) {
    let desk = Desk::new(program);
    let id = desk.submit(&[], json!({ "name": "one", "calls": [write(&desk, program, "first")] }));
    let job = ends(&desk, id, "succeeded");
    assert_eq!(desk.read("first"), "written\n");
    assert_eq!((&job["worker"], &job["result"]["answer"]), (&json!(program), &json!("heard one.")));
    let calls = desk.record(&job)["tool_calls"].take();
    assert_eq!((calls.as_array().unwrap().len(), &calls[0]["status"]), (1, &json!("succeeded")));
    assert_has(calls[0]["input"].to_string(), "written");
    assert!(!calls[0]["output"].is_null());
    assert_has(desk.anima(&["job", "logs", "1"]).ok(), "heard one.");

    let message = prompt(json!({ "name": "two", "calls": [write(&desk, program, "second")] }));
    for _ in 0..2 {
        desk.anima(&["job", "message", "1", &message, "--key", "once"]).ok();
    }
    let later = ends(&desk, id, "succeeded");
    assert_eq!(later["result"]["answer"], "heard one and two.");
    assert_eq!(later["conversation"], job["conversation"]);
    assert_eq!((later["attempts"].as_array().unwrap().len(), desk.read("second")), (2, "written\n".into()));

    let lists = [["job", "list", "--json"], ["audit", "list", "--json"]].map(|list| desk.anima(&list).ok());
    let dump = String::from_utf8_lossy(&desk.dump()).into_owned();
    for payload in ["written", "heard"] {
        assert_lacks(lists.concat() + &dump, payload);
    }
    // The audit's list has the prompt, as it has any call's command.
    assert_lacks(dump + &lists[0], "script:");
    assert!(!desk.has(desk.home.join(format!(".{program}"))));
    desk.anima(&["audit", "verify"]).ok();
}

fn bypass_opens_no_way_out_of_the_jail_and_secrets_stay_masked(program: &str) {
    let desk = Desk::new(program);
    desk.add_secret("demo", SECRET);
    let (beside, login) = (desk.top.join("bin/beside"), desk.home.join(format!(".{program}/login")));
    desk.write(&login, "the-owners-login");
    let commands = [
        "echo $DEMO ${#DEMO} | tee inside".to_owned(),
        format!("touch {}", beside.display()),
        format!("cat {}", login.display()),
    ];
    let script = json!({ "name": "one", "calls": commands.map(|command| shell(program, &command)) });
    let job = ends(&desk, desk.submit(&["--profile", "bypass", "--secret", "demo"], script), "succeeded");
    assert!(desk.has("inside") && !desk.has(beside));
    let record = desk.record(&job);
    let statuses = record["tool_calls"].as_array().unwrap().iter().map(|call| &call["status"]);
    assert_eq!(Vec::from_iter(statuses), ["succeeded", "failed", "failed"], "{record:#}");
    assert_has(record["tool_calls"][0]["output"].to_string(), "*** 18");
    assert_has(record["tool_calls"][1]["output"].to_string(), "Read-only file system");
    for hidden in [SECRET, "the-owners-login"] {
        assert_lacks(format!("{job} {record}"), hidden);
    }
}

#[test]
fn without_bypass_claude_is_denied_what_it_would_ask_about() {
    let desk = Desk::new("claude");
    let script = json!({ "name": "one", "calls": [shell("claude", "perl -e 'mkdir q(made)'")] });
    let job = ends(&desk, desk.submit(&[], script.clone()), "succeeded");
    assert!(job["tool_calls"][0]["status"] == "failed" && !desk.has("made"));
    ends(&desk, desk.submit(&["--profile", "bypass"], script), "succeeded");
    assert!(desk.has("made"));
}

fn a_tool_call_that_a_crash_cut_off_is_unknown(program: &str) {
    let desk = Desk::new(program);
    let script = json!({ "name": "one", "calls": [shell(program, "touch begun; tail -f /dev/null")] });
    let id = desk.submit(&["--profile", "bypass"], script);
    wait_until("the call", || desk.has("begun") && show(&desk, id)["tool_calls"][0]["status"] == "running");
    desk.process("warden").signal(SIGKILL);
    wait_until("the next warden", || desk.anima(&["job", "list"]).stdout.contains("interrupted"));
    let call = desk.record(&show(&desk, id))["tool_calls"][0].take();
    assert_eq!((&call["status"], &call["output"]), (&json!("unknown"), &Value::Null));
    assert_has(call["input"].to_string(), "touch begun");
}
