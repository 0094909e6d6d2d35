//! The leases of the services that share a database.

use habitat_api::Fault;

use crate::row::{row, values};
use crate::{Batch, Store, damaged};

row! {
    /// A service that has jobs. It has no heartbeat and no span if it has no lease.
    pub struct JobHolder {
        pub service: i64,
        pub heartbeat: Option<i64>,
        pub span_ms: Option<i64>,
    }
}

/// Says whether any other service has a lease.
pub async fn renew(
    store: &Store,
    service: i64,
    heartbeat: i64,
    span_ms: i64,
    started_after: i64,
) -> Result<bool, Fault> {
    let statement = "INSERT INTO leases (service, beat, span_ms, started_after) VALUES ($1, $2, $3, $4) \
                     ON CONFLICT (service) DO UPDATE SET beat = $2, span_ms = $3, started_after = $4 \
                     RETURNING (SELECT count(*) FROM leases WHERE service <> $1)";
    store.one(statement, values![service, heartbeat, span_ms, started_after]).await?.ok_or_else(damaged)
}

/// Each service, with the audit's newest id when its warden started.
pub async fn starts(store: &Store) -> Result<Vec<(i64, i64)>, Fault> {
    store.all("SELECT service, started_after FROM leases", values![]).await
}

pub async fn other_job_holders(store: &Store, service: i64) -> Result<Vec<JobHolder>, Fault> {
    let statement = "SELECT DISTINCT jobs.service, beat, span_ms FROM jobs \
                     LEFT JOIN leases ON leases.service = jobs.service \
                     WHERE status IN ('queued', 'running', 'paused') AND jobs.service <> $1";
    store.all(statement, values![service]).await
}

/// Deletes the lease unless it was renewed after `heartbeat`. Says whether it is gone.
pub async fn expire(store: &Store, service: i64, heartbeat: Option<i64>) -> Result<bool, Fault> {
    let delete = "DELETE FROM leases WHERE service = $1 AND beat = $2";
    store.commit(Batch::of(delete, values![service, heartbeat])).await?;
    Ok(store.one::<i64>("SELECT beat FROM leases WHERE service = $1", values![service]).await?.is_none())
}

pub fn delete(service: i64, batch: &mut Batch) {
    batch.add("DELETE FROM leases WHERE service = $1", values![service]);
}
