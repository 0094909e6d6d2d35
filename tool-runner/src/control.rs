//! What goes towards a running command: its input, and the warden's orders.

use std::future::pending;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use habitat_protocol::call::{CallControl, Feed, Outcome, Query, Stop, Stream};
use habitat_protocol::channel::{AsyncChannel, Channel, out_of_turn};
use habitat_protocol::message::Message;
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::output::{CHUNK_BYTES, Output};
use crate::pipe::{Chunk, Pipe};
use habitat_broker::Broker;

/// Building the next runner competes for the processor, so it waits until a short call is over. While other runners
/// are ready, it can wait longer.
const SHORT_CALL: Duration = Duration::from_millis(10);
const SHORT_CALL_WITH_SPARES: Duration = Duration::from_millis(500);
const END_OF_FILE: &[u8] = b"\x04";

pub struct Controller<'a> {
    pub supervisor: &'a Channel,
    pub jail: &'a AsyncChannel,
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
    /// Ends with the jail's report. The warden's orders still count afterwards: see [`Self::obey`].
    pub async fn outcome(&self) -> io::Result<Outcome> {
        let report = tokio::select! {
            report = self.jail.receive() => report,
            () = self.keep_limits() => unreachable!("it never ends"),
        };
        self.output.progress.send_modify(|progress| progress.has_ended = true);
        match report?.0 {
            Message::Finished(mut outcome) => {
                outcome.denials.extend(self.broker.finish().await);
                Ok(*outcome)
            }
            other => Err(out_of_turn(&other)),
        }
    }

    /// Ends only with the warden's connection.
    pub async fn obey(&self) -> io::Error {
        loop {
            match self.output.warden.receive().await {
                Ok((Message::CallControl(control), _)) => self.control(control).await,
                Ok((other, _)) => return out_of_turn(&other),
                Err(error) => return error,
            }
        }
    }

    pub fn cuts_output(&self) -> bool {
        self.limits_output && self.output.progress.borrow().is_over_the_limit
    }

    async fn keep_limits(&self) {
        let hand_over = async {
            sleep(if self.has_spares { SHORT_CALL_WITH_SPARES } else { SHORT_CALL }).await;
            let _said_again_at_the_end = self.supervisor.send(Message::Taken, &[]);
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
        tokio::join!(hand_over, time, size, turns, pending::<()>());
    }

    /// Pauses do not count.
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
            CallControl::Verdict(target, verdict) => self.broker.hear(target, verdict),
            CallControl::Resize(size) => {
                let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
                let _cosmetic = self.terminal.map(|terminal| tcsetwinsize(terminal, size));
            }
            control => {
                if matches!(control, CallControl::Stop(Stop::Caller | Stop::Shutdown)) {
                    self.output.progress.send_modify(|progress| progress.is_abandoned = true);
                }
                let _the_jail_has_ended = self.jail.send(Message::CallControl(control), &[]).await;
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
    /// Ends when the input does, or the command stops taking it.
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
                    let mut chunk = Chunk::with_room(CHUNK_BYTES);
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
            // In mid-line, the first only sends the line.
            self.target.write_all(&END_OF_FILE.repeat(1 + usize::from(is_mid_line))).await?;
        }
        Ok(())
    }
}
