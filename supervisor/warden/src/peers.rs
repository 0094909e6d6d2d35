//! The other services on this one's database. What they do shows in the audit, and this one then follows suit.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use habitat_api::Fault;
use serde_json::Value;
use tokio::time::sleep;

use crate::audit::RETRY;
use crate::store::values;
use crate::warden::Warden;

const ENTRIES_AT_ONCE: i64 = 2000;
const ENTRIES: &str = "SELECT kind, facts FROM audit WHERE id > $1 AND id <= $2 AND service <> $3 AND kind NOT IN ('output', 'network')";

impl Warden {
    /// Runs for as long as the warden does. `heard` is the last entry that needs no attention.
    pub async fn follow_peers(self: Rc<Self>, mut heard: i64) {
        loop {
            // A service that is alone has no reason to call a server that is away.
            let has_peers = || self.jobs.lease.has_peers.get();
            tokio::select! {
                () = self.store.news() => {}
                () = self.store.session_dropped() => if !has_peers() { continue },
            }
            while self.hear_of_peers(&mut heard).await.is_err() {
                // Also for the last try, since the session that it has opened is news again.
                sleep(RETRY).await;
                if !has_peers() {
                    break;
                }
            }
        }
    }

    /// Each with the id after which its calls are its present warden's.
    pub async fn connected_peers(&self) -> Result<HashMap<i64, i64>, Fault> {
        let (connected, mut peers) = (self.store.connected_services().await?, HashMap::new());
        for mut row in self.store.query("SELECT service, started_after FROM leases", values![]).await? {
            peers.insert(row.take()?, row.take()?);
        }
        peers.retain(|service, _| *service != self.audit.service && connected.contains(service));
        Ok(peers)
    }

    /// Entries are only a hint of where to look. What counts is the signed or sealed row.
    async fn hear_of_peers(self: &Rc<Self>, heard: &mut i64) -> Result<(), Fault> {
        let newest = self.audit.newest().await?;
        if self.store.counter("services").await? == 0 {
            *heard = newest;
        }
        while *heard < newest {
            let (end, mut jobs, mut has_injected) =
                (newest.min(heard.saturating_add(ENTRIES_AT_ONCE)), BTreeSet::new(), false);
            let rows = self.store.query(ENTRIES, values![*heard, end, self.audit.service]).await?;
            for mut row in rows {
                self.jobs.lease.has_peers.set(true);
                let (kind, facts): (String, Value) =
                    (row.take().unwrap_or_default(), row.take_json().unwrap_or_default());
                match kind.split_once('.').unwrap_or((&kind, "")) {
                    ("job", _) => jobs.extend(facts["job"].as_i64()),
                    ("call", _) => has_injected |= facts["items"][0].is_i64(),
                    ("token", "revoked") => {
                        self.follow_revocation(facts["token"].as_i64().unwrap_or(0)).await?
                    }
                    ("master", _) => self.vault.dismiss_holder(),
                    ("approval", _) => self.approvals.announce(),
                    _ if facts["held_back"].as_u64() > Some(0) => self.approvals.announce(),
                    _ => {}
                }
            }
            if has_injected {
                self.announce_injection().await?;
            }
            for id in jobs {
                self.obey_row(id).await?;
            }
            // A forged id may lie far beyond the others.
            let next = self
                .store
                .one("SELECT id FROM audit WHERE id > $1 ORDER BY id LIMIT 1", values![end])
                .await?;
            *heard = next.map_or(Ok(end), |mut row| row.take().map(|id: i64| id - 1))?;
        }
        Ok(())
    }
}
