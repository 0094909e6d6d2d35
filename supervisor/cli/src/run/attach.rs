//! Runs a command with this process's streams and signals.

use std::convert::Infallible;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use habitat_api::progress::{Effect, Progress};
use habitat_api::{JailKind, Run};
use habitat_protocol::call::ClientControl;
use habitat_protocol::startup;
use nix::libc::{SIGKILL, SIGTERM};
use tokio::sync::watch;
use tokio::time::sleep;

use super::descriptors::Descriptors;
use super::shared_terminal::SharedTerminal;
use super::signals::{self, JobControl, control};
use super::streams::Streams;
use super::terminal;
use crate::print;
use crate::session::Session;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

pub struct Attached {
    run: Run,
    streams: Streams,
    passed: Vec<OwnedFd>,
}

impl Attached {
    pub fn new(mut run: Run, further: Descriptors, shared: Option<SharedTerminal>) -> anyhow::Result<Self> {
        run.descriptors.clone_from(&further.all);
        let (streams, passed) = Streams::connect(further, shared)?;
        run.stream_setup = streams.stream_setup;
        Ok(Self { run, streams, passed })
    }

    /// `beside` runs for as long as the command does.
    pub async fn run(
        self,
        session: &Session,
        beside: impl AsyncFnOnce(&JobControl<'_>) -> Infallible,
    ) -> anyhow::Result<ExitCode> {
        let Self { run, mut streams, passed } = self;
        // The kernel refuses to send descriptors while the account has more in flight than this limit.
        startup::allow_most_descriptors()?;
        let (progress, mut signals, mut input_failure) = (watch::Sender::default(), None, None);
        let job_control = JobControl::new(session);
        let request = async {
            // Signals are not caught yet, so one ends this process and cancels the wait.
            session.warden.await_turn(&progress).await?;
            let (signals, descriptors) =
                (signals.insert(signals::catch()?), Vec::from_iter(passed.iter().map(AsFd::as_fd)));
            tokio::select! {
                biased;
                outcome = session.run(run, &descriptors, &progress) => anyhow::Ok(outcome),
                never = job_control.run(signals, progress.subscribe()) => match never {},
            }
        };
        let follow = async {
            report_waiting(progress.subscribe()).await;
            if streams.is_interactive() {
                job_control.pass_the_keyboard().context("cannot set up the terminal")?;
            }
            let failed = streams.start()?;
            if streams.stream_setup.terminal.is_some() {
                // The window may have changed during the wait.
                control(session, ClientControl::Resize(terminal::window_size())).await;
            }
            let stop_on_failure = async {
                if let Ok(failure) = failed.await {
                    input_failure = Some(failure);
                    control(session, ClientControl::Signal(SIGTERM)).await;
                    sleep(GRACE).await;
                    control(session, ClientControl::Signal(SIGKILL)).await;
                }
            };
            anyhow::Ok(tokio::join!(stop_on_failure, beside(&job_control)).1)
        };
        let outcome = tokio::select! {
            biased;
            outcome = request => outcome?,
            Err(error) = follow => return Err(error),
        };
        drop(passed);
        let written = streams.finish(outcome.as_ref().is_ok_and(|outcome| !outcome.goes_on));
        drop(job_control);

        let outcome = match outcome {
            Ok(outcome) => written.map(|()| outcome)?,
            Err(fault) => {
                let signal = async { signals.as_mut()?.recv().await };
                return Err(tokio::select! {
                    fault = session.resolve_unanswered(fault.clone(), Effect::Call) => fault.into(),
                    Some(_) = signal => fault.into(),
                });
            }
        };
        outcome.notices.iter().for_each(print::notice);
        outcome.denials.iter().for_each(print::notice);
        outcome.advice.iter().for_each(print::notice);
        outcome.held_back.iter().for_each(print::notice);
        if outcome.jail == Some(JailKind::Reduced) {
            print::notice("jail: reduced; see `anima doctor`");
        }
        outcome.changes.iter().for_each(print::notice);
        match input_failure {
            Some(failure) => {
                Err(failure.error).context("the command was stopped, since stdin cannot be read to its end")
            }
            None => Ok(outcome.status.into()),
        }
    }
}

/// Returns when the command is about to start.
async fn report_waiting(mut progress: watch::Receiver<Progress>) {
    let mut is_queued = false;
    loop {
        match &*progress.borrow_and_update() {
            Progress::Begun(_) | Progress::Suspended(_) => return,
            Progress::Queued(reason) if !std::mem::replace(&mut is_queued, true) => {
                print::notice(format_args!("waiting for other calls to end: {reason}"));
            }
            Progress::Checkpoint(reached) => print::notice(format_args!("taking a checkpoint: {reached}")),
            Progress::Sent | Progress::Queued(_) => {}
        }
        if progress.changed().await.is_err() {
            return;
        }
    }
}
