//! Gives the owner's command a snapshot of the store, with each key that is wrapped under the machine key wrapped
//! under the backup's instead. The backup's key is in a secret channel, so the warden never sees it.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use habitat_api::{BackupBegun, Code, Fault, Page};
use habitat_policy::principal::Principal;
use habitat_store::{Snapshot, Store, is_damage, is_disk_full};
use tokio::sync::Mutex;

use crate::audit::{Audit, Entry};
use crate::caller::Caller;
use crate::keeper::Keeper;
use crate::vault::Vault;

pub struct Backup {
    store: Rc<Store>,
    audit: Rc<Audit>,
    keeper: Rc<Keeper>,
    vault: Rc<Vault>,
    /// The one that is being taken, and the connection that takes it.
    current: Mutex<Option<(u64, Snapshot)>>,
}

impl Backup {
    pub(crate) fn new(
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        keeper: &Rc<Keeper>,
        vault: &Rc<Vault>,
    ) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            audit: audit.clone(),
            keeper: keeper.clone(),
            vault: vault.clone(),
            current: Mutex::default(),
        })
    }

    pub async fn forget(&self, connection: u64) {
        self.current.lock().await.take_if(|(taker, _)| *taker == connection);
    }

    pub async fn begin(
        &self,
        owner: &Principal,
        connection: u64,
        caller: &Caller,
    ) -> Result<BackupBegun, Fault> {
        // A later rotation does no harm, since the vault-keeper still opens what is under the retired key.
        let _no_rotation = self.vault.lock().await?;
        let mut current = self.current.lock().await;
        if current.is_some() {
            return Err(Code::Conflict.because("another backup is being taken; wait for it, or end it"));
        }
        let entry = || Entry::new("backup.begun", owner.origin());
        match self.audit.record(entry(), |_| {}).await {
            // A store that cannot be written is the one that most needs a backup.
            Err(fault) if is_disk_full(&fault) => self.audit.append_when_possible(entry()).await,
            Err(fault) if is_damage(&fault) => {
                tracing::warn!("a backup has begun, which the audit cannot record")
            }
            recorded => recorded?,
        }
        // Read before the snapshot, so that the snapshot holds every entry up to this head.
        let head = self.audit.last_known().await;
        let snapshot = self.store.snapshot().await?;
        let format = snapshot.format;
        *current = (!caller.has_gone()).then_some((connection, snapshot));
        Ok(BackupBegun { format, head, store: self.store.place().to_owned() })
    }

    /// A failure ends the backup, so that no backup can lack a page.
    pub async fn next_page(&self, connection: u64, secret_channel: OwnedFd) -> Result<Option<Page>, Fault> {
        let mut current = self.current.lock().await;
        let taken = current.take_if(|(taker, _)| *taker == connection);
        let (_, mut snapshot) = taken.ok_or_else(|| Code::Conflict.because("no backup has begun"))?;
        let Some(mut page) = snapshot.next_page().await? else { return Ok(None) };
        if let Some(keys) = page.wrapped_keys() {
            let keys = self.keeper.rewrap(keys, Some(secret_channel.as_fd())).await?;
            page.replace_keys(keys).map_err(|problem| Code::Unavailable.because(problem))?;
        }
        *current = Some((connection, snapshot));
        Ok(Some(page))
    }
}
