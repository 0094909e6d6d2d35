//! The audit's entries. A record is an entry without a parent, together with its parts, which name it as their parent.
//! A payload that has been pruned is only the 16 bytes of its cipher's tag.

use std::path::PathBuf;

use habitat_api::{Fault, Head, Time};

use crate::row::{FromRow, Row, row, values};
use crate::{Batch, Store, damaged};

/// After a record's own columns come how it ended, if it is a call, and its input, if that is small.
const RECORDS: &str = "SELECT id, service, at, kind, principal, workspace, conversation, facts, \
    (SELECT CASE WHEN part.kind = 'finished' THEN part.facts END FROM audit part WHERE part.parent = audit.id \
     ORDER BY part.id DESC LIMIT 1), CASE WHEN kind = 'call' AND length(payload) <= 4096 THEN payload END";
pub(crate) const NEWEST_ID: &str = "SELECT COALESCE(max(id), 0) FROM audit";
const INSERT: &str = "INSERT INTO audit (id, at, kind, parent, principal, workspace, conversation, facts, mac, \
    payload, service) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";

row! {
    pub struct EntryRow {
        pub id: i64,
        pub at: Time,
        pub kind: String,
        pub parent: Option<i64>,
        pub principal: String,
        pub workspace: Option<String>,
        pub conversation: Option<String>,
        pub facts: String,
        pub mac: Vec<u8>,
        pub payload: Option<Vec<u8>>,
        pub service: i64,
    }
}

row! {
    pub struct RecordRow {
        pub id: i64,
        pub service: i64,
        pub at: Time,
        pub kind: String,
        pub principal: String,
        pub workspace: Option<String>,
        pub conversation: Option<String>,
        pub facts: String,
        /// The facts of a call's last part, once it has finished.
        pub end: Option<String>,
        /// A call's payload, if it is at most 4 KiB.
        pub small_input: Option<Vec<u8>>,
    }
}

row! {
    pub struct PartRow {
        pub id: i64,
        pub kind: String,
        pub facts: String,
        pub has_payload: Option<bool>,
    }
}

row! {
    /// An entry without its payload. A part has the principal and the workspace of its record.
    pub struct EventRow {
        pub id: i64,
        pub at: Time,
        pub kind: String,
        pub parent: Option<i64>,
        pub principal: String,
        pub workspace: Option<String>,
        pub facts: String,
    }
}

#[derive(Clone)]
pub struct RecordFilter<'a> {
    /// Both bounds are excluded.
    pub above: i64,
    pub below: i64,
    pub limit: i64,
    pub newest_first: bool,
    /// Index keys that a record must all have. The rarest should be first.
    pub keys: Vec<i64>,
    pub principal: Option<&'a str>,
    pub only_calls: bool,
}

pub fn insert(entry: EntryRow, batch: &mut Batch) {
    let EntryRow { id, at, kind, parent, principal, workspace, conversation, facts, mac, payload, service } =
        entry;
    batch.add(
        INSERT,
        values![id, at, kind, parent, principal, workspace, conversation, facts, mac, payload, service],
    );
}

pub async fn newest_id(store: &Store) -> Result<i64, Fault> {
    Ok(store.one(NEWEST_ID, values![]).await?.unwrap_or(0))
}

pub async fn next_id(store: &Store, after: i64) -> Result<Option<i64>, Fault> {
    store.one("SELECT id FROM audit WHERE id > $1 ORDER BY id LIMIT 1", values![after]).await
}

/// The last entry of a service's chain.
pub async fn head(store: &Store, service: i64) -> Result<Head, Fault> {
    // Sorted by both, or PostgreSQL may walk back through all the other services' entries.
    let statement = "SELECT id, mac FROM audit WHERE service >= $1 AND service <= $1 ORDER BY service DESC, id DESC LIMIT 1";
    let (id, mac): (i64, Vec<u8>) = store.one(statement, values![service]).await?.unwrap_or_default();
    Ok(Head { id, mac: mac.try_into().unwrap_or_default() })
}

pub async fn service_of(store: &Store, Head { id, mac }: Head) -> Result<Option<i64>, Fault> {
    let statement = "SELECT service FROM audit WHERE id = $1 AND mac = $2";
    Ok(store.readable(statement, values![id, mac.to_vec()]).await?.pop())
}

