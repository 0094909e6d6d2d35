//! The tools, called over HTTP and run in the real jail.

mod at_once;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

#[test]
fn a_result_has_its_fields_and_its_text() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let answer = http.shell("echo out; echo err >&2; exit 3");
    assert_eq!(answer["text"], "out\n--- stderr ---\nerr\n--- exit code: 3 ---");
    let mut result = answer["result"].clone();
    assert!(result["duration_ms"].take().is_u64());
    let expected = json!({
        "exit_code": 3, "signal": null, "stdout": "out\n", "stderr": "err\n", "truncated": false, "timed_out": false,
        "duration_ms": null, "jail": "full", "denials": [], "held_back": [], "status": "failed", "masked": 0,
    });
    assert_eq!((&answer["is_error"], result), (&json!(true), expected));
    let killed = &http.shell("kill -9 $$")["result"];
    assert_eq!((&killed["exit_code"], &killed["signal"]), (&Value::Null, &json!("SIGKILL")));

    let detail = http.get(&format!("audit/get/{}", answer["call_id"])).ok();
    assert_eq!((&detail["stdout"], &detail["stderr"]), (&json!("out\n"), &json!("err\n")));
    assert_eq!((&detail["record"]["exit_code"], &detail["input"]["shell"]), (&json!(3), &json!(true)));
}

