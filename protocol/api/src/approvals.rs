use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Delivery, Item, Json, Time};
use crate::item::ItemChanges;
use crate::network::{Endpoint, Push};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListApprovals {
    pub limit: Option<u32>,
    pub after: Option<i64>,
    /// List what has been allowed and has not yet lapsed or been used up, instead of what waits.
    #[serde(default)]
    pub allowed: bool,
}

/// Something that waits for the owner's yes or no. It has either `change` or `request`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: i64,
    pub kind: ApprovalKind,
    pub created_at: Time,
    /// Absent where no command has started.
    pub call_id: Option<i64>,
    pub workspace: PathBuf,
    pub change: Option<HeldBackChange>,
    pub request: Option<ApprovalRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalKind {
    /// A change to a file that the owner's tools would run.
    HeldBack,
    /// A call wants vault items that its profile has in `secrets.ask`.
    Item,
    /// A command wants a host that no rule names.
    Host,
    /// An agent wants a credential that the vault lacks.
    Secret,
    /// A hosted server's tools have changed. The arguments are `server`, `changes` with each tool's `before` and
    /// `after`, and the names in `removed`.
    Tools,
    /// An ACP agent asks before it acts. The arguments are its tool call as it tells it: `title`, `kind`, `rawInput`
    /// and more.
    Permission,
    /// An agent's push may drop commits of a remote's default branch.
    Push,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HeldBackChange {
    pub path: PathBuf,
    pub reason: String,
    /// What accepting it would change, as a unified diff.
    pub diff: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalRequest {
    /// As in the audit.
    pub principal: String,
    /// The token's name, if a token asks.
    pub token_name: Option<String>,
    pub profile: String,
    pub tool: String,
    /// All of them, masked. The caller wrote them.
    pub arguments: Json,
    /// The items that it asks for. With a host: those that the command already has.
    pub items: Vec<AskedItem>,
    #[schemars(with = "Option<String>")]
    pub host: Option<Endpoint>,
    #[serde(default)]
    pub push: Option<Push>,
    /// What else a yes means.
    pub warning: String,
    /// How it was allowed, if it was.
    pub allowed: Option<Allowance>,
    pub expires_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AskedItem {
    pub id: i64,
    pub title: String,
    pub delivery: Delivery,
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<Endpoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Allowance {
    /// For the next identical request.
    Once,
    /// For any request of that caller, workspace and profile.
    Timed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecideApproval {
    pub id: i64,
    /// `deny` also takes back what was allowed once or for a while.
    pub decision: Decision,
    /// Allow the item or host to this caller, workspace and profile for a span such as `15m`, up to a day.
    #[serde(rename = "for")]
    pub span: Option<String>,
    /// Grant the item or host to the workspace until the grant is removed.
    #[serde(default)]
    pub always: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny,
}

/// Waits until the approvals differ from the reply `since`. Without `since` it returns at once.
#[derive(Serialize, Deserialize)]
pub struct WatchApprovals {
    pub since: Option<u64>,
}

/// Answers a `secret_request`. Its descriptor is a secret channel, as for `AddItem`.
#[derive(Serialize, Deserialize)]
pub struct SupplySecret {
    pub id: i64,
    pub item: ItemChanges,
    /// The owner typed the title, rather than accepting the agent's.
    pub is_owners_title: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SuppliedSecret {
    pub item: Item,
    /// What keeps the agent that asked from simply using it.
    pub obstacle: Option<String>,
}
