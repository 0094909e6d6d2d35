//! The vault, and a secret's way into a command.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;
use sha2::{Digest, Sha256};

const VALUE: &str = "hunter2-5c1d0e9b7a";

#[test]
fn a_secret_arrives_whole_reads_as_stars_and_is_gone_in_the_next_call() {
    let owner = Owner::new();
    let id = owner.add_secret("demo", &format!("{VALUE}\n"));
    let (script, hash) = ("printenv T; printf %s \"$T\" | sha256sum", hex::encode(Sha256::digest(VALUE)));
    let expected = format!("***\n{hash}  -");
    assert_eq!(owner.anima(&["run", "--secret", "T=demo", "--", "bash", "-c", script]).ok(), expected);
    assert_eq!(owner.anima(&["run", "--", "printenv", "T"]).fails(1), "");

    let http = owner.http(&[]);
    let arguments = json!({ "command": script, "shell": true, "secrets": [{ "id": id, "env_name": "T" }] });
    owner.write("body.json", json!({ "name": "terminal_run", "arguments": arguments }).to_string());
    let curl = format!(
        "curl -sS -H 'Authorization: Bearer {}' -d @body.json {}/rpc/v1/tools/call",
        http.token, http.url
    );
    let answer = owner.shell(&curl).json();
    assert_eq!(answer["text"], format!("{expected}\n"));
    assert_eq!(answer["result"]["stdout"], answer["text"]);
    assert_eq!(http.error("terminal_run", json!({ "command": "printenv T" })), "--- exit code: 1 ---");
}

#[test]
fn a_secret_is_masked_in_every_spelling_on_both_streams_and_in_the_audit() {
    let owner = Owner::new();
    owner.add_secret("demo", "p@ss \"word\"/5c1d0e9b7a");
    let script = r#"
        echo "$T" >&2
        for prefix in "" a ab; do printf %s "$prefix$T" | base64; done
        printf %s "$T" | od -An -tx1 | tr -d ' \n'; echo
        python3 -c 'import os, json, urllib.parse as u; t = os.environ["T"]; print(json.dumps(t)); print(u.quote(t, safe=""))'
        printf %s "${T:0:9}"; sleep 0.2; echo "${T:9}""#;
    let ran = owner.anima(&["run", "--secret", "T=demo", "--", "bash", "-c", script]);
    assert_eq!(ran.stderr, "***\nanima: masked: a secret was replaced with *** in 8 places of the output\n");
    let stdout = ran.ok();
    assert_eq!(stdout.lines().filter(|line| line.contains("***") && line.len() <= 10).count(), 7, "{stdout}");
    let export = owner.anima(&["audit", "export"]).ok();
    assert_has(&export, "***");
    assert_lacks(&export, "5c1d0e9b7a");
}

#[test]
fn a_secret_is_masked_before_output_is_cut_or_paged() {
    let owner = Owner::new();
    owner.add_secret("demo", VALUE);
    let http = owner.http(&[]);
    let arguments =
        json!({ "command": "yes \"$DEMO\" | head -40000", "shell": true, "secrets": [{ "id": "demo" }] });
    let answer = http.call("terminal_run", arguments);
    assert_eq!(answer["result"]["truncated"], true);
    let page = http.call(
        "terminal_process",
        json!({ "action": "log", "process_id": answer["call_id"], "offset": 70_001 }),
    );
    assert_eq!(page["result"]["total_bytes"], 160_000);
    assert!(page["result"]["output"].as_str().unwrap().chars().all(|character| "*\n".contains(character)));
    assert_lacks(answer.to_string(), &VALUE[..4]);
}

#[test]
fn each_long_line_of_a_key_is_masked_and_a_short_value_ruins_nothing() {
    let owner = Owner::new();
    owner.add_secret("key", "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END KEY-----");
    assert_has(
        owner.anima_with_input(&["vault", "add", "pin"], "e").stderr,
        "masked only in a call that has it",
    );
    let script = "sed -n 3p <<< \"$KEY\"; echo \"$PIN\" everywhere";
    assert_eq!(
        owner.anima(&["run", "--secret", "key", "--secret", "pin", "--", "bash", "-c", script]).ok(),
        "***\ne everywhere"
    );
}

#[test]
fn what_was_injected_stays_masked_in_that_workspace_and_its_inputs_too() {
    let owner = Owner::new();
    owner.add_secret("demo", VALUE);
    owner.anima(&["run", "--secret", "demo", "--", "bash", "-c", "echo $DEMO > saved"]).ok();
    owner.stop();
    assert_eq!(owner.jailed("cat saved; printenv DEMO || true").ok(), "***");
    assert_eq!(owner.anima_with_input(&["run", "--", "grep", "-c", VALUE], VALUE).ok(), "1");
    assert_eq!(owner.http(&[]).text("file_read", json!({ "path": "saved" })), "1|***");
    assert_lacks(owner.anima(&["audit", "export"]).ok(), VALUE);
    let elsewhere = "mkdir ../other && cp saved ../other && cd ../other && anima run -- cat saved";
    assert_eq!(owner.shell(elsewhere).ok(), VALUE);
}

