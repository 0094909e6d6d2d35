//! `audit.keep_days`. An old payload is cut down to its tag, which is all of it that the chain signs. An entry
//! says first how far that will go, so that a payload which anyone else cuts down still shows.

use std::time::Duration;

use habitat_api::{Fault, Time};
use habitat_policy::principal::Origin;
use habitat_store::{again_if_raced, tables};
use serde_json::json;

use super::Audit;
use super::entry::Entry;

pub(super) const PRUNED: &str = "audit.pruned";
const ROUND: Duration = Duration::from_hours(1);
const ENTRIES_AT_ONCE: i64 = 200;

impl Audit {
    /// Runs for as long as the warden does.
    pub async fn keep_for(&self, span: Duration) {
        loop {
            let oldest_kept =
                Time(Time::now().0.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX)));
            if let Err(fault) = self.prune_before(oldest_kept).await {
                tracing::warn!("old payloads are kept for now: {fault}");
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn prune_before(&self, time: Time) -> Result<(), Fault> {
        let _no_check_meanwhile = self.pruning.lock().await;
        let (mut done, up_to) = (self.store.counter("audit_pruned").await?, self.last_before(time).await?);
        if !tables::audit::has_payloads(&self.store, done, up_to).await? {
            return Ok(());
        }
        self.record(Entry::new(PRUNED, Origin::service()).facts(json!({ "up_to": up_to })), |_| {}).await?;
        while done < up_to {
            let end = up_to.min(done + ENTRIES_AT_ONCE);
            again_if_raced(async || self.prune(done, end).await).await?;
            done = end;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn prune(&self, after: i64, end: i64) -> Result<(), Fault> {
        let mut batch = self.change_sizes().await?;
        tables::audit::prune_range(after, end, &mut batch);
        tables::audit_sizes::delete_groups_up_to(end, &mut batch);
        batch.set_counter("audit_pruned", end);
        self.store.commit(batch).await
    }
}
