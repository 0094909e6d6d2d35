//! The guard's loop. It covers a file as soon as it hears of it, and judges changes once they have paused.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use habitat_protocol::channel::{Channel, log_end};
use habitat_protocol::codec::Wait;
use habitat_protocol::message::{FromGuard, GuardReply, GuardRequest, Packet, ToGuard};
use habitat_protocol::role::Role;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::calls::CallId;
use crate::disk::Disk;
use crate::workspace::{Occasion, Workspace};

const IDLE: Duration = Duration::from_mins(5);
/// A program gets this long to finish writing a file before it is judged.
const JUDGING_DELAY: Duration = Duration::from_millis(20);
/// Events wait in the kernel for this long after each look, so that a busy build does not wake the guard for each write.
const EVENT_PAUSE: Duration = Duration::from_millis(2);
const IDLE_EVENT_PAUSE: Duration = Duration::from_millis(100);
/// How long the processes of a jail that has died get to end.
const JAIL_ENDING: Duration = Duration::from_millis(100);
const LOST_JAIL_TIMEOUT: Duration = Duration::from_secs(5);

struct Server<'a> {
    /// Absent once the warden has gone, or has been told that this guard is outdated.
    warden: Option<&'a Channel<FromGuard>>,
    disk: Disk<'a>,
    workspace: Workspace<'a>,
    last_request: Instant,
    judge_at: Option<Instant>,
    listen_at: Instant,
}

pub fn serve<'a>(
    warden: &'a Channel<FromGuard>,
    disk: Disk<'a>,
    workspace: Workspace<'a>,
) -> anyhow::Result<()> {
    let now = Instant::now();
    let mut server =
        Server { warden: Some(warden), disk, workspace, last_request: now, judge_at: None, listen_at: now };
    loop {
        server.answer_warden();
        server.answer_calls();
        server.do_what_is_due();
        let is_idle = server.warden.is_none() || server.last_request.elapsed() >= IDLE;
        if is_idle && server.workspace.calls.is_empty() {
            return Ok(());
        }
        if server.wait()? {
            server.look();
        }
    }
}

/// Tells the first request why this guard cannot work. The next request gets another guard.
pub fn refuse(error: &anyhow::Error, warden: &Channel<FromGuard>) -> anyhow::Result<()> {
    let (Packet { id, .. }, _) = warden.receive_packet(Wait::Yes)?;
    Ok(warden.send_packet(
        &Packet { id, message: FromGuard::Failed(format!("{error:#}")) },
        &[],
        Wait::Yes,
    )?)
}