/// The time of the first entry whose id is at least `id`.
pub async fn time_from(store: &Store, id: i64) -> Result<Option<Time>, Fault> {
    store.one("SELECT at FROM audit WHERE id >= $1 ORDER BY id LIMIT 1", values![id]).await
}

/// A few whole entries, each with its id. One whose columns have the wrong types is `None`.
pub async fn entries_from(store: &Store, id: i64) -> Result<Vec<(i64, Option<EntryRow>)>, Fault> {
    // Few, because one entry may hold a whole request body, and other requests wait meanwhile.
    let statement = "SELECT id AS first, id, at, kind, parent, principal, workspace, conversation, facts, mac, payload, service \
                     FROM audit WHERE id >= $1 ORDER BY id LIMIT 16";
    let mut rows = store.query(statement, values![id]).await?;
    rows.iter_mut().map(|row| Ok((row.take()?, EntryRow::from_row(row).ok()))).collect()
}

pub async fn events(store: &Store, after: i64, up_to: i64) -> Result<Vec<EventRow>, Fault> {
    let statement = "SELECT entry.id, entry.at, entry.kind, entry.parent, COALESCE(whole.principal, entry.principal), \
                     COALESCE(whole.workspace, entry.workspace), entry.facts \
                     FROM audit entry LEFT JOIN audit whole ON whole.id = entry.parent \
                     WHERE entry.id > $1 AND entry.id <= $2 ORDER BY entry.id";
    store.all(statement, values![after, up_to]).await
}

/// The kind and the facts of what other services have recorded, apart from output and traffic.
pub async fn of_other_services(
    store: &Store,
    service: i64,
    after: i64,
    up_to: i64,
) -> Result<Vec<(String, String)>, Fault> {
    let statement = "SELECT kind, facts FROM audit WHERE id > $1 AND id <= $2 AND service <> $3 \
                     AND kind NOT IN ('output', 'network')";
    store.readable(statement, values![after, up_to, service]).await
}

/// The workspace and the facts of entries that may name a vault item.
pub async fn item_uses(store: &Store, after: i64, up_to: i64) -> Result<Vec<(PathBuf, String)>, Fault> {
    let statement = "SELECT DISTINCT workspace, facts FROM audit WHERE id > $1 AND id <= $2 AND workspace IS NOT NULL \
                     AND kind IN ('call', 'item.added', 'approval.allowed') AND facts NOT LIKE '%\"items\":[]%'";
    store.readable(statement, values![after, up_to]).await
}

pub async fn record(store: &Store, id: i64) -> Result<Option<RecordRow>, Fault> {
    store.one(&format!("{RECORDS} FROM audit WHERE parent IS NULL AND id = $1"), values![id]).await
}

pub async fn records(store: &Store, filter: RecordFilter<'_>) -> Result<Vec<RecordRow>, Fault> {
    let mut values = values![filter.above, filter.below, filter.limit];
    let (mut from, mut id, mut conditions) = ("audit", "id", String::new());
    for (index, key) in filter.keys.into_iter().enumerate() {
        values.push(key.into());
        let number = values.len();
        if index == 0 {
            // The first key's records are walked in their order, and each is tried for the other keys.
            (from, id) = ("audit_marks marked CROSS JOIN audit", "marked.record");
            conditions += &format!(" AND marked.mark = ${number} AND id = marked.record");
        } else {
            conditions += &format!(
                " AND EXISTS (SELECT 1 FROM audit_marks WHERE mark = ${number} AND record = audit.id)"
            );
        }
    }
    let way = if filter.newest_first { "DESC" } else { "ASC" };
    let (mut range, mut order) = (format!("{id} > $1 AND {id} < $2"), format!("{id} {way}"));
    if let Some(principal) = filter.principal {
        values.push(principal.into());
        let (name, is_filtered) = (format!("${}", values.len()), !conditions.is_empty());
        // Left to itself, either store may walk everyone's records for the few of one principal.
        if !is_filtered && store.is_shared() {
            range = format!("(principal, id) > ({name}, $1) AND (principal, id) < ({name}, $2)");
            order = format!("principal {way}, id {way}");
        } else {
            from = if is_filtered { from } else { "audit INDEXED BY audit_by_principal" };
            conditions += &format!(" AND principal = {name}");
        }
    }
    if filter.only_calls {
        conditions += " AND kind = 'call'";
    }
    let statement = format!(
        "{RECORDS} FROM {from} WHERE parent IS NULL AND {range}{conditions} ORDER BY {order} LIMIT $3"
    );
    store.all(&statement, values).await
}

