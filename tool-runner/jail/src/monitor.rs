//! Pid 1's loop while the command runs: it reaps children, applies control messages, and enforces the limits.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use habitat_api::JailKind;
use habitat_protocol::call::{CallControl, End, Stop};
use habitat_protocol::channel::{Channel, out_of_turn};
use habitat_protocol::message::{FromJail, SocketReply, ToJail};
use habitat_protocol::mutex::lock;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SigSet, Signal, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::guard::SharedLink;
use crate::sys;
use crate::watchdog::Watchdog;
use crate::{broker_sockets, descendants};

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// How long a command or its driver may go on after the other has exited.
const PEER_EXIT_GRACE: Duration = Duration::from_secs(1);

/// What a command has started may be just about to end, and then does not count as left running.
const STRAGGLERS: Duration = Duration::from_millis(200);

/// What pid 1 waits for.
pub struct EventSources<'a> {
    pub runner: &'a Channel<FromJail>,
    pub children: &'a SignalFd,
    pub socket_requests: Option<&'a Channel<SocketReply>>,
    /// With its socket, so that waiting does not hold the lock.
    pub guard: Option<(&'a SharedLink, &'a OwnedFd)>,
}

/// Blocks SIGCHLD, and returns a descriptor that receives it. Call it before the first child or thread starts.
pub fn watch_children() -> nix::Result<SignalFd> {
    let watched = SigSet::from_iter([SIGCHLD]);
    watched.thread_block()?;
    SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

/// Returns when `command` and any `driver` have exited, and nothing else is left in the jail either. With
/// `lingers`, what is left is waited for instead of killed.
pub fn wait_for_exit(
    sources: EventSources<'_>,
    command: Pid,
    driver: Option<Pid>,
    lingers: bool,
    kind: JailKind,
    watchdog: &mut Watchdog,
) -> anyhow::Result<(End, Option<Stop>)> {
    let mut monitor = Monitor { command, driver, lingers, kind, stop: None, kill_at: None, is_paused: false };
    let status = monitor.wait(sources, watchdog);
    descendants::kill_all(kind);
    Ok((end_of(status?), monitor.stop.or_else(|| watchdog.hard_limit_hit())))
}

fn end_of(status: i32) -> End {
    match libc::WIFSIGNALED(status) {
        true => End::Signaled(libc::WTERMSIG(status)),
        false => End::Exited(libc::WEXITSTATUS(status)),
    }
}

struct Monitor {
    command: Pid,
    driver: Option<Pid>,
    lingers: bool,
    kind: JailKind,
    stop: Option<Stop>,
    kill_at: Option<Instant>,
    is_paused: bool,
}

impl Monitor {
    fn wait(
        &mut self,
        EventSources { runner, children, socket_requests, guard }: EventSources<'_>,
        watchdog: &mut Watchdog,
    ) -> anyhow::Result<i32> {
        watchdog.start(Instant::now());
        let (mut ended, mut report_at) = (None, None);
        loop {
            let next = self.kill_at.into_iter().chain(report_at).fold(watchdog.due(), Instant::min);
            let timeout = next.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
            let watched = [runner.as_fd(), children.as_fd()]
                .into_iter()
                .chain(socket_requests.map(AsFd::as_fd))
                .chain(guard.map(|(_, socket)| socket.as_fd()));
            let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            match poll(&mut watched, PollTimeout::try_from(timeout)?) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            if watched[0].any() == Some(true) {
                match runner.receive()?.0 {
                    ToJail::CallControl(control) => self.apply(control),
                    other => return Err(out_of_turn(&other).into()),
                }
            }
            if let Some(socket_requests) = socket_requests.filter(|_| watched[2].any() == Some(true)) {
                broker_sockets::serve_socket_request(socket_requests)?;
            }
            if let Some((guard, _)) = guard.filter(|_| watched.last().and_then(PollFd::any) == Some(true)) {
                lock(guard).receive_pending()?;
            }
            children.read_signal()?;
            loop {
                let (pid, status) = match (sys::wait_for_child(false), ended) {
                    (Err(Errno::ECHILD), Some(status)) => return Ok(status),
                    (Ok(None), _) => break,
                    (child, _) => child?.ok_or(Errno::ECHILD)?,
                };
                if libc::WIFSTOPPED(status) {
                    if pid == self.command && !self.is_paused {
                        runner.send(FromJail::Suspended, &[])?;
                    }
                    continue;
                }
                if pid == self.command && ended.is_none() {
                    ended = Some(status);
                } else if self.driver.take_if(|driver| *driver == pid).is_none() {
                    continue;
                }
                if self.lingers && self.stop.is_none() {
                    report_at = Some(Instant::now() + STRAGGLERS);
                    continue;
                }
                if let Some(status) = ended.filter(|_| self.driver.is_none()) {
                    return Ok(status);
                }
                self.kill_at.get_or_insert(Instant::now() + PEER_EXIT_GRACE);
            }
            let now = Instant::now();
            if let Some((_, status)) = report_at.take_if(|at| now >= *at).zip(ended) {
                runner.send(FromJail::Lingering(end_of(status)), &[])?;
            }
            if let Some(exceeded_limit) = watchdog.check(now) {
                self.apply(CallControl::Stop(exceeded_limit));
            }
            if self.kill_at.take_if(|kill_at| now >= *kill_at).is_some() {
                descendants::signal_all(self.kind, SIGKILL);
            }
        }
    }

    fn apply(&mut self, control: CallControl) {
        match control {
            CallControl::Signal(number) => {
                let _may_have_ended =
                    Signal::try_from(number).and_then(|signal| killpg(self.command, signal));
            }
            CallControl::Stop(why @ (Stop::Time | Stop::Caller | Stop::Shutdown)) if self.stop.is_none() => {
                (self.stop, self.kill_at) = (Some(why), Some(Instant::now() + GRACE));
                descendants::signal_all(self.kind, SIGTERM);
                descendants::signal_all(self.kind, SIGCONT);
            }
            CallControl::Stop(why) => {
                self.stop.get_or_insert(why);
                descendants::signal_all(self.kind, SIGKILL);
            }
            // A command that is being stopped is not paused, so that it can still handle SIGTERM.
            CallControl::Pause(pauses) => {
                self.is_paused = pauses && self.stop.is_none();
                descendants::signal_all(self.kind, if self.is_paused { SIGSTOP } else { SIGCONT });
            }
            CallControl::Input { .. }
            | CallControl::Resize(_)
            | CallControl::Verdict(..)
            | CallControl::Ask(..) => {}
        }
    }
}