#[test]
fn items_are_named_by_id_title_tag_and_field() {
    let owner = Owner::new();
    let add = |arguments: &[&str], value: &str| {
        owner.anima_with_input(&[&["vault", "add"], arguments].concat(), value).ok()
    };
    let first = add(
        &["npm token", "--tag", "ci", "--username", "ada", "--url", "https://example.test"],
        "first-value\r\n",
    );
    add(&["region", "--tag", "ci", "--plain", "--env", "AWS_REGION", "--field", "name"], "eu-west-1");
    let script = "echo $NPM_TOKEN $AWS_REGION $WHO";
    assert_eq!(
        owner
            .anima(&["run", "--secret", "tag:ci", "--secret", "WHO=1#username", "--", "bash", "-c", script])
            .ok(),
        "*** eu-west-1 ada"
    );
    assert_eq!(owner.anima(&["vault", "get", "npm token"]).stdout, "first-value\n");
    assert_eq!(owner.anima(&["vault", "get", "region", "name"]).ok(), "eu-west-1");
    assert_has(
        owner.anima(&["vault", "get", "region", "password"]).fails(1),
        "no field \"password\"; it has name",
    );
    for view in [
        &["vault", "list"][..],
        &["vault", "list", "--json"],
        &["vault", "show", "1"],
        &["vault", "show", "1", "--json"],
    ] {
        let shown = owner.anima(view).ok();
        assert_has(&shown, "npm token");
        assert_lacks(&shown, "first-value");
    }

    let second = add(&["npm token"], "second-value");
    assert_has(owner.anima(&["vault", "get", "npm token"]).fails(1), &format!("items {first}, {second}"));
    owner.anima(&["vault", "rm", &first]).ok();
    assert_eq!(owner.anima(&["vault", "get", "npm token"]).ok(), "second-value");
    assert_has(owner.anima(&["vault", "show", &first]).fails(1), "no vault item");
}

#[test]
fn a_value_or_a_use_that_cannot_work_is_refused_with_its_cause() {
    let owner = Owner::new();
    let add = |title: &str, value: Vec<u8>| owner.anima_with_input(&["vault", "add", title], value);
    add("largest", vec![b'x'; 64 << 10]).ok();
    assert_has(add("large", vec![b'x'; (64 << 10) + 1]).fails(1), "limit of 65536 bytes");
    assert_has(add("empty", b"\n".into()).fails(1), "empty");
    assert_has(add("binary", vec![0xff, 0xfe]).fails(1), "base64");
    assert_has(add("12", b"a value".into()).fails(1), "id");
    assert_eq!(owner.anima(&["vault", "list", "--json"]).json().as_array().unwrap().len(), 1);

    let run = |secret: &str| owner.anima(&["run", "--secret", secret, "--", "touch", "ran"]);
    assert_has(run("T=missing").fails(125), "no vault item \"missing\"");
    for name in ["LD_PRELOAD", "PATH", "HOME"] {
        assert_has(run(&format!("{name}=largest")).fails(125), name);
    }
    assert!(!owner.has("ran"));
    run("T=largest").ok();
    assert!(owner.has("ran"));
    let unknown =
        owner.http(&[]).error("terminal_run", json!({ "command": "true", "secrets": [{ "id": 99 }] }));
    assert_has(unknown, "no vault item \"99\"");
}

#[test]
fn the_machine_key_must_be_private_and_is_never_replaced() {
    let owner = Owner::new();
    owner.add_secret("demo", VALUE);
    owner.stop();
    assert_eq!(
        owner.shell("stat -c '%a %s' ~/.anima/vault/agent-machine.key; stat -c %a ~/.anima").ok(),
        "600 32\n700"
    );
    let after = |change: &str| owner.shell(&format!("cd ~/.anima/vault; {change}; anima vault get demo"));
    assert_has(
        after("chmod 640 agent-machine.key").fails(1),
        "has mode 640, open to other users; run chmod 600",
    );
    assert_has(after("chmod 600 agent-machine.key; mv agent-machine.key kept").fails(1), "is missing");
    assert!(!owner.habitat.join("vault/agent-machine.key").exists());
    assert_has(after("(umask 077; head -c32 /dev/urandom > agent-machine.key)").fails(1), "is not the key");
    assert_eq!(after("mv kept agent-machine.key").ok(), VALUE);
    owner.anima(&["audit", "verify"]).ok();
}

#[test]
fn a_call_that_is_already_running_masks_a_secret_that_another_injects() {
    let owner = Owner::new();
    owner.add_secret("first", "an-earlier-value");
    owner.add_secret("demo", VALUE);
    owner.shell("mkfifo log").ok();
    let http = owner.http(&[]);
    let reader = http.call(
        "terminal_run",
        json!({ "command": "cat log", "background": true, "secrets": [{ "id": "first" }] }),
    );
    owner.anima(&["run", "--secret", "demo", "--", "bash", "-c", "echo $DEMO an-earlier-value > log"]).ok();
    assert_eq!(
        http.text("terminal_process", json!({ "action": "wait", "process_id": reader["call_id"] })),
        "*** ***"
    );
}

#[test]
fn a_repository_made_inside_the_workspace_masks_the_same() {
    let owner = Owner::new();
    owner.add_secret("demo", VALUE);
    owner
        .anima(&["run", "--secret", "demo", "--", "bash", "-c", "git init -q sub && echo $DEMO > sub/saved"])
        .ok();
    assert_eq!(owner.shell("cd sub && anima run -- cat saved").ok(), "***");
}

#[test]
fn a_refused_calls_input_is_masked_too() {
    let owner = Owner::new();
    owner.add_secret("demo", VALUE);
    owner.anima(&["run", "--secret", "demo", "--secret", "missing", "--", "echo", VALUE]).fails(125);
    owner.anima(&["run", "--secret", "demo", "--", "true"]).ok();
    owner.http(&[]).error("terminal_run", json!({ "command": "true", "workdir": format!("/{VALUE}") }));
    let export = owner.anima(&["audit", "export"]).ok();
    assert_has(&export, r#"["echo","***"]"#);
    assert_has(&export, "/*** is outside");
    assert_lacks(&export, VALUE);
}
