//! Running other programs: their account, their results, and whether they are still alive.

use std::process::Child;
use std::sync::mpsc;
use std::thread;

use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::{Pid, User, geteuid};
use serde_json::Value;

use crate::HANG;

/// Exists on every common distribution, owns nothing, and is not `nobody`, which a jail shows for unmapped accounts.
const UNPRIVILEGED: &str = "games";

/// The user and group to switch to, if the tests run as root.
pub(crate) fn unprivileged_account() -> Option<(u32, u32)> {
    geteuid().is_root().then(|| {
        let user = User::from_name(UNPRIVILEGED).unwrap().expect("the tests need the account `games`");
        (user.uid.as_raw(), user.gid.as_raw())
    })
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// -1 after a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Waits for a child with piped output, and kills it if it hangs.
    pub fn of(child: Child) -> Self {
        let (pid, (ended, has_ended)) = (Pid::from_raw(child.id().cast_signed()), mpsc::channel());
        thread::spawn(move || ended.send(child.wait_with_output().unwrap()));
        let output = has_ended
            .recv_timeout(HANG * 5)
            .unwrap_or_else(|_| panic!("a command hung: {:?}", kill(pid, SIGKILL)));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Asserts success, and gives stdout without its last line ends.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout.trim_end().to_owned()
    }

    /// Asserts the status, and gives stderr.
    #[track_caller]
    pub fn fails(self, status: i32) -> String {
        assert_eq!(self.status, status, "{self:#?}");
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

/// A zombie runs nothing, and does not count.
pub fn is_alive(pid: i32) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub(crate) fn status(pid: i32, name: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}
