//! What the driver of a job's agent may ask of the warden. Its runner passes each on.

use serde::{Deserialize, Serialize};

use habitat_api::Json;
use habitat_api::tools::ToolCall;

#[derive(Serialize, Deserialize)]
pub enum DriverRequest {
    /// Its result is a [`Instructions`].
    Instructions,
    /// Its result is a list of `ToolInfo`.
    Tools,
    /// Comes with a secret channel, if plaintext for the vault goes with it.
    Call(ToolCall),
    /// Leave to send the model a request. A refusal's result is the number of seconds to wait.
    ModelRequest,
    /// Leave to do what this describes, which the runner masks.
    Permission(Json),
}

/// What one attempt is to do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Instructions {
    /// Masked.
    pub prompt: String,
    /// The id of the conversation to go on with.
    pub conversation: Option<String>,
    /// The messages that the earlier attempts have recorded.
    pub history: Vec<Json>,
    pub workspace: String,
    pub workdir: String,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
}
