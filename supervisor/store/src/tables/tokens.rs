//! Bearer tokens.

use habitat_api::{Fault, Time};

use crate::row::{row, values};
use crate::{Batch, Store};

const SELECT: &str = "SELECT id, subject_id, prefix, scopes, profiles, context, expires_at, hash, name, created_at, \
                      last_used_at, revoked_at, mac FROM tokens";

row! {
    /// `scopes`, `profiles` and `context` are JSON.
    pub struct TokenRow {
        pub id: i64,
        pub subject_id: i64,
        pub prefix: String,
        pub scopes: String,
        pub profiles: String,
        pub context: String,
        pub expires_at: Option<Time>,
        pub hash: Vec<u8>,
        pub name: String,
        pub created_at: Time,
        pub last_used_at: Option<Time>,
        pub revoked_at: Option<Time>,
        pub mac: Vec<u8>,
    }
}

pub async fn by_prefix(store: &Store, prefix: Option<&str>) -> Result<Option<TokenRow>, Fault> {
    store.one(&format!("{SELECT} WHERE prefix = $1"), values![prefix]).await
}

pub async fn by_id(store: &Store, id: i64) -> Result<Option<TokenRow>, Fault> {
    store.one(&format!("{SELECT} WHERE id = $1"), values![id]).await
}

pub async fn page(
    store: &Store,
    after: i64,
    subject: Option<i64>,
    limit: i64,
) -> Result<Vec<TokenRow>, Fault> {
    let statement =
        format!("{SELECT} WHERE id > $1 AND subject_id = COALESCE($2, subject_id) ORDER BY id LIMIT $3");
    store.all(&statement, values![after, subject, limit]).await
}

pub fn insert(token: TokenRow, batch: &mut Batch) {
    let TokenRow {
        id,
        subject_id,
        name,
        prefix,
        hash,
        scopes,
        profiles,
        context,
        created_at,
        expires_at,
        mac,
        ..
    } = token;
    batch.add(
        "INSERT INTO tokens (id, subject_id, name, prefix, hash, scopes, profiles, context, created_at, expires_at, \
         mac) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        values![id, subject_id, name, prefix, hash, scopes, profiles, context, created_at, expires_at, mac],
    );
}

pub async fn set_last_use(store: &Store, id: i64, at: Time) -> Result<(), Fault> {
    store.commit(Batch::of("UPDATE tokens SET last_used_at = $1 WHERE id = $2", values![at, id])).await
}

/// Also erases the signature, so that clearing `revoked_at` does not bring the token back.
pub fn revoke(id: i64, at: Time, batch: &mut Batch) {
    batch.add("UPDATE tokens SET revoked_at = $1, mac = $2 WHERE id = $3", values![at, Vec::new(), id]);
}
