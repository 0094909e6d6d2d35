//! The real agent programs in a jail, against a scripted model, where there is no network but loopback.

mod commands;
mod first_day;
mod jobs;
mod sessions;
mod set_up;
mod trouble;

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use habitat_tests::{Owner, Ran, wait_for};
use serde_json::{Value, json};

use crate::mcp::peers::readable_peers;

/// Turns each `fn name(program: &str)` into a test for each program, such as `name::claude`.
macro_rules! with_programs {
    ($programs:tt: $($name:ident),+ $(,)?) => {$(
        mod $name {
            crate::workers::with_programs!(@tests $name $programs);
        }
    )+};
    (@tests $name:ident [$($program:ident),+]) => {$(
        #[test]
        fn $program() {
            super::$name(stringify!($program));
        }
    )+};
}
use with_programs;

const SECRET: &str = "fake-secret-83b0e2";

/// An owner who has installed the program as `npm install --global` would. The profiles `scripted` and `bypass` have
/// it talk to the scripted model, `short` allows it two turns, and `provider` names no model's server.
struct WorkerFixture {
    owner: Owner,
    /// Keeps the namespaces until its stdin closes.
    model: Child,
}

impl WorkerFixture {
    fn new(program: &str) -> Self {
        let mut owner = Owner::new();
        let peers = install(&mut owner, program);
        let worker = if program == "opencode" { "command" } else { program };
        let profiles = format!(
            "workspaces: {{~/src: {{profile: scripted}}}}\nprofiles:
              scripted: {{worker: {worker}, {}}}
              bypass: {{inherits: [scripted], permission_mode: bypass}}
              short: {{inherits: [bypass], max_turns: 2}}
              provider: {{worker: {worker}}}",
            scripted_server(program)
        );
        owner.write(owner.habitat.join("profiles.yaml"), profiles);

        let mut start = owner.command("unshare");
        start.args(["--user", "--map-current-user", "--keep-caps", "--net", "--mount", "sh", "-ec"]);
        start.arg("/sbin/ip link set lo up; exec node $0").arg(peers.join("worker-model.js"));
        let mut model = start.stdin(Stdio::piped()).spawn().unwrap();
        if BufReader::new(model.stdout.as_mut().unwrap()).lines().next().is_none() {
            panic!("the model did not start: {}", Ran::of(model).stderr);
        }
        owner.namespaces_of = Some(model.id());
        owner.serve();
        Self { owner, model }
    }

    #[track_caller]
    fn submit(&self, options: &[&str], script: Value) -> i64 {
        let prompt = prompt(script);
        self.anima(&[&["job", "submit"], options, &["--prompt", &prompt]].concat()).ok().parse().unwrap()
    }

    /// The audit record of a job's last attempt.
    #[track_caller]
    fn record(&self, job: &Value) -> Value {
        let call = job["attempts"].as_array().unwrap().last().unwrap()["call_id"].to_string();
        self.anima(&["audit", "show", &call, "--json"]).json()
    }
}

impl Deref for WorkerFixture {
    type Target = Owner;

    fn deref(&self) -> &Owner {
        &self.owner
    }
}

impl Drop for WorkerFixture {
    fn drop(&mut self) {
        self.owner.namespaces_of = None;
        self.model.wait().unwrap();
    }
}

/// Gives the folder of the peers.
fn install(owner: &mut Owner, program: &str) -> PathBuf {
    owner.borrow_node();
    let (peers, prefix) = (readable_peers(owner), owner.top.join("npm"));
    let script = r#"
        umask 022; mkdir -p "$2/bin" "$2/lib/node_modules"
        packages="$1/@anthropic-ai $1/@openai $1/opencode-ai"
        cp -al $packages "$2/lib/node_modules" || cp -a $packages "$2/lib/node_modules"
        ln -s "../lib/node_modules/$(readlink "$1/.bin/$0" | cut -c 4-)" "$2/bin/$0""#;
    let mut command = std::process::Command::new("sh");
    assert!(
        command
            .args(["-ec", script, program])
            .args([&peers.join("node_modules"), &prefix])
            .status()
            .unwrap()
            .success()
    );
    owner.prepend_path(prefix.join("bin"));
    peers
}

