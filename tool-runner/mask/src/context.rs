//! Masks a common value, such as `postgres` or a PIN, only where its place shows it to be the secret: alone on a
//! line, as the password of a URL, or after a name such as `password=`.

use std::sync::Arc;

use habitat_api::classify::names_a_secret;
use zeroize::Zeroizing;

use crate::spellings::Spelling;
use crate::{IDLE_BYTES, MASK, More};

/// How far a value's surroundings are read, on either side.
const CONTEXT_BYTES: usize = 96;
const QUOTES: &[u8] = b"\"'\\";
const BLANKS: &[u8] = b" \t";

pub struct CommonValues {
    /// Sorted with the longest first.
    spellings: Vec<Spelling>,
    /// The variables in which the call has them. Each counts as a secret's name.
    variables: Vec<String>,
    first_bytes: [bool; 256],
}

enum Verdict {
    Secret(usize),
    Ordinary,
    /// More text is needed to decide.
    Open,
}

impl CommonValues {
    /// No spelling may be empty.
    pub fn new(mut spellings: Vec<Spelling>, variables: Vec<String>) -> Self {
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        let mut first_bytes = [false; 256];
        spellings.iter().for_each(|spelling| first_bytes[usize::from(spelling[0])] = true);
        Self { spellings, variables, first_bytes }
    }

    fn judge(&self, before: &[u8], text: &[u8], more: More) -> Verdict {
        for spelling in &self.spellings {
            let is_cut = more == More::Possible && spelling.starts_with(text);
            if !is_cut && !text.starts_with(spelling) {
                continue;
            }
            let after = text.get(spelling.len()..).unwrap_or_default();
            let after = &after[..after.len().min(CONTEXT_BYTES)];
            let next = after.first();
            let places = [
                starts_a_line(before).then(|| ends_a_line(after)),
                before.ends_with(b":").then(|| next.map(|next| *next == b'@')),
                self.follows_a_name(before).then(|| next.map(|next| !is_in_a_name(*next) || *next == b'.')),
            ];
            if places.contains(&Some(Some(true))) {
                return Verdict::Secret(spelling.len());
            }
            match (places.map(|place| place == Some(None)), more) {
                ([false, false, false], _) | ([false, true, false], More::None) => {}
                (_, More::Possible) => return Verdict::Open,
                (_, More::None) => return Verdict::Secret(spelling.len()),
            }
        }
        Verdict::Ordinary
    }

    /// As in `password=`, `"apiKey": "`, `<pin>`, `--token ` and `PASSWORD '`.
    fn follows_a_name(&self, before: &[u8]) -> bool {
        let signed = trim_end(before, &[QUOTES, BLANKS]);
        let unsigned = trim_end(signed, &[b"=:>"]);
        let named = trim_end(unsigned, &[QUOTES, BLANKS]);
        let name = named.rsplit(|byte| !is_in_a_name(*byte)).next().unwrap_or_default();
        let name = String::from_utf8_lossy(name);
        if unsigned.len() < signed.len() {
            names_a_secret(&name) || self.variables.iter().any(|variable| *variable == name)
        } else {
            let is_option = name.starts_with("--") && names_a_secret(&name);
            signed.len() < before.len() && (is_option || name.eq_ignore_ascii_case("password"))
        }
    }
}

fn starts_a_line(before: &[u8]) -> bool {
    trim_end(before, &[QUOTES, BLANKS]).last().is_none_or(|last| is_line_end(*last))
}

/// `None` if the text ends first.
fn ends_a_line(after: &[u8]) -> Option<bool> {
    match after.iter().find(|byte| !QUOTES.contains(byte) && !BLANKS.contains(byte)) {
        None => (after.len() == CONTEXT_BYTES).then_some(true),
        Some(next) => Some(is_line_end(*next)),
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn is_in_a_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-.".contains(&byte)
}

fn trim_end<'a>(text: &'a [u8], sets: &[&[u8]]) -> &'a [u8] {
    let last = text.iter().rposition(|byte| sets.iter().all(|set| !set.contains(byte)));
    &text[..last.map_or(0, |last| last + 1)]
}

/// Masks one stream, however it is split.
pub struct ContextMasker {
    values: Arc<CommonValues>,
    /// Some context that is already decided, followed by the undecided bytes.
    text: Zeroizing<Vec<u8>>,
    settled: usize,
    /// How much of `text` was shown or masked.
    written: usize,
    pub places: u64,
}

impl ContextMasker {
    pub fn new(values: Arc<CommonValues>) -> Self {
        Self { values, text: Zeroizing::default(), settled: 0, written: 0, places: 0 }
    }

    pub fn push(&mut self, bytes: &[u8], more: More, masked: &mut Vec<u8>) {
        self.text.extend_from_slice(bytes);
        let mut at = self.settled;
        while let Some(gap) =
            self.text[at..].iter().position(|byte| self.values.first_bytes[usize::from(*byte)])
        {
            at += gap;
            let before = &self.text[at.saturating_sub(CONTEXT_BYTES)..at];
            let is_mid_word = before.last().is_some_and(u8::is_ascii_alphanumeric);
            match if is_mid_word {
                Verdict::Ordinary
            } else {
                self.values.judge(before, &self.text[at..], more)
            } {
                Verdict::Ordinary => at += 1,
                Verdict::Open => return self.settle(at, masked),
                Verdict::Secret(length) => {
                    self.show(at, masked);
                    at += length;
                    if self.written < at {
                        masked.extend_from_slice(MASK);
                        (self.written, self.places) = (at, self.places + 1);
                    }
                }
            }
        }
        self.settle(self.text.len(), masked);
    }

    pub fn is_holding(&self) -> bool {
        self.written < self.text.len()
    }

    /// Shows the first few bytes of what may be a value, so that typing echoes, but never a whole value.
    pub fn flush_idle(&mut self, masked: &mut Vec<u8>) {
        let held = &self.text[self.settled..];
        if held.len() <= IDLE_BYTES
            && self.values.spellings.iter().all(|spelling| !held.starts_with(spelling))
        {
            self.show(self.text.len(), masked);
        }
    }

    fn settle(&mut self, end: usize, masked: &mut Vec<u8>) {
        self.show(end, masked);
        let dropped = end.saturating_sub(CONTEXT_BYTES);
        self.text.drain(..dropped);
        (self.settled, self.written) = (end - dropped, self.written - dropped);
    }

    fn show(&mut self, end: usize, masked: &mut Vec<u8>) {
        masked.extend_from_slice(self.text.get(self.written..end).unwrap_or_default());
        self.written = self.written.max(end);
    }
}
