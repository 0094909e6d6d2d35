//! Pid 1 while its command runs: it reaps, obeys the runner, and enforces the limits.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use habitat_api::{Digest, JailKind};
use habitat_protocol::call::{CallControl, End, Stop};
use habitat_protocol::channel::{Channel, out_of_turn};
use habitat_protocol::message::Message;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SigSet, Signal, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::watchdog::Watchdog;
use crate::{family, wiring};
use crate::sys;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// For a command and its driver, once the other has ended.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// What pid 1 waits for.
pub struct Sources<'a> {
    pub runner: &'a Channel,
    pub children: &'a SignalFd,
    pub orders: Option<&'a Channel>,
}

/// Call it before the first child starts.
pub fn watch_children() -> nix::Result<SignalFd> {
    let watched = SigSet::from_iter([SIGCHLD]);
    watched.thread_block()?;
    SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

/// Returns when `command` and any `driver` have exited, and nothing else is left in the jail either.
pub fn until_the_end(
    sources: Sources<'_>,
    command: Pid,
    driver: Option<Pid>,
    kind: JailKind,
    watchdog: &mut Watchdog,
    known: &mut Vec<Digest>,
) -> anyhow::Result<(End, Option<Stop>)> {
    let mut tender = Tender { command, driver, kind, known, stop: None, kill_at: None };
    let status = tender.wait(sources, watchdog);
    family::end_all(kind);
    let status = status?;
    let end = match libc::WIFSIGNALED(status) {
        true => End::Signaled(libc::WTERMSIG(status)),
        false => End::Exited(libc::WEXITSTATUS(status)),
    };
    Ok((end, tender.stop.or_else(|| watchdog.refused_by_the_kernel())))
}

struct Tender<'a> {
    command: Pid,
    driver: Option<Pid>,
    kind: JailKind,
    known: &'a mut Vec<Digest>,
    stop: Option<Stop>,
    kill_at: Option<Instant>,
}

impl Tender<'_> {
    fn wait(
        &mut self,
        Sources { runner, children, orders }: Sources<'_>,
        watchdog: &mut Watchdog,
    ) -> anyhow::Result<i32> {
        watchdog.start(Instant::now());
        let mut ended = None;
        loop {
            let next = self.kill_at.map_or(watchdog.due(), |kill_at| kill_at.min(watchdog.due()));
            let patience = next.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
            let watched = [runner.as_fd(), children.as_fd()].into_iter().chain(orders.map(AsFd::as_fd));
            let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            match poll(&mut watched, PollTimeout::try_from(patience)?) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            if watched[0].any() == Some(true) {
                match runner.receive()?.0 {
                    Message::CallControl(control) => self.obey(control),
                    other => return Err(out_of_turn(&other).into()),
                }
            }
            if let Some(orders) = orders.filter(|_| watched[2].any() == Some(true)) {
                wiring::fill_order(orders)?;
            }
            children.read_signal()?;
            while let Some((pid, status)) = sys::wait_for_child(false)? {
                if libc::WIFSTOPPED(status) {
                    continue;
                }
                if pid == self.command && ended.is_none() {
                    ended = Some(status);
                } else if self.driver.take_if(|driver| *driver == pid).is_none() {
                    continue;
                }
                if let Some(status) = ended.filter(|_| self.driver.is_none()) {
                    return Ok(status);
                }
                self.kill_at.get_or_insert(Instant::now() + LAST_WORDS);
            }
            let now = Instant::now();
            if let Some(breach) = watchdog.check(now) {
                self.obey(CallControl::Stop(breach));
            }
            if self.kill_at.take_if(|kill_at| now >= *kill_at).is_some() {
                family::signal_all(self.kind, SIGKILL);
            }
        }
    }

    fn obey(&mut self, control: CallControl) {
        match control {
            CallControl::Signal(number) => {
                let _may_have_ended =
                    Signal::try_from(number).and_then(|signal| killpg(self.command, signal));
            }
            CallControl::Stop(why @ (Stop::Time | Stop::Caller | Stop::Shutdown)) if self.stop.is_none() => {
                (self.stop, self.kill_at) = (Some(why), Some(Instant::now() + GRACE));
                family::signal_all(self.kind, SIGTERM);
                family::signal_all(self.kind, SIGCONT);
            }
            CallControl::Stop(why) => {
                self.stop.get_or_insert(why);
                family::signal_all(self.kind, SIGKILL);
            }
            // What is being ended must stay able to hear SIGTERM.
            CallControl::Pause(true) if self.stop.is_none() => family::signal_all(self.kind, SIGSTOP),
            CallControl::Pause(_) => family::signal_all(self.kind, SIGCONT),
            CallControl::Learn(digests) => self.known.extend(digests),
            CallControl::Input { .. }
            | CallControl::Resize(_)
            | CallControl::Verdict(..)
            | CallControl::Ask(..) => {}
        }
    }
}
