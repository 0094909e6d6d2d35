//! What the warden asks of the vault-keeper. Plaintext travels only in a secret channel, which the warden never reads.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use habitat_api::{Bound, Bytes, Code, Fault, Head, WrappedKeys};
use habitat_policy::faults::failed;
use habitat_protocol::client::Client;
use habitat_protocol::message::{FromKeeper, ToKeeper};
use habitat_protocol::vault::{SealedFields, Sealing, Source, Unlocked};

pub struct Keeper(pub Client<ToKeeper>);

impl Keeper {
    /// `wrapped` is the stored data key, unless the store is new. This also ends a rotation.
    pub async fn unlock(&self, wrapped: Option<Vec<u8>>) -> Result<Unlocked, Fault> {
        match self.ask(ToKeeper::Unlock { wrapped }, None).await? {
            FromKeeper::Unlocked(unlocked) => Ok(unlocked),
            _ => Err(wrong_answer()),
        }
    }

    pub async fn seal(
        &self,
        items: Vec<Sealing>,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Vec<SealedFields>, Fault> {
        match self.ask(ToKeeper::Seal(items), secret_channel.as_ref().map(AsFd::as_fd)).await? {
            FromKeeper::Sealed(sealed) => Ok(sealed),
            _ => Err(wrong_answer()),
        }
    }

    pub async fn deliver(&self, sources: Vec<Source>, secret_channel: BorrowedFd<'_>) -> Result<(), Fault> {
        self.ask(ToKeeper::Deliver(sources), Some(secret_channel)).await.map(drop)
    }

    pub async fn reveal(&self, items: Vec<Bound>, secret_channel: Option<OwnedFd>) -> Result<(), Fault> {
        self.ask(ToKeeper::Reveal(items), secret_channel.as_ref().map(AsFd::as_fd)).await.map(drop)
    }

    /// Under the key in `secret_channel` or, without one, under the next machine key.
    pub async fn rewrap(
        &self,
        keys: WrappedKeys,
        secret_channel: Option<BorrowedFd<'_>>,
    ) -> Result<WrappedKeys, Fault> {
        let count = keys.item_keys.len();
        match self.ask(ToKeeper::Rewrap(keys), secret_channel).await? {
            FromKeeper::Rewrapped(keys) if keys.item_keys.len() == count => Ok(keys),
            _ => Err(wrong_answer()),
        }
    }

    pub async fn public_key(&self) -> Result<Bytes, Fault> {
        match self.ask(ToKeeper::ShowPublicKey, None).await? {
            FromKeeper::PublicKey(key) => Ok(key),
            _ => Err(wrong_answer()),
        }
    }

    /// Has the audit's head kept outside the store, so that removing the last entries shows.
    pub async fn anchor(&self, head: Head) -> Result<(), Fault> {
        match self.0.ask(ToKeeper::Anchor(head), &[]).await {
            Ok((FromKeeper::Done, _)) => Ok(()),
            Ok((FromKeeper::Failed(problem), _)) => Err(Code::Unavailable.because(problem)),
            _ => Err(Code::Unavailable.because("the vault-keeper has stopped")),
        }
    }

    async fn ask(
        &self,
        message: ToKeeper,
        secret_channel: Option<BorrowedFd<'_>>,
    ) -> Result<FromKeeper, Fault> {
        match self.0.ask(message, secret_channel.as_slice()).await {
            Ok((FromKeeper::Failed(problem), _)) => Err(failed(problem)),
            Ok((answer, _)) => Ok(answer),
            Err(error) => Err(Code::Unavailable.because(format!("{error}; try again"))),
        }
    }
}

pub fn wrong_answer() -> Fault {
    Code::Unavailable.because("the vault-keeper answered another question")
}