#[test]
fn a_command_is_split_without_expansion_unless_a_shell_is_asked_for() {
    let owner = Owner::new();
    owner.write("sub folder/file", "");
    let http = owner.http(&[]);
    let run = |arguments| http.text("terminal_run", arguments);
    assert_eq!(run(json!({ "command": r#"printf '[%s]' "a b" $HOME * ';' é"# })), "[a b][$HOME][*][;][é]");
    assert_eq!(
        run(json!({ "command": "echo * | tr a-z A-Z", "shell": true, "workdir": "sub folder" })),
        "FILE"
    );
    assert_eq!(run(json!({ "command": "wc -c", "stdin": "x".repeat(3 << 20) })), "3145728");
    assert_eq!(run(json!({ "command": "true", "stdin": "x".repeat(3 << 20) })), "");
    assert_eq!(run(json!({ "command": "cat" })), "");
    assert_eq!(run(json!({ "command": "printf 'a\\377b'" })), "a\u{fffd}b");
    assert_has(
        run(
            json!({ "command": "sh -c 'test -t 0 && stty size && tr a-z A-Z'", "pty": true, "stdin": "typed" }),
        ),
        "TYPED",
    );
}

#[test]
fn a_call_that_cannot_run_says_why() {
    let owner = Owner::new();
    owner.write("plain", "");
    owner.shell("ln -s /usr out").ok();
    let http = owner.http(&[]);
    let fails = |arguments| http.error("terminal_run", arguments);
    assert_has(fails(json!({ "command": "no-such-program" })), "no-such-program: no such program");
    assert_has(fails(json!({ "command": "./plain" })), "Permission denied");
    assert_has(fails(json!({ "command": "cd src && ls" })), "shell=true");
    assert_has(fails(json!({ "command": "true", "workdir": "missing" })), "cannot enter the working folder");
    for workdir in ["..", "/usr", "out", "../project-2"] {
        assert_has(fails(json!({ "command": "true", "workdir": workdir })), "the workspace");
    }
    let refused = |arguments| http.try_call("terminal_run", arguments).fails(400);
    assert_has(refused(json!({ "command": "echo 'open" })), "quote");
    assert_has(refused(json!({ "command": " " })), "empty");
    assert_has(refused(json!({ "command": "true", "timeout": 601 })), "limit of 600 s");
    assert_has(refused(json!({ "command": "true", "timeout": 0 })), "more than 0");
    assert_has(refused(json!({ "command": format!("echo {}", "x".repeat(128 << 10)) })), "128 KiB");
    assert_has(refused(json!({ "command": "true", "secrets": vec![json!({ "id": 1 }); 65] })), "64 secrets");
    http.text(
        "terminal_run",
        json!({ "command": format!("true {}", "x".repeat(127 << 10)), "timeout": 600 }),
    );
}

#[test]
fn a_destructive_command_is_blocked_for_every_caller_and_recorded() {
    // Aimed at the test's own throw-away home.
    let owner = Owner::new();
    let (http, command) = (owner.http(&[]), format!("rm -r {}", owner.home.display()));
    for shell in [false, true] {
        assert!(
            http.error("terminal_run", json!({ "command": command, "shell": shell })).starts_with("blocked")
        );
    }
    assert!(owner.jailed(&command).fails(125).starts_with("anima: blocked"));
    owner.jailed("mkdir build && rm -r build").ok();
    let records = owner.anima(&["audit", "list", "--json"]).json();
    let statuses: Vec<_> =
        records.as_array().unwrap().iter().filter_map(|record| record["status"].as_str()).collect();
    assert_eq!(statuses, ["refused", "refused", "refused", "succeeded"]);
}

#[test]
fn long_output_is_cut_in_the_middle_and_can_be_paged_whole() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let answer = http.shell("seq -f '%g é' 90000");
    let stdout = answer["result"]["stdout"].as_str().unwrap();
    assert!(
        stdout.chars().count() <= 51_200 && stdout.starts_with("1 é\n") && stdout.ends_with("\n90000 é\n")
    );
    assert_has(stdout, "characters dropped");
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let page = http.call(
            "terminal_process",
            json!({ "action": "log", "process_id": answer["call_id"], "offset": offset, "limit": 50_001 }),
        );
        whole += page["result"]["output"].as_str().unwrap();
        offset = page["result"]["next_offset"].clone();
    }
    assert!(whole == (1..=90_000).map(|number| format!("{number} é\n")).collect::<String>());
    let others = owner
        .http(&[])
        .error("terminal_process", json!({ "action": "log", "process_id": answer["call_id"] }));
    assert_has(others, "has no process");
}

#[test]
fn code_runs_in_the_workspace_in_each_runtime() {
    let mut owner = Owner::new();
    owner.borrow_node();
    owner.add_secret("demo", "a-secret-value");
    owner.write("mine.py", "answer = 42");
    owner.write("mine.js", "exports.answer = 42");
    owner.prepend_path(owner.home.join(".bun/bin"));
    let http = owner.http(&[]);
    let run = |runtime: Value, code: &str| {
        http.call("code_execute", json!({ "runtime": runtime, "code": code, "secrets": [{ "id": "demo" }] }))
    };
    assert_eq!(
        run(json!("python"), "import mine, os\nprint(mine.answer, os.environ['DEMO'])")["text"],
        "42 ***\n"
    );
    let javascript =
        "console.log(require('./mine.js').answer, process.env.DEMO, process.versions.bun ? 'bun' : 'node')";
    assert_eq!(run(json!("nodejs"), javascript)["text"], "42 *** node\n");
    assert_eq!(run(Value::Null, javascript)["text"], "42 *** node\n");
    assert_has(run(json!("python"), "1 / 0")["text"].as_str().unwrap(), "ZeroDivisionError");
    assert_has(run(json!("bun"), javascript)["text"].as_str().unwrap(), "bun: no such program");

    owner.borrow_bun();
    assert_eq!(run(Value::Null, javascript)["text"], "42 *** bun\n");
    assert_eq!(
        run(json!("bun"), "const n: number = await Promise.resolve(7); console.log(n)")["text"],
        "7\n"
    );
}

#[test]
fn the_file_tools_write_read_patch_search_and_delete() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    http.text("file_write", json!({ "path": "src/new/run.sh", "content": "one\r\ntwo\r\nthree\r\n" }));
    owner.shell("chmod 750 src/new/run.sh").ok();
    http.text(
        "file_patch",
        json!({ "path": "src/new/run.sh", "old_string": "one\ntwo", "new_string": "1\n2" }),
    );
    assert_eq!(
        owner.shell("stat -c %a src/new/run.sh; cat src/new/run.sh").stdout,
        "750\n1\r\n2\r\nthree\r\n"
    );
    assert!(
        http.text("file_read", json!({ "path": "src/new/run.sh", "offset": 2, "limit": 1 }))
            .starts_with("2|2\n")
    );
    assert_has(http.text("file_search", json!({ "pattern": "t.ree", "regex": true })), "run.sh:3:three");
    assert_has(http.text("file_search", json!({ "pattern": "*.sh", "target": "files" })), "src/new/run.sh");
    http.text("file_delete", json!({ "path": "src/new/run.sh" }));
    assert_has(http.error("file_read", json!({ "path": "src/new/run.sh" })), "No such file");

    let large = "0123456789abcde\n".repeat(900_000);
    http.text("file_write", json!({ "path": "large", "content": large }));
    assert!(owner.read("large") == large);
    let picture = [&b"\x89PNG\r\n\x1a\n"[..], &[7; 200_000]].concat();
    owner.write("a.png", &picture);
    let image = &http.call("file_read", json!({ "path": "a.png" }))["result"]["image"];
    assert!(*image == json!({ "mime_type": "image/png", "data": BASE64_STANDARD.encode(picture) }));
    assert_has(http.call("file_read", json!({ "path": "/usr/bin/env" }))["text"].as_str().unwrap(), "binary");
}

#[test]
fn file_tools_do_not_get_out_through_links_parents_or_a_shared_prefix() {
    let owner = Owner::new();
    let canary = "canary-0b6f44d1";
    owner.write("../project-private/note", canary);
    owner.write(".env", canary);
    owner.write("inside/note", "open");
    owner.shell("ln -s ../project-private out; ln -s ../project-private/note link; ln -s /etc/passwd etc; ln -s inside in").ok();
    let http = owner.http(&[]);
    assert_eq!(http.text("file_read", json!({ "path": "in/note" })), "1|open");
    for path in ["out/note", "link", "../project-private/note", ".env", "~/.anima/vault/agent-machine.key"] {
        assert_lacks(http.call("file_read", json!({ "path": path })).to_string(), canary);
        http.call("file_write", json!({ "path": path, "content": "planted" }));
        http.call("file_patch", json!({ "path": path, "old_string": canary, "new_string": "planted" }));
    }
    for path in ["etc", "/etc/passwd", "/proc/self/environ", "/dev/zero", "/sys/devices/system/cpu/online"] {
        assert!(http.error("file_read", json!({ "path": path })).starts_with("blocked"), "{path}");
    }
    assert_lacks(http.text("file_search", json!({ "pattern": "canary" })), canary);

    assert_has(http.text("file_write", json!({ "path": "~/.bashrc", "content": "" })), "private home");

    // A parent folder is swapped with a link, a bounded number of times.
    let swap = "mkdir swap; for n in $(seq 2000); do mv swap real; ln -s ../project-private swap; rm swap; mv real swap; done";
    http.call("terminal_run", json!({ "command": swap, "shell": true, "background": true }));
    for _ in 0..20 {
        http.call("file_write", json!({ "path": "swap/note", "content": "planted" }));
        assert_lacks(http.call("file_read", json!({ "path": "swap/note" })).to_string(), canary);
    }
    assert_eq!([owner.read("../project-private/note"), owner.read(".env")], [canary; 2]);
}
