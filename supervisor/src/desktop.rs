//! Shows a desktop notification for a pending approval. The supervisor does this because the warden cannot run
//! programs.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use habitat_protocol::account::Account;
use nix::sys::signal::{SIGKILL, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

/// Fixed folders, because `PATH` may include one that a jail can write, and this program runs unconfined.
const FOLDERS: [&str; 4] = ["/usr/local/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin"];
const ARGUMENTS: [&str; 4] = [
    "--app-name=Habitat",
    "--icon=dialog-password",
    "A request waits for your approval",
    "Run `anima approvals` in a terminal to see it.",
];
/// The least time between notifications, which is about as long as one is shown.
const MIN_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Desktop {
    last: Option<Instant>,
    /// The notifier's pid. It is cleared when the process is reaped, so it cannot have been reused.
    running: Option<Pid>,
}

impl Desktop {
    pub fn notify(&mut self, session_bus: &str, owner: Option<&Account>, now: Instant) {
        if !self.is_due(now) {
            return;
        }
        // The previous notifier hangs, because nothing on the bus answers. The next request tries again.
        if let Some(earlier) = self.running {
            let _already_dead = kill(earlier, SIGKILL);
            return;
        }
        let mut programs = FOLDERS.iter().map(|folder| Path::new(folder).join("notify-send"));
        let Some(program) = programs.find(|program| program.is_file()) else { return };
        let mut command = Command::new(program);
        command.args(ARGUMENTS).env_clear().env("DBUS_SESSION_BUS_ADDRESS", session_bus);
        if let Some(owner) = owner {
            command.uid(owner.uid).gid(owner.gid);
        }
        match command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Ok(child) => self.running = Some(Pid::from_raw(child.id().cast_signed())),
            Err(error) => tracing::warn!("cannot run notify-send: {error}"),
        }
    }

    pub fn reaped(&mut self, pid: Pid) {
        self.running.take_if(|running| *running == pid);
    }

    fn is_due(&mut self, now: Instant) -> bool {
        let is_due = self.last.is_none_or(|last| now >= last + MIN_INTERVAL);
        if is_due {
            self.last = Some(now);
        }
        is_due
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        if let Some(running) = self.running {
            let _already_dead = kill(running, SIGKILL).and_then(|()| waitpid(running, None));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_requests_makes_one_notification_in_ten_seconds() {
        let (mut desktop, start) = (Desktop::default(), Instant::now());
        let due = (0..25).filter(|second| desktop.is_due(start + Duration::from_secs(*second)));
        assert_eq!(Vec::from_iter(due), [0, 10, 20]);
    }
}
