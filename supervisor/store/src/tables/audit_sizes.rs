//! How many bytes pruning would free, for each group of the audit's payloads. A group is open while its call runs.

use habitat_api::Fault;

use crate::row::{row, values};
use crate::{Batch, Store};

const ENTRIES: &str = "SELECT id, kind, parent, COALESCE(length(payload), 0) FROM audit";

row! {
    pub struct EntrySize {
        pub id: i64,
        pub kind: String,
        pub parent: Option<i64>,
        pub length: i64,
    }
}

pub async fn entries_after(store: &Store, id: i64) -> Result<Vec<EntrySize>, Fault> {
    store.all(&format!("{ENTRIES} WHERE id > $1 ORDER BY id LIMIT 1000"), values![id]).await
}

/// The newest first.
pub async fn entries_up_to(store: &Store, id: i64) -> Result<Vec<EntrySize>, Fault> {
    store.all(&format!("{ENTRIES} WHERE id <= $1 AND id > 0 ORDER BY id DESC LIMIT 1000"), values![id]).await
}

/// An entry, and those of its parts that are not pruned.
pub async fn entry_with_parts(store: &Store, id: i64) -> Result<Vec<EntrySize>, Fault> {
    let statement =
        format!("{ENTRIES} WHERE id = $1 UNION ALL {ENTRIES} WHERE parent = $1 AND length(payload) > 16");
    store.all(&statement, values![id]).await
}

/// The sum of all groups.
pub async fn total(store: &Store) -> Result<i64, Fault> {
    store.counter("audit_bytes").await
}

/// Each with its id and its bytes.
pub async fn open_groups(store: &Store) -> Result<Vec<(i64, i64)>, Fault> {
    store.all("SELECT id, bytes FROM audit_sizes WHERE is_open = 1", values![]).await
}

/// The newest closed groups before `below` that have at most `bytes`.
pub async fn newest_groups(store: &Store, below: i64, bytes: i64) -> Result<Vec<(i64, i64)>, Fault> {
    let statement = "SELECT id, bytes FROM audit_sizes WHERE id < $1 AND bytes <= $2 AND is_open = 0 ORDER BY id DESC LIMIT 1000";
    store.all(statement, values![below, bytes]).await
}

/// The largest closed groups that are before `below`, or have more than `bytes`.
pub async fn largest_groups(store: &Store, below: i64, bytes: i64) -> Result<Vec<(i64, i64)>, Fault> {
    let statement = "SELECT id, bytes FROM audit_sizes WHERE is_open = 0 AND (id < $1 OR bytes > $2) \
                     ORDER BY bytes DESC, id LIMIT 250";
    store.all(statement, values![below, bytes]).await
}

pub fn add_to_total(bytes: i64, batch: &mut Batch) {
    batch.add(
        "INSERT INTO counters (name, latest) VALUES ('audit_bytes', $1) \
         ON CONFLICT (name) DO UPDATE SET latest = counters.latest + $1",
        values![bytes],
    );
}

pub fn add_to_group(id: i64, bytes: i64, is_open: bool, batch: &mut Batch) {
    batch.add(
        "INSERT INTO audit_sizes (id, bytes, is_open) VALUES ($1, $2, $3) \
         ON CONFLICT (id) DO UPDATE SET bytes = audit_sizes.bytes + $2, is_open = $3",
        values![id, bytes, is_open],
    );
}

pub fn close_group(id: i64, batch: &mut Batch) {
    batch.add("UPDATE audit_sizes SET is_open = 0 WHERE id = $1", values![id]);
}

/// Also takes its `bytes` from the total.
pub fn delete_group(id: i64, bytes: i64, batch: &mut Batch) {
    batch.add("DELETE FROM audit_sizes WHERE id = $1", values![id]);
    add_to_total(-bytes, batch);
}

/// Also takes them from the total.
pub fn delete_groups_up_to(id: i64, batch: &mut Batch) {
    batch.add(
        "UPDATE counters SET latest = latest - (SELECT CAST(COALESCE(sum(bytes), 0) AS BIGINT) FROM audit_sizes \
         WHERE id <= $1) WHERE name = 'audit_bytes'",
        values![id],
    );
    batch.add("DELETE FROM audit_sizes WHERE id <= $1", values![id]);
}
