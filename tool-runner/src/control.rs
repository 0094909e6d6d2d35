//! What is sent to a running command: its input, and the warden's control messages.

use std::future::pending;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use habitat_broker::Broker;
use habitat_protocol::call::{CallControl, End, Feed, Outcome, Query, Stop, Stream};
use habitat_protocol::channel::{AsyncChannel, Channel, out_of_turn};
use habitat_protocol::message::{FromChild, FromJail, FromRunner, ToJail, ToRunner};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::output::{CHUNK_BYTES, Output};
use crate::pipe::{Chunk, Pipe};
use crate::report;

/// Building the next runner competes for the processor, so it waits until a short call is over. While other runners
/// are ready, it can wait longer.
const SHORT_CALL: Duration = Duration::from_millis(10);
pub const SHORT_CALL_WITH_SPARES: Duration = Duration::from_millis(500);
const END_OF_FILE: &[u8] = b"\x04";

pub struct Controller<'a> {
    pub supervisor: &'a Channel<FromChild>,
    pub jail: &'a AsyncChannel<ToJail>,
    pub broker: &'a Broker,
    pub output: &'a Output<'a>,
    pub terminal: Option<&'a Pipe>,
    pub timeout: Option<Duration>,
    pub is_paused: watch::Sender<bool>,
    /// Whether output past the limit ends the command. A caller that streams it has no limit.
    pub limits_output: bool,
    pub has_spares: bool,
    pub input: mpsc::UnboundedSender<Option<Vec<u8>>>,
    pub queries: mpsc::UnboundedSender<(u64, Query)>,
}

impl Controller<'_> {
    /// Waits for the jail's outcome. [`Self::handle_controls`] keeps running afterwards, while output drains.
    pub async fn outcome(&self) -> io::Result<Outcome> {
        let last_report = async {
            loop {
                match self.jail.receive().await? {
                    (FromJail::HeldBack(mut swept), _) => {
                        self.output.masks.receive_pending()?;
                        report::mask_swept(&mut swept, self.output.masks);
                        self.output.warden.send(FromRunner::HeldBack(swept), &[]).await?;
                    }
                    (FromJail::Suspended, _) => self.output.warden.send(FromRunner::Suspended, &[]).await?,
                    (FromJail::Lingering(end), _) => {
                        self.output.let_the_caller_go().await;
                        self.output.warden.send(FromRunner::Lingering(end), &[]).await?;
                    }
                    other => return io::Result::Ok(other),
                }
            }
        };
        let report = tokio::select! {
            report = last_report => report,
            () = self.enforce_limits() => unreachable!("it never ends"),
        };
        self.output.progress.send_modify(|progress| progress.has_ended = true);
        match report?.0 {
            FromJail::Finished(mut outcome) => {
                outcome.denials.extend(self.broker.finish(!matches!(outcome.end, End::Exited(0))).await);
                Ok(*outcome)
            }
            other => Err(out_of_turn(&other)),
        }
    }

    /// Applies the warden's control messages. Returns only when that connection fails.
    pub async fn handle_controls(&self) -> io::Error {
        loop {
            match self.output.warden.receive().await {
                Ok((ToRunner::CallControl(control), _)) => self.control(control).await,
                Ok((other, _)) => return out_of_turn(&other),
                Err(error) => return error,
            }
        }
    }

    pub fn cuts_output(&self) -> bool {
        self.limits_output && self.output.progress.borrow().is_over_the_limit
    }

    async fn enforce_limits(&self) {
        let request_replacement = async {
            sleep(if self.has_spares { SHORT_CALL_WITH_SPARES } else { SHORT_CALL }).await;
            let _sent_again_at_exit = self.supervisor.send(FromChild::Taken, &[]);
        };
        let time = async {
            if let Some(limit) = self.timeout {
                self.run_for(limit).await;
                self.control(CallControl::Stop(Stop::Time)).await;
            }
        };
        let size = async {
            self.output.until(|progress| self.limits_output && progress.is_over_the_limit).await;
            self.control(CallControl::Stop(Stop::Output)).await;
        };
        let turns = async {
            self.output.until(|progress| progress.has_too_many_turns).await;
            self.control(CallControl::Stop(Stop::Turns)).await;
        };
        tokio::join!(request_replacement, time, size, turns, pending::<()>());
    }

    /// Returns once the command has run for `left`, not counting the time that it is paused.
    async fn run_for(&self, mut left: Duration) {
        let mut state = self.is_paused.subscribe();
        while state.wait_for(|is_paused| !is_paused).await.is_ok() {
            let since = Instant::now();
            if timeout(left, state.wait_for(|is_paused| *is_paused)).await.is_err() {
                return;
            }
            left = left.saturating_sub(since.elapsed());
        }
    }

    async fn control(&self, control: CallControl) {
        if let CallControl::Pause(is_paused) = control {
            self.is_paused.send_replace(is_paused);
        }
        match control {
            CallControl::Input { bytes, close } => {
                let _stdin_is_closed = self.input.send(Some(bytes));
                let _stdin_is_closed = close.then(|| self.input.send(None));
            }
            CallControl::Ask(number, query) => _ = self.queries.send((number, query)),
            CallControl::Verdict(attempt, verdict) => self.broker.apply_verdict(attempt, verdict),
            CallControl::Resize(size) => {
                let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
                let _best_effort = self.terminal.map(|terminal| tcsetwinsize(terminal, size));
            }
            control => {
                if matches!(control, CallControl::Stop(Stop::Caller | Stop::Shutdown)) {
                    self.output.progress.send_modify(|progress| progress.is_abandoned = true);
                }
                let _the_jail_has_ended = self.jail.send(ToJail::CallControl(control), &[]).await;
            }
        }
    }
}

