//! Compares the dirty paths with the index. It reads no file's content.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;

use anyhow::{Context, ensure};
use habitat_guard::PLACEHOLDER_TIME;
use rustix::fs::{FileType, readlinkat};

use crate::derived::DerivedFolders;
use crate::events::{Dirty, Events, Touched};
use crate::git::{self, Part};
use crate::link::Link;
use crate::node::{Entry, Hash, Identity, Index, Node, Reason, Uncovered};
use crate::path::TreePath;
use crate::tree::{self, Status, TO_LIST, Tree};

const MAX_PATHS: usize = 2_000_000;
/// With one more name, a path in such a folder is still short enough for the kernel.
const MAX_FOLDER_BYTES: usize = 3800;

/// A path that differs from the index.
pub struct Found {
    pub path: TreePath,
    /// Absent if it is gone.
    pub entry: Option<Entry>,
    /// It is a file, and its node lacks the hash until it has been read.
    pub is_unread: bool,
}

/// What lasts from one scan to the next.
#[derive(Default)]
pub struct Scanner {
    scans: u32,
    /// Every folder that has been watched. It stays so under any name, or a call could move it out of sight.
    watched: HashSet<Identity>,
    max_file_bytes: u64,
}

impl Scanner {
    pub fn new(index: &Index, max_file_bytes: u64) -> Self {
        let folders = index.values().filter(|entry| entry.node.is_folder());
        let watched = folders.map(|entry| (entry.stamp.inode, entry.stamp.changed)).collect();
        Self { scans: 0, watched, max_file_bytes }
    }

    pub fn scan(
        &mut self,
        dirty: &Dirty,
        index: &Index,
        tree: &Tree,
        events: &mut Events,
        link: &Link,
    ) -> anyhow::Result<Vec<Found>> {
        self.scans += 1;
        let derived = DerivedFolders::new(tree);
        let (found, linked, compared) = Default::default();
        let mut scan = Scan {
            scanner: self,
            dirty,
            index,
            tree,
            events,
            link,
            derived,
            found,
            linked,
            compared,
            added: 0,
        };
        if dirty.everything {
            for root in [TreePath::workspace(), TreePath::repository()] {
                match tree.roots().any(|open| *open == root) {
                    true => scan.compare(&root, true)?,
                    false => scan.note_missing(&root),
                }
            }
        } else {
            scan.compare_dirty_paths()?;
        }
        Ok(scan.found)
    }
}

struct Scan<'a> {
    scanner: &'a mut Scanner,
    dirty: &'a Dirty,
    index: &'a Index,
    tree: &'a Tree,
    events: &'a mut Events,
    link: &'a Link,
    derived: DerivedFolders<'a>,
    found: Vec<Found>,
    /// The inodes of changed files that have other names.
    linked: HashSet<u64>,
    compared: usize,
    added: usize,
}

