//! Masks values wherever they stand in a stream.

use std::sync::Arc;

use zeroize::Zeroizing;

use crate::patterns::{Patterns, Progress};
use crate::{IDLE_BYTES, MASK, More};

/// How many new bytes are first appended to the held ones. That is usually enough to decide whether they start a
/// secret.
const BRIDGE_BYTES: usize = 16;

/// Masks one stream, however it is split. It holds back only what may be the start of a secret.
pub struct PatternMasker {
    patterns: Option<Arc<Patterns>>,
    /// The end of the stream so far, from the first byte that may still turn out to start a secret.
    held: Zeroizing<Vec<u8>>,
    scan: Scan,
}

impl PatternMasker {
    pub fn new(patterns: Option<Arc<Patterns>>) -> Self {
        Self { patterns, held: Zeroizing::default(), scan: Scan::default() }
    }

    pub fn keep_length(&mut self) {
        self.scan.keeps_length = true;
    }

    pub fn places(&self) -> u64 {
        self.scan.places
    }

    /// Appends to `masked` all that is safe to show so far.
    pub fn push(&mut self, bytes: &[u8], masked: &mut Vec<u8>) {
        let Some(patterns) = &self.patterns else { return masked.extend_from_slice(bytes) };
        let mut taken = 0;
        // Copy only enough input to decide about the held bytes. The rest is scanned in place.
        while self.held.len() > taken {
            let more = &bytes[taken..bytes.len().min(2 * taken + BRIDGE_BYTES)];
            if more.is_empty() {
                return;
            }
            taken += more.len();
            self.held.extend_from_slice(more);
            let settled = self.scan.advance(patterns, &self.held, More::Possible, masked);
            self.held.drain(..settled);
        }
        let rest = &bytes[taken - self.held.len()..];
        let settled = self.scan.advance(patterns, rest, More::Possible, masked);
        self.held.clear();
        self.held.extend_from_slice(&rest[settled..]);
    }

    pub fn is_holding(&self) -> bool {
        self.held.len() > self.scan.written
    }

    /// For a terminal that has gone quiet: shows what is held if it is at most three bytes, so that typing
    /// echoes. The rest of a secret that starts with them is still masked.
    pub fn flush_idle(&mut self, masked: &mut Vec<u8>) {
        // Bytes already shown count too, or a slow writer could pass a secret three bytes at a time.
        if self.held.len() <= IDLE_BYTES {
            self.scan.show(&self.held, masked);
        }
    }

    /// Flushes the held bytes at the end of the stream.
    pub fn finish(&mut self, masked: &mut Vec<u8>) {
        if let Some(patterns) = &self.patterns {
            self.scan.advance(patterns, &self.held, More::None, masked);
            self.held.clear();
        }
    }
}

/// The progress of masking. Its counts start at the first undecided byte.
#[derive(Default)]
struct Scan {
    /// Bytes that were shown or masked.
    written: usize,
    /// Bytes that the last mask stands for. A secret that starts among them joins that mask.
    covered: usize,
    /// The offset of the first undecided byte in the whole stream.
    origin: u64,
    progress: Progress,
    keeps_length: bool,
    places: u64,
}

impl Scan {
    /// Masks each secret in `text`, and stops at a possible start that needs more text to decide. Returns that
    /// offset.
    fn advance(&mut self, patterns: &Patterns, text: &[u8], more: More, masked: &mut Vec<u8>) -> usize {
        let mut start = patterns.next_candidate(text, 0);
        while start < text.len() {
            let found = patterns.at_start_of(&text[start..], self.origin + start as u64, &mut self.progress);
            if found.longest > 0 {
                if start >= self.covered {
                    self.show(&text[..start], masked);
                    masked.extend_from_slice(if self.keeps_length { b"" } else { MASK });
                    self.places += 1;
                }
                self.covered = self.covered.max(start + found.longest);
                if self.keeps_length {
                    masked.resize(masked.len() + self.covered.saturating_sub(self.written), b'*');
                }
                self.written = self.written.max(self.covered);
            }
            if found.unfinished && more == More::Possible {
                break;
            }
            start = patterns.next_candidate(text, start + 1);
        }
        self.show(&text[..start], masked);
        self.written -= start;
        self.covered = self.covered.saturating_sub(start);
        self.origin += start as u64;
        start
    }

    fn show(&mut self, text: &[u8], masked: &mut Vec<u8>) {
        masked.extend_from_slice(text.get(self.written..).unwrap_or_default());
        self.written = self.written.max(text.len());
    }
}
