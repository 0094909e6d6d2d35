//! What git's index says about a file, and the bit in it that makes git leave a file alone.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gix_index::entry::{Flags, Mode, Stat};
use gix_index::hash::{Kind, ObjectId};
use gix_index::{Entry, State};
use gix_object::Find;
use memchr::memmem;

use super::config::Config;
use crate::disk::{Disk, FILE_BYTES, Stamp, tidy};
use crate::encoding::path_of;

const INDEX_BYTES: u64 = 256 << 20;
/// The mode of an entry that is another repository.
const GITLINK: [u8; 4] = 0o160_000_u32.to_be_bytes();

/// Reads each index once for as long as it is unchanged.
pub struct Indexes<'a> {
    disk: Disk<'a>,
    read: RefCell<HashMap<PathBuf, Rc<Index>>>,
    gitlinks: RefCell<HashMap<PathBuf, (Stamp, Vec<PathBuf>)>>,
}

pub struct Index {
    tree: PathBuf,
    pub path: PathBuf,
    objects: PathBuf,
    hash: Kind,
    stamp: Option<Stamp>,
    /// The index, and then the shared part of a split one. `None` could not be read.
    states: Vec<Option<State>>,
}

impl<'a> Indexes<'a> {
    pub fn new(disk: Disk<'a>) -> Self {
        Self { disk, read: RefCell::default(), gitlinks: RefCell::default() }
    }

    /// A large repository's index takes much memory.
    pub fn forget(&self) {
        self.read.borrow_mut().clear();
    }

    /// That of the nearest repository above `file`.
    pub fn around(&self, file: &Path) -> Option<Rc<Index>> {
        let (disk, tree) = (self.disk, self.tree_of(file)?);
        let git = self.redirected(&tree.join(".git"), b"gitdir: ").unwrap_or_else(|| tree.join(".git"));
        let stamp = disk.status(&git.join("index")).ok()?.map(|status| status.stamp);
        if let Some(index) = self.read.borrow().get(tree).filter(|index| index.stamp == stamp) {
            return Some(index.clone());
        }
        let (hash, objects) = self.format_of(&git);
        let states = stamp.map(|_| self.read_states(&git.join("index"), hash)).unwrap_or_default();
        let index =
            Rc::new(Index { tree: tree.to_owned(), path: git.join("index"), objects, hash, stamp, states });
        self.read.borrow_mut().insert(tree.to_owned(), index.clone());
        Some(index)
    }

    /// Whether git has this content under any name. A command could then ask git for it.
    pub fn has_content(&self, file: &Path, content: &[u8]) -> bool {
        self.around(file).is_some_and(|index| {
            let id = index.id_of(content);
            index.states.iter().flatten().flat_map(State::entries).any(|entry| Some(entry.id) == id)
        })
    }

    /// In doubt it says yes, because the harm lies in committing a stand-in.
    pub fn may_track(&self, file: &Path) -> bool {
        self.around(file)
            .is_some_and(|index| index.entry(file).is_some() || index.states.iter().any(Option::is_none))
    }

    /// What the index has for the file.
    pub fn content(&self, file: &Path) -> Option<Vec<u8>> {
        let index = self.around(file)?;
        let id = index.entry(file)?.id;
        let options = gix_odb::store::init::Options {
            alloc_limit_bytes: Some(4 * FILE_BYTES as usize),
            current_dir: Some("/".into()),
            ..Default::default()
        };
        let mut buffer = Vec::new();
        let objects = gix_odb::at_opts(&index.objects, index.hash, None, options).ok()?;
        let content = objects.try_find(&id, &mut buffer).ok()??.data;
        (index.id_of(content) == Some(id)).then(|| content.to_vec())
    }

    /// The repositories that the index at `path` lists, from its work tree. `git status` runs git in each.
    pub fn gitlinks(&self, path: &Path, stamp: Stamp) -> Vec<PathBuf> {
        if let Some((_, links)) = self.gitlinks.borrow().get(path).filter(|(known, _)| *known == stamp) {
            return links.clone();
        }
        let bytes = self.disk.read(path, INDEX_BYTES).ok().flatten();
        let has_one = bytes.is_some_and(|bytes| memmem::find(&bytes, &GITLINK).is_some());
        let is_shared = |name: &[u8]| name.starts_with(b"sharedindex.");
        let may_be_split = |git| self.disk.list(git, is_shared).is_ok_and(|names| !names.is_empty());
        let git = path.parent().filter(|git| has_one || may_be_split(git));
        let states = git.map(|git| self.read_states(path, self.format_of(git).0)).unwrap_or_default();
        let mut links = Vec::new();
        for state in states.iter().flatten() {
            let entries = (state.entries().iter())
                .filter(|entry| entry.mode.contains(Mode::COMMIT) && !entry.path(state).is_empty());
            links.extend(entries.map(|entry| path_of(entry.path(state)).to_owned()));
        }
        self.gitlinks.borrow_mut().insert(path.to_owned(), (stamp, links.clone()));
        links
    }

    /// The index that git has written to `lock`, to take the place of `current`.
    pub fn locked(&self, current: &Index, lock: &Path) -> Option<Index> {
        let states = self.read_states(lock, current.hash);
        states.first()?.as_ref()?;
        let Index { tree, objects, hash, .. } = current;
        let (tree, path, objects) = (tree.clone(), lock.to_owned(), objects.clone());
        Some(Index { tree, path, objects, hash: *hash, stamp: None, states })
    }