impl Scan<'_> {
    fn compare_dirty_paths(&mut self) -> anyhow::Result<()> {
        let (mut whole, mut done) = (HashSet::new(), HashSet::new());
        for (path, touched) in &self.dirty.paths {
            let (path, is_deep) = match path.parent().map(|parent| (self.index.get(&parent), parent)) {
                Some((Some(entry), parent)) if entry.node.is_uncovered_for(Reason::Derived) => {
                    (parent, false)
                }
                Some((entry, _)) if !entry.is_some_and(|entry| entry.node.is_folder()) => continue,
                _ => (path.clone(), *touched == Touched::Content),
            };
            if path.ancestors().any(|above| whole.contains(&above)) || !done.insert(path.clone()) {
                continue;
            }
            if self.compare_one(&path, is_deep)? {
                whole.insert(path);
            }
        }
        if !self.linked.is_empty() {
            let (index, linked) = (self.index, std::mem::take(&mut self.linked));
            for (path, entry) in index {
                if linked.contains(&entry.stamp.inode) && entry.seen.get() != self.scanner.scans {
                    self.compare(path, false)?;
                }
            }
        }
        Ok(())
    }

    fn compare(&mut self, path: &TreePath, is_deep: bool) -> anyhow::Result<()> {
        self.compare_one(path, is_deep).map(drop)
    }

    /// Says whether all below the path has been compared too.
    fn compare_one(&mut self, top: &TreePath, is_deep: bool) -> anyhow::Result<bool> {
        let mut folders = Vec::new();
        let status = self.tree.status(top).with_context(|| format!("cannot look at {top}"))?;
        let old = self.index.get(top).filter(|old| old.node.is_folder());
        let is_same_folder = old.zip(status).is_some_and(|(old, status)| old.stamp == status.stamp());
        if let Some(status) = status {
            if is_same_folder && !is_deep {
                self.note(top, Node::Folder { mode: status.mode }, status);
                return Ok(false);
            }
            self.visit(top, status, &mut folders)?;
        }
        while let Some((path, status)) = folders.pop() {
            self.visit_folder(&path, status, &mut folders)
                .with_context(|| format!("cannot look into {path}"))?;
        }
        self.note_missing(top);
        Ok(true)
    }

    fn visit(
        &mut self,
        path: &TreePath,
        status: Status,
        folders: &mut Vec<(TreePath, Status)>,
    ) -> anyhow::Result<()> {
        self.compared += 1;
        self.link.report(|| format!("{} files compared", self.compared));
        ensure!(
            self.index.len() + self.added <= MAX_PATHS,
            "the workspace has over {MAX_PATHS} files and folders"
        );
        match status.kind {
            FileType::Directory => folders.push((path.clone(), status)),
            FileType::RegularFile => self.visit_file(path, status),
            FileType::Symlink => {
                let folder =
                    path.parent().map(|parent| self.tree.folder(&parent, TO_LIST)).transpose()?.flatten();
                // It has just been replaced if this fails, and an event for that follows.
                if let Some(target) =
                    folder.and_then(|folder| readlinkat(folder, path.name(), Vec::new()).ok())
                {
                    self.note(path, Node::Link(target.into_bytes().into()), status);
                }
            }
            _ => self.note(path, Node::Special, status),
        }
        Ok(())
    }

    fn visit_file(&mut self, path: &TreePath, status: Status) {
        let (part, stamp) = (git::locate(path).map(|place| place.part()), status.stamp());
        let is_placeholder =
            stamp.size == 0 && u128::try_from(stamp.modified) == Ok(PLACEHOLDER_TIME.as_nanos());
        if part == Some(Part::Lock) || is_placeholder {
            return;
        }
        if part.is_none() && stamp.size > self.scanner.max_file_bytes {
            return self.note(path, uncovered(Reason::TooLarge, status), status);
        }
        let touched = self.dirty.paths.get(path);
        let old = self.index.get(path).filter(|old| !old.is_racy && touched != Some(&Touched::Content));
        // Git sets a pack's time whenever it finds an object there, and a pack is too large to read each time.
        let is_freshened = |old: &Entry| {
            part == Some(Part::Object)
                && touched.is_some()
                && !self.dirty.everything
                && !status.is_linked
                && (old.stamp.inode, old.stamp.size) == (stamp.inode, stamp.size)
        };
        match old.map(|old| (old, &old.node)) {
            Some((old, &Node::File { hash, size, .. })) if old.stamp == stamp || is_freshened(old) => {
                self.note(path, Node::File { mode: status.mode, hash, size }, status);
            }
            // A new watcher tries again, since the limits may have been raised.
            Some((old, node @ Node::Uncovered(_))) if old.stamp == stamp && self.scanner.scans > 1 => {
                self.note(path, node.clone(), status);
            }
            _ => {
                let node = Node::File { mode: status.mode, hash: Hash::default(), size: stamp.size };
                self.push(path, Some(entry(node, status)), true);
            }
        }
    }

    fn visit_folder(
        &mut self,
        path: &TreePath,
        status: Status,
        folders: &mut Vec<(TreePath, Status)>,
    ) -> anyhow::Result<()> {
        let folder = match self.open_folder(path) {
            Ok(Some(folder)) => folder,
            Ok(None) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied && path.parent().is_some() => {
                self.note(path, uncovered(Reason::UnreadableFolder, status), status);
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        self.events.watch(&folder, path);
        let is_watched = path.parent().is_none()
            || self.index.get(path).is_some_and(|old| old.node.is_folder())
            || self.scanner.watched.contains(&status.identity());
        if !is_watched && git::locate(path).is_none() && self.derived.includes(path) {
            self.note(path, uncovered(Reason::Derived, status), status);
            return Ok(());
        }
        self.scanner.watched.insert(status.identity());
        self.note(path, Node::Folder { mode: status.mode }, status);
        for name in tree::list(&folder)? {
            let child = path.join(name);
            if let Some(status) = self.tree.status_in(&folder, &child)? {
                self.visit(&child, status, folders)?;
            }
        }
        Ok(())
    }

    fn open_folder(&self, path: &TreePath) -> io::Result<Option<OwnedFd>> {
        if path.bytes().len() > MAX_FOLDER_BYTES {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let folder = self.tree.folder(path, TO_LIST)?;
        // Another account's folder may let the owner read its names, and no more.
        folder.as_ref().map(|folder| self.tree.status_in(folder, &path.join("."))).transpose()?;
        Ok(folder)
    }

    fn note(&mut self, path: &TreePath, node: Node, status: Status) {
        match self.index.get(path).filter(|old| old.node == node && old.stamp == status.stamp()) {
            Some(old) => old.seen.set(self.scanner.scans),
            None => self.push(path, Some(entry(node, status)), false),
        }
    }

    /// What the index has at or below `top`, and this scan has not seen, is gone.
    fn note_missing(&mut self, top: &TreePath) {
        let index = self.index;
        for (path, old) in index.get_key_value(top).into_iter().chain(top.descendants_in(index)) {
            if old.seen.get() != self.scanner.scans {
                self.push(path, None, false);
            }
        }
    }

    fn push(&mut self, path: &TreePath, entry: Option<Entry>, is_unread: bool) {
        let old = self.index.get(path);
        old.inspect(|old| old.seen.set(self.scanner.scans));
        self.added += usize::from(old.is_none());
        self.linked
            .extend(old.into_iter().chain(&entry).filter(|one| one.is_linked).map(|one| one.stamp.inode));
        self.found.push(Found { path: path.clone(), entry, is_unread });
    }
}

pub fn entry(node: Node, status: Status) -> Entry {
    Entry {
        node,
        stamp: status.stamp(),
        is_linked: status.is_linked,
        is_racy: false,
        seen: Default::default(),
    }
}

pub fn uncovered(reason: Reason, status: Status) -> Node {
    Node::Uncovered(Box::new(Uncovered { reason, identity: status.identity(), modified: status.modified }))
}
