//! Guards the workspace. It chooses the secret files to hide, and holds back changes to "files that run later": those
//! that the owner's tools run unasked, such as git hooks. It takes a snapshot of them before a call, and a sweep
//! afterwards undoes what differs.

mod change;
pub mod diff;
mod disk;
mod harmless;
mod hidden;
mod index;
mod index_cache;
mod restore;
mod scan;
pub mod settings;
mod sweep;
#[cfg(test)]
mod tests;
mod watched;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use habitat_api::Digest;
use habitat_api::limits::MESSAGE_BYTES;
use habitat_protocol::call::{Snapshot, Swept};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};

use self::disk::Disk;
pub use self::disk::Roots;
pub use self::index_cache::IndexCache;
use self::scan::Scan;

const BINCODE: Configuration<LittleEndian, Varint, Limit<MESSAGE_BYTES>> =
    bincode::config::standard().with_limit();

/// All paths are absolute and without links.
pub struct Guard<'a> {
    pub workspace: &'a Path,
    pub workdir: &'a Path,
    /// The common git folder that a linked worktree belongs to, such as `/src/main/.git`.
    pub repository: Option<&'a Path>,
    pub roots: &'a Roots,
    pub known: &'a [Digest],
}

pub struct Hidden {
    pub path: PathBuf,
    pub cover: Cover,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cover {
    /// A file that reads as empty.
    Empty,
    /// A file that cannot be read, so that git does not commit it as empty.
    Unreadable,
    /// A folder that lists as empty.
    Folder,
}

impl Guard<'_> {
    /// What the jail must cover: `.env` files, and what matches the profile's `patterns`.
    pub fn hidden(&self, patterns: &[String], cache: &IndexCache) -> anyhow::Result<Vec<Hidden>> {
        hidden::find(self, patterns, cache)
    }

    /// Whether git's index lists the file, or cannot be read.
    pub fn may_track(&self, file: &Path) -> bool {
        index::Index::around(self.disk(), self.workdir, &IndexCache::default())
            .is_some_and(|index| index.may_track(file))
    }

    /// One snapshot for each guarded folder.
    pub fn snapshot(&self) -> anyhow::Result<Vec<Snapshot>> {
        let mut scan = Scan::first(self);
        let mut snapshots = Vec::new();
        for folder in self.folders() {
            let state = encode(&scan.save(folder)?)?;
            snapshots.push(Snapshot { folder: folder.to_owned(), state, identity: self.roots.identity });
        }
        Ok(snapshots)
    }

    /// Undoes what differs from `baseline` and would run later. `hidden` is what [`Self::hidden`] gave when
    /// the call began; it is `None` after a crash, when that is not known.
    pub fn sweep(&self, baseline: &[Snapshot], hidden: Option<&[PathBuf]>) -> Swept {
        if baseline.iter().any(|snapshot| snapshot.identity.differs_from(&self.roots.identity)) {
            return Swept { is_replaced: true, ..Swept::default() };
        }
        let mut swept = sweep::run(self, baseline);
        if let Some(covered) = hidden {
            swept.learned.extend(hidden::seen_by_call(self, covered));
        }
        swept.learned.retain(|digest| !self.known.contains(digest));
        swept
    }

    /// Applies a held-back change, or restores the owner's version if a sweep had no space for it.
    pub fn accept(&self, change: &[u8]) -> anyhow::Result<()> {
        change::accept(self, change)
    }

    fn disk(&self) -> Disk<'_> {
        Disk { workspace: self.workspace, repository: self.repository, roots: self.roots }
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        [self.workspace].into_iter().chain((self.workdir != self.workspace).then_some(self.workdir))
    }
}

/// The digest includes the kind and the path, so that approving content for one file approves it for no other.
fn digest(kind: &str, path: &Path, parts: &[&[u8]]) -> Digest {
    let mut hash = Sha256::new();
    for part in [kind.as_bytes(), path.as_os_str().as_bytes()].iter().chain(parts) {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

fn encode(value: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    Ok(bincode::serde::encode_to_vec(value, BINCODE)?)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    Ok(bincode::serde::decode_from_slice(bytes, BINCODE)?.0)
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}
