//! How a call names a vault item that it wants.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Library;
use crate::Reference;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretUse {
    /// The item's id or title.
    pub id: Reference,
    /// The variable to set. Default: the item's own, or its title in upper case.
    pub env_name: Option<String>,
    /// Default: password. Also notes, username, totp (the current code), card.X, identity.X or a custom field.
    pub field: Option<String>,
    /// The library that the item is in.
    pub subject_kind: Option<Library>,
}
