//! Statements that take effect together or not at all.

use std::cell::Cell;

use habitat_api::Fault;
use habitat_api::secret::random;

use super::{Store, Value, values};

#[derive(Clone, Default)]
pub struct Batch(pub(super) Vec<Statement<'static>>);

#[derive(Clone)]
pub(super) struct Statement<'a> {
    pub text: &'a str,
    pub values: Vec<Value>,
    pub is_guard: bool,
}

impl Batch {
    pub(crate) fn of(text: &'static str, values: Vec<Value>) -> Self {
        Self(vec![Statement { text, values, is_guard: false }])
    }

    pub(crate) fn add(&mut self, text: &'static str, values: Vec<Value>) {
        self.0.push(Statement { text, values, is_guard: false });
    }

    /// Unless it changes a row, the batch fails as [`crate::raced`].
    pub(crate) fn guard(&mut self, text: &'static str, values: Vec<Value>) {
        self.0.push(Statement { text, values, is_guard: true });
    }

    pub fn set_counter(&mut self, name: &str, latest: i64) {
        self.add("INSERT INTO counters (name, latest) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET latest = $2", values![name, latest]);
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }
}

/// A number that changes with each write to some tables. A lock in this process keeps out its own requests, and
/// this keeps out a write that rests on what another service has changed since.
pub struct Stamp {
    name: &'static str,
    /// The value that was stored when the tables were last read or written.
    pub seen: Cell<Option<i64>>,
}

impl Stamp {
    pub fn new(name: &'static str) -> Self {
        Self { name, seen: Cell::new(None) }
    }

    /// The stored value, if it differs from the one that was last seen.
    pub async fn changed(&self, store: &Store) -> Result<Option<i64>, Fault> {
        Ok(Some(store.counter(self.name).await?).filter(|stored| Some(*stored) != self.seen.get()))
    }

    /// The next is random, so that it matches the stored one only if this very batch has gone through.
    pub fn guard(&self, batch: &mut Batch) {
        let next = i64::from_ne_bytes(random());
        batch.guard(
            "INSERT INTO counters (name, latest) VALUES ($1, $2) \
             ON CONFLICT (name) DO UPDATE SET latest = $2 WHERE counters.latest = $3",
            values![self.name, next, self.seen.replace(Some(next))],
        );
    }
}
