//! What belongs to a repository's other worktrees. Someone else works there, so undo only brings back what is missing.

use std::collections::{HashMap, HashSet};

use super::{is_at_or_below, locate};
use crate::node::Changes;
use crate::path::TreePath;
use crate::store::Store;

const FILE_BYTES: u64 = 8192;
/// All else at the top of a git folder is the main worktree's own.
const SHARED: &[&str] = &[
    "branches",
    "config",
    "description",
    "hooks",
    "info",
    "lfs",
    "logs/refs",
    "objects",
    "packed-refs",
    "refs",
    "reftable",
    "remotes",
    "rr-cache",
    "shallow",
    "worktrees",
];

pub struct OtherWorktrees<'a> {
    store: &'a Store,
    changes: &'a Changes,
    by_git_folder: HashMap<TreePath, Others>,
}

#[derive(Default)]
struct Others {
    names: HashSet<Vec<u8>>,
    has_main: bool,
    /// The branches that they have checked out, such as `refs/heads/main`.
    branches: HashSet<Vec<u8>>,
}

impl<'a> OtherWorktrees<'a> {
    pub fn new(store: &'a Store, changes: &'a Changes) -> Self {
        Self { store, changes, by_git_folder: HashMap::new() }
    }

    /// Whether the path is one of their own files, one of their branches or its log.
    pub fn own(&mut self, path: &TreePath) -> bool {
        let Some(place) = locate(path).filter(|place| !place.inside.is_empty()) else { return false };
        if !self.by_git_folder.contains_key(&place.folder) {
            self.by_git_folder.insert(place.folder.clone(), self.find(&place.folder));
        }
        let Others { names, has_main, branches } = &self.by_git_folder[&place.folder];
        match place.in_worktree() {
            Some((name, _)) => names.contains(name),
            // This file has all refs at once.
            None if place.inside == b"reftable/tables.list" => *has_main || !names.is_empty(),
            None if !SHARED.iter().any(|name| is_at_or_below(place.inside, name)) => {
                *has_main && place.inside != b"logs"
            }
            None => branches.contains(place.inside.strip_prefix(b"logs/").unwrap_or(place.inside)),
        }
    }

    fn find(&self, git_folder: &TreePath) -> Others {
        let gitfile =
            self.read(&TreePath::workspace().join(".git")).filter(|_| *git_folder == TreePath::repository());
        let mut own_path = gitfile.iter().flat_map(|text| text.rsplit(|byte| *byte == b'/'));
        let own = own_path.next().filter(|_| own_path.next() == Some(b"worktrees"));

        let mut others = Others { has_main: own.is_some(), ..Others::default() };
        let is_bare = !self.store.index.contains_key(&git_folder.join("index"));
        let mut heads = Vec::from_iter((others.has_main && !is_bare).then(|| git_folder.join("HEAD")));
        let list = git_folder.join("worktrees");
        let known = list.descendants_in(&self.store.index).map(|(path, _)| path);
        for folder in known.filter(|path| path.parent().as_ref() == Some(&list) && Some(path.name()) != own) {
            if !self.was_added_in_the_workspace(folder) {
                others.names.insert(folder.name().to_vec());
                heads.push(folder.join("HEAD"));
            }
        }
        others
            .branches
            .extend(heads.iter().filter_map(|head| Some(self.read(head)?.strip_prefix(b"ref: ")?.to_vec())));
        others
    }

    /// Whether these changes have made both the worktree's record and its `.git` file.
    fn was_added_in_the_workspace(&self, record: &TreePath) -> bool {
        let ending = [b"/worktrees/", record.name()].concat();
        let mut added = self.changes.values().filter(|change| change.before.is_none());
        self.changes.get(record).is_some_and(|change| change.before.is_none())
            && added.any(|change| {
                change.path.name() == b".git"
                    && self.read(&change.path).is_some_and(|text| text.ends_with(&ending))
            })
    }

    /// A small file as it is now or, if it is gone, as it was before the changes.
    fn read(&self, path: &TreePath) -> Option<Vec<u8>> {
        let now = self.store.index.get(path).map(|entry| &entry.node);
        let node = now.or_else(|| self.changes.get(path)?.before.as_ref())?;
        self.store.contents.read(node, FILE_BYTES).map(|bytes| bytes.trim_ascii_end().to_vec())
    }
}
