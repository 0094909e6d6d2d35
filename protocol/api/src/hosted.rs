//! The MCP servers that Habitat hosts.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ToolInfo;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListServers {}

/// Starts a server in the caller's workspace, reads its tools, and stops it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckServer {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostedServer {
    pub name: String,
    /// `stdio` or `http`.
    pub transport: String,
    pub status: ServerStatus,
    /// As they were approved. Absent until it has first been started.
    pub tools: Option<Vec<ToolInfo>>,
    /// One for each conversation that uses it.
    pub processes: Vec<ServerProcess>,
    /// Why it last failed, with the end of what it printed, unless it has worked since.
    pub error: Option<String>,
    /// The request that its changed tools wait for.
    pub approval_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum ServerStatus {
    Disabled,
    /// It starts with its next call.
    Idle,
    Running,
    /// Its next call tries again.
    Failed,
    /// Its tools have changed.
    AwaitingApproval,
    /// The owner has refused its changed tools.
    Denied,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerProcess {
    /// Its audit record, which has its stderr and its connections.
    pub call_id: i64,
    pub workspace: PathBuf,
    pub conversation_id: String,
}
