//! `audit.max_mb`. Past it, the payloads of the largest groups are cut down to their tags. An entry that names them is
//! committed in the same transaction, so that a payload which anyone else cuts down still shows.

use std::time::Duration;

use habitat_api::Fault;
use habitat_policy::principal::{Origin, Principal};
use habitat_store::{Batch, again_if_raced, tables};
use serde_json::json;

use super::Audit;
use super::entry::Entry;
use super::sizes::{group_of, prunable_bytes};

pub(super) const DROPPED: &str = "audit.dropped";
const DEFAULT_MB: u32 = 2048;
/// New entries are measured at the latest after this much, so that a round stays short.
const ROUND_BYTES: i64 = 4 << 20;
const ROUND_PAUSE: Duration = Duration::from_millis(200);
/// One commit drops about this much at most, since calls wait meanwhile.
const COMMIT_BYTES: i64 = 8 << 20;
const COMMIT_ENTRIES: usize = 500;

/// The newest groups are spared, or a full audit would drop each new output that is larger than the old ones.
struct Spared {
    from_id: i64,
    /// The most that the spared groups may have together. A larger group is never spared.
    bytes: i64,
}

impl Audit {
    /// Runs for as long as the warden does, and does nothing while the audit does not grow.
    pub async fn limit_size(&self, max_mb: Option<u32>) {
        let mut appended = self.appended.subscribe();
        loop {
            let before = *appended.borrow();
            let room = again_if_raced(async || self.fit(max_mb).await).await.unwrap_or_else(|fault| {
                tracing::warn!("the audit may be over `audit.max_mb` for now: {fault}");
                ROUND_BYTES
            });
            let is_due = |now: &i64| now - before > room.clamp(0, ROUND_BYTES);
            let _the_audit_holds_the_sender = appended.wait_for(is_due).await.is_ok();
            tokio::time::sleep(ROUND_PAUSE).await;
        }
    }

    /// Gives how much room is left. It is below 0 while running calls have more.
    async fn fit(&self, max_mb: Option<u32>) -> Result<i64, Fault> {
        let limit = i64::from(max_mb.unwrap_or(DEFAULT_MB)) << 20;
        let _no_check_meanwhile = self.pruning.lock().await;
        while self.measure_new().await? || max_mb.is_some() && self.measure_earlier().await? {
            tokio::task::yield_now().await;
        }
        if tables::audit_sizes::total(&self.store).await? > limit {
            // A running call's output is still being read. It does not count yet, or it would push out all the rest.
            let running = self.bytes_of_running_calls().await?;
            let ended = tables::audit_sizes::total(&self.store).await? - running;
            if ended > limit {
                // Somewhat more than needed, so that not every call is followed by a drop.
                let (target, spared) =
                    (running + limit.min(ended - limit / 16), self.newest_groups(limit / 4).await?);
                while self.drop_largest(target, &spared).await? {
                    tokio::task::yield_now().await;
                }
            }
        }
        Ok(limit - tables::audit_sizes::total(&self.store).await?)
    }

    /// Also closes the groups of calls that a crash has cut off.
    async fn bytes_of_running_calls(&self) -> Result<i64, Fault> {
        let (owner, mut sum) = (Principal::owner(Default::default()), 0);
        for (id, bytes) in tables::audit_sizes::open_groups(&self.store).await? {
            let record = self.records_among(&owner, [id].into()).await?.pop();
            match record.and_then(|record| record.status).as_deref() {
                Some("running") => sum += bytes,
                _ => {
                    let mut batch = Batch::default();
                    tables::audit_sizes::close_group(id, &mut batch);
                    self.store.commit(batch).await?;
                }
            }
        }
        Ok(sum)
    }

    async fn newest_groups(&self, bytes: i64) -> Result<Spared, Fault> {
        let (mut spared, mut room) = (Spared { from_id: i64::MAX, bytes }, bytes);
        loop {
            let rows = tables::audit_sizes::newest_groups(&self.store, spared.from_id, bytes).await?;
            if rows.is_empty() {
                return Ok(spared);
            }
            for (id, size) in rows {
                room -= size;
                if room < 0 {
                    return Ok(spared);
                }
                spared.from_id = id;
            }
            tokio::task::yield_now().await;
        }
    }

    /// One commit towards a total of `target`. Says whether there was anything to drop. A group keeps its size until
    /// the last of it has gone, so the next commit goes on with it.
    async fn drop_largest(&self, target: i64, spared: &Spared) -> Result<bool, Fault> {
        let mut batch = self.change_sizes().await?;
        let mut excess = tables::audit_sizes::total(&self.store).await? - target;
        let groups = tables::audit_sizes::largest_groups(&self.store, spared.from_id, spared.bytes).await?;
        if excess <= 0 || groups.is_empty() {
            return Ok(false);
        }
        let (mut dropped, mut freed) = (Vec::new(), 0);
        'groups: for (group, bytes) in groups {
            let entries = tables::audit_sizes::entry_with_parts(&self.store, group).await?;
            for entry in entries.iter().filter(|entry| group_of(entry) == group && prunable_bytes(entry) > 0)
            {
                if dropped.len() >= COMMIT_ENTRIES || freed >= COMMIT_BYTES {
                    break 'groups;
                }
                if entry.kind == "call" {
                    self.keep_short_input(entry.id, &mut batch).await?;
                }
                tables::audit::prune_one(&self.store, entry.id, &mut batch).await?;
                dropped.push(entry.id);
                freed += prunable_bytes(entry);
            }
            tables::audit_sizes::delete_group(group, bytes, &mut batch);
            excess -= bytes;
            if excess <= 0 {
                break;
            }
        }
        let entry =
            Entry::new(DROPPED, Origin::service()).facts(json!({ "bytes": freed, "entries": dropped }));
        self.append(vec![entry], |_, rows| *rows = batch).await.map(|_| true)
    }
}
