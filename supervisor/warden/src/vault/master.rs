//! The master password's salt and verifier, and the change from one master key to the next.

use std::collections::BTreeSet;

use habitat_api::{
    Bytes, ChangeMaster, Code, DONE, Done, Fault, GetMaster, ItemKey, Library, MasterLock, MasterState,
};
use habitat_policy::principal::Principal;
use habitat_store::tables::items::{ItemFilter, Table};
use habitat_store::{Batch, from_json, json, tables};
use serde_json::json;

use super::writes::WRAPPED_KEY_BYTES;
use super::{Vault, invalid};
use crate::audit::Entry;

impl Vault {
    pub async fn master_state(&self, get: GetMaster) -> Result<MasterState, Fault> {
        let _keys = self.lock().await?;
        let mut keys = Vec::new();
        for table in Table::BOTH.into_iter().filter(|_| get.include_keys) {
            keys.extend(tables::items::wrapped_keys(&self.store, table, Library::User).await?);
        }
        Ok(MasterState { config: self.master_lock().await?, unlocked: self.holding.is_unlocked(), keys })
    }

    pub async fn init_master(&self, owner: &Principal, lock: MasterLock) -> Result<Done, Fault> {
        lock.check().map_err(invalid)?;
        let keys = self.lock().await?;
        if self.master_lock().await?.is_some() || self.count_user_items().await? > 0 {
            return Err(Code::Conflict
                .because("a master password has been set before; change it with `anima vault passwd`"));
        }
        let write = |batch: &mut Batch| {
            keys.guard(batch);
            tables::keys::insert_master(json(&lock), batch);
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
        let keys = self.lock().await?;
        if self.check_master(old_salt.as_ref()).await?.salt == lock.salt {
            return Err(invalid("a new password needs a new salt"));
        }
        let versions = |keys: &[ItemKey]| BTreeSet::from_iter(keys.iter().map(|key| (key.id, key.version)));
        let current = versions(&tables::items::wrapped_keys(&self.store, Table::Items, Library::User).await?);
        let earlier =
            versions(&tables::items::wrapped_keys(&self.store, Table::Revisions, Library::User).await?);
        if rewrapped.len() != current.len() + earlier.len() || versions(&rewrapped) != &current | &earlier {
            return Err(Code::Conflict.because(
                "the keys are not those of every User item and revision, as happens if one has changed meanwhile; \
                 nothing was changed, so try again",
            ));
        }
        let entry = Entry::new("master.changed", owner.origin()).facts(json!({ "count": rewrapped.len() }));
        // First, since the change may take effect also if its commit seems to fail.
        self.holding.dismiss();
        let write = self.audit.record(entry, |batch| {
            keys.guard(batch);
            tables::keys::update_master(json(&lock), batch);
            for key in rewrapped {
                let table =
                    if current.contains(&(key.id, key.version)) { Table::Items } else { Table::Revisions };
                tables::items::update_wrapped_key(table, key, batch);
            }
        });
        write.await.map(|()| DONE)
    }

    pub async fn forget_master(&self, owner: &Principal) -> Result<i64, Fault> {
        let keys = self.lock().await?;
        let count = self.count_user_items().await?;
        self.holding.dismiss();
        let entry = Entry::new("master.forgotten", owner.origin()).facts(json!({ "count": count }));
        let write = |batch: &mut Batch| {
            keys.guard(batch);
            tables::items::delete_user_library(batch);
            tables::keys::delete_master(batch);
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

    async fn master_lock(&self) -> Result<Option<MasterLock>, Fault> {
        tables::keys::master(&self.store).await?.as_deref().map(from_json).transpose()
    }

    async fn count_user_items(&self) -> Result<i64, Fault> {
        Ok(tables::items::count(&self.store, ItemFilter::default().in_library(Library::User)).await? as i64)
    }
}
