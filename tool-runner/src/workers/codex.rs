//! Codex's `exec --json`.

use habitat_api::WorkerFailure;
use serde_json::Value;

use super::{News, take, text};

pub(super) fn read(mut event: Value) -> Vec<News> {
    match text(&event, "/type").as_str() {
        "thread.started" => vec![News::Conversation(text(&event, "/thread_id"))],
        "item.started" => read_item(take(&mut event, "/item"), false),
        "item.completed" => read_item(take(&mut event, "/item"), true),
        "error" => vec![News::Notice(text(&event, "/message"))],
        "turn.completed" => vec![News::Done],
        "turn.failed" => {
            let problem = text(&event, "/error/message");
            cause_of(&problem).map(News::Cause).into_iter().chain([News::Failed(problem)]).collect()
        }
        _ => Vec::new(),
    }
}

/// Any kind of item that is not known to be words is a tool call, so that a new kind is recorded too.
fn read_item(item: Value, is_completed: bool) -> Vec<News> {
    let (id, name) = (text(&item, "/id"), text(&item, "/type"));
    match (name.as_str(), is_completed) {
        ("agent_message", true) => vec![News::Words(text(&item, "/text"))],
        ("error", true) => vec![News::Notice(text(&item, "/message"))],
        ("agent_message" | "error" | "reasoning" | "todo_list", _) => Vec::new(),
        (_, false) => vec![News::ToolBegun { id, name, input: item }],
        // Some have no start of their own.
        (_, true) => {
            let has_failed = matches!(item["status"].as_str(), Some("failed" | "declined"));
            let begun = News::ToolBegun { id: id.clone(), name, input: item.clone() };
            vec![begun, News::ToolEnded { id, has_failed, output: item }]
        }
    }
}

/// Codex tells its causes only in words.
pub(super) fn cause_of(problem: &str) -> Option<WorkerFailure> {
    let problem = problem.to_lowercase();
    let has_any = |signs: &[&str]| signs.iter().any(|sign| problem.contains(sign));
    if has_any(&["not logged in", "401 unauthorized", "sign in again"]) {
        return Some(WorkerFailure::LoggedOut);
    }
    has_any(&["usage limit", "quota exceeded", "out of credits", "429 too many requests"])
        .then_some(WorkerFailure::Quota)
}
