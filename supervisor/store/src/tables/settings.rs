//! Runtime settings, and each hosted server's approved tools. Each is one sealed value under a name.

use habitat_api::Fault;

use crate::row::values;
use crate::{Batch, Store};

pub async fn get(store: &Store, name: &str) -> Result<Option<Vec<u8>>, Fault> {
    store.one("SELECT sealed FROM settings WHERE section = $1", values![name]).await
}

pub fn put(name: &str, sealed: Vec<u8>, batch: &mut Batch) {
    batch.add(
        "INSERT INTO settings (section, sealed) VALUES ($1, $2) ON CONFLICT (section) DO UPDATE SET sealed = $2",
        values![name, sealed],
    );
}

pub fn delete(name: &str, batch: &mut Batch) {
    batch.add("DELETE FROM settings WHERE section = $1", values![name]);
}
