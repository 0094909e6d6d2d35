//! Callers' requests for the owner's approval, with their answers. Each is one sealed value.

use habitat_api::Fault;

use crate::row::values;
use crate::{Batch, Store};

pub async fn all(store: &Store) -> Result<Vec<(i64, Vec<u8>)>, Fault> {
    store.all("SELECT id, sealed FROM requests", values![]).await
}

pub fn put(id: i64, sealed: Vec<u8>, batch: &mut Batch) {
    let statement =
        "INSERT INTO requests (id, sealed) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET sealed = $2";
    batch.add(statement, values![id, sealed]);
}

pub fn delete(id: i64, batch: &mut Batch) {
    batch.add("DELETE FROM requests WHERE id = $1", values![id]);
}
