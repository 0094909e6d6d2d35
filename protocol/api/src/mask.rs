//! Narrowing the tools that a conversation or a job may call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CapabilityMask {
    /// Profiles whose tool lists narrow the conversation.
    pub presets: Vec<String>,
}
