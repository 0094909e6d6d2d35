//! Events are the audit's entries without their payloads, so each has one id, one order and one commit.

use std::time::Duration;

use habitat_api::{Event, Events, Fault, Json, ListEvents, Time};
use tokio::time::timeout;

use crate::connections::Caller;
use crate::principal::Principal;
use crate::store::{Row, values};
use crate::warden::Warden;

/// A stream's heartbeat comes this often.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const ENTRIES_AT_ONCE: i64 = 500;
/// A part of a record is its record's principal's.
const ENTRIES: &str = "SELECT entry.id, entry.at, entry.kind, entry.parent, COALESCE(whole.principal, entry.principal), \
    COALESCE(whole.workspace, entry.workspace), entry.facts FROM audit entry LEFT JOIN audit whole ON whole.id = entry.parent \
    WHERE entry.id > $1 AND entry.id <= $2 ORDER BY entry.id";

impl Warden {
    /// A wait ends with any entry, and with the token's life, so that the next request finds a token gone at once.
    pub async fn list_events(
        &self,
        who: &Principal,
        ListEvents { after, waits }: ListEvents,
        mut caller: Caller,
    ) -> Result<Events, Fault> {
        let mut newest = self.audit.watch();
        if after.is_none_or(|after| after > *newest.borrow()) {
            self.audit.newest().await?;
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
            // What has come is given by the next request, whose token is judged anew.
            return Ok(Events { items: Vec::new(), cursor: after });
        }
        let cursor = (*newest.borrow()).min(after.saturating_add(ENTRIES_AT_ONCE));
        let mut items: Vec<_> = self
            .store
            .query(ENTRIES, values![after, cursor])
            .await?
            .into_iter()
            .map(read)
            .collect::<Result<_, _>>()?;
        items.retain(|event| who.sees_everything() || event.principal == who.name);
        Ok(Events { items, cursor })
    }
}

fn read(mut row: Row) -> Result<Event, Fault> {
    let (id, at, kind, parent): (_, _, String, Option<i64>) =
        (row.take()?, row.take()?, row.take()?, row.take()?);
    let kind = if parent.is_some() { format!("call.{kind}") } else { kind };
    Ok(Event {
        id,
        at,
        kind,
        record: parent.unwrap_or(id),
        principal: row.take()?,
        workspace: row.take()?,
        facts: Json(row.take_json()?),
    })
}
