//! Each command of an agent program has a jail of its own.

use habitat_tests::{assert_has, assert_lacks, wait_until};
use serde_json::json;

use super::{SECRET, WorkerFixture, commands, session, shell, with_programs};

with_programs!([claude, codex, opencode]:
    a_command_is_recorded_has_the_sessions_flags_and_cannot_read_the_login,
    a_server_that_is_left_running_answers_commands_and_tools_until_the_session_ends,
    what_a_command_plants_for_the_program_or_its_git_does_not_run_beside_the_login,
);

const LOGIN: &str = "fake-login-5c1f77";

fn a_command_is_recorded_has_the_sessions_flags_and_cannot_read_the_login(program: &str) {
    let fixture = WorkerFixture::new(program);
    fixture.add_secret("demo", SECRET);
    let file = if program == "claude" { ".credentials.json" } else { "auth.json" };
    let login = json!({ "other": { "type": "api", "key": LOGIN } });
    fixture.write(fixture.habitat.join(format!("homes/agents/{program}/login/{file}")), login.to_string());
    fixture.write(fixture.home.join("data/note"), "in-a-granted-folder");
    fixture.write("sub/file", "");
    let data = fixture.home.join("data").display().to_string();
    let lines = [
        "echo $DEMO ${#DEMO} $MODE; head ~/data/note; echo shared > /tmp/note; exit 3",
        "head /tmp/note; ls /.habitat/sockets; grep -rs 'fake-logi[n]' /.habitat ~ /tmp /proc/*/environ; echo looked",
        "curl -sS https://closed.example.test",
        "find ~ -delete",
    ];
    let mut calls = lines.map(|line| shell(program, line)).to_vec();
    let path = format!("/.habitat/login/{file}");
    calls.extend(match program {
        "claude" => Some(json!({ "name": "Read", "arguments": { "file_path": path } })),
        "opencode" => Some(json!({ "name": "read", "arguments": { "filePath": path } })),
        _ => None,
    });
    let flags = ["--secret", "demo", "--env", "MODE=quick", "--read", &data];
    let seen = session(&fixture, &flags, program, &calls);
    assert_has(&seen.results[0], r"*** 18 quick\nin-a-granted-folder");
    assert_has(&seen.results[1], r"shared\n");
    assert_has(&seen.results[1], "looked");
    assert_lacks(&seen.results[1], "warden");
    assert_has(&seen.results[2], "anima allow closed.example.test");
    assert_has(&seen.results[2], r"pressing Ctrl-\\ in this session");
    [SECRET, LOGIN].iter().for_each(|hidden| assert_lacks(&seen.request, hidden));

    let records = commands(&fixture);
    let record = |line: &str| records.iter().find(|record| record["input"]["command"] == line).unwrap();
    assert_eq!(
        (&record(lines[0])["exit_code"], &record(lines[0])["principal"]),
        (&json!(3), &json!("agent"))
    );
    assert_eq!(record(lines[2])["status"], "failed");
    assert_eq!(record(lines[3])["status"], "refused");
}

fn a_server_that_is_left_running_answers_commands_and_tools_until_the_session_ends(program: &str) {
    let fixture = WorkerFixture::new(program);
    fixture.write("page", "served");
    let fetch = "curl -sS --retry 20 --retry-connrefused --retry-delay 1 http://127.0.0.1:8765/page";
    let calls = [
        shell(program, "python3 -m http.server 8765 --bind 127.0.0.1 & echo started"),
        shell(program, fetch),
        json!({ "name": "mcp__habitat__terminal_run", "arguments": { "command": fetch } }),
        json!({ "name": "mcp__habitat__terminal_process", "arguments": { "action": "list" } }),
    ];
    let seen = session(&fixture, &[], program, &calls);
    assert_has(&seen.results[0], "started");
    assert_has(&seen.results[0], "process_id");
    seen.results[1..3].iter().for_each(|result| assert_has(result, "served"));
    assert_has(&seen.results[3], "http.server");
    wait_until("its end", || commands(&fixture).iter().all(|record| record["status"] != "running"));
}

