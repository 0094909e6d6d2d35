//! The other services on this one's database. What they do shows in the audit, and this one then acts on it.

use std::collections::BTreeSet;
use std::rc::Rc;

use habitat_api::Fault;
use habitat_store::{from_json, tables};
use serde_json::Value;
use tokio::time::sleep;

use super::{Features, Service};
use crate::audit::RETRY;

const ENTRIES_AT_ONCE: i64 = 2000;

impl<F: Features> Service<F> {
    /// Runs for as long as the warden does. `seen` is the last entry that needs no attention.
    pub async fn follow_peers(self: Rc<Self>, mut seen: i64) {
        loop {
            // A service that is alone has no reason to call a server that is away.
            let has_peers = || self.warden.audit.has_peers.get();
            tokio::select! {
                () = self.warden.store.news() => {}
                () = self.warden.store.session_dropped() => if !has_peers() { continue },
            }
            while self.catch_up(&mut seen).await.is_err() {
                // Sleep after the last try too, since the session that it opened triggers another round.
                sleep(RETRY).await;
                if !has_peers() {
                    break;
                }
            }
        }
    }

    /// Entries are only a hint of where to look. What counts is the signed or sealed row.
    async fn catch_up(self: &Rc<Self>, seen: &mut i64) -> Result<(), Fault> {
        let newest = self.warden.audit.newest().await?;
        if self.warden.store.counter("services").await? == 0 {
            *seen = newest;
        }
        while *seen < newest {
            let (end, mut jobs, mut has_injected) =
                (newest.min(seen.saturating_add(ENTRIES_AT_ONCE)), BTreeSet::new(), false);
            for (kind, facts) in
                tables::audit::of_other_services(&self.warden.store, self.warden.audit.service, *seen, end)
                    .await?
            {
                self.warden.audit.has_peers.set(true);
                let facts: Value = from_json(&facts).unwrap_or_default();
                match kind.split_once('.').unwrap_or((&kind, "")) {
                    ("job", _) => jobs.extend(facts["job"].as_i64()),
                    ("call", _) => has_injected |= facts["items"][0].is_i64(),
                    ("token", "revoked") => {
                        self.follow_revocation(facts["token"].as_i64().unwrap_or(0)).await?
                    }
                    ("master", _) => self.warden.vault.lock_user_library(),
                    ("approval", _) => self.warden.approval_events.announce(),
                    _ if facts["held_back"].as_u64() > Some(0) => self.warden.approval_events.announce(),
                    _ => {}
                }
            }
            if has_injected {
                self.warden.injections.announce().await?;
            }
            for id in jobs {
                self.features.job_changed(id).await?;
            }
            // A forged id may lie far beyond the others.
            *seen = tables::audit::next_id(&self.warden.store, end).await?.map_or(end, |id| id - 1);
        }
        Ok(())
    }
}
