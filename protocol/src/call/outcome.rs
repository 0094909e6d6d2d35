//! How a call ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Stop, WorkerEnd};
use habitat_api::{Denial, Digest, Explanation, JailKind, Json};

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    pub stop: Option<Stop>,
    pub jail: Option<JailKind>,
    pub denials: Vec<Denial>,
    pub warnings: Vec<String>,
    pub swept: Option<Swept>,
    /// Bytes that the caller got or sent, past what the audit keeps.
    pub unrecorded: u64,
    pub worker: Option<WorkerEnd>,
    pub masked: MaskedOutput,
}

/// What masking has done to a call's output.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct MaskedOutput {
    pub places: u64,
    /// Some were in a stream that is not text, which the stars have probably ruined.
    pub in_binary: bool,
}

impl Outcome {
    pub fn of(end: End) -> Self {
        let (denials, warnings, masked) = Default::default();
        Self {
            end,
            stop: None,
            jail: None,
            denials,
            warnings,
            swept: None,
            unrecorded: 0,
            worker: None,
            masked,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signaled(i32),
    NoProgram(String),
    NotExecutable(String),
    /// The task could not be carried out, for this reason.
    Failed(String),
    File(FileOutcome),
    Explained(Explanation),
    Done,
}

/// What a file tool gives besides its text, which goes to stdout.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileOutcome {
    pub is_error: bool,
    /// A small object: paths, counts and where to go on. It holds nothing of a file's content.
    pub result: Json,
    pub image: Option<Image>,
    /// Set if policy has blocked it.
    pub denial: Option<Denial>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Image {
    pub mime_type: String,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// The result of comparing the files that run later with the baseline.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Swept {
    pub undone: Vec<Undone>,
    /// Content that may pass from now on.
    pub learned: Vec<Digest>,
    /// Changes that could not be undone, each as a sentence.
    pub failures: Vec<String>,
    /// Another folder or repository has taken the baseline's path, so nothing was compared.
    pub is_replaced: bool,
}

impl Swept {
    /// A command may give a file any name, and a message can carry only UTF-8 paths.
    pub fn into_utf8(mut self) -> Self {
        self.undone.iter_mut().for_each(|undone| undone.path = undone.path.to_string_lossy().as_ref().into());
        self
    }
}

/// A change that was undone and kept aside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undone {
    pub path: PathBuf,
    /// What would run it, such as "git runs this hook".
    pub reason: String,
    pub diff: String,
    /// What `Task::Accept` needs to make the change after all.
    #[serde(with = "serde_bytes")]
    pub change: Vec<u8>,
    /// Set if the earlier version could not be written back. `Task::Accept` takes it too, and does that.
    #[serde(with = "serde_bytes")]
    pub restoration: Option<Vec<u8>>,
    /// What becomes known when the owner accepts it.
    pub digests: Vec<Digest>,
}
