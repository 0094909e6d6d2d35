//! The supervisor's loop.

mod certificates;
mod reload;
mod requests;
mod spawn;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::bail;
use habitat_api::{JailKind, Time};
use habitat_protocol::boot::{JailSettings, Settings};
use habitat_protocol::channel::Channel;
use habitat_protocol::listen::ListenerKind;
use habitat_protocol::message::FromChild;
use habitat_protocol::role::Role;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGTERM, SigSet};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::backoff::Backoff;
use crate::cgroup::Cgroups;
use crate::child::Child;
use crate::desktop::Desktop;
use crate::manager::Reporter;
use crate::orphans;
use crate::resources::Resources;

/// How many idle processes of each role are kept.
const IDLE_COUNTS: [(Role, usize); 4] =
    [(Role::Keeper, 1), (Role::Warden, 1), (Role::Gateway, 1), (Role::Runner, 4)];
/// The warden gives calls ten seconds, and then needs a few to stop and record them.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the gateway gets to send its last responses after the warden has exited.
const GATEWAY_EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Serving,
    Draining { until: Instant },
    Exiting { until: Instant },
}

pub struct Tree {
    settings: Settings,
    jail: JailSettings,
    resources: Resources,
    started_at: Time,
    cgroups: Option<Cgroups>,
    desktop: Desktop,
    manager: Reporter,
    /// A connection from `anima service reload` that has not sent its settings yet.
    reloader: Option<Channel<FromChild>>,
    signals: SignalFd,
    children: Vec<Child>,
    backoffs: [Backoff; IDLE_COUNTS.len()],
    phase: Phase,
}

impl Tree {
    pub fn new(settings: Settings, jail: JailSettings, resources: Resources) -> anyhow::Result<Self> {
        let watched = SigSet::from_iter([SIGCHLD, SIGTERM, SIGINT, SIGHUP]);
        watched.thread_block()?;
        Ok(Self {
            cgroups: Cgroups::claim(settings.accounts.as_ref().map(|accounts| &accounts.owner)),
            manager: Reporter::new(&settings.manager)?,
            reloader: None,
            settings,
            jail,
            resources,
            started_at: Time::now(),
            desktop: Desktop::default(),
            signals: SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            children: Vec::new(),
            backoffs: Default::default(),
            phase: Phase::Starting,
        })
    }

    pub fn supervise(mut self, starter: &Channel<FromChild>) -> anyhow::Result<()> {
        loop {
            let now = Instant::now();
            let patience = match self.phase {
                Phase::Starting | Phase::Serving => self.replenish(now),
                Phase::Draining { until } | Phase::Exiting { until } if now >= until => break,
                Phase::Exiting { .. } if self.children.is_empty() => break,
                Phase::Draining { until } => self.replenish(now).or(Some(until - now)),
                Phase::Exiting { until } => Some(until - now),
            };
            let next_sign = self.manager.keep_alive(now);
            self.wait(patience.into_iter().chain(next_sign).min())?;
            self.resources.check_home()?;
            self.read_reload_request();
            self.read_children()?;
            self.take_signals()?;
            if self.phase == Phase::Starting && self.is_ready() {
                self.phase = Phase::Serving;
                match self.resources.bound_addresses.url(ListenerKind::Plain) {
                    Some(url) => tracing::info!("ready at {url}"),
                    None => tracing::info!("ready, with no TCP listener"),
                }
                self.manager.tell("READY=1");
                let _nobody_waits_in_the_foreground = starter.send(FromChild::Ready, &[]);
            }
        }
        tracing::info!("stopped");
        Ok(())
    }

    fn is_ready(&self) -> bool {
        let has_ready = |role| self.children.iter().any(|child| child.role == role && child.is_ready);
        IDLE_COUNTS.iter().all(|(role, _)| has_ready(*role))
    }

    /// Starts what is missing, and says how long until more may be started.
    fn replenish(&mut self, now: Instant) -> Option<Duration> {
        let mut soonest = None;
        // A draining warden may still need a runner, to clean up after a call.
        let is_draining = matches!(self.phase, Phase::Draining { .. });
        for (role, wanted) in
            IDLE_COUNTS.into_iter().filter(|(role, _)| !is_draining || *role == Role::Runner)
        {
            while self.children.iter().filter(|child| child.role == role && !child.is_taken).count() < wanted
            {
                let pause = self.backoff(role).remaining(now);
                if !pause.is_zero() {
                    soonest = Some(pause.min(soonest.unwrap_or(pause)));
                    break;
                }
                if let Err(error) = self.spawn(role) {
                    tracing::error!("cannot start the {}: {error}", role.name());
                    self.backoff(role).failed(Duration::ZERO, now);
                }
            }
        }
        soonest
    }

