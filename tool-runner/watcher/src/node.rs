//! What a path holds, and a change to that. The journal stores these types, so a change to them is a new format.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::path::TreePath;

/// The start of a BLAKE3 hash.
pub type Hash = [u8; 20];

/// The workspace as of the last checkpoint.
pub type Index = BTreeMap<TreePath, Entry>;

pub type Changes = BTreeMap<TreePath, Change>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    File {
        mode: u16,
        hash: Hash,
        size: u64,
    },
    Folder {
        mode: u16,
    },
    Link(Box<[u8]>),
    /// A git ref's value, whether it is loose or packed. Only a change has it, never the index.
    Ref(Box<[u8]>),
    /// A FIFO, a socket or a device, which holds nothing to lose.
    Special,
    Uncovered(Box<Uncovered>),
}

/// A file or folder of which there is no copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uncovered {
    pub reason: Reason,
    /// It outlasts a rename, so that undo can move the file or folder back.
    pub identity: Identity,
    pub modified: i64,
}

/// An inode's number is used again once its file is gone, so its time of birth counts too.
pub type Identity = (u64, i64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Derived,
    TooLarge,
    NoRoom,
    Unreadable,
    /// Another account's, or too deep to be opened by its path.
    UnreadableFolder,
}

impl Reason {
    pub fn text(self) -> &'static str {
        match self {
            Self::Derived => "it holds build output or dependencies",
            Self::TooLarge => "it is larger than checkpoints.max_file_mb",
            Self::NoRoom => "checkpoints.max_mb left no room for it",
            Self::Unreadable | Self::UnreadableFolder => "it cannot be read",
        }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Derived | Self::UnreadableFolder)
    }
}

impl Node {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn hash(&self) -> Option<&Hash> {
        if let Self::File { hash, .. } = self { Some(hash) } else { None }
    }

    pub fn uncovered(&self) -> Option<&Uncovered> {
        if let Self::Uncovered(uncovered) = self { Some(uncovered) } else { None }
    }

    pub fn is_uncovered_for(&self, reason: Reason) -> bool {
        self.uncovered().is_some_and(|uncovered| uncovered.reason == reason)
    }
}

/// Differs once a file has been written, and once a folder has been replaced. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    /// A file's ctime, which no command can set. For a folder it is the time of birth.
    pub changed: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub node: Node,
    pub stamp: Stamp,
    /// It has other names, and a write through those raises no event for this one.
    pub is_linked: bool,
    /// It was read so soon after a change that another change may have the same stamp.
    pub is_racy: bool,
    /// The number of the last scan that found it.
    #[serde(skip)]
    pub seen: Cell<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: TreePath,
    pub before: Option<Node>,
    pub after: Option<Node>,
    /// Someone has also changed it while none of these calls ran.
    pub is_mixed: bool,
    /// `before` is what another call had planted, and this change is the sweep that removed it.
    pub is_sweep: bool,
}

impl Change {
    pub fn new(path: TreePath, before: Option<Node>, after: Option<Node>) -> Self {
        Self { path, before, after, is_mixed: false, is_sweep: false }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.before.iter().chain(&self.after)
    }

    pub fn is_ref(&self) -> bool {
        self.nodes().any(|node| matches!(node, Node::Ref(_)))
    }
}
