//! How many bytes of the audit's payloads could be dropped, by group. A call's input and output are one group, with
//! the call's id. Any other large payload is a group by itself, so that a call's connections and result do not go
//! because it has printed much.
//!
//! Entries are measured in batches after they are committed, so that no call pays for it.

use std::collections::BTreeMap;

use habitat_api::Fault;

use super::entry::TAG_BYTES;
use super::{Audit, Entry, worker};
use crate::store::{Batch, Row, Stamp, values};

/// A payload up to this size is kept, unless it is output.
pub(super) const SMALL_BYTES: i64 = 4 << 10;
/// The counter that has the sum of all groups.
pub(super) const TOTAL: &str = "audit_bytes";
/// Entries after this one are not measured yet.
const MEASURED: &str = "audit_measured";
/// Entries up to this one are from before the store had format 4, and are not measured either.
const EARLIER: &str = "audit_earlier";
const NEXT: &str = "SELECT id, kind, parent, length(payload) FROM audit WHERE id > $1 ORDER BY id LIMIT 1000";
const PREVIOUS: &str = "SELECT id, kind, parent, length(payload) FROM audit WHERE id <= $1 AND id > 0 ORDER BY id DESC LIMIT 1000";
const ADD: &str = "INSERT INTO audit_sizes (id, bytes, is_open) VALUES ($1, $2, $3) \
    ON CONFLICT (id) DO UPDATE SET bytes = audit_sizes.bytes + $2, is_open = $3";
pub(super) const CLOSE: &str = "UPDATE audit_sizes SET is_open = 0 WHERE id = $1";
pub(super) const ADD_TO_TOTAL: &str = "INSERT INTO counters (name, latest) VALUES ('audit_bytes', $1) \
    ON CONFLICT (name) DO UPDATE SET latest = counters.latest + $1";

/// An entry without its content.
pub(super) struct Measure {
    pub id: i64,
    pub kind: String,
    parent: Option<i64>,
    length: i64,
}

impl Measure {
    pub fn read(mut row: Row) -> Result<Self, Fault> {
        let (id, kind, parent) = (row.take()?, row.take()?, row.take()?);
        Ok(Self { id, kind, parent, length: row.take::<Option<i64>>()?.unwrap_or(0) })
    }

    /// What dropping its payload would free. 0 for one that is kept.
    pub fn bytes(&self) -> i64 {
        let can_go = self.is_output() || self.length > SMALL_BYTES;
        if can_go { (self.length - TAG_BYTES as i64).max(0) } else { 0 }
    }

    pub fn group(&self) -> i64 {
        self.parent.filter(|_| self.is_output()).unwrap_or(self.id)
    }

    fn is_output(&self) -> bool {
        matches!(self.kind.as_str(), "output" | worker::TOOL | worker::MESSAGE)
    }
}

/// At least what these entries will measure. Each counts for something, so that many small ones are measured too.
pub(super) fn estimate(entries: &[Entry]) -> i64 {
    entries.iter().map(|entry| entry.payload.as_ref().map_or(0, Vec::len) as i64 + 256).sum()
}

impl Audit {
    /// Starts a batch that fails as raced if another service changes the sizes first. Call it before reading them.
    pub(super) async fn change_sizes(&self) -> Result<Batch, Fault> {
        let (stamp, mut batch) = (Stamp::new("audit_sizes"), Batch::default());
        stamp.seen.set(stamp.changed(&self.store).await?);
        stamp.guard(&mut batch);
        Ok(batch)
    }

    /// Measures some new entries. Says whether there were any.
    pub(super) async fn measure_new(&self) -> Result<bool, Fault> {
        let mut batch = self.change_sizes().await?;
        let entries = self.measures(NEXT, self.store.counter(MEASURED).await?).await?;
        let Some(last) = entries.last() else { return Ok(false) };
        batch.set_counter(MEASURED, last.id);
        add_groups(&entries, true, &mut batch);
        self.store.commit(batch).await.map(|()| true)
    }

    /// Measures some entries from before the upgrade, which can then be dropped. Says whether there were any.
    pub(super) async fn measure_earlier(&self) -> Result<bool, Fault> {
        let mut batch = self.change_sizes().await?;
        let entries = self.measures(PREVIOUS, self.store.counter(EARLIER).await?).await?;
        let Some(oldest) = entries.last() else { return Ok(false) };
        batch.set_counter(EARLIER, oldest.id - 1);
        add_groups(&entries, false, &mut batch);
        self.store.commit(batch).await.map(|()| true)
    }

    pub(super) async fn measures(&self, statement: &str, id: i64) -> Result<Vec<Measure>, Fault> {
        self.store.query(statement, values![id]).await?.into_iter().map(Measure::read).collect()
    }
}

/// For groups whose payloads `audit.keep_days` removes.
pub(super) fn forget_up_to(id: i64, batch: &mut Batch) {
    batch.add(
        "UPDATE counters SET latest = latest - (SELECT CAST(COALESCE(sum(bytes), 0) AS BIGINT) FROM audit_sizes \
         WHERE id <= $1) WHERE name = 'audit_bytes'",
        values![id],
    );
    batch.add("DELETE FROM audit_sizes WHERE id <= $1", values![id]);
}

fn add_groups(entries: &[Measure], may_run: bool, batch: &mut Batch) {
    let mut groups = BTreeMap::<i64, (i64, bool)>::new();
    for entry in entries.iter().filter(|entry| entry.bytes() > 0) {
        let (bytes, is_open) = groups.entry(entry.group()).or_default();
        *bytes += entry.bytes();
        *is_open = may_run && (entry.is_output() || entry.kind == "call");
    }
    batch.add(ADD_TO_TOTAL, values![groups.values().map(|(bytes, _)| bytes).sum::<i64>()]);
    for (id, (bytes, is_open)) in groups {
        batch.add(ADD, values![id, bytes, is_open]);
    }
    let ended = entries.iter().filter(|entry| may_run && entry.kind == "finished");
    ended.for_each(|entry| batch.add(CLOSE, values![entry.parent]));
}
