//! How many bytes of the audit's payloads could be dropped, by group. A call's input and output are one group, with
//! the call's id. Any other large payload is a group by itself, so that a call's connections and result do not go
//! because it has printed much.
//!
//! Entries are measured in batches after they are committed, so that no call pays for it.

use std::collections::BTreeMap;

use habitat_api::Fault;
use habitat_store::tables::audit_sizes::EntrySize;
use habitat_store::{Batch, Stamp, tables};

use super::entry::{Entry, TAG_BYTES};
use super::{Audit, worker};

/// A payload up to this size is kept, unless it is output.
pub(super) const SMALL_BYTES: i64 = 4 << 10;
/// Entries after this one are not measured yet.
const MEASURED: &str = "audit_measured";
/// Entries up to this one are from before the store had format 4, and are not measured either.
const EARLIER: &str = "audit_earlier";

/// What pruning its payload would free. It is 0 for a payload that is kept.
pub(super) fn prunable_bytes(entry: &EntrySize) -> i64 {
    let can_go = is_output(entry) || entry.length > SMALL_BYTES;
    if can_go { (entry.length - TAG_BYTES as i64).max(0) } else { 0 }
}

pub(super) fn group_of(entry: &EntrySize) -> i64 {
    entry.parent.filter(|_| is_output(entry)).unwrap_or(entry.id)
}

fn is_output(entry: &EntrySize) -> bool {
    matches!(entry.kind.as_str(), "output" | worker::TOOL | worker::MESSAGE)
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
        let entries =
            tables::audit_sizes::entries_after(&self.store, self.store.counter(MEASURED).await?).await?;
        let Some(last) = entries.last() else { return Ok(false) };
        batch.set_counter(MEASURED, last.id);
        add_groups(&entries, true, &mut batch);
        self.store.commit(batch).await.map(|()| true)
    }

    /// Measures some entries from before the upgrade, which can then be dropped. Says whether there were any.
    pub(super) async fn measure_earlier(&self) -> Result<bool, Fault> {
        let mut batch = self.change_sizes().await?;
        let entries =
            tables::audit_sizes::entries_up_to(&self.store, self.store.counter(EARLIER).await?).await?;
        let Some(oldest) = entries.last() else { return Ok(false) };
        batch.set_counter(EARLIER, oldest.id - 1);
        add_groups(&entries, false, &mut batch);
        self.store.commit(batch).await.map(|()| true)
    }
}

fn add_groups(entries: &[EntrySize], may_run: bool, batch: &mut Batch) {
    let mut groups = BTreeMap::<i64, (i64, bool)>::new();
    for entry in entries.iter().filter(|entry| prunable_bytes(entry) > 0) {
        let (bytes, is_open) = groups.entry(group_of(entry)).or_default();
        *bytes += prunable_bytes(entry);
        *is_open = may_run && (is_output(entry) || entry.kind == "call");
    }
    tables::audit_sizes::add_to_total(groups.values().map(|(bytes, _)| bytes).sum(), batch);
    for (id, (bytes, is_open)) in groups {
        tables::audit_sizes::add_to_group(id, bytes, is_open, batch);
    }
    let ended = entries.iter().filter(|entry| may_run && entry.kind == "finished");
    ended.filter_map(|entry| entry.parent).for_each(|call| tables::audit_sizes::close_group(call, batch));
}
