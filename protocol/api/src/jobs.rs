use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CapabilityMask, Json, Reference, Time, WorkerToolCall};
use crate::WorkerFailure;
use crate::item::SecretUse;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Default,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum JobStatus {
    #[default]
    Queued,
    Running,
    Paused,
    Succeeded,
    Failed,
    TimedOut,
    Canceled,
    /// It was cut off, and nobody knows how much of it happened.
    Interrupted,
}

impl JobStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Paused)
    }
}

/// A job, without what it was given and what it printed.
// Its JSON is also a stored format: a new member needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: i64,
    pub status: JobStatus,
    /// Whose it is: `owner`, `agent` (MCP on stdio) or `token:ID`.
    pub principal: String,
    pub workspace: PathBuf,
    pub profile: String,
    pub worker: String,
    pub created_at: Time,
    pub updated_at: Time,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// Counts its changes.
    #[serde(default)]
    pub revision: i64,
    /// How many follow-up messages it has been sent.
    #[serde(default)]
    pub message_count: u32,
    /// Which of them its newest or next attempt is about. 0 is what was submitted.
    #[serde(default)]
    pub message: u32,
    /// The worker's own id of its conversation.
    pub conversation: Option<String>,
    /// Which of the services that share the store it was submitted to.
    #[serde(default)]
    pub service: i64,
    /// Who has asked another service to end it, until that one has.
    pub cancel_asked_by: Option<String>,
}

/// One run of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    /// From 1. It is the fence: only the newest attempt can end its job.
    pub number: u32,
    pub status: JobStatus,
    /// Its audit record.
    pub call_id: i64,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub exit_code: Option<i32>,
    /// Why a worker that is an agent has failed, if the cause is one of these.
    pub failure: Option<WorkerFailure>,
    /// The follow-up message that it was about. 0 is what was submitted.
    #[serde(default)]
    pub message: u32,
    /// The service that has run it.
    #[serde(default)]
    pub service: i64,
    /// What an interrupted attempt was later found to have come to.
    pub finding: Option<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub outcome: Conclusion,
    pub by: String,
    /// The audit record that holds the note.
    pub record: i64,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum Conclusion {
    Succeeded,
    Failed,
}

// Its JSON is also a stored format: a new member needs a default.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobSubmit {
    /// For the `command` worker: a line, split as a shell would quote it, or a list of words.
    #[schemars(extend("type" = ["string", "array", "null"], "items" = { "type": "string" }))]
    pub command: Option<Json>,
    /// For a worker that is an agent.
    pub prompt: Option<String>,
    /// It chooses the worker. Default: the caller's.
    pub profile: Option<String>,
    /// Have a shell run the line.
    #[serde(default)]
    pub shell: bool,
    /// Inside the workspace.
    pub workdir: Option<String>,
    /// In seconds, not counting pauses. Default: none.
    pub timeout: Option<f64>,
    /// Vault items for its environment.
    #[serde(default)]
    pub secrets: Vec<SecretUse>,
    /// Only for the owner: the chat worker takes the prompt, whatever the profile's worker is.
    #[serde(default)]
    pub chat: bool,
    /// Narrows the tools that its worker may call.
    pub capability_mask: Option<CapabilityMask>,
    /// The same key with the same arguments gives the same job again, and starts nothing.
    pub idempotency_key: Option<String>,
}

/// The job belongs to the owner, and so outlasts the token that submits it.
#[derive(Serialize, Deserialize)]
pub struct SubmitAsOwner(pub JobSubmit);

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobList {
    pub status: Option<JobStatus>,
    /// Default: 100. At most 1000.
    pub limit: Option<u32>,
    /// Continue after this id, in the chosen order.
    pub after: Option<i64>,
    #[serde(default)]
    pub newest_first: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobGet {
    pub id: Reference,
    /// Whose result and output to give. Default: the newest attempt's.
    pub attempt: Option<u32>,
    /// Where in the output to start, in bytes. Default: so that the page holds its end.
    pub offset: Option<u64>,
}

/// What `jobs.get` gives besides the job.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct JobContent {
    /// What was submitted, masked.
    pub input: Json,
    /// Its follow-up messages, masked.
    pub messages: Vec<String>,
    /// How the attempt ended. An agent's last words are in `answer`.
    pub result: Json,
    /// Without their inputs and outputs, which the attempt's audit record has.
    pub tool_calls: Vec<WorkerToolCall>,
    /// Stdout and stderr in the order that they came, masked, from `offset`.
    pub output: String,
    pub offset: u64,
    pub next_offset: u64,
    pub total_bytes: u64,
    /// `audit.keep_days` or `audit.max_mb` has removed output of this attempt.
    pub pruned: bool,
    /// Why a queued job does not start, other than its turn.
    pub waiting_for: Option<String>,
}

/// What a route or a tool gives of a job, with its members at the top.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "JobWith{T}")]
pub struct JobWith<T> {
    #[serde(flatten)]
    pub job: Job,
    #[serde(flatten)]
    pub more: T,
}

impl<T> From<(Job, T)> for JobWith<T> {
    fn from((job, more): (Job, T)) -> Self {
        Self { job, more }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobControl {
    pub id: Reference,
    pub action: JobAction,
    /// For reconcile: what the interrupted work was found to have come to.
    pub outcome: Option<Conclusion>,
    /// For reconcile: how that is known.
    pub note: Option<String>,
    /// For message: what the worker is to do next.
    pub message: Option<String>,
    /// For message: narrows the worker's tools from this message on.
    pub capability_mask: Option<CapabilityMask>,
    /// For message: the same key with the same text sends nothing again.
    pub idempotency_key: Option<String>,
}

impl JobControl {
    pub fn of(id: Reference, action: JobAction) -> Self {
        Self {
            id,
            action,
            outcome: None,
            note: None,
            message: None,
            capability_mask: None,
            idempotency_key: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobAction {
    Pause,
    Resume,
    Cancel,
    Retry,
    Reconcile,
    Message,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub warning: Option<String>,
}

/// The principal that the agent of a job of the owner's acts as.
pub const WORKER: &str = "worker";
