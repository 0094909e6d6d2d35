//! What calls have changed in a workspace, and taking it back.
//!
//! A request chooses calls by `call`, `since`, `conversation_id` and `job`, which all must fit. With none of them it
//! means the last call or agent session that has changed something and is not undone. Its `workspace` is by default
//! that of the chosen calls, or else the caller's.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

/// The `changes` in the result of a job or an agent session that has made none.
pub const NO_CHANGES: &str = "changes: none in the workspace";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListChanges {
    pub workspace: Option<String>,
    pub since: Option<Time>,
    pub conversation_id: Option<String>,
    pub job: Option<i64>,
}

/// A call during which something changed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangingCall {
    pub call_id: i64,
    pub at: Time,
    /// As in its audit record.
    pub command: Option<String>,
    pub added: u64,
    pub modified: u64,
    pub deleted: u64,
    pub undone: bool,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetChanges {
    pub workspace: Option<String>,
    pub call: Option<i64>,
    pub since: Option<Time>,
    pub conversation_id: Option<String>,
    pub job: Option<i64>,
    /// Only this file or folder.
    pub path: Option<String>,
    /// Adds each file's `diff`.
    #[serde(default)]
    pub patch: bool,
    /// The `next_offset` of the page before.
    #[serde(default)]
    pub offset: u64,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub workspace: String,
    /// The call or agent session that was chosen, if it is a single one.
    pub call: Option<i64>,
    /// All the calls that were running while these changes were made.
    pub calls: Vec<i64>,
    /// When the first of them began.
    pub from: Option<Time>,
    /// When the last change was recorded.
    pub to: Option<Time>,
    /// Such as `2 modified, 1 deleted`, for all pages together.
    pub summary: String,
    pub items: Vec<FileChange>,
    /// Set while more items follow.
    pub next_offset: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// From the workspace's root. A folder is listed only if nothing in it is. All changes inside a `.git` are one item.
    pub path: String,
    pub change: ChangeKind,
    /// What has happened in a repository, to a mode or to a link, or why undo does not cover the path.
    pub detail: Option<String>,
    /// Set for a file that holds commands, such as `runs at the next build`.
    pub runs_later: Option<String>,
    /// Whether undo can take it back.
    pub covered: bool,
    pub undone: bool,
    /// The hunks of a unified diff without secrets, or a note in parentheses that says why there are none.
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UndoChanges {
    pub workspace: Option<String>,
    pub call: Option<i64>,
    pub since: Option<Time>,
    pub conversation_id: Option<String>,
    pub job: Option<i64>,
    /// Only these files and folders.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Says what would be done, and does nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Also restores what has changed again since.
    #[serde(default)]
    pub force: bool,
}

/// Takes the last undo back.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedoChanges {
    pub workspace: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Restored {
    /// The changes that were taken back. A very long list has only its first page.
    pub changes: Changes,
    pub left: Vec<LeftAlone>,
    /// False if something in `left` is not as it was, other than a folder that a build makes.
    pub complete: bool,
    pub warnings: Vec<String>,
}

/// A path that was not restored.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeftAlone {
    pub path: String,
    pub reason: String,
    /// Whether `force` would restore it.
    pub conflict: bool,
}

/// A path as text. Bytes that are not UTF-8 read as `\xNN`.
pub fn path_text(path: &[u8]) -> String {
    let mut text = String::with_capacity(path.len());
    for chunk in path.utf8_chunks() {
        let _cannot_fail = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    text
}
