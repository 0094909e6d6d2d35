//! The workspaces that have open calls. There is one row for each workspace and service.

use std::path::{Path, PathBuf};

use habitat_api::Fault;

use crate::row::{row, values};
use crate::{Batch, Store};

const SELECT: &str = "SELECT workspace, call_id, sealed FROM baselines";

row! {
    pub struct BaselineRow {
        pub workspace: PathBuf,
        pub call_id: i64,
        pub sealed: Vec<u8>,
    }
}

pub async fn of_other_services(
    store: &Store,
    workspace: &Path,
    service: i64,
) -> Result<Vec<BaselineRow>, Fault> {
    store
        .all(
            &format!("{SELECT} WHERE workspace = $1 AND service <> $2 AND ended IS NULL"),
            values![workspace, service],
        )
        .await
}

/// A store of format 3 may also have rows that are marked as ended. Those are deleted.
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

pub fn delete(workspace: &Path, service: i64, batch: &mut Batch) {
    batch.add("DELETE FROM baselines WHERE workspace = $1 AND service = $2", values![workspace, service]);
}
