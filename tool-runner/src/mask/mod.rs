//! Replaces secrets with `***`, in the spellings that programs print them in.

mod patterns;
mod spellings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use habitat_protocol::limits::SECRET_BYTES;
use serde_json::Value;
use zeroize::Zeroizing;

use self::patterns::{Patterns, Progress};

const MASK: &[u8] = b"***";
/// Shorter text turns up by chance, and masking it would both ruin output and give the value away.
const SHORTEST: usize = 6;
const IDLE_BYTES: usize = 3;
/// Mostly enough to tell whether held bytes start a secret.
const BRIDGE_BYTES: usize = 16;

/// The spellings of a call's secrets. Clones share them.
#[derive(Clone)]
pub struct Masks(Option<Arc<Patterns>>);

impl Masks {
    /// Values that are too short to mask are left out.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> anyhow::Result<Self> {
        let mut all = Vec::new();
        for value in values {
            anyhow::ensure!(
                value.len() <= SECRET_BYTES,
                "a secret is over the limit of {SECRET_BYTES} bytes"
            );
            all.extend(spellings::of(value));
        }
        Ok(Self((!all.is_empty()).then(|| Arc::new(Patterns::new(all)))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let (mut masker, mut masked) = (self.stream(), Vec::with_capacity(bytes.len()));
        masker.push(bytes, &mut masked);
        masker.finish(&mut masked);
        masked
    }

    pub fn mask_text(&self, text: &str) -> String {
        // A value that is not text can match half a character.
        String::from_utf8(self.mask_bytes(text.as_bytes()))
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// Masks every string and key.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => *text = self.mask_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => {
                for (place, (key, mut field)) in std::mem::take(fields).into_iter().enumerate() {
                    self.mask_json(&mut field);
                    let mut key = self.mask_text(&key);
                    // Two keys may mask alike, and neither field may drop out of the audit.
                    while fields.contains_key(&key) {
                        key = format!("{key}#{place}");
                    }
                    fields.insert(key, field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn stream(&self) -> Masker {
        Masker { masks: self.clone(), held: Zeroizing::default(), scan: Scan::default() }
    }
}

/// Masks one stream, however it is split. It holds back only what may be the start of a secret.
pub struct Masker {
    masks: Masks,
    /// The end of the stream so far, from the first byte at which a secret may yet turn out to start.
    held: Zeroizing<Vec<u8>>,
    scan: Scan,
}

impl Masker {
    /// Puts a star for each byte of a secret, for a stream whose length is already told.
    pub fn keeping_length(mut self) -> Self {
        self.scan.keeps_length = true;
        self
    }

    pub fn masks(&self) -> &Masks {
        &self.masks
    }

    /// Appends to `masked` all that is safe to show so far.
    pub fn push(&mut self, bytes: &[u8], masked: &mut Vec<u8>) {
        let Some(patterns) = &self.masks.0 else { return masked.extend_from_slice(bytes) };
        let mut taken = 0;
        // Until what was held is settled. The rest is then scanned where it lies.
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

    /// The stream has ended.
    pub fn finish(&mut self, masked: &mut Vec<u8>) {
        if let Some(patterns) = &self.masks.0 {
            self.scan.advance(patterns, &self.held, More::None, masked);
            self.held.clear();
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum More {
    Possible,
    None,
}

/// How far masking has got. Counts are from the first byte that is not settled.
#[derive(Default)]
struct Scan {
    /// Bytes that were shown or masked.
    written: usize,
    /// Bytes that the last mask stands for. A secret that starts among them joins that mask.
    covered: usize,
    /// Where the count starts in the whole stream.
    origin: u64,
    progress: Progress,
    keeps_length: bool,
}

impl Scan {
    /// Masks each secret that starts in `text`, up to a start that only more text can decide. Returns its place.
    fn advance(&mut self, patterns: &Patterns, text: &[u8], more: More, masked: &mut Vec<u8>) -> usize {
        let mut start = patterns.next_candidate(text, 0);
        while start < text.len() {
            let found = patterns.at_start_of(&text[start..], self.origin + start as u64, &mut self.progress);
            if found.longest > 0 {
                if start >= self.covered {
                    self.show(&text[..start], masked);
                    masked.extend_from_slice(if self.keeps_length { b"" } else { MASK });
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
