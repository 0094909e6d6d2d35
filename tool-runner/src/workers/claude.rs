//! Claude Code's `--output-format stream-json`.

use habitat_api::WorkerFailure;
use serde_json::Value;

use super::{News, take, text};

pub(super) fn read(mut event: Value) -> Vec<News> {
    let blocks =
        if let Value::Array(blocks) = take(&mut event, "/message/content") { blocks } else { Vec::new() };
    match (text(&event, "/type").as_str(), text(&event, "/subtype").as_str()) {
        ("system", "init") => vec![News::Conversation(text(&event, "/session_id"))],
        ("system", "api_retry") => {
            vec![News::Notice(format!("trying again after: {}", text(&event, "/error")))]
        }
        // An error of the provider comes in the model's name, and its text again with the result.
        ("assistant", _) if event["error"].is_string() => Vec::from_iter(cause_of(&text(&event, "/error"))),
        ("assistant", _) => blocks.into_iter().filter_map(read_request).collect(),
        ("user", _) => blocks.into_iter().filter_map(read_result).collect(),
        ("result", "error_max_turns") => {
            vec![News::Cause(WorkerFailure::MaxTurns), News::Failed(String::new())]
        }
        // Logged out, it ends with `success` too.
        ("result", "success") if event["is_error"] != true => vec![News::Done],
        ("result", _) => {
            let said = ["/result", "/errors/0", "/subtype"].map(|place| text(&event, place));
            vec![News::Failed(said.into_iter().find(|said| !said.is_empty()).unwrap_or_default())]
        }
        _ => Vec::new(),
    }
}

fn cause_of(error: &str) -> Option<News> {
    match error {
        "authentication_failed" => Some(News::Cause(WorkerFailure::LoggedOut)),
        "rate_limit" | "billing_error" => Some(News::Cause(WorkerFailure::Quota)),
        _ => None,
    }
}

fn read_request(mut block: Value) -> Option<News> {
    match text(&block, "/type").as_str() {
        "text" => Some(News::Words(text(&block, "/text"))),
        kind if kind.ends_with("tool_use") => {
            let input = take(&mut block, "/input");
            Some(News::ToolBegun { id: text(&block, "/id"), name: text(&block, "/name"), input })
        }
        // The provider's own tools, such as its search, answer in the same message.
        _ => read_result(block),
    }
}

fn read_result(mut block: Value) -> Option<News> {
    text(&block, "/type").ends_with("tool_result").then(|| News::ToolEnded {
        id: text(&block, "/tool_use_id"),
        has_failed: block["is_error"] == true,
        output: take(&mut block, "/content"),
    })
}
