//! `rotate-key`. The vault-keeper's `keyring` says why a crash at any point loses nothing.

use std::os::fd::BorrowedFd;

use habitat_api::{Bytes, Code, Fault, Library, WrappedKeys};
use habitat_protocol::message::Message;
use serde_json::json;

use super::rows::Table;
use super::{Keys, wrong_answer};
use crate::audit::Entry;
use crate::principal::Principal;
use crate::store::{Batch, damaged, has_raced, values};
use crate::warden::Warden;

/// Between two such parts the vault-keeper serves calls.
const KEYS_AT_ONCE: usize = 2000;

impl Warden {
    pub async fn rotate_key(&self, owner: &Principal) -> Result<u64, Fault> {
        let mut keys = self.lock_vault().await?;
        (keys.is_unsettled, keys.rotations) = (true, keys.rotations + 1);
        let rotated = self.store_under_the_next_key(&keys, owner).await;
        let settled = self.settle_rotation(&mut keys).await;
        rotated.and_then(|count| settled.map(|()| count))
    }

    async fn store_under_the_next_key(&self, keys: &Keys, owner: &Principal) -> Result<u64, Fault> {
        let data_key = WrappedKeys { data_key: Some(self.wrapped_data_key().await?), item_keys: Vec::new() };
        let data_key = self.rewrap(data_key, None).await?.data_key.ok_or_else(wrong_answer)?;
        let mut rows = Batch::of("UPDATE keys SET wrapped = $1 WHERE name = 'data'", values![data_key.0]);
        let mut count = 0;
        for table in Table::BOTH {
            for part in self.item_keys(table, Library::Agent).await?.chunks(KEYS_AT_ONCE) {
                let item_keys = part.iter().map(|key| key.dek_wrapped.clone()).collect();
                let rewrapped = self.rewrap(WrappedKeys { data_key: None, item_keys }, None).await?.item_keys;
                for (old, new) in part.iter().zip(rewrapped) {
                    rows.add(table.set_key(), values![new.0, old.id, old.version]);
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

    /// Under the key in `secret_channel` or, without one, under the next machine key.
    pub async fn rewrap(
        &self,
        keys: WrappedKeys,
        secret_channel: Option<BorrowedFd<'_>>,
    ) -> Result<WrappedKeys, Fault> {
        let count = keys.item_keys.len();
        match self.ask_keeper(Message::Rewrap(keys), secret_channel).await? {
            Message::Rewrapped(keys) if keys.item_keys.len() == count => Ok(keys),
            _ => Err(wrong_answer()),
        }
    }

    /// Shows the vault-keeper which key the store is under, whether or not the commit seemed to succeed.
    pub(super) async fn settle_rotation(&self, keys: &mut Keys) -> Result<(), Fault> {
        if keys.is_unsettled {
            let wrapped = Some(self.wrapped_data_key().await?.0);
            self.store.sync().await?;
            self.ask_keeper(Message::Unlock { wrapped }, None).await?;
            keys.is_unsettled = false;
        }
        Ok(())
    }

    async fn wrapped_data_key(&self) -> Result<Bytes, Fault> {
        let row = self.store.one("SELECT wrapped FROM keys WHERE name = 'data'", values![]).await?;
        row.ok_or_else(damaged)?.take().map(Bytes)
    }
}
