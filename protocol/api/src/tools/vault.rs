//! The arguments of the vault's tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Reference;
use crate::item::{ItemType, Secrets};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultList {
    /// Only items that have all of these.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Default: 100. At most 1000.
    pub limit: Option<u32>,
    /// The id of the last item of the page before.
    pub after: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultSearch {
    /// Words to find in titles, addresses, user names, tags and the names of fields.
    pub query: String,
    /// Only items that have all of these.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Default: 100. At most 1000.
    pub limit: Option<u32>,
    /// The id of the last item of the page before.
    pub after: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultGetMeta {
    /// The item's id or title.
    pub id: Reference,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultCreate {
    /// One that no item has.
    pub title: String,
    /// Default: login.
    pub item_type: Option<ItemType>,
    pub url: Option<String>,
    pub username: Option<String>,
    pub tags: Option<Vec<String>>,
    #[serde(default)]
    pub secrets: Secrets,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultUpdate {
    /// The item's id or title.
    pub id: Reference,
    pub title: Option<String>,
    pub item_type: Option<ItemType>,
    pub url: Option<String>,
    pub username: Option<String>,
    /// These replace the item's tags.
    pub tags: Option<Vec<String>>,
    #[serde(default)]
    pub secrets: Secrets,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultDelete {
    /// The item's id or title.
    pub id: Reference,
}
