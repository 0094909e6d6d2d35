//! The state of a workspace's guarded files before its open calls. There is one row for each workspace and service.

use std::path::{Path, PathBuf};

use habitat_api::Fault;

use crate::row::{row, values};
use crate::{Batch, Store};

const SELECT: &str = "SELECT workspace, service, call_id, ended, sealed FROM baselines";

row! {
    pub struct BaselineRow {
        pub workspace: PathBuf,
        pub service: i64,
        pub call_id: i64,
        /// The audit's newest id when its last call ended.
        pub ended: Option<i64>,
        pub sealed: Vec<u8>,
    }
}

/// Those that were in use at any time after the audit entry `since`.
pub async fn of_other_services(
    store: &Store,
    workspace: &Path,
    service: i64,
    since: i64,
) -> Result<Vec<BaselineRow>, Fault> {
    let statement =
        format!("{SELECT} WHERE workspace = $1 AND service <> $2 AND (ended IS NULL OR ended > $3)");
    store.all(&statement, values![workspace, service, since]).await
}

/// Deletes the service's baselines that have ended, and gives the rest.
pub async fn left_open(store: &Store, service: i64) -> Result<Vec<BaselineRow>, Fault> {
    let delete = "DELETE FROM baselines WHERE service = $1 AND ended IS NOT NULL";
    store.commit(Batch::of(delete, values![service])).await?;
    store.all(&format!("{SELECT} WHERE service = $1"), values![service]).await
}

pub fn put(workspace: &Path, service: i64, call_id: i64, sealed: Vec<u8>, batch: &mut Batch) {
    batch.add(
        "INSERT INTO baselines (workspace, service, call_id, sealed) VALUES ($1, $2, $3, $4) \
         ON CONFLICT (workspace, service) DO UPDATE SET call_id = $3, sealed = $4, ended = NULL",
        values![workspace, service, call_id, sealed],
    );
}

/// Deletes the row or, while another service may still need it, marks it as ended.
pub fn end(store: &Store, workspace: &Path, service: i64, batch: &mut Batch) {
    batch.add(
        "DELETE FROM baselines WHERE workspace = $1 AND service = $2 \
         AND NOT EXISTS (SELECT 1 FROM leases WHERE service <> $2)",
        values![workspace, service],
    );
    if store.is_shared() {
        batch.add(
            "UPDATE baselines SET ended = (SELECT max(id) FROM audit) WHERE workspace = $1 AND service = $2",
            values![workspace, service],
        );
    }
}

pub fn delete(workspace: &Path, service: i64, batch: &mut Batch) {
    batch.add("DELETE FROM baselines WHERE workspace = $1 AND service = $2", values![workspace, service]);
}
