//! The changes that wait for the owner: what is reported of them, and how git is kept from committing their reverse.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use gix_index::entry::{Flags, Stat};
use habitat_api::Digest;
use habitat_protocol::call::Swept;
use serde::{Deserialize, Serialize};

use crate::calls::CallId;
use crate::copy::Covered;
use crate::disk::Disk;
use crate::encoding::{by_path, encode};
use crate::git::index::{Index, Indexes};
use crate::later::catalogue::Role;
use crate::later::change::Change;
use crate::later::sweep::HeldChange;
use crate::node::Node;
use crate::restore;
use crate::secrets::catalogue::SecretKind;

/// Past this many for one call, changes are put beside their files instead of being offered one by one.
pub const MAX_OFFERED: usize = 100;
/// The same limit for the diffs of one report. One file's diff always fits, however much of it must be escaped.
const DIFF_BYTES: usize = 16 << 20;
/// A running call's version is reported once it has stood for this long, since git passes through many.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Held {
    pub change: Change,
    reason: String,
    digests: Vec<Digest>,
    kind: Option<SecretKind>,
    is_missing: bool,
    /// Jails see it, in their copy.
    pub is_in_copy: bool,
    has_been_offered: bool,
    pub is_due: bool,
    /// The id under which git's index has had this version, or an earlier one that was held back.
    staged: Option<Vec<u8>>,
    #[serde(skip)]
    pub call: Option<CallId>,
    #[serde(skip, default = "Instant::now")]
    since: Instant,
    /// A call has opened the copy for writing since.
    #[serde(skip)]
    pub is_being_written: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Holds {
    #[serde(with = "by_path")]
    pub by_path: BTreeMap<PathBuf, Held>,
    withdrawn: Vec<Change>,
    /// The files whose skip-worktree bit the guard has ever set, and whether it is set now.
    #[serde(with = "by_path")]
    marked: BTreeMap<PathBuf, bool>,
}

impl Holds {
    /// `writer` is set for a version in the jail's copy.
    pub fn add(&mut self, new: HeldChange, kind: Option<SecretKind>, writer: Option<Option<CallId>>) {
        let HeldChange { change, reason, digests, is_missing } = new;
        let path = PathBuf::from(&change.path);
        // The owner may already have the earlier one's number, and accepting that merges the same settings.
        if let Some(old) = self.by_path.get_mut(&path).filter(|old| old.is_in_copy && writer.is_some())
            && change.wanted.role == Role::GitConfig
            && !digests.is_empty()
            && digests.iter().all(|digest| old.digests.contains(digest))
            && old.change.wanted.node.config().is_some()
        {
            return;
        }
        let staged = self.by_path.get(&path).and_then(|old| old.staged.clone());
        self.withdraw(&path);
        let held = Held {
            change,
            reason: reason.to_owned(),
            digests,
            kind,
            is_missing,
            is_in_copy: writer.is_some(),
            has_been_offered: false,
            is_due: true,
            staged,
            call: writer.flatten(),
            since: Instant::now(),
            is_being_written: false,
        };
        self.by_path.insert(path, held);
    }

    /// A call has replaced or removed the version in the jail's copy.
    pub fn withdraw(&mut self, path: &Path) {
        if self.by_path.get(path).is_some_and(|held| held.is_in_copy) {
            self.withdrawn.extend(
                self.by_path.remove(path).filter(|held| held.has_been_offered).map(|held| held.change),
            );
        }
    }

    pub fn in_copy(&mut self, path: &Path) -> Option<&mut Held> {
        self.by_path.get_mut(path).filter(|held| held.is_in_copy)
    }

    /// Forgets the change that the owner has answered, unless another has taken its place.
    pub fn remove(&mut self, path: &Path, change: &[u8]) -> Option<Held> {
        let is_it = |held: &Held| encode(&held.change).is_ok_and(|encoded| encoded == change);
        self.by_path.get(path).is_some_and(is_it).then(|| self.by_path.remove(path)).flatten()
    }

    /// The warden has these, and the guard has no more to do for them.
    pub fn forget_reported(&mut self) {
        self.by_path
            .retain(|path, held| held.is_due || held.is_in_copy || self.marked.get(path) == Some(&true));
    }

    /// When a running call should next report.
    pub fn next_due(&self) -> Option<Instant> {
        self.by_path.values().filter(|held| held.is_due).map(Held::due_at).min()
    }

    /// Reports the changes that are due and `chosen`. `offered` counts those that the owner is asked about.
    pub fn report(
        &mut self,
        disk: Disk<'_>,
        to: Option<CallId>,
        offered: &mut usize,
        chosen: impl Fn(&Held) -> bool,
    ) -> Swept {
        let mut swept = Swept::default();
        swept.withdrawn.extend(
            self.withdrawn
                .drain(..)
                .filter_map(|change| change.offer("", String::new(), Vec::new(), false).ok()),
        );
        let (mut bytes, mut unlisted) = (0, 0);
        for (path, held) in self.by_path.iter_mut().filter(|(_, held)| held.is_due && chosen(held)) {
            (held.is_due, held.call) = (false, to);
            let diff = (*offered < MAX_OFFERED || held.is_missing)
                .then(|| held.change.diff(disk.workspace, held.kind));
            let diff = diff.filter(|diff| bytes + diff.len() <= DIFF_BYTES);
            match diff.and_then(|diff| {
                held.change.offer(&held.reason, diff, held.digests.clone(), held.is_missing).ok()
            }) {
                Some(undone) => {
                    (bytes, *offered, held.has_been_offered) =
                        (bytes + undone.diff.len(), *offered + 1, true);
                    swept.undone.push(undone);
                }
                None => {
                    let _may_be_aside_already = restore::write_aside(disk, path, &held.change.wanted.node);
                    unlisted += 1;
                }
            }
        }
        swept.failures.extend((unlisted > 0).then(|| {
            format!(
                "{unlisted} more changes to files that run later were held back, too much to offer; each is kept beside \
                 its file as *.held-back"
            )
        }));
        swept
    }

