use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, Time};
use crate::ToolStatus;
use crate::network::Traffic;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAudit {
    pub limit: Option<u32>,
    /// Continue after this id, in the chosen order.
    pub after: Option<i64>,
    #[serde(default)]
    pub newest_first: bool,
    /// An absolute path without links.
    pub workspace: Option<String>,
    pub conversation_id: Option<String>,
    pub job: Option<i64>,
    /// What this token did.
    pub token_id: Option<i64>,
    /// The uses and changes of this vault item.
    pub item: Option<i64>,
    pub since: Option<Time>,
    /// Before this time.
    pub until: Option<Time>,
    /// What was refused, or was denied something.
    #[serde(default)]
    pub denied: bool,
    /// Only calls, and no changes.
    #[serde(default)]
    pub calls: bool,
    /// Only calls whose `command` has this text, in any letter case.
    pub command: Option<String>,
}

/// The same records whole. A page may be shorter than its `limit`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ExportAudit(pub ListAudit);

#[derive(Serialize, Deserialize)]
pub struct SummarizeAudit(pub ListAudit);

/// Counts of calls.
#[derive(Default, Serialize, Deserialize)]
pub struct AuditSummary {
    /// By how they ended.
    pub calls: Counts,
    /// By program or, for a call without one, by tool.
    pub commands: Counts,
    pub hosts: Counts,
    /// By id.
    pub items: Counts,
    pub denials: Counts,
    /// The last record that was looked at.
    pub last: Option<i64>,
}

pub type Counts = std::collections::BTreeMap<String, u64>;

impl AuditSummary {
    pub fn tables(&mut self) -> [(&'static str, &mut Counts); 5] {
        let Self { calls, commands, hosts, items, denials, .. } = self;
        [("calls", calls), ("commands", commands), ("hosts", hosts), ("items", items), ("denials", denials)]
    }
}

/// One call or one change, without its input and output.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditRecord {
    pub id: i64,
    /// Which of the services that share the store has made it.
    pub service: i64,
    pub at: Time,
    /// `call`, or a change such as `token.created` or `item.revealed`.
    pub kind: String,
    /// `owner`, `agent` (MCP on stdio), `worker` (the agent of a job of the owner's), `service` or `token:ID`.
    pub principal: String,
    pub workspace: Option<String>,
    pub conversation_id: Option<String>,
    /// For a call: `tool`, `profile` and the ids of its `items`. For a change: what it changed.
    pub facts: Json,
    /// For a call: its masked command or, for a tool without one, its path, pattern or the like. One of more than
    /// 1,000 characters is cut there, and ends in `…`.
    pub command: Option<String>,
    /// For a call: `running`, `succeeded`, `failed`, `refused`, `pending`, `timed_out`, `stopped` or `interrupted`.
    pub status: Option<String>,
    pub exit_code: Option<i32>,
    pub duration_ms: Option<u64>,
    /// How many things a call that has ended was denied.
    pub denials: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetAudit {
    pub id: i64,
    /// The `next_after` of the page before.
    pub after: Option<i64>,
}

/// A record with its masked input and output. Bytes that are not UTF-8 read as U+FFFD.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditDetail {
    pub record: AuditRecord,
    pub input: Json,
    /// How the call ended.
    pub result: Json,
    pub stdin: String,
    pub stdout: String,
    pub stderr: String,
    /// A later page may repeat a `number`, and then has its final state.
    pub network: Vec<Traffic>,
    /// Those of a worker. A later page may repeat a `number`, and then has its output.
    pub tool_calls: Vec<WorkerToolCall>,
    /// Set while more output follows.
    pub next_after: Option<i64>,
    /// `audit.keep_days` or `audit.max_mb` has removed some or all of its input and output.
    pub pruned: bool,
}

/// A worker's call of one of its own tools, as the worker has told it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkerToolCall {
    /// From 1, in the order that they began.
    pub number: u32,
    pub name: String,
    pub status: ToolStatus,
    pub input: Json,
    pub output: Json,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyAudit {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// How many entries were found sound.
    pub entries: u64,
    /// In order, and at most a hundred.
    pub bad: Vec<BadEntry>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BadEntry {
    pub id: i64,
    pub problem: String,
}
