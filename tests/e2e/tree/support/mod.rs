//! Ways to look into, and to interfere with, the processes that a test has started.

pub mod fake_supervisor;
pub mod inspect;
pub mod strace;
pub mod tracee;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::thread::{self, JoinHandle};

use habitat_tests::{Owner, Process, Ran, is_alive, wait_for, wait_until};
use nix::sys::signal::SIGKILL;
use serde_json::{Value, json};

pub const READY_RUNNERS: usize = 4;

/// An owner whose service listens inside a user namespace of the test's own. The roles are not dumpable, and
/// only there may a test that is not root trace them.
pub fn observable_owner() -> Owner {
    let owner = Owner::new();
    serve_observably(&owner);
    owner
}

pub fn serve_observably(owner: &Owner) {
    owner.shell("unshare --user --map-current-user anima service start --port 0").ok();
}

/// Waits until every spare runner is ready and no other is left, and gives the whole tree.
pub fn at_rest(owner: &Owner) -> Vec<Process> {
    once_settled(owner, "the service to be at rest", |tree| {
        with_role(tree, "runner").map(|runner| &runner.title).eq(["anima: runner ready"; READY_RUNNERS])
    })
}

/// Checks twice, because reading `/proc` is not atomic: one pass can see a ready runner and miss its jail.
pub fn once_settled(owner: &Owner, what: &str, is_settled: impl Fn(&[Process]) -> bool) -> Vec<Process> {
    let look = || Some(owner.processes()).filter(|tree| is_settled(tree));
    wait_for(what, || look().and_then(|_| look()))
}

pub fn with_role<'a>(tree: &'a [Process], role: &'a str) -> impl Iterator<Item = &'a Process> {
    tree.iter().filter(move |process| process.role == role)
}

/// Has the supervisor build all its spare runners anew.
pub fn replace_runners(owner: &Owner) {
    let tree = at_rest(owner);
    with_role(&tree, "runner").for_each(|runner| runner.signal(SIGKILL));
    wait_until("the runners to end", || with_role(&tree, "runner").all(|runner| !is_alive(runner.pid)));
    at_rest(owner);
}

/// Waits until a call runs `program`, and gives that call's processes, parents first.
pub fn call_running(owner: &Owner, program: &str) -> Vec<Process> {
    wait_for(program, || {
        let tree = owner.processes();
        let call = with_role(&tree, "command").find(|command| command.title == program)?.call?;
        Some(tree.into_iter().filter(|process| process.call == Some(call)).collect())
    })
}

/// Has `anima mcp`, started after `prefix`, run a script. The thread gives the result.
pub fn result_over_mcp(owner: &Owner, prefix: &str, script: &str) -> JoinHandle<Value> {
    let mut server = owner.command("bash");
    let mut server =
        server.args(["-c", &format!("{prefix} anima mcp")]).stdin(Stdio::piped()).spawn().unwrap();
    let client = json!({ "name": "test", "version": "0" });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let call = json!({ "name": "terminal_run", "arguments": { "command": script, "shell": true } });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
    ] {
        writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
    thread::spawn(move || {
        let answer = BufReader::new(server.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
        server.wait().unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["result"].take()
    })
}

/// An `anima run` whose command goes on until the test lets it finish.
pub struct OpenCall {
    client: Child,
    pub runner: Process,
    pub jail: Process,
    pub command: Process,
}

impl OpenCall {
    /// `script` runs first.
    pub fn start(owner: &Owner, options: &[&str], script: &str) -> Self {
        let mut client = owner.command("anima");
        client.arg("run").args(options).args(["--", "bash", "-ec", &format!("{script}\nexec cat")]);
        let client = client.stdin(Stdio::piped()).spawn().unwrap();
        let [runner, jail, command] = call_running(owner, "cat").try_into().unwrap();
        Self { client, runner, jail, command }
    }

    pub fn finish(mut self) -> Ran {
        drop(self.client.stdin.take());
        Ran::of(self.client)
    }
}
