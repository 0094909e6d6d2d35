//! The vault's rows. Plaintext passes only as a secret channel, between its other end and the vault-keeper.

mod find;
mod history;
mod holder;
mod holder_queue;
mod import;
mod master;
mod migration;
mod pages;
mod reveal;
mod rotation;
mod rows;
mod writes;

use std::rc::Rc;

use habitat_api::{Code, Fault};
use habitat_store::{Batch, Stamp, Store};
use tokio::sync::{Mutex, MutexGuard};

use crate::audit::Audit;
use crate::keeper::Keeper;

pub struct Vault {
    store: Rc<Store>,
    audit: Rc<Audit>,
    keeper: Rc<Keeper>,
    keys: Mutex<Keys>,
    holding: holder::Holding,
    imports: import::Imports,
}

/// Whoever holds this lock may change items and keys.
pub struct Keys {
    /// A rotation has begun, and the vault-keeper does not know yet how it ended.
    is_unsettled: bool,
    rotations: u64,
    stamp: Stamp,
}

impl Default for Keys {
    fn default() -> Self {
        Self { is_unsettled: false, rotations: 0, stamp: Stamp::new("vault") }
    }
}

impl Keys {
    /// Each change begins with this, so that it is refused if another service has made one since the lock was taken.
    pub fn guard(&self, batch: &mut Batch) {
        self.stamp.guard(batch);
    }
}

impl Vault {
    pub(crate) fn new(store: &Rc<Store>, audit: &Rc<Audit>, keeper: &Rc<Keeper>) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            audit: audit.clone(),
            keeper: keeper.clone(),
            keys: Mutex::default(),
            holding: holder::Holding::default(),
            imports: import::Imports::default(),
        })
    }

    /// Drops what a connection to the control socket has left behind. Says whether that has locked the User library.
    pub fn forget(&self, connection: u64) -> bool {
        self.imports.forget(connection);
        self.holding.forget(connection)
    }

    /// Locks the User library, after another service has changed the master key.
    pub fn lock_user_library(&self) {
        self.holding.dismiss();
    }

    /// While the lock is held, only its holder changes items and keys.
    pub async fn lock(&self) -> Result<MutexGuard<'_, Keys>, Fault> {
        let mut keys = self.keys.lock().await;
        if let Some(stamp) = keys.stamp.changed(&self.store).await? {
            // Another service may have rotated the machine key, and nothing must then be sealed under this one's.
            keys.is_unsettled |= self.store.is_shared();
            keys.stamp.seen.set(Some(stamp));
        }
        self.settle_rotation(&mut keys).await?;
        Ok(keys)
    }
}

fn check_label(what: &str, label: &str) -> Result<(), Fault> {
    habitat_api::item::check_label(what, label).map_err(invalid)
}

fn invalid(problem: impl Into<String>) -> Fault {
    Code::InvalidRequest.because(problem)
}
