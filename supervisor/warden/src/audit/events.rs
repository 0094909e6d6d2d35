//! Events are the audit's entries without their payloads, so each has one id, one order and one commit.

use std::time::Duration;

use habitat_api::{Event, Events, Fault, Json, ListEvents, Time};
use habitat_policy::principal::Principal;
use habitat_store::tables::audit::EventRow;
use habitat_store::{from_json, tables};
use tokio::time::timeout;

use super::Audit;
use crate::caller::Caller;

/// A stream's heartbeat comes this often.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const ENTRIES_AT_ONCE: i64 = 500;

impl Audit {
    /// A wait ends at any new entry and when the token expires, so that a revoked or expired token stops at once.
    pub async fn list_events(
        &self,
        who: &Principal,
        ListEvents { after, waits }: ListEvents,
        mut caller: Caller,
    ) -> Result<Events, Fault> {
        let mut newest = self.watch();
        if after.is_none_or(|after| after > *newest.borrow()) {
            self.newest().await?;
            newest.mark_unchanged();
        }
        let after = after.unwrap_or(i64::MAX).clamp(0, *newest.borrow());
        if waits && after == *newest.borrow() {
            let life = who
                .expires_at
                .map(|end| Duration::from_millis((end.0 - Time::now().0).try_into().unwrap_or(0)));
            caller
                .unless_gone(timeout(
                    life.map_or(LONGEST_WAIT, |life| life.min(LONGEST_WAIT)),
                    newest.changed(),
                ))
                .await;
            // New entries are left for the next request, so that its token is checked again first.
            return Ok(Events { items: Vec::new(), cursor: after });
        }
        let cursor = (*newest.borrow()).min(after.saturating_add(ENTRIES_AT_ONCE));
        let rows = tables::audit::events(&self.store, after, cursor).await?;
        let mut items: Vec<_> = rows.into_iter().map(read).collect::<Result<_, _>>()?;
        items.retain(|event| who.sees_everything() || event.principal == who.name);
        Ok(Events { items, cursor })
    }
}

fn read(EventRow { id, at, kind, parent, principal, workspace, facts }: EventRow) -> Result<Event, Fault> {
    let kind = if parent.is_some() { format!("call.{kind}") } else { kind };
    Ok(Event {
        id,
        at,
        kind,
        record: parent.unwrap_or(id),
        principal,
        workspace,
        facts: Json(from_json(&facts)?),
    })
}
