//! The vault's rows. Plaintext passes only as a secret channel, between its other end and the vault-keeper.

mod find;
mod history;
mod holder;
mod import;
mod master;
mod migration;
mod pages;
mod reveal;
mod rotation;
mod rows;
mod workspaces;
mod writes;

use std::os::fd::BorrowedFd;

use habitat_api::{Code, Fault};
use habitat_protocol::message::Message;
use tokio::sync::{Mutex, MutexGuard};

pub use self::find::only_one;
pub use self::rows::Sealed;
pub use self::workspaces::Location;
use crate::faults::failed;
use crate::store::{Batch, Stamp};
use crate::warden::Warden;

#[derive(Default)]
pub struct Vault {
    keys: Mutex<Keys>,
    holding: holder::Holding,
    imports: import::Imports,
}

/// Whoever has this may change items and keys.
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
    /// Drops what a connection to the control socket has left behind. Says whether that has locked the User library.
    pub fn forget(&self, connection: u64) -> bool {
        self.imports.forget(connection);
        self.holding.forget(connection)
    }

    /// Its key is not the master key any more.
    pub fn dismiss_holder(&self) {
        self.holding.dismiss();
    }
}

impl Warden {
    /// No item or key changes while this is held, but by its holder.
    pub async fn lock_vault(&self) -> Result<MutexGuard<'_, Keys>, Fault> {
        let mut keys = self.vault.keys.lock().await;
        if let Some(stamp) = keys.stamp.changed(&self.store).await? {
            // Another service may have rotated the machine key, and nothing must then be sealed under this one's.
            keys.is_unsettled |= self.store.is_shared();
            keys.stamp.seen.set(Some(stamp));
        }
        self.settle_rotation(&mut keys).await?;
        Ok(keys)
    }

    pub async fn ask_keeper(
        &self,
        message: Message,
        secret_channel: Option<BorrowedFd<'_>>,
    ) -> Result<Message, Fault> {
        match self.keeper.ask(message, secret_channel.as_slice()).await {
            Ok((Message::Failed(problem), _)) => Err(failed(problem)),
            Ok((answer, _)) => Ok(answer),
            Err(error) => Err(Code::Unavailable.because(format!("{error}; try again"))),
        }
    }
}

pub fn check_label(what: &str, label: &str) -> Result<(), Fault> {
    habitat_api::item::check_label(what, label).map_err(invalid)
}

fn wrong_answer() -> Fault {
    Code::Unavailable.because("the vault-keeper answered another question")
}

fn invalid(problem: impl Into<String>) -> Fault {
    Code::InvalidRequest.because(problem)
}
