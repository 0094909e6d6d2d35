//! Carries the command's output, masked, to the warden and to a caller that streams it.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Deref;
use std::time::Duration;

use habitat_api::limits::OUTPUT_KEPT_BYTES;
use habitat_protocol::call::{MaskedOutput, Stream};
use habitat_protocol::channel::AsyncChannel;
use habitat_protocol::message::FromRunner;
use tokio::sync::watch;

use crate::masking::Masking;
use crate::pipe::{Chunk, Pipe};
use crate::text_check::TextCheck;

pub const CHUNK_BYTES: usize = 64 << 10;
/// The pipe size for bulk output to a streaming caller. Other pipes stay small, because the kernel limits their total
/// size for each user.
const BULK_CHUNK_BYTES: usize = 256 << 10;
/// How much of the end of each stream is searched for denials.
pub const TAIL_BYTES: usize = 16 << 10;
/// More than a pipe can hold. Anything beyond it comes from a process outside the jail that was passed the pipe.
const MAX_BYTES_AFTER_EXIT: usize = 2 << 20;
/// A terminal that is silent for this long is probably waiting for a key, so held bytes are flushed.
const IDLE_FLUSH: Duration = Duration::from_millis(25);

/// State shared by the tasks of a running call.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Nothing runs in the jail any more.
    pub has_ended: bool,
    /// The call was cancelled, so writes to the caller must no longer block.
    pub is_abandoned: bool,
    pub is_over_the_limit: bool,
    pub has_too_many_turns: bool,
}

pub struct Output<'a> {
    pub warden: &'a AsyncChannel<FromRunner>,
    pub masks: &'a Masking<'a>,
    pub progress: &'a watch::Sender<Progress>,
    is_recorded: bool,
    recorded: [Cell<usize>; 2],
    unrecorded: Cell<u64>,
    masked: Cell<MaskedOutput>,
    tails: RefCell<[Vec<u8>; 2]>,
    /// How many streams have read something that they have not passed on yet.
    busy: Cell<usize>,
    /// The command has ended. What it has left running must not get a SIGPIPE when the caller leaves.
    has_lingered: Cell<bool>,
}

impl<'a> Output<'a> {
    pub fn new(
        warden: &'a AsyncChannel<FromRunner>,
        masks: &'a Masking<'a>,
        progress: &'a watch::Sender<Progress>,
        is_recorded: bool,
    ) -> Self {
        Self {
            warden,
            masks,
            progress,
            is_recorded,
            recorded: Default::default(),
            unrecorded: Cell::new(0),
            masked: Cell::default(),
            tails: RefCell::default(),
            busy: Cell::new(0),
            has_lingered: Cell::new(false),
        }
    }

    /// Drops `source` when `caller` stops reading, so that the command gets its SIGPIPE.
    pub async fn forward(
        &self,
        stream: Stream,
        source: impl Deref<Target = Pipe>,
        is_terminal: bool,
        caller: Option<&Pipe>,
    ) -> io::Result<()> {
        let (mut masker, mut buffer, mut masked) =
            (self.masks.stream(), Chunk::with_capacity(CHUNK_BYTES), Vec::new());
        let (mut bytes_after_exit, mut may_flush, mut is_widened) = (0, false, false);
        let mut check = TextCheck::default();
        loop {
            let places_before = masker.places();
            let length = tokio::select! {
                biased;
                () = self.read(&source, &mut buffer, &mut bytes_after_exit) => Some(buffer.len()),
                () = async { tokio::time::sleep(IDLE_FLUSH).await }, if may_flush => None,
            };
            match length {
                None => masker.flush_idle(&mut masked),
                Some(0) => masker.finish(&mut masked),
                Some(_) => masker.push(&buffer, &mut masked)?,
            }
            if caller.is_some() {
                check.push(&masked);
            }
            self.note_masked(masker.places() - places_before, masker.places() > 0 && !check.is_text());
            if let Some(caller) = caller.filter(|_| !is_widened && buffer.len() >= CHUNK_BYTES) {
                [&*source, caller].iter().for_each(|pipe| pipe.widen(BULK_CHUNK_BYTES));
                buffer = Chunk::with_capacity(BULK_CHUNK_BYTES);
                is_widened = true;
            }
            may_flush = is_terminal && length.is_some() && masker.is_holding();
            self.busy.update(|busy| busy + 1);
            let is_wanted = self.show(caller, &masked).await || self.has_lingered.get();
            self.record(stream, &masked).await?;
            self.busy.update(|busy| busy - 1);
            masked.clear();
            if length == Some(0) || !is_wanted {
                return Ok(());
            }
        }
    }

