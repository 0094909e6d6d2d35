//! Which values have been injected in which workspace, so that they stay masked there.

use std::path::{Path, PathBuf};

use habitat_api::Fault;

use crate::row::{row, values};
use crate::{Batch, Store};

row! {
    pub struct InjectionRow {
        pub item: i64,
        pub version: i64,
        pub field: String,
        pub workspace: PathBuf,
    }
}

/// Holds for the rows of the workspace `?`, and of every workspace inside or around it.
macro_rules! overlaps {
    () => {
        "workspace = ? OR substr(?, 1, length(workspace) + 1) = workspace || '/' \
         OR substr(workspace, 1, length(?) + 1) = ? || '/'"
    };
}
pub(super) use overlaps;

pub async fn overlapping(store: &Store, workspace: &Path) -> Result<Vec<InjectionRow>, Fault> {
    let statement = concat!("SELECT item_id, version, field, workspace FROM injections WHERE ", overlaps!());
    store.all(&statement.replace('?', "$1"), values![workspace]).await
}

pub fn insert(workspace: &Path, item: i64, version: i64, field: &str, batch: &mut Batch) {
    batch.add(
        "INSERT INTO injections (workspace, item_id, version, field) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        values![workspace, item, version, field],
    );
}

/// For versions that history has dropped. The newest injection stays, and stands for the item's current value.
pub fn delete_versions(item: i64, up_to: i64, batch: &mut Batch) {
    batch.add(
        "DELETE FROM injections WHERE item_id = $1 AND version <= $2 AND EXISTS (SELECT 1 FROM injections AS newer \
         WHERE newer.workspace = injections.workspace AND newer.item_id = $1 AND newer.field = injections.field \
         AND newer.version > injections.version)",
        values![item, up_to],
    );
}
