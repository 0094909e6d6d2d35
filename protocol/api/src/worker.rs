//! How the work of a job's agent can end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(inline)]
pub enum ToolStatus {
    Running,
    Succeeded,
    Failed,
    /// The worker has ended without saying what came of it.
    Unknown,
}

/// A cause that a client can act on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum WorkerFailure {
    MissingProgram,
    LoggedOut,
    Quota,
    MaxTurns,
    /// The model's last reply is not complete.
    CutOff,
}
