//! The wrapped data key, and the master password's salt and verifier.

use habitat_api::Fault;

use crate::row::values;
use crate::{Batch, Store};

pub(crate) const DATA_KEY: &str = "SELECT wrapped FROM keys WHERE name = 'data'";

pub async fn data_key(store: &Store) -> Result<Option<Vec<u8>>, Fault> {
    store.one(DATA_KEY, values![]).await
}

pub async fn has_sealed_data(store: &Store) -> Result<bool, Fault> {
    let statement = "SELECT id FROM items UNION ALL SELECT id FROM audit LIMIT 1";
    Ok(store.one::<i64>(statement, values![]).await?.is_some())
}

pub async fn insert_data_key(store: &Store, wrapped: Vec<u8>) -> Result<(), Fault> {
    store.commit(Batch::of("INSERT INTO keys (name, wrapped) VALUES ('data', $1)", values![wrapped])).await
}

pub fn update_data_key(wrapped: Vec<u8>, batch: &mut Batch) {
    batch.add("UPDATE keys SET wrapped = $1 WHERE name = 'data'", values![wrapped]);
}

/// As JSON.
pub async fn master(store: &Store) -> Result<Option<String>, Fault> {
    store.one("SELECT config FROM master", values![]).await
}

pub fn insert_master(config: String, batch: &mut Batch) {
    batch.add("INSERT INTO master (id, config) VALUES (1, $1)", values![config]);
}

pub fn update_master(config: String, batch: &mut Batch) {
    batch.add("UPDATE master SET config = $1", values![config]);
}

pub fn delete_master(batch: &mut Batch) {
    batch.add("DELETE FROM master", values![]);
}