    /// An undo may have brought back an index with bits that have since been cleared.
    pub fn suspect_old_marks(&mut self) {
        self.marked.values_mut().for_each(|is_set| *is_set = true);
    }

    pub fn concern_git(&self) -> bool {
        !self.by_path.is_empty() || self.marked.values().any(|is_set| *is_set)
    }

    /// Sets skip-worktree where the index has a held-back version, since git would take the real file for its reverse.
    /// `lock` is the file that a waiting git is about to make its index. Returns false if an index was in use.
    pub fn mark_indexes(
        &mut self,
        (disk, git): (Disk<'_>, &Indexes<'_>),
        copies: &BTreeMap<PathBuf, Covered>,
        has_writers: bool,
        lock: Option<&Path>,
    ) -> Result<bool, String> {
        let marked = self.marked.iter().filter(|(_, is_set)| **is_set).map(|(path, _)| path);
        let mut by_index = BTreeMap::<PathBuf, (Rc<Index>, Vec<PathBuf>)>::new();
        for path in std::collections::BTreeSet::from_iter(self.by_path.keys().chain(marked)) {
            if let Some(index) = git.around(path) {
                by_index.entry(index.path.clone()).or_insert((index, Vec::new())).1.push(path.clone());
            }
        }
        let mut is_done = true;
        for (current, paths) in by_index.values() {
            let locked = lock
                .filter(|lock| lock.with_extension("") == current.path)
                .and_then(|lock| git.locked(current, lock));
            let (index, mut bits) = (locked.as_ref().unwrap_or(current), Vec::new());
            for path in paths {
                let is_set =
                    index.entry(path).is_some_and(|entry| entry.flags.contains(Flags::SKIP_WORKTREE));
                let wanted = self
                    .by_path
                    .get_mut(path)
                    .and_then(|held| held.wants_mark(disk, index, copies.get(path), has_writers));
                let is_ours = self.marked.get(path) == Some(&true);
                if wanted.is_some() != is_set && (is_ours || !is_set) {
                    bits.push((path.as_path(), wanted));
                } else if is_ours && !is_set {
                    self.marked.insert(path.clone(), false);
                }
            }
            match (!bits.is_empty()).then(|| git.set_skip_bits(index, &bits)) {
                Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists => is_done = false,
                Some(Err(error)) => {
                    let name = bits[0].0;
                    return Err(format!(
                        "git may commit the reverse of the held-back change to {name:?}: {error}"
                    ));
                }
                // A cleared bit is noted once the real index shows it.
                _ => self.marked.extend(
                    bits.iter().filter(|(_, bit)| bit.is_some()).map(|(path, _)| (path.to_path_buf(), true)),
                ),
            }
        }
        Ok(is_done)
    }
}

impl Held {
    pub fn due_at(&self) -> Instant {
        if self.is_in_copy { self.since + QUIET } else { self.since }
    }

    pub fn note_write(&mut self, call: CallId) {
        (self.is_being_written, self.is_due, self.call, self.since) =
            (true, true, Some(call), Instant::now());
    }

    /// If so, it gives the status of the jail's copy, where the index has that content.
    fn wants_mark(
        &mut self,
        disk: Disk<'_>,
        index: &Index,
        covered: Option<&Covered>,
        has_writers: bool,
    ) -> Option<Option<Stat>> {
        let path = Path::new(&self.change.path);
        let entry = index.entry(path)?;
        let copy = covered.filter(|_| self.is_in_copy).and_then(Covered::copy);
        let stat = copy.and_then(|copy| Stat::from_fs(&copy.metadata().ok()?).ok());
        let id_of = |node: &Node| index.id_of(node.identity()?.1);
        // With a filter or converted line ends, only the status tells that git has read this version.
        let is_as_noted = |stat: Stat| {
            (stat.ino, stat.size, stat.mtime) == (entry.stat.ino, entry.stat.size, entry.stat.mtime)
        };
        let is_staged = id_of(&self.change.wanted.node) == Some(entry.id) || stat.is_some_and(is_as_noted);
        if is_staged {
            self.staged = Some(entry.id.as_bytes().to_vec());
        }
        // Once the owner has changed the file, git must see that.
        let real = restore::read_node(disk, path)
            .ok()?
            .filter(|_| !covered.is_some_and(|one| one.record.is_placeholder));
        let is_as_left = real.as_ref().map(Node::identity) == self.change.left.as_ref().map(Node::identity);
        // The jail's git must see a further edit, or it would leave that out of its commit.
        let is_edited_again = has_writers && copy.is_some() && (!is_staged || self.is_being_written);
        (self.staged.as_deref() == Some(entry.id.as_bytes()) && is_as_left && !is_edited_again)
            .then_some(stat.filter(|_| is_staged))
    }
}
