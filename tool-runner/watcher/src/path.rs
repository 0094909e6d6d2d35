//! Paths in the watched tree.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use habitat_api::path_text;
use serde::{Deserialize, Serialize};

/// A letter for the root, and then the names below it, joined by `/`. A folder sorts before all that is in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TreePath(#[serde(with = "serde_bytes")] Box<[u8]>);

impl TreePath {
    pub fn workspace() -> Self {
        Self((*b"w").into())
    }

    /// The git folder of a linked worktree or a submodule, which lies outside the workspace.
    pub fn repository() -> Self {
        Self((*b"r").into())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn join(&self, names: impl AsRef<[u8]>) -> Self {
        Self([&self.0, b"/".as_slice(), names.as_ref()].concat().into())
    }

    /// `length` must end a name.
    pub fn prefix(&self, length: usize) -> Self {
        Self(self.0[..length].into())
    }

    pub fn root(&self) -> Self {
        self.prefix(1)
    }

    pub fn is_in_repository(&self) -> bool {
        self.0.starts_with(b"r")
    }

    pub fn parent(&self) -> Option<Self> {
        memchr::memrchr(b'/', &self.0).map(|slash| self.prefix(slash))
    }

    /// The folders above it, from the root down.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        memchr::memchr_iter(b'/', &self.0).map(|slash| self.prefix(slash))
    }

    /// Empty for a root.
    pub fn name(&self) -> &[u8] {
        memchr::memrchr(b'/', &self.0).map_or(&[], |slash| &self.0[slash + 1..])
    }

    /// The rest of this path below `folder`, which must be one of its ancestors.
    pub fn below(&self, folder: &Self) -> &Path {
        Path::new(OsStr::from_bytes(self.0.get(folder.0.len() + 1..).unwrap_or(b".")))
    }

    /// From its root, which is `.` itself.
    pub fn relative(&self) -> &Path {
        self.below(&self.root())
    }

    pub fn is_at_or_below(&self, folder: &Self) -> bool {
        self.0.strip_prefix(&*folder.0).is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
    }

    /// The entries of `map` that lie below this path.
    pub fn descendants_in<'a, T>(
        &self,
        map: &'a BTreeMap<Self, T>,
    ) -> impl DoubleEndedIterator<Item = (&'a Self, &'a T)> + use<'a, T> {
        // `0` is the character after `/`.
        map.range(self.join("")..Self([&self.0, b"0".as_slice()].concat().into()))
    }
}

/// As the owner is shown it. An outside git folder reads as `.git`.
impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_in_repository() {
            true => write!(f, ".git{}", path_text(&self.0[1..])),
            false => f.write_str(&path_text(self.relative().as_os_str().as_bytes())),
        }
    }
}
