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

/// What the guard has found since its last report.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Swept {
    pub undone: Vec<Undone>,
    /// Changes that were reported earlier, and that a call has since taken back or replaced.
    pub withdrawn: Vec<Undone>,
    /// Content that may pass from now on.
    pub learned: Vec<Digest>,
    /// What could not be done, each as a sentence.
    pub failures: Vec<String>,
    /// Another folder or repository has taken the baseline's path, so nothing was compared.
    pub is_replaced: bool,
}

impl Swept {
    /// Adds a later report.
    pub fn extend(&mut self, later: Self) {
        for withdrawn in later.withdrawn {
            self.undone.retain(|undone| undone.change != withdrawn.change);
            self.withdrawn.push(withdrawn);
        }
        self.withdrawn.retain(|earlier| later.undone.iter().all(|undone| undone.change != earlier.change));
        self.undone.extend(later.undone);
        self.learned.extend(later.learned);
        self.failures.extend(later.failures);
    }
}

/// A change that has been kept from the real file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undone {
    pub path: PathBuf,
    /// What would run it, such as "git runs this hook".
    pub reason: String,
    pub diff: String,
    /// What `ToGuard::Accept` needs to make the change after all.
    #[serde(with = "serde_bytes")]
    pub change: Vec<u8>,
    /// Set if the earlier version could not be written back. `ToGuard::Accept` takes it too, and does that.
    #[serde(with = "serde_bytes")]
    pub restoration: Option<Vec<u8>>,
    /// What becomes known when the owner accepts it.
    pub digests: Vec<Digest>,
}
