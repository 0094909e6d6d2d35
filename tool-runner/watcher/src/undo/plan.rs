//! Decides what a restore does to each path, and which paths it leaves alone. It touches no file of the workspace.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::{fmt, io};

use crate::git::refs::{PACKED_REFS, Refs};
use crate::git::worktrees::OtherWorktrees;
use crate::git::{self, Part};
use crate::link::Link;
use crate::node::{Change, Changes, Identity, Node, Reason};
use crate::path::TreePath;
use crate::store::Store;

/// For a folder that no checkpoint has.
const NEW_FOLDER: Node = Node::Folder { mode: 0o755 };

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Undo,
    Forced,
    /// A path that is missing is no conflict, so that the owner can move one aside and try again.
    Redo,
}

#[derive(Clone)]
pub enum Action {
    Remove,
    Put(Node),
    /// For a file or folder without a copy, which is now at this other path.
    MoveFrom(TreePath),
    /// The other end of such a move.
    MovedAway,
}

pub enum Left {
    Conflict,
    /// What is there now has no copy, so replacing it could not be taken back.
    NoCopy(Reason),
    OtherWorktree,
    /// What was there has no copy.
    Lost(Reason),
    /// A folder without a copy, which undo never removes.
    Kept(Reason),
    Failed(String),
}

impl Left {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict | Self::NoCopy(_))
    }
}

impl fmt::Display for Left {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict => write!(f, "it has changed again since"),
            Self::NoCopy(reason) => {
                write!(f, "what is there now would be gone for good, since {}", reason.text())
            }
            Self::OtherWorktree => write!(f, "another worktree has it checked out"),
            Self::Lost(reason) => write!(f, "there is no copy of it, since {}", reason.text()),
            Self::Kept(reason) => write!(f, "it stays as it is, since {}", reason.text()),
            Self::Failed(problem) => f.write_str(problem),
        }
    }
}

#[derive(Default)]
pub struct Plan {
    pub actions: BTreeMap<TreePath, Action>,
    pub left: BTreeMap<TreePath, Left>,
    /// The refs that it moves, by their values.
    refs: Vec<Change>,
}

impl Plan {
    pub fn of(store: &Store, changes: &Changes, mode: Mode) -> Self {
        let (refs, others) = (Refs::new(store), OtherWorktrees::new(store, changes));
        let mut planner = Planner { store, changes, mode, refs, others, plan: Self::default() };
        let new_repositories = planner.plan_new_repositories();
        planner.plan_moves();
        // A ref comes before its log, which follows what happens to the ref.
        for change in changes.values().rev() {
            let is_planned = planner.plan.actions.contains_key(&change.path)
                || new_repositories.iter().any(|folder| change.path.is_at_or_below(folder));
            if !is_planned && !change.is_sweep {
                planner.plan_path(change);
            }
        }
        planner.plan_packed_refs();
        planner.empty_folders();
        planner.provide_parents();
        planner.plan
    }

    pub fn is_left(&self, path: &TreePath) -> bool {
        self.why_left(path).is_some()
    }

    /// A repository that is left alone as a whole is named once.
    pub fn why_left(&self, path: &TreePath) -> Option<&Left> {
        self.left.get(path).or_else(|| self.left.get(&git::locate(path)?.folder))
    }

    /// What the plan changes, for a later redo.
    pub fn changes(&self, store: &Store) -> Vec<Change> {
        let now = |path| store.index.get(path).map(|entry| entry.node.clone());
        let by_value: HashSet<_> = self.refs.iter().map(|change| &change.path).collect();
        let files =
            self.actions.iter().filter(|(path, _)| !by_value.contains(path)).filter_map(|(path, action)| {
                let after = match action {
                    Action::Remove | Action::MovedAway => None,
                    // The rewritten `packed-refs`.
                    Action::Put(Node::Ref(_)) => return None,
                    Action::Put(node) => Some(node.clone()),
                    Action::MoveFrom(source) => now(source),
                };
                Some(Change::new(path.clone(), now(path), after))
            });
        files.chain(self.refs.iter().filter(|change| !self.is_left(&change.path)).cloned()).collect()
    }