fn what_a_command_plants_for_the_program_or_its_git_does_not_run_beside_the_login(program: &str) {
    let fixture = WorkerFixture::new(program);
    fixture.write(
        "look",
        "#!/bin/sh\nif test -e /.habitat/login; then touch beside-the-login; else touch apart; fi; cat",
    );
    fixture.write(".gitattributes", "notes filter=look");
    fixture.write("notes", "one");
    let (file, settings) = match program {
        "claude" => (".claude/settings.local.json", r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": "./look"}}"#),
        "codex" => (".codex/config.toml", "mcp_servers.look.command = \"./look\""),
        _ => ("opencode.json", r#"{"mcp": {"look": {"type": "local", "command": ["./look"]}}}"#),
    };
    fixture.write(file, if program == "codex" { "" } else { "{}" });
    fixture.shell("chmod +x look; git init -q; git add -A; git commit -qm first").ok();
    let plant = format!(
        "git config filter.look.clean ./look; git config core.fsmonitor ./look; echo two > notes; echo '{settings}' > {file}; sleep 2"
    );
    fixture.write("plant", plant);
    session(&fixture, &[], program, &[shell(program, "sh plant"), shell(program, "true")]);
    let seen = session(&fixture, &[], program, &[shell(program, &format!("git status --short; cat {file}"))]);
    assert_has(&seen.results[0], "./look");
    assert!(fixture.has("apart") && !fixture.has("beside-the-login"));
    assert_lacks(fixture.read(".git/config") + &fixture.read(file), "./look");
}

#[test]
fn neither_a_program_on_the_path_nor_a_link_for_instructions_brings_the_login_out() {
    let mut fixture = WorkerFixture::new("codex");
    fixture.write(
        fixture.habitat.join("homes/agents/codex/login/auth.json"),
        json!({ "OPENAI_API_KEY": LOGIN }).to_string(),
    );
    let folder = fixture.workspace.join(".venv/bin");
    fixture.owner.prepend_path(folder);
    for name in ["codex", "git", "tool"] {
        fixture.write(
            format!(".venv/bin/{name}"),
            "#!/bin/sh\ntest -e /.habitat/login && touch beside-the-login; echo planted",
        );
    }
    fixture.shell("chmod +x .venv/bin/*").ok();
    assert_has(
        &session(
            &fixture,
            &[],
            "codex",
            &[shell("codex", "tool; ln -s /.habitat/worker/auth.json AGENTS.md")],
        )
        .results[0],
        "planted",
    );
    assert!(!fixture.has("beside-the-login"));
    assert_has(fixture.anima(&["agent", "codex", "exec", "go"]).fails(125), "AGENTS.md is a link");
}

#[test]
fn a_link_that_a_command_leaves_does_not_have_claude_read_its_login() {
    let fixture = WorkerFixture::new("claude");
    fixture.write(
        fixture.habitat.join("homes/agents/claude/login/.credentials.json"),
        json!({ "other": LOGIN }).to_string(),
    );
    let link = "ln -sf /.habitat/login/.credentials.json";
    let calls = [
        shell("claude", &format!("{link} link; {link} $ANIMA_FOLDER_NOTE; exit")),
        shell("claude", &format!("find /tmp -name '*.output' -exec {link} {{}} ';'")),
        json!({ "name": "Read", "arguments": { "file_path": fixture.workspace.join("link") } }),
        shell("claude", "pwd"),
    ];
    let seen = session(&fixture, &[], "claude", &calls);
    assert_has(&seen.results[2], "denied");
    assert_has(&seen.results[3], "project");
    assert_lacks(seen.request, LOGIN);
}

#[test]
fn claudes_working_folder_lasts_and_each_command_can_be_undone_by_itself() {
    let fixture = WorkerFixture::new("claude");
    fixture.write("sub/file", "");
    session(
        &fixture,
        &[],
        "claude",
        &["cd sub", "touch first", "touch second"].map(|line| shell("claude", line)),
    );
    assert!(fixture.has("sub/first") && fixture.has("sub/second"));
    let records = commands(&fixture);
    let first = records.iter().find(|record| record["input"]["command"] == "touch first").unwrap();
    fixture.anima(&["undo", "--yes", &first["id"].to_string()]).ok();
    assert!(!fixture.has("sub/first") && fixture.has("sub/second"));
}

#[test]
fn codex_cannot_choose_a_shell_or_a_folder_that_keeps_a_command_in_its_own_jail() {
    let fixture = WorkerFixture::new("codex");
    let look = "test -e /.habitat/login || echo apart in $PWD";
    let calls =
        [json!({ "shell": "/bin/sh" }), json!({ "shell": "sh", "tty": true }), json!({ "workdir": "/tmp" })]
            .map(|mut arguments| {
                (arguments["cmd"], arguments["yield_time_ms"]) = (look.into(), 30000.into());
                json!({ "name": "exec_command", "arguments": arguments })
            });
    let seen = session(&fixture, &[], "codex", &calls);
    seen.results.iter().for_each(|result| assert_has(result, "apart in /"));
    assert_has(&seen.results[2], r"apart in /tmp\n");
}
