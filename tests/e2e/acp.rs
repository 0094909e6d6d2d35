//! An agent on the official TypeScript SDK as a job's worker. `peers/acp-agent.js` says what its steps are.

use habitat_tests::{Owner, assert_has, assert_lacks, wait_for};
use serde_json::{Value, json};

use crate::jobs::{ends, submit_script};
use crate::mcp::peers::readable_peers;

const KEY: &str = "fake-agent-key-6c20";

/// An owner with the agent `Demo`, and the profiles `default`, `ask`, `bypass`, `short` and `reading` for it.
fn with_an_agent(env: Value) -> Owner {
    let mut owner = Owner::new();
    owner.borrow_node();
    let peers = readable_peers(&owner);
    let profiles = format!(
        "profiles:
           default: {{worker: 'acp:Demo', read: [{peers:?}]}}
           ask: {{inherits: [default], permission_mode: ask}}
           bypass: {{inherits: [default], permission_mode: bypass}}
           short: {{inherits: [bypass], max_turns: 1}}
           reading: {{inherits: [bypass], denied_tools: [file_write]}}"
    );
    owner.write(owner.habitat.join("profiles.yaml"), profiles);
    owner.add_secret("key", KEY);
    set(&owner, json!({ "command": "node", "args": [peers.join("acp-agent.js")], "env": env }));
    owner
}

#[track_caller]
fn set(owner: &Owner, changes: Value) {
    owner
        .anima_with_input(&["config", "set", "acp_agents", "--merge"], json!({ "Demo": changes }).to_string())
        .ok();
}

/// The results of the agent's steps.
#[track_caller]
fn results(owner: &Owner, id: i64) -> Value {
    ends(owner, id, "succeeded")["result"]["answer"].as_str().unwrap().parse().unwrap()
}

/// The tool and the status of each of the job's calls.
fn calls(owner: &Owner, id: i64) -> Vec<String> {
    let records = owner.anima(&["audit", "list", "--job", &id.to_string(), "--json"]).json();
    let call = |one: &Value| Some(format!("{} {}", one["facts"]["tool"].as_str()?, one["status"].as_str()?));
    records.as_array().unwrap().iter().filter_map(call).collect()
}