/// The command's stdin. Dropping it closes a pipe.
pub struct Input<'a> {
    pub target: Rc<Pipe>,
    pub is_terminal: bool,
    pub output: &'a Output<'a>,
}

impl Input<'_> {
    /// Writes the input to the command, until it ends or the command stops reading.
    pub async fn feed(
        self,
        feed: Feed,
        caller: Option<Pipe>,
        mut controls: mpsc::UnboundedReceiver<Option<Vec<u8>>>,
    ) -> io::Result<()> {
        let (mut masker, mut masked) = (self.output.masks.stream(), Vec::new());
        let mut is_mid_line = false;
        if let Feed::Fixed(bytes) | Feed::Open(bytes) = &feed {
            self.target.write_all(bytes).await?;
            is_mid_line = bytes.last().is_some_and(|last| *last != b'\n');
        }
        loop {
            let bytes = match (&feed, &caller) {
                (Feed::Open(_), _) => controls.recv().await.flatten(),
                (_, Some(caller)) => {
                    let mut chunk = Chunk::with_capacity(CHUNK_BYTES);
                    caller.read(&mut chunk).await;
                    (!chunk.is_empty()).then(|| chunk.to_vec())
                }
                _ => None,
            };
            match &bytes {
                Some(bytes) => masker.push(bytes, &mut masked)?,
                None => masker.finish(&mut masked),
            }
            // What the owner types is not recorded: it may be a password.
            if !(self.is_terminal && caller.is_some()) {
                self.output.record(Stream::Stdin, &masked).await?;
            }
            masked.clear();
            let Some(bytes) = bytes else { break };
            self.target.write_all(&bytes).await?;
            is_mid_line = bytes.last().map_or(is_mid_line, |last| *last != b'\n');
        }
        if self.is_terminal {
            // In the middle of a line, the first Ctrl-D only flushes the line, so a second is needed.
            self.target.write_all(&END_OF_FILE.repeat(1 + usize::from(is_mid_line))).await?;
        }
        Ok(())
    }
}
