//! A call that runs an agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Json;

/// Where a jail has the program's lasting home.
pub const WORKERS_HOME: &str = "/.habitat/worker";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Program {
    Claude,
    Codex,
}

impl Program {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The variable that tells it where its settings, conversations and login are.
    pub fn home_variable(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CONFIG_DIR",
            Self::Codex => "CODEX_HOME",
        }
    }

    /// Whether this variable would have it use another account or provider than its login's.
    pub fn is_billed_by(self, variable: &str) -> bool {
        let starts: &[&str] = match self {
            Self::Claude if variable.contains("_MODEL") => &[],
            Self::Claude => &[
                "ANTHROPIC_",
                "CLAUDE_CODE_API_KEY",
                "CLAUDE_CODE_OAUTH_",
                "CLAUDE_CODE_USE_BEDROCK",
                "CLAUDE_CODE_USE_FOUNDRY",
                "CLAUDE_CODE_USE_MANTLE",
                "CLAUDE_CODE_USE_VERTEX",
            ],
            Self::Codex => &["OPENAI_", "CODEX_ACCESS_TOKEN", "CODEX_API_KEY"],
        };
        starts.iter().any(|start| variable.starts_with(start))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Worker {
    /// Absent where the call's driver is the agent, or speaks for it.
    pub program: Option<Program>,
    /// The owner sits in front of it and may sign in, so its streams are neither read nor recorded.
    pub is_attended: bool,
    pub max_turns: Option<u32>,
}

/// What a worker has told of its work, masked.
#[derive(Serialize, Deserialize)]
pub enum WorkerEvent {
    /// The id under which it can go on later.
    Conversation(String),
    /// A message of a chat, for its later attempts.
    Message(Json),
    /// The start of a tool call with its input, or its end with its output.
    Tool { number: u32, name: String, status: ToolStatus, content: Json },
}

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

/// How a worker's run has ended, whatever its exit code says.
#[derive(Default, Serialize, Deserialize)]
pub struct WorkerEnd {
    /// Its last words.
    pub answer: Option<String>,
    /// Set unless it has said that it is done.
    pub error: Option<String>,
    pub failure: Option<WorkerFailure>,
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
}
