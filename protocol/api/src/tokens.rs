use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

pub const OWNER_SUBJECT: i64 = 1;
pub const AGENT_SUBJECT: i64 = 2;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Tools,
    Read,
    Submit,
    Control,
    Vault,
    Admin,
    Full,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {
    /// The subject: 1 for the owner, 2 for agents. Both if absent.
    pub id: Option<i64>,
    pub limit: Option<u32>,
    pub after: Option<i64>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    /// The subject: 1 for the owner, 2 for an agent.
    pub id: i64,
    pub name: String,
    /// If empty: `full` for the owner, and `tools read submit control` for an agent.
    #[serde(default)]
    pub scopes: Vec<Scope>,
    /// The profiles that it may use; the first is its default. If empty, only its workspace's.
    #[serde(default)]
    pub profiles: Vec<String>,
    /// An absolute path without links. If absent, the workspace of the token that asks.
    pub workspace: Option<PathBuf>,
    /// A lifetime such as `30d` or `12h`. If absent, it lasts until it is revoked.
    pub expires: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    pub id: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenInfo {
    pub id: i64,
    pub subject_id: i64,
    pub name: String,
    /// The token's first, public part.
    pub prefix: String,
    pub scopes: Vec<Scope>,
    pub profiles: Vec<String>,
    pub workspace: Option<PathBuf>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    /// Right to within a minute.
    pub last_used_at: Option<Time>,
    pub revoked_at: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CreatedToken {
    pub token: TokenInfo,
    /// Shown this once; only its hash is stored.
    pub plaintext: String,
}
