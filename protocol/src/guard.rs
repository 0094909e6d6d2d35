//! What a jail and its workspace's guard say to each other. Paths are `OsString`s, since they need not be UTF-8.

use std::ffi::OsString;
use std::path::PathBuf;

use habitat_api::Digest;
use serde::{Deserialize, Serialize};

/// A call, as far as its guard must know it.
#[derive(Clone, Serialize, Deserialize)]
pub struct GuardedCall {
    pub access: WorkspaceAccess,
    pub workdir: PathBuf,
    /// The profile's `hide` patterns.
    pub hide: Vec<String>,
    /// The files and folders in the workspace that the owner has granted. The call gets the real ones.
    pub granted: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum WorkspaceAccess {
    Reads,
    /// It only reads, and each cover comes with its explanation.
    Explains,
    /// It writes, and asks the guard before it creates or removes a guarded file.
    Intercepted,
    /// It writes unannounced, so its changes are judged when it ends.
    Writes,
    /// An undo or a redo, which has no jail.
    Restores,
}

impl WorkspaceAccess {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Reads | Self::Explains)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Covers {
    pub files: Vec<Cover>,
    /// The folders from which git runs hooks.
    pub hook_folders: Vec<OsString>,
}

/// What a jail mounts over one of the workspace's paths.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cover {
    pub path: OsString,
    /// Of the real file. Another one at this path means that a call has moved it.
    pub inode: u64,
    pub source: CoverSource,
    pub secrecy: Secrecy,
    /// A rule that makes the jail's git ignore it.
    pub ignore_rule: Option<String>,
    /// For `anima why`: what the jail sees, and the way to give it more.
    pub explanation: Option<(String, Option<String>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CoverSource {
    /// The guard's copy that has this number as its name.
    Copy(u64),
    /// A file that reads as empty, or a folder that lists as empty.
    Empty,
    Unreadable,
}

/// Why the real file must not be read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Secrecy {
    None,
    HoldsSecrets,
    /// It matches a pattern of `hide`.
    Hidden,
}

/// A held-back change that the owner has answered.
#[derive(Clone, Serialize, Deserialize)]
pub struct AnsweredChange {
    #[serde(with = "serde_bytes")]
    pub change: Vec<u8>,
    pub digests: Vec<Digest>,
}
