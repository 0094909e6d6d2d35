//! Codex's `exec --json`.

use habitat_api::WorkerFailure;
use serde_json::Value;

use super::{AgentEvent, take, text};

pub(super) fn read(mut event: Value) -> Vec<AgentEvent> {
    match text(&event, "/type").as_str() {
        "thread.started" => vec![AgentEvent::Conversation(text(&event, "/thread_id"))],
        "item.started" => read_item(take(&mut event, "/item"), false),
        "item.completed" => read_item(take(&mut event, "/item"), true),
        "error" => vec![AgentEvent::Notice(text(&event, "/message"))],
        "turn.completed" => vec![AgentEvent::Done],
        "turn.failed" => {
            let problem = text(&event, "/error/message");
            cause_of(&problem)
                .map(AgentEvent::Cause)
                .into_iter()
                .chain([AgentEvent::Failed(problem)])
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Any item that is not known to be text counts as a tool call, so that new kinds are recorded too.
fn read_item(item: Value, is_completed: bool) -> Vec<AgentEvent> {
    let (id, name) = (text(&item, "/id"), text(&item, "/type"));
    match (name.as_str(), is_completed) {
        ("agent_message", true) => vec![AgentEvent::Words(text(&item, "/text"))],
        ("error", true) => vec![AgentEvent::Notice(text(&item, "/message"))],
        ("agent_message" | "error" | "reasoning" | "todo_list", _) => Vec::new(),
        (_, false) => vec![AgentEvent::ToolBegun { id, name, input: item }],
        // Some items have no `item.started` event, so the start is reported here as well.
        (_, true) => {
            let has_failed = matches!(item["status"].as_str(), Some("failed" | "declined"));
            let begun = AgentEvent::ToolBegun { id: id.clone(), name, input: item.clone() };
            vec![begun, AgentEvent::ToolEnded { id, has_failed, output: item }]
        }
    }
}

/// Codex has no error codes, so the cause is found in the message.
pub(super) fn cause_of(problem: &str) -> Option<WorkerFailure> {
    let problem = problem.to_lowercase();
    let has_any = |signs: &[&str]| signs.iter().any(|sign| problem.contains(sign));
    if has_any(&["not logged in", "401 unauthorized", "sign in again"]) {
        return Some(WorkerFailure::LoggedOut);
    }
    has_any(&["usage limit", "quota exceeded", "out of credits", "429 too many requests"])
        .then_some(WorkerFailure::Quota)
}
