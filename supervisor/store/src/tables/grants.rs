//! Lasting grants for a workspace.

use std::path::Path;

use habitat_api::Fault;

use crate::row::{row, values};
use crate::{Batch, Store};

row! {
    pub struct GrantRow {
        pub kind: String,
        pub target: String,
        pub is_writable: bool,
        pub mac: Vec<u8>,
    }
}

pub async fn of_workspace(store: &Store, workspace: &Path) -> Result<Vec<GrantRow>, Fault> {
    let statement =
        "SELECT kind, target, writable, mac FROM grants WHERE workspace = $1 ORDER BY kind, target";
    store.readable(statement, values![workspace]).await
}

pub fn put(workspace: &Path, GrantRow { kind, target, is_writable, mac }: GrantRow, batch: &mut Batch) {
    batch.add(
        "INSERT INTO grants (workspace, kind, target, writable, mac) VALUES ($1, $2, $3, $4, $5) \
         ON CONFLICT (workspace, kind, target) DO UPDATE SET writable = $4, mac = $5",
        values![workspace, kind, target, is_writable, mac],
    );
}

pub fn delete(workspace: &Path, kind: &str, target: &str, batch: &mut Batch) {
    let statement = "DELETE FROM grants WHERE workspace = $1 AND kind = $2 AND target = $3";
    batch.add(statement, values![workspace, kind, target]);
}
