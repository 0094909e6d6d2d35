//! What an agent has reported about its work, as parts of its call's record.

use std::collections::BTreeMap;

use habitat_api::limits::CHAT_HISTORY_BYTES;
use habitat_api::{Code, Fault, Json, ToolStatus, WorkerToolCall};
use habitat_protocol::call::WorkerEvent;
use habitat_store::{from_json, tables};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Audit;
use super::entry::Entry;

/// An agent's tool call has one such entry for its input and, if its end was reported, one for its output.
pub const TOOL: &str = "tool";
pub const CONVERSATION: &str = "conversation";
pub const MESSAGE: &str = "message";

#[derive(Serialize, Deserialize)]
pub(super) struct ToolFacts {
    number: u32,
    name: String,
    status: ToolStatus,
}

pub fn entry(event: WorkerEvent, call_id: i64) -> Entry {
    match event {
        WorkerEvent::Conversation(id) => Entry::part(CONVERSATION, call_id).facts(json!({ "id": id })),
        WorkerEvent::Message(message) => Entry::part(MESSAGE, call_id).payload(message.0.to_string()),
        WorkerEvent::Tool { number, name, status, content } => Entry::part(TOOL, call_id)
            .facts(json!(ToolFacts { number, name, status }))
            .payload(content.0.to_string()),
    }
}

#[derive(Default)]
pub(super) struct ToolCalls(BTreeMap<u32, WorkerToolCall>);

impl ToolCalls {
    pub fn add(&mut self, ToolFacts { number, name, status }: ToolFacts, content: Json) {
        let new = WorkerToolCall { number, name, status, input: Json::default(), output: Json::default() };
        let call = self.0.entry(number).or_insert(new);
        call.status = status;
        *if status == ToolStatus::Running { &mut call.input } else { &mut call.output } = content;
    }

    /// For an entry of a later page, so that a call that has ended there does not read as open here.
    pub fn note_end(&mut self, facts: &ToolFacts) {
        self.0.entry(facts.number).and_modify(|call| call.status = facts.status);
    }

    pub fn finish(self, worker_runs: bool) -> Vec<WorkerToolCall> {
        let mut calls = Vec::from_iter(self.0.into_values());
        let open = calls.iter_mut().filter(|call| call.status == ToolStatus::Running && !worker_runs);
        open.for_each(|call| call.status = ToolStatus::Unknown);
        calls
    }
}

impl Audit {
    /// Without their inputs and outputs.
    pub async fn tool_calls_of(&self, call_id: i64, worker_runs: bool) -> Result<Vec<WorkerToolCall>, Fault> {
        let mut calls = ToolCalls::default();
        for part in tables::audit::parts_of_kind(&self.store, call_id, TOOL).await? {
            calls.add(from_json(&part.facts)?, Json::default());
        }
        Ok(calls.finish(worker_runs))
    }

    /// The transcript of a chat whose attempts these calls were.
    pub async fn messages_of(&self, calls: &[i64]) -> Result<Vec<Json>, Fault> {
        let over = |why: &str| Code::Conflict.because(format!("this conversation {why}; start a new one"));
        let (mut messages, mut size) = (Vec::new(), 0);
        for call_id in calls {
            for part in tables::audit::parts_of_kind(&self.store, *call_id, MESSAGE).await? {
                let payload = self.payload(part.id).await?;
                size += payload.len();
                if size > CHAT_HISTORY_BYTES {
                    return Err(over("is over the limit of 16 MiB"));
                }
                let message = habitat_api::json::parse(&payload);
                messages.push(Json(
                    message.map_err(|_| over("was removed by `audit.keep_days` or `audit.max_mb`"))?,
                ));
            }
        }
        Ok(messages)
    }

    pub async fn conversation_of(&self, call_id: i64) -> Result<Option<String>, Fault> {
        let parts = tables::audit::parts_of_kind(&self.store, call_id, CONVERSATION).await?;
        let facts =
            parts.first().map(|part| from_json::<Value>(&part.facts)).transpose()?.unwrap_or_default();
        Ok(facts["id"].as_str().map(str::to_owned))
    }
}
