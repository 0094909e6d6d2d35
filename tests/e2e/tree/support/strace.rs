//! Makes chosen system calls of running processes fail.

use std::fs;
use std::process::{Child, Command, Stdio};

use habitat_tests::{Process, wait_until};
use tempfile::NamedTempFile;

pub struct FaultInjector {
    strace: Child,
    trace: NamedTempFile,
}

impl FaultInjector {
    /// `how` is the rest of strace's `inject=` expression, such as `error=EPERM:when=2`.
    pub fn start(targets: &[&Process], call: &str, how: &str, options: &[&str]) -> Self {
        let (trace, notices) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let mut command = Command::new("strace");
        command.arg("-o").arg(trace.path()).args(options).stdin(Stdio::null());
        // By default strace puts an invalid call in its place, at which a role's filter would kill it.
        command.args([format!("--trace={call}"), format!("--inject={call}:{how}:syscall=getpid")]);
        command.args(targets.iter().map(|target| format!("--attach={}", target.pid)));
        let mut strace = command.stderr(notices.reopen().unwrap()).spawn().expect("the tests need strace");
        wait_until("strace to attach", || {
            let said = fs::read_to_string(notices.path()).unwrap();
            assert!(strace.try_wait().unwrap().is_none(), "strace has ended: {said}");
            targets.iter().all(|target| said.contains(&format!("Process {} attached", target.pid)))
        });
        Self { strace, trace }
    }

    /// Detaches, and returns the first system call that was made to fail.
    pub fn end(mut self) -> Option<String> {
        self.detach();
        let trace = fs::read_to_string(self.trace.path()).unwrap();
        trace.lines().find(|line| line.contains("(INJECTED)")).map(str::to_owned)
    }

    /// Kills strace, which can hang on an exiting process if it is asked to stop. The kernel then detaches all.
    fn detach(&mut self) {
        self.strace.kill().and_then(|()| self.strace.wait()).unwrap();
    }
}

impl Drop for FaultInjector {
    fn drop(&mut self) {
        self.detach();
    }
}
