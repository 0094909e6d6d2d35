//! The index by which audit records are filtered. A key stands for a text such as a workspace or a job.

use habitat_api::{Fault, Time};

use crate::row::{row, values};
use crate::{Batch, Store};

row! {
    pub struct IndexedEntry {
        pub id: i64,
        pub kind: String,
        pub parent: Option<i64>,
        pub principal: String,
        pub workspace: Option<String>,
        pub conversation: Option<String>,
        pub facts: String,
    }
}

row! {
    pub struct StepCount {
        pub step: i64,
        pub calls: i64,
        pub with_key: i64,
    }
}

/// The id of the last entry that is in the index.
pub async fn progress(store: &Store) -> Result<i64, Fault> {
    store.counter("audit_marks").await
}

pub fn set_progress(id: i64, batch: &mut Batch) {
    batch.set_counter("audit_marks", id);
}

pub async fn entries(store: &Store, after: i64, up_to: i64) -> Result<Vec<IndexedEntry>, Fault> {
    let statement = "SELECT id, kind, parent, principal, workspace, conversation, facts FROM audit WHERE id > $1 AND id <= $2";
    store.readable(statement, values![after, up_to]).await
}

pub fn insert(key: i64, record: i64, batch: &mut Batch) {
    batch.add(
        "INSERT INTO audit_marks (mark, record) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        values![key, record],
    );
}

/// Counts the calls among some entries, in steps of time from `start`.
pub async fn count_calls(
    store: &Store,
    start: Time,
    step_ms: i64,
    key: Option<i64>,
    after: i64,
    up_to: i64,
) -> Result<Vec<StepCount>, Fault> {
    let statement = "SELECT (at - $1) / $2, count(*), count(record) FROM audit \
                     LEFT JOIN audit_marks ON mark = $3 AND record = id \
                     WHERE id > $4 AND id <= $5 AND kind = 'call' GROUP BY 1";
    store.all(statement, values![start, step_ms, key, after, up_to]).await
}
