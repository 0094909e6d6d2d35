//! The master password's salt and verifier, and the change from one master key to the next.

use std::collections::BTreeSet;

use habitat_api::{
    Bytes, ChangeMaster, Code, DONE, Done, Fault, GetMaster, ItemKey, Library, MasterLock, MasterState,
};
use serde_json::json;

use super::invalid;
use super::rows::Table;
use super::writes::WRAPPED_KEY_BYTES;
use crate::audit::Entry;
use crate::principal::Principal;
use crate::store::{Batch, json, values};
use crate::warden::Warden;

const USER_ITEMS: &str = "SELECT count(*) FROM items WHERE library = 'user'";

impl Warden {
    pub async fn master_state(&self, get: GetMaster) -> Result<MasterState, Fault> {
        let _keys = self.lock_vault().await?;
        let mut keys = Vec::new();
        for table in Table::BOTH.into_iter().filter(|_| get.include_keys) {
            keys.extend(self.item_keys(table, Library::User).await?);
        }
        Ok(MasterState {
            config: self.master_lock().await?,
            unlocked: self.vault.holding.is_unlocked(),
            keys,
        })
    }

    pub async fn init_master(&self, owner: &Principal, lock: MasterLock) -> Result<Done, Fault> {
        lock.check().map_err(invalid)?;
        let keys = self.lock_vault().await?;
        if self.master_lock().await?.is_some() || self.count_user_items().await? > 0 {
            return Err(Code::Conflict
                .because("a master password has been set before; change it with `anima vault passwd`"));
        }
        let write = |batch: &mut Batch| {
            keys.guard(batch);
            batch.add("INSERT INTO master (id, config) VALUES (1, $1)", values![json(&lock)])
        };
        self.audit.record(Entry::new("master.set", owner.origin()), write).await.map(|()| DONE)
    }

    /// One transaction, which must hold every key: one that was left out would never open again.
    pub async fn change_master(&self, owner: &Principal, change: ChangeMaster) -> Result<Done, Fault> {
        let ChangeMaster { old_salt, salt, verifier, kdf, rewrapped } = change;
        let lock = MasterLock { salt, verifier, kdf };
        lock.check().map_err(invalid)?;
        if rewrapped.iter().any(|key| !(1..=WRAPPED_KEY_BYTES).contains(&key.dek_wrapped.0.len())) {
            return Err(invalid(format!("dek_wrapped must have 1 to {WRAPPED_KEY_BYTES} bytes")));
        }
        let keys = self.lock_vault().await?;
        if self.check_master(old_salt.as_ref()).await?.salt == lock.salt {
            return Err(invalid("a new password needs a new salt"));
        }
        let versions = |keys: &[ItemKey]| BTreeSet::from_iter(keys.iter().map(|key| (key.id, key.version)));
        let current = versions(&self.item_keys(Table::Items, Library::User).await?);
        let earlier = versions(&self.item_keys(Table::Revisions, Library::User).await?);
        if rewrapped.len() != current.len() + earlier.len() || versions(&rewrapped) != &current | &earlier {
            return Err(Code::Conflict.because(
                "the keys are not those of every User item and revision, as happens if one has changed meanwhile; \
                 nothing was changed, so try again",
            ));
        }
        let entry = Entry::new("master.changed", owner.origin()).facts(json!({ "count": rewrapped.len() }));
        // First, since the change may take effect also if its commit seems to fail.
        self.vault.holding.dismiss();
        let write = self.audit.record(entry, |batch| {
            keys.guard(batch);
            batch.add("UPDATE master SET config = $1", values![json(&lock)]);
            for ItemKey { id, version, dek_wrapped } in rewrapped {
                let table = if current.contains(&(id, version)) { Table::Items } else { Table::Revisions };
                batch.add(table.set_key(), values![dek_wrapped.0, id, version]);
            }
        });
        write.await.map(|()| DONE)
    }

    pub async fn forget_master(&self, owner: &Principal) -> Result<i64, Fault> {
        let keys = self.lock_vault().await?;
        let count = self.count_user_items().await?;
        self.vault.holding.dismiss();
        let entry = Entry::new("master.forgotten", owner.origin()).facts(json!({ "count": count }));
        let statements = [
            "DELETE FROM grants WHERE kind = 'item' AND target IN (SELECT CAST(id AS TEXT) FROM items WHERE library = 'user')",
            "DELETE FROM item_tags WHERE item_id IN (SELECT id FROM items WHERE library = 'user')",
            "DELETE FROM items WHERE library = 'user'",
            "DELETE FROM revisions WHERE library = 'user'",
            "DELETE FROM master",
        ];
        let write = |batch: &mut Batch| {
            keys.guard(batch);
            statements.into_iter().for_each(|statement| batch.add(statement, values![]));
        };
        self.audit.record(entry, write).await.map(|()| count)
    }

    /// Fails unless a master password is set and, if `salt` is given, is still the one with that salt.
    pub(super) async fn check_master(&self, salt: Option<&Bytes>) -> Result<MasterLock, Fault> {
        match self.master_lock().await? {
            None => {
                Err(Code::Conflict.because("no master password is set; set one with `anima vault passwd`"))
            }
            Some(lock) if salt.is_some_and(|salt| *salt != lock.salt) => {
                Err(Code::Conflict
                    .because("the master password has changed meanwhile; unlock with the new one"))
            }
            Some(lock) => Ok(lock),
        }
    }

    pub(super) async fn item_keys(&self, table: Table, library: Library) -> Result<Vec<ItemKey>, Fault> {
        let statement = format!("SELECT id, version, dek_wrapped FROM {table} WHERE library = $1");
        let rows = self.store.query(&statement, values![library.to_string()]).await?.into_iter();
        rows.map(|mut row| {
            Ok(ItemKey {
                id: row.take()?,
                version: row.take()?,
                dek_wrapped: Bytes(row.take().unwrap_or_default()),
            })
        })
        .collect()
    }

    async fn master_lock(&self) -> Result<Option<MasterLock>, Fault> {
        self.store
            .one("SELECT config FROM master", values![])
            .await?
            .map(|mut row| row.take_json())
            .transpose()
    }

    async fn count_user_items(&self) -> Result<i64, Fault> {
        self.store.one(USER_ITEMS, values![]).await?.map_or(Ok(0), |mut row| row.take())
    }
}