#[test]
fn a_job_is_finished_with_one_permission_allowed_and_one_denied() {
    let owner = with_an_agent(json!({ "KEY": r#"vault("key")"#, "ACP_NEEDS_KEY": 1, "ACP_LINGERS": 1 }));
    let write = |name: &str| json!(["write", owner.workspace.join(name), "text"]);
    let id = submit_script(
        &owner,
        "ask",
        &json!([["ask", "Write a", write("a")], ["askOwn", "printf 'Write %s' $KEY", write("b")]]),
    );
    for (title, decision) in [("Write a", "allow"), ("Write ***", "deny")] {
        let request = wait_for("the request", || owner.approvals().into_iter().next());
        assert_eq!(
            (&request["kind"], &request["request"]["arguments"]["title"]),
            (&json!("permission"), &json!(title))
        );
        let number = request["id"].to_string();
        assert_has(
            owner.anima(&["approvals", "show", &number]).ok(),
            &format!("a job's agent asks for permission: \"{title}\""),
        );
        assert_has(owner.anima(&["approvals", "allow", &number, "--always"]).fails(1), "this one request");
        owner.anima(&["approvals", decision, &number]).ok();
    }
    assert_eq!(results(&owner, id), json!(["allow_once", "reject_once"]));
    assert_eq!((owner.read("a"), owner.has("b")), ("text".into(), false));
    assert_eq!(
        calls(&owner, id),
        ["acp:Demo succeeded", "permission succeeded", "file_write succeeded", "permission refused"]
    );
    let job = ends(&owner, id, "succeeded");
    assert_has(
        job["output"].as_str().unwrap(),
        "> edit Write ***\n! denied: Write ***: blocked: the owner has denied it\n",
    );
    assert_eq!([0, 1].map(|index| &job["tool_calls"][index]["status"]), ["succeeded", "failed"]);
    assert_lacks(owner.anima(&["audit", "export"]).ok(), KEY);

    owner.anima(&["job", "message", &id.to_string(), r#"[["prompts"]]"#]).ok();
    assert_eq!(ends(&owner, id, "succeeded")["output"], "[2]\n");

    let id = submit_script(&owner, "ask", &json!([["ask", "Write c", write("c")]]));
    wait_for("the request", || owner.approvals().into_iter().next());
    owner.anima(&["job", "cancel", &id.to_string()]).ok();
    assert_eq!((owner.approvals(), owner.has("c")), (vec![], false));
}

#[test]
fn the_other_modes_decide_alone_and_bypass_opens_neither_the_jail_nor_a_tool() {
    let owner = with_an_agent(json!({}));
    let (canary, note) = (owner.home.join("canary"), owner.workspace.join("note"));
    owner.write(&canary, "in the home");
    owner.write(&note, "in the workspace");
    let ask = json!(["ask", "Touch", ["own", "touch touched"]]);
    assert_eq!(results(&owner, submit_script(&owner, "default", &json!([ask]))), json!(["reject_once"]));
    assert!(!owner.has("touched"));

    let for_ever = json!(["ask", "Touch", ["own", "true"], ["allow_always"]]);
    let cat = |path| json!(["own", format!("cat {path:?}")]);
    let steps = json!([
        ask,
        for_ever,
        ["read", note],
        cat(&note),
        ["read", canary],
        cat(&canary),
        ["write", note, ""]
    ]);
    let came = results(&owner, submit_script(&owner, "reading", &steps));
    assert_eq!(
        came.as_array().unwrap()[..4],
        ["allow_once", "cancelled", "in the workspace", "in the workspace"]
    );
    assert_lacks(came.to_string(), "in the home");
    assert_eq!(came[4]["code"], -32002, "{came}");
    assert_has(came[5]["error"].as_str().unwrap(), "No such file");
    assert_eq!(came[6]["error"], "blocked: this caller may not use file_write");
    assert!(owner.has("touched"));

    let job =
        ends(&owner, submit_script(&owner, "short", &json!([ask, ask, ["own", "sleep 600"]])), "failed");
    assert_eq!(job["result"]["failure"], "max_turns");
}

#[test]
fn files_pass_unchanged_and_terminals_are_calls_that_end_with_the_job() {
    let owner = with_an_agent(json!({}));
    let (text, at) =
        (format!("\u{feff}{}last", "zwölf Wörter\r\n".repeat(20_000)), |name| owner.workspace.join(name));
    owner.write("big", &text);
    owner.write("latin", b"caf\xe9\n");
    owner.write("sub/long", "x".repeat(60_000));
    let script = "cat; ls; echo \"$1 $V\"; echo note > /tmp/note; exit 4";
    let steps = json!([
        ["copy", at("big"), at("copy")],
        ["read", at("big"), { "line": 20_000, "limit": 1 }],
        ["read", at("latin")],
        ["read", at("sub/long")],
        ["run", { "command": "sh", "args": ["-c", script, "sh", "a 'b'"], "env": [{ "name": "V", "value": "$c" }], "cwd": at("sub") }],
        ["own", "cat /tmp/note"],
        ["run", { "command": "cat big", "outputByteLimit": 11 }],
        ["run", { "command": "sleep 600" }, true],
        ["run", { "command": "true", "cwd": "/" }],
        ["leave", "sleep 600"],
    ]);
    let id = submit_script(&owner, "default", &steps);
    let came = results(&owner, id);
    assert!(owner.read("copy") == text);
    assert_eq!(came[1], "zwölf Wörter\r\n");
    assert_has(came[2]["error"].as_str().unwrap(), "not UTF-8");
    assert_has(came[3]["error"].as_str().unwrap(), "a line over");
    assert_eq!(
        (&came[4]["output"], &came[4]["exitStatus"]["exitCode"]),
        (&json!("long\na 'b' $c\n"), &json!(4))
    );
    assert_eq!(came[5], "note\n");
    assert_eq!((&came[6]["output"], &came[6]["truncated"]), (&json!("rter\r\nlast"), &json!(true)));
    assert_eq!(came[7]["exitStatus"]["signal"], "SIGTERM");
    assert_has(came[8]["error"].as_str().unwrap(), "outside the workspace");
    assert_eq!(
        calls(&owner, id).iter().rfind(|call| call.starts_with("terminal_run")).unwrap(),
        "terminal_run stopped"
    );
}

#[test]
fn an_agent_that_cannot_work_says_why() {
    let owner = with_an_agent(json!({}));
    let fails = |steps, failure: Value, words| {
        let job = ends(&owner, submit_script(&owner, "default", &steps), "failed");
        assert_has(job["result"]["error"].as_str().unwrap(), words);
        assert_eq!(job["result"]["failure"], failure);
    };
    fails(json!([["crash"]]), Value::Null, "ended without a result. out of luck");
    fails(json!("no list of steps"), Value::Null, "the agent has failed: ");
    set(&owner, json!({ "env": { "ACP_NEEDS_KEY": 1 } }));
    fails(json!([]), json!("logged_out"), "is not signed in");
    set(&owner, json!({ "command": "head", "env": null, "args": ["-c", "17M", "/dev/zero"] }));
    fails(json!([]), Value::Null, "over the limit of 16 MiB");
    set(&owner, json!({ "command": "no-such-agent" }));
    fails(json!([]), json!("missing_program"), "cannot be started in the jail");
    for (changes, words) in [
        (json!({ "cwd": "~" }), "outside the workspace"),
        (json!({ "enabled": false }), "is not enabled"),
        (Value::Null, "is not set up"),
    ] {
        set(&owner, changes);
        assert_has(owner.anima(&["job", "submit", "--prompt", "go"]).fails(1), words);
    }
}
