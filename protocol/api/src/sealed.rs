//! Items and keys in their sealed form, as clients and backups carry them.

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::item::{Delivery, Item, Library};
use crate::network::Endpoint;

/// A SHA-256 hash, or an HMAC made with it.
pub type Digest = [u8; 32];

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
    #[serde(default)]
    pub query: Option<String>,
    #[serde(default)]
    pub in_path: bool,
    #[serde(default)]
    pub body_field: Option<String>,
}

impl From<&Item> for Binding {
    fn from(item: &Item) -> Self {
        let Item { library, id, hosts, delivery, header, query, in_path, body_field, .. } = item;
        Self {
            library: *library,
            item_id: *id,
            hosts: hosts.clone(),
            delivery: *delivery,
            header: header.clone(),
            query: query.clone(),
            in_path: *in_path,
            body_field: body_field.clone(),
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

/// Keys wrapped under the machine key. Rewrapping leaves a key unchanged if it does not open.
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
