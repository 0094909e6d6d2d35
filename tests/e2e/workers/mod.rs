//! The real Claude Code and Codex in a jail, against a scripted model, where there is no network but loopback.

mod jobs;
mod sessions;
mod trouble;

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Stdio};

use habitat_tests::{Owner, Ran};
use serde_json::{Value, json};

use crate::mcp::peers::readable_peers;

/// Turns each `fn name(program: &str)` into the tests `name::claude` and `name::codex`.
macro_rules! with_both_programs {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn claude() {
                super::$name("claude");
            }

            #[test]
            fn codex() {
                super::$name("codex");
            }
        }
    )+};
}
use with_both_programs;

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
        owner.borrow_node();
        let (peers, prefix) = (readable_peers(&owner), owner.top.join("npm"));
        install(program, &peers.join("node_modules"), &prefix);
        owner.prepend_path(prefix.join("bin"));

        let server = match program {
            "claude" => "model_url: 'http://127.0.0.1:8400'",
            _ => "model_url: 'http://127.0.0.1:8400/v1', model: scripted",
        };
        let profiles = format!(
            "workspaces: {{~/src: {{profile: scripted}}}}\nprofiles:
              scripted: {{worker: {program}, {server}}}
              bypass: {{inherits: [scripted], permission_mode: bypass}}
              short: {{inherits: [bypass], max_turns: 2}}
              provider: {{worker: {program}}}"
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

fn install(program: &str, modules: &Path, prefix: &Path) {
    let script = r#"
        umask 022; mkdir -p "$2/bin" "$2/lib/node_modules"
        cp -al "$1"/@anthropic-ai "$1"/@openai "$2/lib/node_modules" || cp -a "$1"/@anthropic-ai "$1"/@openai "$2/lib/node_modules"
        ln -s "../lib/node_modules/$(readlink "$1/.bin/$0" | cut -c 4-)" "$2/bin/$0""#;
    let mut command = std::process::Command::new("sh");
    assert!(command.args(["-ec", script, program]).args([modules, prefix]).status().unwrap().success());
}

/// The model makes the script's `calls`, and then says the `name` of each script in its conversation.
fn prompt(script: Value) -> String {
    format!("script:{}", hex::encode(script.to_string()))
}

/// A call of the program's own shell.
fn shell(program: &str, command: &str) -> Value {
    match program {
        "claude" => json!({ "name": "Bash", "arguments": { "command": command } }),
        _ => json!({ "name": "exec_command", "arguments": { "cmd": command, "login": false } }),
    }
}