    /// Returns once the caller has what the command itself has printed. A server that never pauses is not waited for.
    pub async fn let_the_caller_go(&self) {
        for _ in 0..100 {
            tokio::time::sleep(IDLE_FLUSH).await;
            if self.busy.get() == 0 {
                break;
            }
        }
        self.has_lingered.set(true);
    }

    /// Leaves `buffer` empty at the end of `source`. Once the jail has ended, it reads only what is already in the
    /// pipe.
    pub async fn read(&self, source: &Pipe, buffer: &mut Chunk, bytes_after_exit: &mut usize) {
        tokio::select! {
            biased;
            () = self.until(|progress| progress.has_ended) => {
                source.read_now(buffer);
                *bytes_after_exit += buffer.len();
                if *bytes_after_exit > MAX_BYTES_AFTER_EXIT {
                    buffer.clear();
                }
            }
            () = source.read(buffer) => {}
        }
    }

    /// Counts `bytes` against the audit's limit, and returns how many of them fit.
    pub fn count(&self, stream: Stream, bytes: usize) -> usize {
        let recorded = &self.recorded[usize::from(stream == Stream::Stdin)];
        let kept = if self.is_recorded { bytes.min(OUTPUT_KEPT_BYTES - recorded.get()) } else { 0 };
        recorded.set(recorded.get() + kept);
        self.unrecorded.set(self.unrecorded.get() + (bytes - kept) as u64);
        if stream != Stream::Stdin && kept < bytes && !self.progress.borrow().is_over_the_limit {
            self.progress.send_modify(|progress| progress.is_over_the_limit = true);
        }
        kept
    }

    /// Sends masked bytes to the audit, up to its limit.
    pub async fn record(&self, stream: Stream, masked: &[u8]) -> io::Result<()> {
        if stream != Stream::Stdin && self.is_recorded {
            self.keep_tail(stream, masked);
        }
        for bytes in masked[..self.count(stream, masked.len())].chunks(CHUNK_BYTES) {
            let output = FromRunner::Output { stream, bytes: bytes.to_vec(), masked: self.masked().places };
            self.warden.send(output, &[]).await?;
        }
        Ok(())
    }

    pub async fn until(&self, reached: impl FnMut(&Progress) -> bool) {
        let _the_sender_outlives_this = self.progress.subscribe().wait_for(reached).await.is_ok();
    }

    pub fn note_masked(&self, places: u64, in_binary: bool) {
        self.masked.update(|so_far| MaskedOutput {
            places: so_far.places + places,
            in_binary: so_far.in_binary || in_binary,
        });
    }

    pub fn masked(&self) -> MaskedOutput {
        self.masked.get()
    }

    pub fn unrecorded(&self) -> u64 {
        self.unrecorded.get()
    }

    /// The end of stdout, then the end of stderr.
    pub fn tail(&self) -> String {
        String::from_utf8_lossy(&self.tails.borrow().join(&b'\n')).into_owned()
    }

    async fn show(&self, caller: Option<&Pipe>, masked: &[u8]) -> bool {
        let Some(caller) = caller else { return true };
        tokio::select! {
            biased;
            written = caller.write_all(masked) => written.is_ok(),
            () = self.until(|progress| progress.is_abandoned) => true,
        }
    }

    fn keep_tail(&self, stream: Stream, masked: &[u8]) {
        let tail = &mut self.tails.borrow_mut()[usize::from(stream == Stream::Stderr)];
        let new = &masked[masked.len().saturating_sub(TAIL_BYTES)..];
        tail.drain(..(tail.len() + new.len()).saturating_sub(TAIL_BYTES));
        tail.extend_from_slice(new);
    }
}
