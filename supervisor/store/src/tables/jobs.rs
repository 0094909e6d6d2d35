//! Jobs. Only the sealed `state` is trusted, and the other columns are there to search by.

use habitat_api::{Fault, JobStatus};

use crate::row::{FromRow, Value, row, values};
use crate::{Batch, Store, damaged};

const SELECT: &str = "SELECT id, state FROM jobs";

row! {
    pub struct JobRow {
        pub id: i64,
        pub state: Vec<u8>,
    }
}

pub struct NewJob {
    pub row: JobRow,
    pub status: JobStatus,
    pub caller: String,
    /// A digest of the caller and its idempotency key.
    pub caller_key: Option<String>,
    pub submitted: Vec<u8>,
}

pub struct JobFilter {
    pub after: Option<i64>,
    pub newest_first: bool,
    pub status: Option<JobStatus>,
    pub caller: Option<String>,
    pub limit: i64,
}

pub async fn by_id(store: &Store, id: i64) -> Result<Option<JobRow>, Fault> {
    store.one(&format!("{SELECT} WHERE id = $1"), values![id]).await
}

pub async fn by_caller_key(store: &Store, caller_key: &str) -> Result<Option<JobRow>, Fault> {
    store.one(&format!("{SELECT} WHERE caller_key = $1"), values![caller_key]).await
}

pub async fn submitted(store: &Store, id: i64) -> Result<Vec<u8>, Fault> {
    store.one("SELECT submitted FROM jobs WHERE id = $1", values![id]).await?.ok_or_else(damaged)
}

pub async fn page(store: &Store, filter: JobFilter) -> Result<Vec<JobRow>, Fault> {
    let (beyond, order, start) = if filter.newest_first { ("<", "DESC", i64::MAX) } else { (">", "ASC", 0) };
    let (mut values, mut conditions) = (values![filter.after.unwrap_or(start), filter.limit], String::new());
    for (column, value) in
        [("status", filter.status.map(|status| status.to_string())), ("caller", filter.caller)]
    {
        if let Some(value) = value {
            values.push(Value::from(value));
            conditions += &format!(" AND {column} = ${}", values.len());
        }
    }
    store
        .all(&format!("{SELECT} WHERE id {beyond} $1{conditions} ORDER BY id {order} LIMIT $2"), values)
        .await
}

/// Those that a crash or a restore may have interrupted.
pub async fn to_recover(store: &Store) -> Result<Vec<JobRow>, Fault> {
    store.all(&format!("{SELECT} WHERE status IN ('running', 'paused', 'restored')"), values![]).await
}

pub async fn started_by(store: &Store, service: i64) -> Result<Vec<JobRow>, Fault> {
    store
        .all(&format!("{SELECT} WHERE status IN ('running', 'paused') AND service = $1"), values![service])
        .await
}

/// The newest first.
pub async fn unfinished_ids(store: &Store, caller: &str) -> Result<Vec<i64>, Fault> {
    let statement = "SELECT id FROM jobs WHERE status IN ('queued', 'paused', 'running') AND caller = $1 ORDER BY id DESC";
    store.all(statement, values![caller]).await
}

pub async fn count_waiting(store: &Store, caller: &str) -> Result<i64, Fault> {
    let statement = "SELECT count(*) FROM jobs WHERE status IN ('queued', 'paused') AND caller = $1";
    Ok(store.one(statement, values![caller]).await?.unwrap_or(0))
}

pub async fn callers_with_queued(store: &Store) -> Result<Vec<String>, Fault> {
    store.all("SELECT DISTINCT caller FROM jobs WHERE status = 'queued'", values![]).await
}

/// The caller's oldest that no other service has claimed, each with its revision.
pub async fn queued(
    store: &Store,
    caller: &str,
    service: i64,
    limit: i64,
) -> Result<Vec<(JobRow, Option<i64>)>, Fault> {
    let statement = "SELECT id, state, revision FROM jobs WHERE status = 'queued' AND caller = $1 \
                     AND COALESCE(service, $2) = $2 ORDER BY id LIMIT $3";
    let mut rows = store.query(statement, values![caller, service, limit]).await?;
    rows.iter_mut().map(|row| Ok((JobRow::from_row(row)?, row.take().ok()))).collect()
}

/// Says whether the job is now this service's to start.
pub async fn claim(store: &Store, service: i64, id: i64, revision: i64) -> Result<bool, Fault> {
    let statement = "UPDATE jobs SET service = $1 WHERE id = $2 AND revision = $3 AND COALESCE(service, $1) = $1 \
                     RETURNING id";
    Ok(store.one::<i64>(statement, values![service, id, revision]).await?.is_some())
}

/// Gives up the service's claims on jobs that have not started.
pub fn release_queued(service: i64, batch: &mut Batch) {
    batch.add("UPDATE jobs SET service = NULL WHERE status = 'queued' AND service = $1", values![service]);
}

/// Takes all unfinished jobs from a service, unless it has a lease again.
pub async fn release_all(store: &Store, service: i64) -> Result<(), Fault> {
    let statement = "UPDATE jobs SET service = NULL WHERE status IN ('queued', 'running', 'paused') AND service = $1 \
                     AND NOT EXISTS (SELECT 1 FROM leases WHERE service = $1)";
    store.commit(Batch::of(statement, values![service])).await
}

/// The batch fails as raced if another job has the same `caller_key`.
pub fn insert(NewJob { row, status, caller, caller_key, submitted }: NewJob, batch: &mut Batch) {
    batch.guard(
        "INSERT INTO jobs (id, status, caller, caller_key, state, submitted) VALUES ($1, $2, $3, $4, $5, $6) \
         ON CONFLICT DO NOTHING",
        values![row.id, status.to_string(), caller, caller_key, row.state, submitted],
    );
}

/// The batch fails as raced unless the stored revision is the one before.
pub fn update(row: JobRow, status: JobStatus, service: Option<i64>, revision: i64, batch: &mut Batch) {
    batch.guard(
        "UPDATE jobs SET status = $1, state = $2, service = $3, revision = $4 WHERE id = $5 AND revision = $4 - 1",
        values![status.to_string(), row.state, service, revision, row.id],
    );
}

pub fn update_submitted(id: i64, submitted: Vec<u8>, batch: &mut Batch) {
    batch.add("UPDATE jobs SET submitted = $1 WHERE id = $2", values![submitted, id]);
}
