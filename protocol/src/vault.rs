//! What the warden, the vault-keeper and the key-holder exchange, and the parcels that carry plaintext past the
//! warden.

use std::io;
use std::os::fd::OwnedFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::Bytes;
use crate::call::Digest;
pub use crate::item::Field;
use crate::item::{Delivery, Fields, Item, Library};
use crate::network::Endpoint;
use crate::secret::Secret;
use crate::socket;
use crate::wire::{self, Wait};

/// An item's fields under a key of their own, and that key under its library's.
#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Envelope {
    pub secrets_enc: Bytes,
    pub dek_wrapped: Bytes,
}

/// What an envelope is bound to. It does not open with anything else.
#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Binding {
    pub library: Library,
    /// No part of a User item's envelope, which is sealed before the item has one.
    pub item_id: i64,
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<Endpoint>,
    pub delivery: Delivery,
    pub header: Option<String>,
}

impl From<&Item> for Binding {
    fn from(item: &Item) -> Self {
        let Item { library, id, hosts, delivery, header, .. } = item;
        Self {
            library: *library,
            item_id: *id,
            hosts: hosts.clone(),
            delivery: *delivery,
            header: header.clone(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Bound {
    pub binding: Binding,
    pub envelope: Envelope,
}

/// One field of one item, to be opened.
#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Wanted {
    pub item: Bound,
    pub field: String,
}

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

/// A version of an Agent item, to be made. Its changes are in the parcel.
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

/// Keys under the machine key. One that does not open comes back as it is.
#[derive(Default, Serialize, Deserialize)]
pub struct WrappedKeys {
    pub data_key: Option<Bytes>,
    pub item_keys: Vec<Bytes>,
}

/// The newest audit entry that is known to be on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub id: i64,
    pub mac: Digest,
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
pub struct Parcel(pub OwnedFd);

impl Parcel {
    /// This process's end, and the one to pass on.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        socket::pair().map(|(ours, theirs)| (Self(ours), theirs))
    }

    /// The end to pass on of a parcel with these items' fields.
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
        wire::send(&self.0, &wire::encode(content)?, &[], Wait::No)
    }

    fn receive<T: DeserializeOwned>(&self, wait: Wait) -> io::Result<T> {
        wire::receive(&self.0, wait).map(|(content, _)| content)
    }
}
