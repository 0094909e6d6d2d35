//! Statements that take effect together or not at all.

use std::cell::Cell;

use habitat_api::Fault;
use habitat_api::secret::random;

use super::{Store, Value, retryable, values};

const RACED: &str = "something else has changed this meanwhile; try again";

#[derive(Clone, Default)]
pub struct Batch(pub(super) Vec<Statement<'static>>);

#[derive(Clone)]
pub(super) struct Statement<'a> {
    pub text: &'a str,
    pub values: Vec<Value>,
    pub is_guard: bool,
}

impl Batch {
    pub fn of(text: &'static str, values: Vec<Value>) -> Self {
        Self(vec![Statement { text, values, is_guard: false }])
    }

    pub fn add(&mut self, text: &'static str, values: Vec<Value>) {
        self.0.push(Statement { text, values, is_guard: false });
    }

    /// Unless it changes a row, the batch fails as [`raced`].
    pub fn guard(&mut self, text: &'static str, values: Vec<Value>) {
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
    /// What the holder's knowledge is as of.
    pub seen: Cell<Option<i64>>,
}

impl Stamp {
    pub fn new(name: &'static str) -> Self {
        Self { name, seen: Cell::new(None) }
    }

    /// The stored one, unless that has been seen.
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

/// Another request has changed what this one had read. Nothing was written.
pub fn raced() -> Fault {
    retryable(RACED.into())
}

pub fn has_raced(fault: &Fault) -> bool {
    fault.message == RACED
}

/// For work that reads anew each time.
pub async fn again_if_raced<T>(mut work: impl AsyncFnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    let mut tries_left = 5;
    loop {
        match work().await {
            Err(fault) if has_raced(&fault) && tries_left > 0 => tries_left -= 1,
            done => return done,
        }
    }
}
