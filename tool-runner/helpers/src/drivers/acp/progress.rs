//! Turns an agent's session updates into events for the job's log and the audit.

use std::collections::HashMap;

use agent_client_protocol::{ContentBlock, ContentChunk, SessionUpdate, ToolCallUpdate};
use serde_json::{Value, json};

use crate::agent_event::AgentEvent;

#[derive(Default)]
pub struct Progress {
    /// The agent's text since its last tool call began.
    pub final_message: String,
    /// What is known of each tool call. One that has ended is `None`, so that a late update does not begin it again.
    calls: HashMap<String, Option<Value>>,
}

impl Progress {
    pub fn apply(&mut self, update: SessionUpdate) -> anyhow::Result<()> {
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk { content: ContentBlock::Text(piece), .. }) => {
                self.final_message += &piece.text;
                Ok(AgentEvent::Piece(piece.text).emit()?)
            }
            SessionUpdate::ToolCall(call) => self.note(call.into()).map(drop),
            SessionUpdate::ToolCallUpdate(update) => self.note(update).map(drop),
            _ => Ok(()),
        }
    }

    /// Applies an update, and returns everything that is known of the tool call.
    pub fn note(&mut self, update: ToolCallUpdate) -> anyhow::Result<Value> {
        let (id, mut fields) = (update.id.0.to_string(), json!(update.fields));
        let status =
            fields.as_object_mut().and_then(|fields| fields.shift_remove("status")).unwrap_or_default();
        if !self.calls.contains_key(&id) {
            self.final_message.clear();
            let name = fields["kind"].as_str().unwrap_or("other").to_owned();
            AgentEvent::ToolBegun { id: id.clone(), name, input: fields.clone() }.emit()?;
        }
        let slot = self.calls.entry(id.clone()).or_insert_with(|| Some(json!({})));
        let Some(known) = slot else { return Ok(fields) };
        for (key, value) in fields.as_object_mut().into_iter().flatten() {
            known[key] = value.take();
        }
        let known = known.clone();
        if status == "completed" || status == "failed" {
            *slot = None;
            AgentEvent::ToolEnded { id, has_failed: status == "failed", output: known.clone() }.emit()?;
        }
        Ok(known)
    }
}
