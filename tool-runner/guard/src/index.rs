//! What git's index says about a file that may have to be hidden.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use gix_index::hash::Kind;
use memchr::memmem;

use crate::IndexCache;
use crate::disk::{Disk, tidy};
use crate::scan::FILE_BYTES;
use crate::settings::Config;
use crate::watched::{Role, redirection};

const INDEX_BYTES: u64 = 256 << 20;

pub struct Index<'a> {
    disk: Disk<'a>,
    cache: &'a IndexCache,
    tree: PathBuf,
    hash: Kind,
    /// The index, and the shared ones of a split index.
    paths: Vec<PathBuf>,
    /// Differs once any of them has changed.
    stamp: Vec<u8>,
    /// The index files, read only on a cache miss. `None` is a file that could not be read.
    files: OnceCell<Vec<Option<Vec<u8>>>>,
}

impl<'a> Index<'a> {
    /// The index of the nearest repository at or above `folder`.
    pub fn around(disk: Disk<'a>, folder: &Path, cache: &'a IndexCache) -> Option<Self> {
        let read = |path: &Path| disk.read(path, FILE_BYTES).ok().flatten();
        let redirected = |file: PathBuf, role| Some(tidy(&redirection(&file, role, &read(&file)?)?));
        let mut trees = folder.ancestors().take_while(|tree| tree.starts_with(disk.workspace));
        let tree = trees.find(|tree| matches!(disk.status(&tree.join(".git")), Ok(Some(_))))?;
        let git = redirected(tree.join(".git"), Role::GitFile).unwrap_or_else(|| tree.join(".git"));
        let common = redirected(git.join("commondir"), Role::CommonDir).unwrap_or_else(|| git.clone());
        if !disk.contains(&git) || !disk.contains(&common) {
            return None;
        }
        let config = read(&common.join("config")).and_then(|bytes| Config::parse(&bytes));
        let mut settings = config.iter().flat_map(|config| &config.settings);
        let is_sha256 = settings.any(|s| s.is("extensions", "objectformat") && s.value == b"sha256");

        let names = disk.list(&git, |name| name == b"index" || name.starts_with(b"sharedindex.")).ok()?;
        let paths = Vec::from_iter(names.iter().map(|name| git.join(name)));
        let stamps = paths.iter().filter_map(|path| disk.status(path).ok()?).flat_map(|status| status.stamp);
        let stamp = stamps.flat_map(u64::to_le_bytes).chain([is_sha256.into()]).collect();
        let hash = if is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
        Some(Self { disk, cache, tree: tree.to_owned(), hash, paths, stamp, files: OnceCell::new() })
    }

    /// Whether the index has the hash of `content`. Searching its bytes is enough, because a command that can read
    /// the index has that hash either way.
    pub fn has_content(&self, content: &[u8]) -> bool {
        self.cache.get_or_compute(&self.tree, &[b"content", &self.stamp, content], || {
            gix_object::compute_hash(self.hash, gix_object::Kind::Blob, content).is_ok_and(|id| {
                self.files().flatten().any(|file| memmem::find(file, id.as_bytes()).is_some())
            })
        })
    }

    /// Whether git tracks the file. In doubt it says yes, because the harm lies in committing a tracked file as
    /// empty.
    pub fn may_track(&self, path: &Path) -> bool {
        let Ok(name) = path.strip_prefix(&self.tree) else { return false };
        let name = name.as_os_str().as_encoded_bytes();
        self.cache.get_or_compute(&self.tree, &[b"name", &self.stamp, name], || {
            self.files().any(|file| file.and_then(|file| self.lists(file, name)).unwrap_or(true))
        })
    }

    fn files(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut budget = INDEX_BYTES;
        let read = |path: &PathBuf| {
            self.disk.read(path, budget).ok().flatten().inspect(|bytes| budget -= bytes.len() as u64)
        };
        self.files.get_or_init(|| self.paths.iter().map(read).collect()).iter().map(Option::as_deref)
    }

    fn lists(&self, file: &[u8], name: &[u8]) -> Option<bool> {
        // Index versions 2 and 3 store whole paths, so a search can rule one out without decoding a large index.
        let is_spelled_out = matches!(file, [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, ..]);
        if is_spelled_out && memmem::find(file, &[name, b"\0"].concat()).is_none() {
            return Some(false);
        }
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(INDEX_BYTES as usize),
            ..Default::default()
        };
        let (state, _) =
            gix_index::State::from_bytes(file, std::time::UNIX_EPOCH.into(), self.hash, options).ok()?;
        Some(state.entries().iter().any(|entry| entry.path(&state) == name))
    }
}
