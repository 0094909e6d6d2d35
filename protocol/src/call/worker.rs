//! A call that runs an agent.

use serde::{Deserialize, Serialize};

use habitat_api::{Json, Program, ToolStatus, WorkerFailure};

/// Where an agent program's jail reaches the warden, for its commands and Habitat's tools.
pub const AGENT_SOCKET: &str = "/.habitat/sockets/warden";
/// Has the real shells in a jail where `anima` has taken their place.
pub const REAL_SHELLS: &str = "/.habitat/shells";
pub const SHELLS: [&str; 4] = ["bash", "dash", "sh", "zsh"];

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

/// How a worker's run has ended, whatever its exit code says.
#[derive(Default, Serialize, Deserialize)]
pub struct WorkerEnd {
    /// Its last words.
    pub answer: Option<String>,
    /// Set unless it has said that it is done.
    pub error: Option<String>,
    pub failure: Option<WorkerFailure>,
}
