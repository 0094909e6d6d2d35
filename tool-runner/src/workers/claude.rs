//! Claude Code's `--output-format stream-json`.

use habitat_api::WorkerFailure;
use serde_json::Value;

use super::{AgentEvent, take, text};

pub(super) fn read(mut event: Value) -> Vec<AgentEvent> {
    let blocks =
        if let Value::Array(blocks) = take(&mut event, "/message/content") { blocks } else { Vec::new() };
    match (text(&event, "/type").as_str(), text(&event, "/subtype").as_str()) {
        ("system", "init") => vec![AgentEvent::Conversation(text(&event, "/session_id"))],
        ("system", "api_retry") => {
            vec![AgentEvent::Notice(format!("trying again after: {}", text(&event, "/error")))]
        }
        // A provider's error arrives as an assistant message. Its text is repeated in the result, so only the cause
        // is taken.
        ("assistant", _) if event["error"].is_string() => Vec::from_iter(cause_of(&text(&event, "/error"))),
        ("assistant", _) => blocks.into_iter().filter_map(read_request).collect(),
        ("user", _) => blocks.into_iter().filter_map(read_result).collect(),
        ("result", "error_max_turns") => {
            vec![AgentEvent::Cause(WorkerFailure::MaxTurns), AgentEvent::Failed(String::new())]
        }
        // The subtype is also `success` when it is logged out, so `is_error` must be checked.
        ("result", "success") if event["is_error"] != true => vec![AgentEvent::Done],
        ("result", _) => {
            let said = ["/result", "/errors/0", "/subtype"].map(|place| text(&event, place));
            vec![AgentEvent::Failed(said.into_iter().find(|said| !said.is_empty()).unwrap_or_default())]
        }
        _ => Vec::new(),
    }
}

fn cause_of(error: &str) -> Option<AgentEvent> {
    match error {
        "authentication_failed" => Some(AgentEvent::Cause(WorkerFailure::LoggedOut)),
        "rate_limit" | "billing_error" => Some(AgentEvent::Cause(WorkerFailure::Quota)),
        _ => None,
    }
}

fn read_request(mut block: Value) -> Option<AgentEvent> {
    match text(&block, "/type").as_str() {
        "text" => Some(AgentEvent::Words(text(&block, "/text"))),
        kind if kind.ends_with("tool_use") => {
            let input = take(&mut block, "/input");
            Some(AgentEvent::ToolBegun { id: text(&block, "/id"), name: text(&block, "/name"), input })
        }
        // The provider's own tools, such as its search, answer in the same message.
        _ => read_result(block),
    }
}

fn read_result(mut block: Value) -> Option<AgentEvent> {
    text(&block, "/type").ends_with("tool_result").then(|| AgentEvent::ToolEnded {
        id: text(&block, "/tool_use_id"),
        has_failed: block["is_error"] == true,
        output: take(&mut block, "/content"),
    })
}
