//! What tells one workspace from another, and the baseline that a store of format 3 has of an open call.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// A folder's files that run later, as they were before a call. Only the guard reads `state`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub folder: PathBuf,
    #[serde(with = "serde_bytes")]
    pub state: Vec<u8>,
    pub identity: WorkspaceIdentity,
}

/// Tells a workspace from another at the same path, later or on another machine. A part that is absent is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkspaceIdentity {
    pub root: Option<Inode>,
    /// Its `.git`, where the jail keeps a command from replacing that.
    pub git: Option<Inode>,
}

/// A number is used again once its file is gone, so the time of birth counts too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inode(pub u64, pub Option<SystemTime>);

impl WorkspaceIdentity {
    pub fn differs_from(&self, other: &Self) -> bool {
        let differ = |(Inode(one, born), Inode(other, others_birth)): (Inode, Inode)| {
            one != other || born.zip(others_birth).is_some_and(|(one, other)| one != other)
        };
        [self.root.zip(other.root), self.git.zip(other.git)].into_iter().flatten().any(differ)
    }
}
