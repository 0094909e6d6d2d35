//! What the warden tells a watcher about calls, and asks it about their changes.

use std::time::Duration;

use habitat_api::Time;
use serde::{Deserialize, Serialize};

/// An undo writes each file under a name that starts with this, and then renames it.
pub const UNDO_TEMPORARY_PREFIX: &str = ".anima-undo-";

/// `checkpoints` in `config.yaml`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointLimits {
    pub keep: Duration,
    /// For each workspace.
    pub max_mb: u32,
    pub max_file_mb: u32,
}

impl Default for CheckpointLimits {
    fn default() -> Self {
        Self { keep: Duration::from_hours(14 * 24), max_mb: 4096, max_file_mb: 64 }
    }
}

/// A call that may change its workspace. Checkpoints store this type, so a change to it is a new format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchedCall {
    pub id: i64,
    pub began: Time,
    pub source: CallSource,
    pub conversation: Option<String>,
    pub job: Option<i64>,
}

/// Stored too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallSource {
    /// `anima run`.
    Command,
    Tool,
    /// `anima agent` or a job's attempt. The tool calls made meanwhile count as its own.
    Session,
}

/// Which changes a request means. See [`habitat_api::GetChanges`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    pub call: Option<i64>,
    pub since: Option<Time>,
    pub conversation: Option<String>,
    pub job: Option<i64>,
    /// If empty, all paths.
    pub paths: Vec<String>,
}

impl Selection {
    pub fn names_calls(&self) -> bool {
        self.call.is_some() || self.since.is_some() || self.conversation.is_some() || self.job.is_some()
    }

    pub fn includes(&self, call: &WatchedCall) -> bool {
        self.call.is_none_or(|id| id == call.id)
            && self.since.is_none_or(|since| call.began >= since)
            && (self.conversation.is_none() || self.conversation == call.conversation)
            && (self.job.is_none() || self.job == call.job)
    }
}

/// How much of a list of changes is wanted.
#[derive(Clone, Serialize, Deserialize)]
pub enum Detail {
    Summary,
    Paths {
        offset: u64,
    },
    /// No diff is made for a file that one of the patterns in `hide` matches.
    Diffs {
        offset: u64,
        hide: Vec<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Restore {
    /// Absent for a redo.
    pub undo: Option<Selection>,
    pub dry_run: bool,
    pub force: bool,
}
