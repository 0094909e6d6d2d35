//! The workspace's guard: secret files, the jail's own versions of files that run later, and the owner's work meanwhile.

mod git;
mod owner;
mod secrets;
mod versions;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use habitat_tests::{Owner, Ran, wait_until};

use crate::cases::FUNCTIONS;

const SECRET: &str = "canary-3c9d07be";

#[track_caller]
fn host(owner: &Owner, script: &str) -> String {
    owner.shell(&format!("{FUNCTIONS}\n{}", script.replace("@SECRET@", SECRET))).ok()
}

#[track_caller]
fn owner_with(setup: &str) -> Owner {
    let owner = Owner::new();
    host(&owner, setup);
    owner
}

fn servers(command: &str) -> String {
    format!(r#"'{{"mcpServers": {{"a": {{"command": "{command}"}}}}}}'"#)
}

/// A shell in one long call.
struct Session {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Session {
    fn start(owner: &Owner) -> Self {
        Self::of(owner, &["run", "--", "bash"])
    }

    fn of(owner: &Owner, arguments: &[&str]) -> Self {
        let mut child = owner.command("anima").args(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let mut session = Self { output: BufReader::new(child.stdout.take().unwrap()), child };
        session.run("true");
        session
    }

    fn run(&mut self, script: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{{ {script}\n}} 2>&1; printf '\\n\\0'").unwrap();
        let mut output = Vec::new();
        self.output.read_until(0, &mut output).unwrap();
        assert_eq!(output.pop(), Some(0), "the session has ended");
        String::from_utf8(output).unwrap().trim().to_owned()
    }

    #[track_caller]
    fn wait_for(&mut self, script: &str, expected: &str) {
        wait_until(expected, || self.run(script) == expected);
    }

    fn end(mut self) -> Ran {
        drop(self.child.stdin.take());
        self.child.stdout = Some(self.output.into_inner());
        Ran::of(self.child)
    }
}
