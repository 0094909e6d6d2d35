//! Items and their history. Plaintext is never in a request or a reply: an Agent item's goes in a secret channel, which is
//! the request's descriptor, and a User item's is sealed by the client.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bytes, Reference, Time};
use crate::Envelope;
use crate::item::ItemChanges;
pub use crate::item::{Delivery, Item, Library};

/// What a client has sealed under the master key.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClientSealed {
    pub envelope: Envelope,
    /// The names of the fields in it. If absent, those that the item had, or `password`.
    pub names: Option<Vec<String>>,
    /// Those that differ from the version before. If absent, history says `secrets`.
    pub changed: Option<Vec<String>>,
    /// Of the master key. With it, an envelope from before a password change is refused.
    pub salt: Option<Bytes>,
}

/// A User item if `sealed` is there, and otherwise an Agent item.
#[derive(Serialize, Deserialize)]
pub struct AddItem {
    pub details: ItemChanges,
    pub sealed: Option<ClientSealed>,
    /// The same caller's key gives the same item again, and adds nothing.
    pub idempotency_key: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct EditItem {
    pub item: Reference,
    /// If given, the item must be in this library.
    pub library: Option<Library>,
    /// If given, the item must still have this version.
    pub version: Option<i64>,
    pub changes: ItemChanges,
    pub sealed: Option<ClientSealed>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ListItems {
    pub library: Option<Library>,
    /// An item must have them all.
    pub tags: Vec<String>,
    /// Each of its words must be in the title, an address, the user name, a tag or a field's name.
    pub query: Option<String>,
    pub after: Option<i64>,
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct ShowItem {
    pub item: Reference,
}

/// Its descriptor is an empty secret channel, which the vault-keeper fills for an Agent item.
#[derive(Serialize, Deserialize)]
pub struct RevealItem {
    pub item: Reference,
    /// The field that the client wants. It is recorded in the audit.
    pub field: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Revealed {
    pub item: Item,
    /// Only for a User item.
    pub envelope: Option<Envelope>,
}

/// One page of whole items, for an export or to compare an import with.
// The secret channel gets the Agent items' fields.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevealItems {
    pub library: Library,
    /// Up to 200. If there are none, every item is meant.
    pub titles: Vec<String>,
    /// Earlier versions, in place of the current ones.
    #[serde(default)]
    pub revisions: bool,
    /// The id and version of the last item of the previous page.
    #[serde(default)]
    #[schemars(with = "[i64; 2]")]
    pub after: (i64, i64),
}

impl RevealItems {
    pub const MOST_TITLES: usize = 200;
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveItem {
    pub id: Reference,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRevisions {
    pub id: Reference,
}

/// An item as it was before a change.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// 0 is the newest.
    pub revision_index: u32,
    /// When the change was made.
    pub captured_at: Time,
    /// What that change changed.
    pub changed_fields: Vec<String>,
    pub item: Item,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RestoreRevision {
    pub id: Reference,
    pub revision_index: u32,
}

/// A part of an import. Nothing is stored before `CommitItems` on the same connection.
#[derive(Serialize, Deserialize)]
pub struct StageItems {
    /// Each User item with its envelope. The secret channel has the fields of the others. An item with an id
    /// replaces the vault's, which must still have the same version.
    pub items: Vec<(Item, Option<Envelope>)>,
    /// Of the master key.
    pub salt: Option<Bytes>,
}

/// Its reply is the ids, in the order of staging.
#[derive(Serialize, Deserialize)]
pub struct CommitItems {}

/// A whole import in one request, all of it or none. Its reply is the ids.
#[derive(Serialize, Deserialize)]
pub struct ImportItems {
    pub all: StageItems,
    /// The indexes of the items that will belong to the caller's workspace.
    pub in_own_workspace: Vec<usize>,
}

/// Replaces the machine key. The reply is the number of rewrapped keys.
#[derive(Serialize, Deserialize)]
pub struct RotateKey {}
