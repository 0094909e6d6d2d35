//! `rotate-key`. The vault-keeper's `keyring` says why a crash at any point loses nothing.

use habitat_api::{Bytes, Code, Fault, ItemKey, Library, WrappedKeys};
use habitat_policy::principal::Principal;
use habitat_store::tables::items::Table;
use habitat_store::{Batch, damaged, has_raced, tables};
use serde_json::json;

use super::{Keys, Vault};
use crate::audit::Entry;
use crate::keeper::wrong_answer;

/// Keys are rewrapped in parts of this size, so that the vault-keeper can serve calls in between.
const KEYS_AT_ONCE: usize = 2000;

impl Vault {
    pub async fn rotate_key(&self, owner: &Principal) -> Result<u64, Fault> {
        let mut keys = self.lock().await?;
        (keys.is_unsettled, keys.rotations) = (true, keys.rotations + 1);
        let rotated = self.store_under_the_next_key(&keys, owner).await;
        let settled = self.settle_rotation(&mut keys).await;
        rotated.and_then(|count| settled.map(|()| count))
    }

    async fn store_under_the_next_key(&self, keys: &Keys, owner: &Principal) -> Result<u64, Fault> {
        let data_key = WrappedKeys { data_key: Some(self.wrapped_data_key().await?), item_keys: Vec::new() };
        let data_key = self.keeper.rewrap(data_key, None).await?.data_key.ok_or_else(wrong_answer)?;
        let mut rows = Batch::default();
        tables::keys::update_data_key(data_key.0, &mut rows);
        let mut count = 0;
        for table in Table::BOTH {
            for part in
                tables::items::wrapped_keys(&self.store, table, Library::Agent).await?.chunks(KEYS_AT_ONCE)
            {
                let item_keys = part.iter().map(|key| key.dek_wrapped.clone()).collect();
                let rewrapped =
                    self.keeper.rewrap(WrappedKeys { data_key: None, item_keys }, None).await?.item_keys;
                for (old, new) in part.iter().zip(rewrapped) {
                    tables::items::update_wrapped_key(table, ItemKey { dek_wrapped: new, ..*old }, &mut rows);
                    count += 1;
                }
            }
        }
        let entry = Entry::new("key.rotated", owner.origin()).facts(json!({ "count": count }));
        let write = |batch: &mut Batch| {
            self.store.require_being_alone(batch);
            keys.guard(batch);
            batch.extend(rows);
        };
        match self.audit.record(entry, write).await {
            Err(fault) if has_raced(&fault) => Err(Code::Conflict.because(
                "another service uses this database with the same machine key; stop the others first",
            )),
            done => done.map(|()| count),
        }
    }

    /// Shows the vault-keeper which key the store is under, whether or not the commit seemed to succeed.
    pub(super) async fn settle_rotation(&self, keys: &mut Keys) -> Result<(), Fault> {
        if keys.is_unsettled {
            let wrapped = Some(self.wrapped_data_key().await?.0);
            self.store.sync().await?;
            self.keeper.unlock(wrapped).await?;
            keys.is_unsettled = false;
        }
        Ok(())
    }

    async fn wrapped_data_key(&self) -> Result<Bytes, Fault> {
        tables::keys::data_key(&self.store).await?.map(Bytes).ok_or_else(damaged)
    }
}