fn scripted_server(program: &str) -> &'static str {
    match program {
        "claude" => "model_url: 'http://127.0.0.1:8400'",
        _ => "model_url: 'http://127.0.0.1:8400/v1', model: scripted",
    }
}

/// A session without a terminal, in which the model makes `calls`.
#[track_caller]
fn session(owner: &Owner, flags: &[&str], program: &str, calls: &[Value]) -> Session {
    let once: &[&str] = match program {
        "claude" => &["--print"],
        "codex" => &["exec", "--skip-git-repo-check"],
        _ => &["run"],
    };
    let prompt = prompt(json!({ "name": "one", "calls": calls }));
    let ran = owner.anima(&[&["agent"], flags, &[program], once, &[&prompt]].concat());
    let notices = ran.stderr.clone();
    assert!(ran.status == 0 && ran.stdout.contains("heard one."), "{ran:#?}");
    let seen = owner.shell("curl -sS http://127.0.0.1:8400/seen").json();
    let results = Vec::from_iter(seen["results"].as_array().unwrap().iter().map(Value::to_string));
    eprintln!("the model was told: {results:#?}");
    Session { results, request: seen["request"].as_str().unwrap().to_owned(), notices }
}

struct Session {
    /// What the model was told of each call.
    results: Vec<String>,
    /// The last that it was sent.
    request: String,
    notices: String,
}

/// The audit records of commands, each with its input.
fn commands(owner: &Owner) -> Vec<Value> {
    let records = owner.anima(&["audit", "list", "--json"]).json();
    let calls = records.as_array().unwrap().iter().filter(|record| record["facts"]["tool"] == "terminal_run");
    let with_input = |call: &Value| {
        let mut record = call.clone();
        record["input"] =
            owner.anima(&["audit", "show", &call["id"].to_string(), "--json"]).json()["input"].take();
        record
    };
    calls.map(with_input).collect()
}

/// A terminal, in tmux.
struct Screen<'a>(&'a Owner);

impl Screen<'_> {
    #[track_caller]
    fn tmux(&self, arguments: &str) -> String {
        self.0.shell(&format!("SHELL=/bin/sh tmux -S ~/tmux {arguments}")).ok()
    }

    /// The first screen that has `text`.
    #[track_caller]
    fn with(&self, text: &str) -> String {
        let mut last = String::new();
        wait_for(text, || {
            let screen = self.tmux("capture-pane -p -J");
            if std::mem::replace(&mut last, screen.clone()) != screen {
                eprintln!("the screen:\n{}", screen.trim_end());
            }
            Some(screen).filter(|screen| screen.contains(text))
        })
    }

    /// Some programs take Enter for part of a paste if it comes at once.
    fn type_line(&self, line: &str) {
        self.tmux(&format!("send-keys -l -- {}", shlex::try_quote(line).unwrap()));
        std::thread::sleep(std::time::Duration::from_millis(700));
        self.tmux("send-keys Enter");
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        self.0.shell("tmux -S ~/tmux kill-server");
    }
}

fn open_screen(owner: &Owner) -> Screen<'_> {
    let screen = Screen(owner);
    screen.tmux("new -d -x 170 -y 60 bash --norc");
    screen
}

/// The model makes the script's `calls`, and then says the `name` of each script in its conversation.
fn prompt(script: Value) -> String {
    format!("script:{}", hex::encode(script.to_string()))
}

/// A call of the program's own shell.
fn shell(program: &str, command: &str) -> Value {
    match program {
        "claude" => json!({ "name": "Bash", "arguments": { "command": command } }),
        "codex" => json!({ "name": "exec_command", "arguments": { "cmd": command, "yield_time_ms": 30000 } }),
        _ => json!({ "name": "bash", "arguments": { "command": command, "description": "a command" } }),
    }
}