impl Server<'_> {
    fn answer_warden(&mut self) {
        while let Some(warden) = self.warden {
            let (Packet { id, message }, mut descriptors) = match warden.receive_packet(Wait::No) {
                Ok(received) => received,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => {
                    self.warden = None;
                    return log_end(Role::Warden, &error);
                }
            };
            self.last_request = Instant::now();
            let has_other_repository = matches!(&message, ToGuard::Join { repository: Some(repository) }
                if self.disk.repository != Some(repository));
            let answer = match message {
                _ if has_other_repository || !self.disk.roots.are_in_place() => {
                    self.warden = None;
                    Ok(FromGuard::Outdated)
                }
                ToGuard::Known(digests) => {
                    self.workspace.add_known(digests);
                    Ok(FromGuard::Done)
                }
                ToGuard::Join { .. } => {
                    descriptors.pop().into_iter().for_each(|socket| self.workspace.calls.add(socket));
                    Ok(FromGuard::Done)
                }
                ToGuard::Sweep { call, is_lost } => {
                    if is_lost {
                        self.wait_for_end(call);
                    }
                    Ok(FromGuard::Swept(
                        self.workspace.sweep_for_warden(self.workspace.calls.started_as(call)),
                    ))
                }
                ToGuard::Recover { snapshots } => self.workspace.recover(&snapshots).map(FromGuard::Swept),
                ToGuard::Accept(change) => self.workspace.accept(change).map(|()| FromGuard::Done),
                ToGuard::Reject(change) => self.workspace.reject(&change).map(|()| FromGuard::Done),
            };
            let message = answer.unwrap_or_else(|error| FromGuard::Failed(format!("{error:#}")));
            let _noticed_when_receiving = warden.send_packet(&Packet { id, message }, &[], Wait::Yes);
        }
    }

    fn answer_calls(&mut self) {
        self.workspace.calls.receive();
        while let Some((id, request)) = self.workspace.calls.next_request() {
            self.last_request = Instant::now();
            let (workspace, is_last) = (&mut self.workspace, matches!(request, GuardRequest::End));
            let reply = match request {
                GuardRequest::Begin(plan) => match workspace.begin(id, plan) {
                    Ok(covers) => GuardReply::Ready(covers),
                    Err(error) => GuardReply::Failed(format!("{error:#}")),
                },
                GuardRequest::Write(path) => {
                    workspace.prepare_write(id, Path::new(&path)).unwrap_or(GuardReply::Refused)
                }
                GuardRequest::Remove(path) => {
                    workspace.remove(Path::new(&path)).unwrap_or(GuardReply::Refused)
                }
                GuardRequest::WriteIndex(lock) => workspace.prepare_index(Path::new(&lock)),
                GuardRequest::End => GuardReply::Ended(workspace.end(id, true)),
                GuardRequest::Start(_) | GuardRequest::Claim(_) => continue,
            };
            self.finish_work();
            self.reply(id, reply, is_last);
        }
    }

    fn reply(&mut self, id: CallId, reply: GuardReply, is_last: bool) {
        self.workspace.calls.get(id).into_iter().zip([reply]).for_each(|(call, reply)| call.send(reply));
        if is_last {
            self.workspace.calls.remove(id);
        }
    }

    fn look(&mut self) {
        let (started, is_in_use) = (Instant::now(), !self.workspace.calls.is_empty());
        self.workspace.cover(Occasion::Meanwhile);
        self.workspace.send_covers();
        self.finish_work();
        self.listen_at =
            Instant::now() + started.elapsed().max(if is_in_use { EVENT_PAUSE } else { IDLE_EVENT_PAUSE });
    }

    fn do_what_is_due(&mut self) {
        let now = Instant::now();
        self.end_lost_calls();
        if self.judge_at.take_if(|at| *at <= now).is_some()
            || self.workspace.next_deletion().is_some_and(|at| at <= now)
        {
            self.workspace.update(Occasion::Meanwhile);
            self.finish_work();
        }
        if self.workspace.next_report().is_some_and(|at| at <= now) {
            self.workspace.report_meanwhile();
            self.finish_work();
        }
        self.judge_at = self
            .workspace
            .has_work()
            .then(|| self.judge_at.unwrap_or(Instant::now() + JUDGING_DELAY.max(now.elapsed())));
        if !self.workspace.calls.is_empty() {
            self.listen_at = self.listen_at.min(Instant::now() + JUDGING_DELAY);
        }
    }

    fn wait_for_end(&mut self, call: i64) {
        let until = Instant::now() + LOST_JAIL_TIMEOUT;
        loop {
            self.answer_calls();
            self.end_lost_calls();
            if self.workspace.calls.started_as(call).is_none() || Instant::now() >= until {
                return;
            }
            std::thread::sleep(EVENT_PAUSE);
            self.look();
        }
    }

    /// A jail that has gone without a word may still have processes for a moment.
    fn end_lost_calls(&mut self) {
        for (id, _) in self.lost_calls().into_iter().filter(|(_, at)| *at <= Instant::now()) {
            self.workspace.end(id, false);
            self.workspace.calls.remove(id);
        }
    }

    /// Each with the time at which it counts as ended.
    fn lost_calls(&self) -> Vec<(CallId, Instant)> {
        let calls = self.workspace.calls.iter();
        calls
            .filter_map(|(id, call)| {
                Some((id, call.gone_since? + JAIL_ENDING * call.started_as.is_some().into()))
            })
            .collect()
    }

    fn finish_work(&mut self) {
        if let Err(error) = self.workspace.finish_work() {
            tracing::warn!("{error:#}");
        }
    }

    /// Returns whether files have changed.
    fn wait(&self) -> anyhow::Result<bool> {
        let (workspace, now) = (&self.workspace, Instant::now());
        let events = workspace.tracker.descriptor().filter(|_| self.listen_at <= now);
        let times = [
            self.judge_at,
            workspace.next_deletion(),
            workspace.next_report(),
            Some(self.listen_at).filter(|at| *at > now),
            workspace.calls.has_requests().then_some(now),
            workspace.calls.is_empty().then(|| self.last_request + IDLE),
        ];
        let until = times.into_iter().flatten().chain(self.lost_calls().into_iter().map(|(_, at)| at)).min();
        let limit = until.map(|at| Timespec::try_from(at.saturating_duration_since(now))).transpose()?;
        let all: Vec<BorrowedFd<'_>> = events
            .into_iter()
            .chain(self.warden.map(AsFd::as_fd))
            .chain(workspace.calls.descriptors())
            .collect();
        let mut watched = Vec::from_iter(all.iter().map(|one| PollFd::new(one, PollFlags::IN)));
        match poll(&mut watched, limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(events.is_some() && !watched[0].revents().is_empty()),
            Err(error) => Err(error.into()),
        }
    }
}
