//! What the warden, the vault-keeper and the key-holder exchange, and the secret channels that carry plaintext past the
//! warden.

use std::io;
use std::os::fd::OwnedFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Wait};
use crate::socket;
pub use habitat_api::item::Field;
use habitat_api::item::Fields;
use habitat_api::secret::Secret;
use habitat_api::{Binding, Bound, Bytes, Envelope, Head, Wanted};

/// Where the vault-keeper gets a value that it delivers.
#[derive(Serialize, Deserialize)]
pub enum Source {
    Agent(Wanted),
    /// The key-holder has opened the field, and sealed it to the vault-keeper's public key.
    User {
        field: String,
        sealed: Bytes,
    },
    /// No value: an empty field of this name, by which a runner knows the one before it.
    Tag(String),
}

/// A version of an Agent item, to be made. Its changes are in the secret channel.
#[derive(Serialize, Deserialize)]
pub struct Sealing {
    pub binding: Binding,
    /// The version before it.
    pub replaces: Option<Bound>,
    /// The fields to start from, if not those of the version before.
    pub restores: Option<Bound>,
}

#[derive(Serialize, Deserialize)]
pub struct SealedFields {
    pub envelope: Envelope,
    pub names: Vec<String>,
    /// Those that differ from the version before.
    pub changed: Vec<String>,
}

/// The vault-keeper's answer when the warden starts.
#[derive(Serialize, Deserialize)]
pub struct Unlocked {
    pub data_key: Secret,
    #[serde(with = "serde_bytes")]
    pub wrapped: Vec<u8>,
    /// Absent if its file is missing or was changed.
    pub head: Option<Head>,
}

/// A socket pair that carries plaintext. The warden passes an end along and never reads from it.
pub struct SecretChannel(pub OwnedFd);

impl SecretChannel {
    /// This process's end, and the one to pass on.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        socket::pair().map(|(ours, theirs)| (Self(ours), theirs))
    }

    /// The end to pass on of a secret channel with these items' fields.
    pub fn of_items(items: &[Fields]) -> io::Result<OwnedFd> {
        let (ours, theirs) = Self::pair()?;
        ours.fill_with_items(items).map(|()| theirs)
    }

    pub fn fill(&self, fields: &[Field]) -> io::Result<()> {
        self.send(&fields)
    }

    pub fn take(&self, wait: Wait) -> io::Result<Vec<Field>> {
        self.receive(wait)
    }

    pub fn fill_with_items(&self, items: &[Fields]) -> io::Result<()> {
        self.send(&items)
    }

    pub fn take_items(&self) -> io::Result<Vec<Fields>> {
        self.receive(Wait::No)
    }

    fn send(&self, content: &impl Serialize) -> io::Result<()> {
        codec::send(&self.0, &codec::encode(content)?, &[], Wait::No)
    }

    fn receive<T: DeserializeOwned>(&self, wait: Wait) -> io::Result<T> {
        codec::receive(&self.0, wait).map(|(content, _)| content)
    }
}