    fn backoff(&mut self, role: Role) -> &mut Backoff {
        &mut self.backoffs[IDLE_COUNTS.iter().position(|(wanted, _)| *wanted == role).unwrap_or_default()]
    }

    fn wait(&self, patience: Option<Duration>) -> anyhow::Result<()> {
        let links = self.children.iter().filter_map(|child| child.link.as_ref().map(AsFd::as_fd));
        let mut watched: Vec<_> = links
            .chain(self.reloader.as_ref().map(AsFd::as_fd))
            .chain(self.resources.removal_watch.as_ref().map(AsFd::as_fd))
            .chain([self.signals.as_fd(), self.resources.own_listener.as_fd()])
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let rounded_up = patience.map(|patience| PollTimeout::try_from(patience + Duration::from_millis(1)));
        match poll(&mut watched, rounded_up.transpose()?.unwrap_or(PollTimeout::NONE)) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn take_signals(&mut self) -> anyhow::Result<()> {
        while let Some(signal) = self.signals.read_signal()? {
            if signal.ssi_signo == SIGCHLD as u32 {
                self.reap()?;
                self.kill_orphans();
            } else if matches!(self.phase, Phase::Starting | Phase::Serving) {
                tracing::info!("stopping");
                self.manager.tell("STOPPING=1");
                self.phase = match self.children.iter().find(|child| child.role == Role::Warden) {
                    Some(warden) => {
                        warden.signal(SIGTERM);
                        Phase::Draining { until: Instant::now() + DRAIN_TIMEOUT }
                    }
                    None => Phase::Exiting { until: Instant::now() },
                };
            }
        }
        Ok(())
    }

    fn kill_orphans(&self) -> Vec<Pid> {
        match self.jail.kind {
            Ok(JailKind::Reduced) => {
                orphans::kill_all(|pid| self.children.iter().any(|child| child.pid == pid))
            }
            _ => Vec::new(),
        }
    }

    fn reap(&mut self) -> anyhow::Result<()> {
        while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG))
            && let Some(pid) = status.pid()
        {
            self.desktop.reaped(pid);
            // Read pending messages first, because they may say why the child ended.
            self.read_children()?;
            let Some(index) = self.children.iter().position(|child| child.pid == pid) else { continue };
            let child = self.children.remove(index);
            if let (Some(cgroups), Some(path)) = (&mut self.cgroups, child.cgroup) {
                cgroups.release(path);
            }
            let (role, now) = (child.role, Instant::now());
            let is_clean = matches!(status, WaitStatus::Exited(_, 0));
            if let WaitStatus::Signaled(_, signal, _) = status
                && !(signal == SIGKILL
                    && (child.is_being_replaced || matches!(self.phase, Phase::Exiting { .. })))
            {
                tracing::warn!("the {} ({pid}) was killed by {signal}", role.name());
            }
            match (role, self.phase) {
                (Role::Runner, _) if child.is_ready => {}
                (Role::Watcher | Role::Guard | Role::Dialer | Role::Certifier, _) => {}
                _ if child.is_being_replaced => {}
                (_, Phase::Starting) => bail!("the {} ended as it started ({status:?})", role.name()),
                // A warden exits cleanly after draining, or when the service is idle.
                (Role::Warden, phase) if is_clean || phase != Phase::Serving => {
                    self.phase = Phase::Exiting { until: now + GATEWAY_EXIT_TIMEOUT };
                    // A runner that the warden never accepted would wait for it forever.
                    let may_still_answer =
                        |child: &&Child| child.role == Role::Gateway && !self.resources.http.is_empty();
                    self.children
                        .iter()
                        .filter(|child| !may_still_answer(child))
                        .for_each(|child| child.signal(SIGKILL));
                }
                _ => self.backoff(role).failed(now - child.born, now),
            }
        }
        Ok(())
    }
}

impl Drop for Tree {
    /// Ends every child before the lock is released, so that the next service never meets one.
    fn drop(&mut self) {
        self.children.iter().for_each(|child| child.signal(SIGKILL));
        let mut dying: Vec<_> = self.children.drain(..).map(|child| child.pid).collect();
        loop {
            for pid in dying {
                let _reaped = waitpid(pid, None);
            }
            dying = self.kill_orphans();
            if dying.is_empty() {
                break;
            }
        }
    }
}