    /// Sets skip-worktree on the files that come with a `Some`, and clears it on the others. An entry with that bit
    /// is never refreshed, so it gets the given status, or git would refuse to switch branches.
    pub fn set_skip_bits(&self, index: &Index, bits: &[(&Path, Option<Option<Stat>>)]) -> io::Result<()> {
        let mut state = (index.states.first().cloned().flatten().filter(|state| state.link().is_none()))
            .ok_or_else(|| io::Error::other("the index is split or damaged"))?;
        for (file, bit) in bits {
            let Some(place) = index.name_of(file).and_then(|name| place_of(&state, name)) else { continue };
            let entry = &mut state.entries_mut()[place];
            entry.flags.set(Flags::SKIP_WORKTREE, bit.is_some());
            entry
                .flags
                .set(Flags::EXTENDED, entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD));
            entry.stat = bit.flatten().unwrap_or_default();
        }
        let mut bytes = Vec::new();
        let options =
            gix_index::write::Options { extensions: gix_index::write::Extensions::None, skip_hash: false };
        gix_index::File::from_state(state, "").write_to(&mut bytes, options).map_err(io::Error::other)?;
        self.disk.rewrite_index(&index.path, &bytes, index.stamp)
    }

    /// A line for an ignore file that matches only `file`. Without a repository it is for one that a call may make.
    pub fn ignore_rule(&self, file: &Path) -> Option<String> {
        let name = file.strip_prefix(self.tree_of(file).unwrap_or(self.disk.workspace)).ok()?;
        let name = name.to_str().filter(|name| !name.contains('\n'))?;
        let escaped = name.chars().flat_map(|c| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]));
        Some(['/'].into_iter().chain(escaped).collect())
    }

    fn read_states(&self, path: &Path, hash: Kind) -> Vec<Option<State>> {
        let read = |path: &Path| decode(&self.disk.read(path, INDEX_BYTES).ok()??, hash);
        let own = read(path);
        let shared = own.as_ref().and_then(|own| {
            let id = Some(own.link()?.shared_index_checksum).filter(|id| !id.is_null())?;
            Some(
                read(&path.with_file_name(format!("sharedindex.{id}"))).and_then(|shared| amend(shared, own)),
            )
        });
        [own].into_iter().chain(shared).collect()
    }

    /// The work tree that `file` is in.
    fn tree_of<'p>(&self, file: &'p Path) -> Option<&'p Path> {
        let mut trees = file.ancestors().skip(1).take_while(|tree| tree.starts_with(self.disk.workspace));
        let tree = trees.find(|tree| matches!(self.disk.status(&tree.join(".git")), Ok(Some(_))))?;
        (!file.starts_with(tree.join(".git"))).then_some(tree)
    }

    fn format_of(&self, git: &Path) -> (Kind, PathBuf) {
        let common = self.redirected(&git.join("commondir"), b"").unwrap_or_else(|| git.to_owned());
        let config = self.disk.read(&common.join("config"), FILE_BYTES).ok().flatten();
        let config = config.and_then(|bytes| Config::parse(&bytes));
        let mut settings = config.iter().flat_map(|config| &config.settings);
        let is_sha256 = settings.any(|s| s.is("extensions", "objectformat") && s.value == b"sha256");
        (if is_sha256 { Kind::Sha256 } else { Kind::Sha1 }, common.join("objects"))
    }

    fn redirected(&self, file: &Path, prefix: &[u8]) -> Option<PathBuf> {
        let bytes = self.disk.read(file, FILE_BYTES).ok()??;
        Some(tidy(&redirection(file, bytes.strip_prefix(prefix)?)?))
    }
}

impl Index {
    pub fn entry(&self, file: &Path) -> Option<&Entry> {
        let name = self.name_of(file)?;
        self.states.iter().flatten().find_map(|state| Some(state.entry(place_of(state, name)?)))
    }

    pub fn id_of(&self, content: &[u8]) -> Option<ObjectId> {
        gix_object::compute_hash(self.hash, gix_object::Kind::Blob, content).ok()
    }

    fn name_of<'p>(&self, file: &'p Path) -> Option<&'p [u8]> {
        Some(file.strip_prefix(&self.tree).ok()?.as_os_str().as_encoded_bytes())
    }
}

/// The folder that `target`, the line of a `.git` or `commondir` file, names.
pub fn redirection(file: &Path, mut target: &[u8]) -> Option<PathBuf> {
    while let [rest @ .., b'\n' | b'\r'] = target {
        target = rest;
    }
    (!target.contains(&0)).then_some(file.parent()?.join(path_of(target)))
}

/// It does not rely on the entries' order, since a call may have written them.
fn place_of(state: &State, name: &[u8]) -> Option<usize> {
    state.entries().iter().position(|entry| entry.path(state) == name)
}

/// The shared part of a split index, with the entries that `own` replaces and deletes. The library does this only for
/// files that it opens itself, and it would follow links.
fn amend(mut shared: State, own: &State) -> Option<State> {
    let Some(bitmaps) = &own.link()?.bitmaps else { return Some(shared) };
    let mut replacements = own.entries().iter();
    bitmaps.replace.for_each_set_bit(|place| {
        let (entry, new) = shared.entries_mut().get_mut(place).zip(replacements.next())?;
        (entry.id, entry.mode, entry.flags, entry.stat) = (new.id, new.mode, new.flags, new.stat);
        Some(())
    })?;
    bitmaps.delete.for_each_set_bit(|place| {
        shared.entries_mut().get_mut(place).map(|entry| entry.flags.insert(Flags::REMOVE))
    })?;
    shared.remove_entries(|_, _, entry| entry.flags.contains(Flags::REMOVE));
    Some(shared)
}

fn decode(bytes: &[u8], hash: Kind) -> Option<State> {
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(INDEX_BYTES as usize),
        ..Default::default()
    };
    Some(State::from_bytes(bytes, std::time::UNIX_EPOCH.into(), hash, options).ok()?.0)
}
