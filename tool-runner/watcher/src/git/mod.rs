//! What the files in a git folder are for. Git itself never runs here, since a call can configure it.

pub mod refs;
pub mod summary;
pub mod worktrees;

use gix_index::hash::Kind;
use memchr::memmem;

use crate::node::Node;
use crate::path::TreePath;
use crate::store::Store;

const INDEX_BYTES: u64 = 256 << 20;
/// A submodule's name can have slashes, so its git folder ends where one of these begins.
const OWN_NAMES: &[&str] = &[
    "COMMIT_EDITMSG",
    "FETCH_HEAD",
    "HEAD",
    "ORIG_HEAD",
    "config",
    "hooks",
    "index",
    "info",
    "logs",
    "modules",
    "objects",
    "packed-refs",
    "refs",
    "reftable",
    "worktrees",
];
const SCRATCH: &[&str] =
    &["AUTO_MERGE", "COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "gc.log", "gc.pid", "info/refs"];

/// A path at or below a git folder.
pub struct GitPath<'a> {
    /// The outermost git folder, under which its changes are shown.
    pub top: TreePath,
    /// Its own git folder, which may be a submodule's.
    pub folder: TreePath,
    pub inside: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Named by its content. Later commits may need it, so undo never removes one.
    Object,
    Ref,
    PackedRefs,
    Index,
    Log,
    /// Git rewrites it all the time, and does not miss it.
    Scratch,
    /// It is never stored, since a restored one would block git.
    Lock,
    Other,
}

pub fn locate(path: &TreePath) -> Option<GitPath<'_>> {
    let bytes = path.bytes();
    let top = match path.is_in_repository() {
        true => 1,
        false => memmem::find_iter(bytes, b"/.git")
            .map(|at| at + 5)
            .find(|end| matches!(bytes.get(*end), None | Some(b'/')))?,
    };
    let mut end = top;
    while let Some(names) = bytes[end..].strip_prefix(b"/modules/") {
        let is_own = |slash: &usize| OWN_NAMES.iter().any(|name| is_at_or_below(&names[slash + 1..], name));
        let Some(length) = memchr::memchr_iter(b'/', names).find(is_own) else { break };
        end += "/modules/".len() + length;
    }
    Some(GitPath {
        top: path.prefix(top),
        folder: path.prefix(end),
        inside: bytes.get(end + 1..).unwrap_or_default(),
    })
}

impl GitPath<'_> {
    pub fn part(&self) -> Part {
        let (inside, own) = (self.inside, self.in_worktree().map_or(self.inside, |(_, rest)| rest));
        let is_cache = inside.starts_with(b"objects/info/") && !inside.ends_with(b"alternates")
            || inside.starts_with(b"objects/pack/multi-pack-index");
        if inside.ends_with(b".lock") {
            Part::Lock
        } else if is_cache || SCRATCH.iter().any(|name| own == name.as_bytes()) {
            Part::Scratch
        } else if inside.starts_with(b"objects/") && !inside.starts_with(b"objects/info/")
            || inside.starts_with(b"lfs/objects/")
            || own.starts_with(b"sharedindex.")
            || own.starts_with(b"reftable/") && own != b"reftable/tables.list"
        {
            Part::Object
        } else if inside.starts_with(b"refs/") {
            Part::Ref
        } else if inside == b"packed-refs" {
            Part::PackedRefs
        } else if own == b"index" {
            Part::Index
        } else if own.starts_with(b"logs/") {
            Part::Log
        } else {
            Part::Other
        }
    }

    /// The name of the linked worktree whose own folder it is in, and the rest of the path.
    pub fn in_worktree(&self) -> Option<(&[u8], &[u8])> {
        let mut parts = self.inside.strip_prefix(b"worktrees/")?.splitn(2, |byte| *byte == b'/');
        Some((parts.next()?, parts.next().unwrap_or_default()))
    }
}

/// Whether two states of a path mean the same. Even `git status` rewrites the index, with new file times alone.
pub fn is_same(path: &TreePath, one: Option<&Node>, other: Option<&Node>, store: &Store) -> bool {
    if one == other {
        return true;
    }
    let staged = |node: Option<&Node>| staged_files(&store.contents.read(node?, INDEX_BYTES)?);
    path.name() == b"index"
        && locate(path).is_some_and(|place| place.part() == Part::Index)
        && staged(one).is_some_and(|one| staged(other) == Some(one))
}

/// A hash of the index's paths, modes, objects and flags.
fn staged_files(index: &[u8]) -> Option<blake3::Hash> {
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(INDEX_BYTES as usize),
        ..Default::default()
    };
    let decode = |kind| gix_index::State::from_bytes(index, std::time::UNIX_EPOCH.into(), kind, options).ok();
    let (state, _) = decode(Kind::Sha1).or_else(|| decode(Kind::Sha256))?;
    let mut hasher = blake3::Hasher::new();
    for entry in state.entries() {
        hasher.update(entry.path(&state)).update(&[0]).update(entry.id.as_bytes());
        hasher.update(&entry.mode.bits().to_le_bytes()).update(&entry.flags.bits().to_le_bytes());
    }
    // A split index lists only a part of the files.
    state.link().is_none().then(|| hasher.finalize())
}

pub fn is_at_or_below(path: &[u8], folder: &str) -> bool {
    path.strip_prefix(folder.as_bytes()).is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}
