//! Anthropic's sandbox-runtime as a warm library, Codex's sandbox and nono. All are started by one Node process, in a
//! network namespace that has only a loopback.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use habitat_tests::Owner;

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/peers");
/// The path leads past Codex's launcher, which would add a start of Node.
const START: &str = r#"/sbin/ip link set lo up && exec "$0"/node_modules/.bin/node "$0"/other-sandboxes.js \
    "$0"/node_modules/@openai/codex-linux-*/vendor/*/bin/codex "$0"/nono/bin/nono"#;

pub struct Others(RefCell<(Child, BufReader<ChildStdout>)>);

impl Others {
    pub fn start(owner: &Owner) -> Self {
        let mut command = owner.command("unshare");
        command.args(["--user", "--map-root-user", "--net", "sh", "-c", START, PEERS]);
        let mut node = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let answers = BufReader::new(node.stdout.take().unwrap());
        Self((node, answers).into())
    }

    pub fn run(&self, sandbox: &str) {
        let (node, answers) = &mut *self.0.borrow_mut();
        writeln!(node.stdin.as_ref().unwrap(), "{sandbox}").unwrap();
        assert_eq!(answers.lines().next().unwrap().unwrap(), "0", "{sandbox}");
    }
}

impl Drop for Others {
    fn drop(&mut self) {
        let _closes_its_stdin = self.0.get_mut().0.wait();
    }
}