pub async fn parts(store: &Store, record: i64, after: i64) -> Result<Vec<PartRow>, Fault> {
    let statement =
        "SELECT id, kind, facts, length(payload) > 16 FROM audit WHERE parent = $1 AND id > $2 ORDER BY id";
    store.all(statement, values![record, after]).await
}

pub async fn parts_of_kind(store: &Store, record: i64, kind: &str) -> Result<Vec<PartRow>, Fault> {
    let statement =
        "SELECT id, kind, facts, length(payload) > 16 FROM audit WHERE parent = $1 AND kind = $2 ORDER BY id";
    store.all(statement, values![record, kind]).await
}

/// The id of the part that says how a call has ended.
pub async fn finishing_part(store: &Store, call_id: i64) -> Result<Option<i64>, Fault> {
    let statement = "SELECT id FROM audit WHERE parent = $1 AND kind = 'finished' ORDER BY id DESC LIMIT 1";
    store.one(statement, values![call_id]).await
}

pub async fn has_pruned_part(store: &Store, record: i64) -> Result<bool, Fault> {
    let statement = "SELECT id FROM audit WHERE (id = $1 OR parent = $1) AND length(payload) = 16 LIMIT 1";
    Ok(store.one::<i64>(statement, values![record]).await?.is_some())
}

/// The outer `None` is for an entry that does not exist.
pub async fn payload(store: &Store, id: i64) -> Result<Option<Option<Vec<u8>>>, Fault> {
    store.one("SELECT payload FROM audit WHERE id = $1", values![id]).await
}

pub async fn short_input(store: &Store, call_id: i64) -> Result<Option<Vec<u8>>, Fault> {
    store.one("SELECT sealed FROM audit_inputs WHERE id = $1", values![call_id]).await
}

/// Does nothing if the whole input has been pruned meanwhile.
pub fn insert_short_input(call_id: i64, sealed: Vec<u8>, batch: &mut Batch) {
    batch.add(
        "INSERT INTO audit_inputs (id, sealed) SELECT id, $2 FROM audit WHERE id = $1 AND length(payload) > 16 \
         ON CONFLICT DO NOTHING",
        values![call_id, sealed],
    );
}

pub async fn has_payloads(store: &Store, after: i64, up_to: i64) -> Result<bool, Fault> {
    let statement =
        "SELECT id FROM audit WHERE id > $1 AND id <= $2 AND payload IS NOT NULL ORDER BY id LIMIT 1";
    Ok(store.one::<i64>(statement, values![after, up_to]).await?.is_some())
}

/// Prunes the payloads of these entries, and deletes their short inputs.
pub fn prune_range(after: i64, up_to: i64, batch: &mut Batch) {
    batch.add(
        "UPDATE audit SET payload = substr(payload, length(payload) - 15) \
         WHERE id > $1 AND id <= $2 AND length(payload) > 16",
        values![after, up_to],
    );
    batch.add("DELETE FROM audit_inputs WHERE id <= $1", values![up_to]);
}

/// The row is written anew, since SQLite does not reuse the space that an update frees inside a page.
pub async fn prune_one(store: &Store, id: i64, batch: &mut Batch) -> Result<(), Fault> {
    let statement = "SELECT id, at, kind, parent, principal, workspace, conversation, facts, mac, \
                     substr(payload, length(payload) - 15), service FROM audit WHERE id = $1";
    let Row(columns) = store.query(statement, values![id]).await?.pop().ok_or_else(damaged)?;
    batch.add("DELETE FROM audit WHERE id = $1", values![id]);
    batch.add(INSERT, columns.collect());
    Ok(())
}
