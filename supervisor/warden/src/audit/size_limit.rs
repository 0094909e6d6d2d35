//! `audit.max_mb`. Past it, the payloads of the largest groups are cut down to their tags. An entry that names them is
//! committed in the same transaction, so that a payload which anyone else cuts down still shows.

use std::rc::Rc;
use std::time::Duration;

use habitat_api::Fault;
use serde_json::json;

use super::entry::INSERT;
use super::sizes::{ADD_TO_TOTAL, CLOSE, TOTAL};
use super::{Entry, Origin};
use crate::principal::Principal;
use crate::store::{Batch, again_if_raced, damaged, values};
use crate::warden::Warden;

pub(super) const DROPPED: &str = "audit.dropped";
const DEFAULT_MB: u32 = 2048;
/// New entries are measured at the latest after this much, so that a round stays short.
const ROUND_BYTES: i64 = 4 << 20;
const ROUND_PAUSE: Duration = Duration::from_millis(200);
/// One commit drops about this much at most, since calls wait meanwhile.
const COMMIT_BYTES: i64 = 8 << 20;
const COMMIT_ENTRIES: usize = 500;
const NEWEST: &str = "SELECT id, bytes FROM audit_sizes WHERE id < $1 AND bytes <= $2 AND is_open = 0 ORDER BY id DESC LIMIT 1000";
const LARGEST: &str = "SELECT id, bytes FROM audit_sizes WHERE is_open = 0 AND (id < $1 OR bytes > $2) \
    ORDER BY bytes DESC, id LIMIT 250";
const MEMBERS: &str = "SELECT id, kind, parent, length(payload) FROM audit WHERE id = $1 UNION ALL \
    SELECT id, kind, parent, length(payload) FROM audit WHERE parent = $1 AND length(payload) > 16";
const WITH_ONLY_THE_TAG: &str = "SELECT id, at, kind, parent, principal, workspace, conversation, facts, mac, \
    substr(payload, length(payload) - 15), service FROM audit WHERE id = $1";

/// The newest groups are spared, or a full audit would drop each new output that is larger than the old ones.
struct Spared {
    from_id: i64,
    /// All of them together have no more, so a group with more is never spared.
    bytes: i64,
}

impl Warden {
    /// Runs for as long as the warden does, and does nothing while the audit does not grow.
    pub async fn limit_audit_size(self: Rc<Self>) {
        let mut appended = self.audit.appended.subscribe();
        loop {
            let before = *appended.borrow();
            let room = again_if_raced(async || self.fit_audit().await).await.unwrap_or_else(|fault| {
                tracing::warn!("the audit may be over `audit.max_mb` for now: {fault}");
                ROUND_BYTES
            });
            let is_due = |now: &i64| now - before > room.clamp(0, ROUND_BYTES);
            let _the_audit_holds_the_sender = appended.wait_for(is_due).await.is_ok();
            tokio::time::sleep(ROUND_PAUSE).await;
        }
    }

    /// Gives how much room is left. It is below 0 while running calls have more.
    async fn fit_audit(&self) -> Result<i64, Fault> {
        let (audit, max_mb) = (&self.audit, self.boot.keep_payloads.max_mb);
        let limit = i64::from(max_mb.unwrap_or(DEFAULT_MB)) << 20;
        let _no_check_meanwhile = audit.pruning.lock().await;
        while audit.measure_new().await? || max_mb.is_some() && audit.measure_earlier().await? {
            tokio::task::yield_now().await;
        }
        if self.store.counter(TOTAL).await? > limit {
            // A running call's output is still being read. It does not count yet, or it would push out all the rest.
            let running = self.bytes_of_running_calls().await?;
            let ended = self.store.counter(TOTAL).await? - running;
            if ended > limit {
                // Somewhat more than needed, so that not every call is followed by a drop.
                let (target, spared) =
                    (running + limit.min(ended - limit / 16), self.newest_groups(limit / 4).await?);
                while self.drop_largest(target, &spared).await? {
                    tokio::task::yield_now().await;
                }
            }
        }
        Ok(limit - self.store.counter(TOTAL).await?)
    }

    /// Also closes the groups of calls that a crash has cut off.
    async fn bytes_of_running_calls(&self) -> Result<i64, Fault> {
        let (owner, mut sum) = (Principal::owner(Default::default()), 0);
        for mut row in
            self.store.query("SELECT id, bytes FROM audit_sizes WHERE is_open = 1", values![]).await?
        {
            let (id, bytes): (i64, i64) = (row.take()?, row.take()?);
            let record = self.records_among(&owner, [id].into()).await?.pop();
            match record.and_then(|record| record.status).as_deref() {
                Some("running") => sum += bytes,
                _ => self.store.commit(Batch::of(CLOSE, values![id])).await?,
            }
        }
        Ok(sum)
    }

    async fn newest_groups(&self, bytes: i64) -> Result<Spared, Fault> {
        let (mut spared, mut room) = (Spared { from_id: i64::MAX, bytes }, bytes);
        loop {
            let rows = self.store.query(NEWEST, values![spared.from_id, bytes]).await?;
            if rows.is_empty() {
                return Ok(spared);
            }
            for mut row in rows {
                let (id, size): (i64, i64) = (row.take()?, row.take()?);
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
        let mut batch = self.audit.change_sizes().await?;
        let mut excess = self.store.counter(TOTAL).await? - target;
        let groups = self.store.query(LARGEST, values![spared.from_id, spared.bytes]).await?;
        if excess <= 0 || groups.is_empty() {
            return Ok(false);
        }
        let (mut dropped, mut freed) = (Vec::new(), 0);
        'groups: for mut row in groups {
            let (group, bytes): (i64, i64) = (row.take()?, row.take()?);
            let entries = self.audit.measures(MEMBERS, group).await?;
            for entry in entries.iter().filter(|entry| entry.group() == group && entry.bytes() > 0) {
                if dropped.len() >= COMMIT_ENTRIES || freed >= COMMIT_BYTES {
                    break 'groups;
                }
                if entry.kind == "call" {
                    self.keep_short_input(entry.id, &mut batch).await?;
                }
                self.cut_payload(entry.id, &mut batch).await?;
                dropped.push(entry.id);
                freed += entry.bytes();
            }
            batch.add("DELETE FROM audit_sizes WHERE id = $1", values![group]);
            batch.add(ADD_TO_TOTAL, values![-bytes]);
            excess -= bytes;
            if excess <= 0 {
                break;
            }
        }
        let entry =
            Entry::new(DROPPED, Origin::service()).facts(json!({ "bytes": freed, "entries": dropped }));
        self.audit.append(vec![entry], |_, rows| *rows = batch).await.map(|_| true)
    }

    /// The row is written anew: SQLite does not use the space again that an update frees inside a page.
    async fn cut_payload(&self, id: i64, batch: &mut Batch) -> Result<(), Fault> {
        let row = self.store.one(WITH_ONLY_THE_TAG, values![id]).await?.ok_or_else(damaged)?;
        batch.add("DELETE FROM audit WHERE id = $1", values![id]);
        batch.add(INSERT, row.into_values());
        Ok(())
    }
}
