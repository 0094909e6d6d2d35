//! Changes that wait for the owner, and the content that a workspace is known to have held.

use std::path::Path;

use habitat_api::{Digest, Fault, Time};

use crate::row::{row, values};
use crate::{Batch, Store, damaged};

row! {
    pub struct ChangeRow {
        pub id: i64,
        pub created_at: Time,
        pub call_id: Option<i64>,
        pub sealed: Vec<u8>,
    }
}

pub async fn by_id(store: &Store, id: i64) -> Result<Option<ChangeRow>, Fault> {
    store.one("SELECT id, created_at, call_id, sealed FROM held_back WHERE id = $1", values![id]).await
}

pub async fn id_by_fingerprint(store: &Store, fingerprint: Digest) -> Result<Option<i64>, Fault> {
    store.one("SELECT id FROM held_back WHERE fingerprint = $1", values![fingerprint.to_vec()]).await
}

pub async fn ids(store: &Store, after: i64, limit: i64) -> Result<Vec<i64>, Fault> {
    store.all("SELECT id FROM held_back WHERE id > $1 ORDER BY id LIMIT $2", values![after, limit]).await
}

pub fn insert(
    ChangeRow { id, created_at, call_id, sealed }: ChangeRow,
    fingerprint: Digest,
    batch: &mut Batch,
) {
    batch.add(
        "INSERT INTO held_back (id, created_at, call_id, fingerprint, sealed) VALUES ($1, $2, $3, $4, $5)",
        values![id, created_at, call_id, fingerprint.to_vec(), sealed],
    );
}

pub fn delete(id: i64, batch: &mut Batch) {
    batch.add("DELETE FROM held_back WHERE id = $1", values![id]);
}

/// The newest first.
pub async fn known_content(store: &Store, workspace: &Path, limit: i64) -> Result<Vec<Digest>, Fault> {
    let statement = "SELECT digest FROM known_content WHERE workspace = $1 ORDER BY learned_at DESC LIMIT $2";
    let digests = store.all::<Vec<u8>>(statement, values![workspace, limit]).await?;
    digests.into_iter().map(|digest| digest.try_into().map_err(|_| damaged())).collect()
}

pub fn add_known_content(workspace: &Path, digest: &Digest, at: Time, batch: &mut Batch) {
    batch.add(
        "INSERT INTO known_content (workspace, digest, learned_at) VALUES ($1, $2, $3) \
         ON CONFLICT (workspace, digest) DO UPDATE SET learned_at = $3",
        values![workspace, digest.to_vec(), at],
    );
}

pub fn delete_known_content(workspace: &Path, digest: &Digest, batch: &mut Batch) {
    let statement = "DELETE FROM known_content WHERE workspace = $1 AND digest = $2";
    batch.add(statement, values![workspace, digest.to_vec()]);
}
