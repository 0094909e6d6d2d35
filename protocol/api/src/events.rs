use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, Time};

/// Gives the caller's next events. Each is an entry of the audit, without its payload.
#[derive(Serialize, Deserialize)]
pub struct ListEvents {
    /// If absent, the reply has no events, only the current end of the audit.
    pub after: Option<i64>,
    /// If there is nothing after it, wait a while for something.
    pub waits: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Events {
    pub items: Vec<Event>,
    /// The next `after`. It also skips entries that the caller may not see.
    pub cursor: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub id: i64,
    pub at: Time,
    /// Such as `job.queued`, `call`, `call.output`, `call.finished` or `item.added`.
    pub kind: String,
    /// The audit record that it is, or is a part of.
    pub record: i64,
    pub principal: String,
    pub workspace: Option<String>,
    pub facts: Json,
}