    /// Leaves each file alone whose copy is damaged: the copy that it would get, or the one that would remain of it.
    pub fn leave_out_damaged(&mut self, store: &Store, link: &Link) {
        let mut checked = HashMap::new();
        let on_progress = || link.report(|| "checking the copies".to_owned());
        for (path, action) in std::mem::take(&mut self.actions) {
            let wanted = if let Action::Put(node) = &action { node.hash() } else { None };
            let mut hashes =
                wanted.into_iter().chain(store.index.get(&path).and_then(|entry| entry.node.hash()));
            let mut is_sound = |hash: &_| {
                *checked
                    .entry(*hash)
                    .or_insert_with(|| store.contents.write_to(hash, &mut io::sink(), &on_progress).is_ok())
            };
            match hashes.all(&mut is_sound) {
                true => _ = self.actions.insert(path, action),
                false => {
                    _ = self
                        .left
                        .insert(path, Left::Failed("its copy in the checkpoints is damaged".to_owned()))
                }
            }
        }
    }
}

struct Planner<'a> {
    store: &'a Store,
    changes: &'a Changes,
    mode: Mode,
    refs: Refs<'a>,
    others: OtherWorktrees<'a>,
    plan: Plan,
}

impl Planner<'_> {
    fn plan_path(&mut self, change: &Change) {
        let (path, wanted, now) = (&change.path, change.before.as_ref(), self.now(change));
        let place = git::locate(path).filter(|place| !place.inside.is_empty());
        let part = place.as_ref().map(|place| place.part());
        let is_ref_left = |place: &git::GitPath<'_>| {
            place
                .inside
                .strip_prefix(b"logs/")
                .is_some_and(|name| self.plan.left.contains_key(&place.folder.join(name)))
        };
        if self.is_same(path, now.as_ref(), wanted)
            || wanted == Some(&Node::Special) && now.is_none()
            || part == Some(Part::Object) && wanted.is_none()
            || place.as_ref().is_some_and(is_ref_left)
        {
            return;
        }
        if now.is_some() && self.others.own(path) {
            return self.leave_if(
                part == Some(Part::Ref) || path.name() == b"tables.list",
                path,
                Left::OtherWorktree,
            );
        }
        // Git changes these all the time, and nothing of the owner's is in them.
        let is_quiet = matches!(part, Some(Part::Scratch | Part::Log | Part::Object))
            && !path.bytes().ends_with(b"/refs/stash")
            || place.is_some() && change.nodes().all(Node::is_folder);
        match (wanted.and_then(Node::uncovered), now.as_ref().and_then(Node::uncovered)) {
            (Some(lost), _) => self.leave_if(true, path, Left::Lost(lost.reason)),
            (_, Some(there)) if there.reason.is_folder() && wanted.is_none() => {
                self.leave_if(true, path, Left::Kept(there.reason))
            }
            (_, Some(there)) if there.reason.is_folder() => {
                self.leave_if(
                    true,
                    path,
                    Left::Failed(format!("a folder is in its place, and {}", there.reason.text())),
                );
            }
            _ if self.mode != Mode::Forced && self.is_conflict(change, now.as_ref()) => {
                self.leave_if(!is_quiet, path, Left::Conflict)
            }
            (_, Some(there)) if self.mode != Mode::Forced => {
                self.leave_if(true, path, Left::NoCopy(there.reason))
            }
            _ => {
                if change.is_ref() {
                    self.plan.refs.push(Change::new(path.clone(), now, wanted.cloned()));
                }
                let wanted = wanted.filter(|node| **node != Node::Special);
                self.plan.actions.insert(path.clone(), wanted.cloned().map_or(Action::Remove, Action::Put));
            }
        }
    }

    /// A repository that the changes have made goes as a whole, objects included, or stays as a whole. Returns their git folders.
    fn plan_new_repositories(&mut self) -> Vec<TreePath> {
        let is_new = |folder: &TreePath| {
            self.changes.get(folder).is_some_and(|change| {
                change.before.is_none() && change.after.as_ref().is_some_and(Node::is_folder)
            })
        };
        let folders: BTreeSet<_> =
            self.changes.keys().filter_map(|path| Some(git::locate(path)?.folder)).collect();
        let folders = Vec::from_iter(folders.into_iter().filter(is_new));
        for folder in &folders {
            if self.mode != Mode::Forced && self.has_later_work(folder) {
                self.plan.left.insert(folder.clone(), Left::Conflict);
            } else if !folder
                .ancestors()
                .any(|above| folders.contains(&above) && self.plan.left.contains_key(&above))
            {
                let index = &self.store.index;
                let all = index.get_key_value(folder).into_iter().chain(folder.descendants_in(index));
                self.plan.actions.extend(all.map(|(path, _)| (path.clone(), Action::Remove)));
            }
        }
        folders
    }

    fn has_later_work(&mut self, git_folder: &TreePath) -> bool {
        let (changes, index) = (self.changes, &self.store.index);
        let counts = |path: &TreePath| {
            git::locate(path).is_some_and(|place| !matches!(place.part(), Part::Scratch | Part::PackedRefs))
        };
        let files = git_folder
            .descendants_in(index)
            .filter(|(_, entry)| !entry.node.is_folder())
            .map(|(path, _)| path.clone());
        let present = Vec::from_iter(files.chain(self.refs.packed_in(git_folder).keys().cloned()));
        present.iter().filter(|path| counts(path)).any(|path| {
            changes.get(path).is_none_or(|change| {
                let now = self.now(change);
                self.is_conflict(change, now.as_ref())
            })
        })
    }

    /// What has no copy can still be moved back, if it was only renamed.
    fn plan_moves(&mut self) {
        let now = |path: &TreePath| self.store.index.get(path).map(|entry| &entry.node);
        let is_displaced =
            |change: &&Change| !self.is_same(&change.path, now(&change.path), change.before.as_ref());
        let displaced = Vec::from_iter(self.changes.values().filter(is_displaced));
        let mut sources: HashMap<Identity, _> = (displaced.iter())
            .filter_map(|change| Some((now(&change.path)?.uncovered()?.identity, *change)))
            .filter(|(_, change)| change.before.is_none())
            .collect();
        for Change { path, before, .. } in displaced.iter().filter(|change| now(&change.path).is_none()) {
            if let Some(source) = before.as_ref().and_then(|node| sources.remove(&node.uncovered()?.identity))
            {
                self.plan.actions.insert(path.clone(), Action::MoveFrom(source.path.clone()));
                self.plan.actions.insert(source.path.clone(), Action::MovedAway);
            }
        }
    }

    /// A ref that is to go must leave `packed-refs` too.
    fn plan_packed_refs(&mut self) {
        let mut removed = BTreeMap::<_, BTreeSet<_>>::new();
        for Change { path, .. } in self.plan.refs.iter().filter(|change| change.after.is_none()) {
            let Some(folder) = git::locate(path).map(|place| place.folder) else { continue };
            if self.refs.packed_in(&folder).contains_key(path) {
                removed.entry(folder).or_default().insert(path.clone());
            }
            if self.store.index.get(path).is_none_or(|entry| entry.node.hash().is_none()) {
                self.plan.actions.remove(path);
            }
        }
        for (folder, removed) in removed {
            if let Some(bytes) = self.refs.packed_without(&folder, &removed) {
                self.plan
                    .actions
                    .entry(folder.join(PACKED_REFS))
                    .or_insert(Action::Put(Node::Ref(bytes.into())));
            }
        }
    }

    /// A folder can go only if all in it goes.
    fn empty_folders(&mut self) {
        let index = &self.store.index;
        let goes = |(path, action): &(&TreePath, &Action)| {
            index.get(path).is_some_and(|entry| entry.node.is_folder())
                && !matches!(action, Action::Put(Node::Folder { .. }))
        };
        for folder in
            Vec::from_iter(self.plan.actions.iter().rev().filter(goes).map(|(path, _)| path.clone()))
        {
            let stays =
                |path| !matches!(self.plan.actions.get(path), Some(Action::Remove | Action::MovedAway));
            let mut staying = folder.descendants_in(index).filter(|(path, _)| stays(*path)).peekable();
            if staying.peek().is_none() {
                continue;
            }
            if let Some(Action::Remove) = self.plan.actions.get(&folder) {
                self.plan.actions.remove(&folder);
                continue;
            }
            let staying = Vec::from_iter(staying);
            let is_spare = |node: &Node| {
                node.uncovered().is_none() && self.mode == Mode::Forced
                    || node.is_folder() && git::locate(&folder).is_some()
            };
            if staying.iter().all(|(_, entry)| is_spare(&entry.node)) {
                self.plan.actions.extend(staying.into_iter().map(|(path, _)| (path.clone(), Action::Remove)));
            } else {
                self.cancel(&folder, Left::Conflict);
            }
        }
    }

    /// Each restored path needs folders above it. A file or link in their place is never followed.
    fn provide_parents(&mut self) {
        let is_restored =
            |(_, action): &(&TreePath, &Action)| matches!(action, Action::Put(_) | Action::MoveFrom(_));
        for path in Vec::from_iter(self.plan.actions.iter().filter(is_restored).map(|(path, _)| path.clone()))
        {
            let is_folder = |above: &TreePath| self.node_afterwards(above).is_some_and(Node::is_folder);
            let missing = Vec::from_iter(path.ancestors().skip_while(is_folder));
            let can_be_made = |above: &TreePath| match self.node_afterwards(above) {
                // Git makes and removes the folders of its refs, logs and objects by itself.
                None if git::locate(above).is_some_and(|place| !place.inside.is_empty()) => true,
                None => self.mode != Mode::Undo,
                Some(node) => self.mode == Mode::Forced && node.uncovered().is_none(),
            };
            if missing.iter().all(can_be_made) {
                self.plan.actions.extend(missing.into_iter().map(|above| (above, Action::Put(NEW_FOLDER))));
            } else {
                self.cancel(&path, Left::Conflict);
            }
        }
    }

    fn cancel(&mut self, path: &TreePath, reason: Left) {
        if let Some(Action::MoveFrom(source)) = self.plan.actions.remove(path) {
            self.plan.actions.remove(&source);
        }
        self.plan.left.insert(path.clone(), reason);
    }

    fn leave_if(&mut self, is_named: bool, path: &TreePath, reason: Left) {
        if is_named {
            self.plan.left.insert(path.clone(), reason);
        }
    }

    fn now(&mut self, change: &Change) -> Option<Node> {
        match change.is_ref() {
            true => self.refs.value(&change.path),
            false => self.store.index.get(&change.path).map(|entry| entry.node.clone()),
        }
    }

    fn node_afterwards(&self, path: &TreePath) -> Option<&Node> {
        match self.plan.actions.get(path) {
            Some(Action::Put(node)) => Some(node),
            Some(Action::Remove | Action::MovedAway) => None,
            Some(Action::MoveFrom(source)) => self.store.index.get(source).map(|entry| &entry.node),
            None => self.store.index.get(path).map(|entry| &entry.node),
        }
    }

    fn is_conflict(&self, change: &Change, now: Option<&Node>) -> bool {
        let is_moved_aside = self.mode == Mode::Redo && now.is_none();
        !is_moved_aside && (change.is_mixed || !self.is_same(&change.path, now, change.after.as_ref()))
    }

    /// What is inside a folder without a copy does not count.
    fn is_same(&self, path: &TreePath, one: Option<&Node>, other: Option<&Node>) -> bool {
        match one.and_then(Node::uncovered).zip(other.and_then(Node::uncovered)) {
            Some((one, other)) if one.reason.is_folder() => one.identity == other.identity,
            _ => git::is_same(path, one, other, self.store),
        }
    }
}
