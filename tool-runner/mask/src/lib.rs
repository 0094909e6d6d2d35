//! Replaces secrets with `***`, in the spellings that programs print them in.

mod anywhere;
mod choice;
mod context;
mod patterns;
mod spellings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use habitat_api::classify::SHORTEST_MASKED as SHORTEST;
use habitat_api::limits::SECRET_BYTES;
use serde_json::Value;
use zeroize::Zeroizing;

use self::anywhere::PatternMasker;
use self::choice::Selection;
pub use self::choice::Source;
use self::context::{CommonValues, ContextMasker};
use self::patterns::Patterns;

pub const MASK: &[u8] = b"***";
const IDLE_BYTES: usize = 3;

/// The spellings of a call's secrets. Clones share them.
#[derive(Clone, Default)]
pub struct Masks {
    anywhere: Option<Arc<Patterns>>,
    in_context: Option<Arc<CommonValues>>,
}

impl Masks {
    /// Masks each value wherever it stands. Those that are too short for that are left out.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> anyhow::Result<Self> {
        Self::of(values.into_iter().map(|value| (Source::Sent, value)))
    }

    pub fn of<'a>(values: impl IntoIterator<Item = (Source<'a>, &'a [u8])>) -> anyhow::Result<Self> {
        let mut selection = Selection::default();
        for (source, value) in values {
            anyhow::ensure!(
                value.len() <= SECRET_BYTES,
                "a secret is over the limit of {SECRET_BYTES} bytes"
            );
            selection.add(source, value);
        }
        let Selection { anywhere, in_context, variables } = selection;
        Ok(Self {
            anywhere: (!anywhere.is_empty()).then(|| Arc::new(Patterns::new(anywhere))),
            in_context: (!in_context.is_empty()).then(|| Arc::new(CommonValues::new(in_context, variables))),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.anywhere.is_none() && self.in_context.is_none()
    }

    /// The masks for names, such as a host's or a JSON key. There, a common word on its own is no sign of a secret.
    pub fn for_names(&self) -> Self {
        Self { anywhere: self.anywhere.clone(), in_context: None }
    }

    /// Returns the masked bytes, and the number of replacements.
    pub fn mask_and_count(&self, bytes: &[u8]) -> (Vec<u8>, u64) {
        let (mut masker, mut masked) = (self.stream(), Vec::with_capacity(bytes.len()));
        masker.push(bytes, &mut masked);
        masker.finish(&mut masked);
        (masked, masker.places())
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.mask_and_count(bytes).0
    }

    pub fn mask_text(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.mask_string(&mut text);
        text
    }

    /// Returns the number of replacements.
    pub fn mask_string(&self, text: &mut String) -> u64 {
        let (masked, places) = self.mask_and_count(text.as_bytes());
        if places > 0 {
            // A value that is not text can match half a character.
            *text = String::from_utf8_lossy(&masked).into_owned();
        }
        places
    }

    /// Masks every string, number and key, and returns the number of replacements. A masked number becomes a string.
    pub fn mask_json(&self, value: &mut Value) -> u64 {
        match value {
            _ if self.is_empty() => 0,
            Value::String(text) => self.mask_string(text),
            Value::Number(number) => {
                let mut text = number.to_string();
                let places = self.mask_string(&mut text);
                if places > 0 {
                    *value = text.into();
                }
                places
            }
            Value::Array(items) => items.iter_mut().map(|item| self.mask_json(item)).sum(),
            Value::Object(fields) => {
                let (mut places, for_names) = (0, self.for_names());
                for (index, (mut key, mut field)) in std::mem::take(fields).into_iter().enumerate() {
                    places += self.mask_json(&mut field) + for_names.mask_string(&mut key);
                    // Two keys may be equal once masked, and the audit must keep both fields.
                    while fields.contains_key(&key) {
                        key = format!("{key}#{index}");
                    }
                    fields.insert(key, field);
                }
                places
            }
            Value::Null | Value::Bool(_) => 0,
        }
    }

    pub fn stream(&self) -> Masker {
        Masker {
            masks: self.clone(),
            anywhere: PatternMasker::new(self.anywhere.clone()),
            in_context: self.in_context.clone().map(ContextMasker::new),
        }
    }
}

/// Masks one stream, however it is split. It holds back only what may be the start of a secret.
pub struct Masker {
    masks: Masks,
    anywhere: PatternMasker,
    /// The second stage, which reads the output of `anywhere`.
    in_context: Option<ContextMasker>,
}

impl Masker {
    /// Replaces each byte of a secret with a star, for a stream whose length is already declared. Use it only with
    /// masks from [`Masks::new`].
    pub fn keeping_length(mut self) -> Self {
        self.anywhere.keep_length();
        self
    }

    pub fn masks(&self) -> &Masks {
        &self.masks
    }

    /// The number of replacements so far.
    pub fn places(&self) -> u64 {
        self.anywhere.places() + self.in_context.as_ref().map_or(0, |masker| masker.places)
    }

    /// Appends to `masked` all that is safe to show so far.
    pub fn push(&mut self, bytes: &[u8], masked: &mut Vec<u8>) {
        self.pass(More::Possible, masked, |anywhere, passed| anywhere.push(bytes, passed));
    }

    pub fn is_holding(&self) -> bool {
        self.anywhere.is_holding() || self.in_context.as_ref().is_some_and(ContextMasker::is_holding)
    }

    /// For a terminal that has gone quiet: shows what is held if it is at most three bytes, so that typing echoes.
    pub fn flush_idle(&mut self, masked: &mut Vec<u8>) {
        self.pass(More::Possible, masked, PatternMasker::flush_idle);
        self.in_context.iter_mut().for_each(|masker| masker.flush_idle(masked));
    }

    /// Flushes the held bytes at the end of the stream.
    pub fn finish(&mut self, masked: &mut Vec<u8>) {
        self.pass(More::None, masked, PatternMasker::finish);
    }

    fn pass(
        &mut self,
        more: More,
        masked: &mut Vec<u8>,
        step: impl FnOnce(&mut PatternMasker, &mut Vec<u8>),
    ) {
        let Some(in_context) = &mut self.in_context else { return step(&mut self.anywhere, masked) };
        let mut passed = Zeroizing::new(Vec::new());
        step(&mut self.anywhere, &mut passed);
        in_context.push(&passed, more, masked);
    }
}

/// Whether a stream may go on.
#[derive(Clone, Copy, PartialEq)]
enum More {
    Possible,
    None,
}
