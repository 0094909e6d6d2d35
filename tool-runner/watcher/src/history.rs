//! Chooses among the recorded steps, and sums up their changes.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::rc::Rc;

use habitat_api::Time;
use habitat_protocol::checkpoints::{CallSource, Selection, WatchedCall};

use crate::git::worktrees::OtherWorktrees;
use crate::git::{self, Part};
use crate::link::Link;
use crate::node::{Change, Changes, Node, Reason};
use crate::path::TreePath;
use crate::store::{Cause, Step, Store};

/// Adds up changes, in the order in which they were made.
#[derive(Default)]
pub struct Net(Changes);

impl Net {
    pub fn extend(&mut self, changes: impl IntoIterator<Item = Change>, store: &Store) {
        for change in changes {
            match self.0.entry(change.path.clone()) {
                Entry::Vacant(place) => _ = place.insert(change),
                Entry::Occupied(mut place) => {
                    let net = place.get_mut();
                    let continues =
                        git::is_same(&change.path, net.after.as_ref(), change.before.as_ref(), store);
                    net.is_mixed |= change.is_mixed || !continues;
                    net.after = change.after;
                }
            }
        }
    }

    /// Also gives the paths that have ended as they began.
    pub fn into_changes(mut self, store: &Store) -> (Changes, Vec<TreePath>) {
        let is_same = |path: &TreePath, net: &mut Change| {
            git::is_same(path, net.before.as_ref(), net.after.as_ref(), store)
        };
        let reverted = self.0.extract_if(.., is_same).map(|(path, _)| path).collect();
        (self.0, reverted)
    }
}

#[derive(Default)]
pub struct Chosen {
    /// Set if one call or agent session was chosen.
    pub call: Option<i64>,
    /// All that were running in the steps.
    pub calls: Vec<WatchedCall>,
    pub steps: Vec<u64>,
    pub to: Option<Time>,
    pub changes: Changes,
    /// The paths that the steps have changed and changed back.
    pub reverted: Vec<TreePath>,
    /// The paths among `changes` that an undo has already taken back.
    pub undone: HashSet<TreePath>,
}

pub struct History<'a> {
    pub store: &'a Store,
    running: &'a HashSet<i64>,
    link: &'a Link,
    /// For each step, the undos that name it.
    undos: HashMap<u64, Vec<&'a Step>>,
    /// For each undo, its last redo.
    redos: HashMap<u64, &'a Step>,
    undone_paths: RefCell<HashMap<u64, Rc<HashSet<TreePath>>>>,
}

impl<'a> History<'a> {
    pub fn of(store: &'a Store, running: &'a HashSet<i64>, link: &'a Link) -> Self {
        let (mut undos, mut redos) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for step in &store.steps {
            match &step.cause {
                Cause::Calls(_) => {}
                Cause::Undo { steps, .. } => {
                    steps.iter().for_each(|number| undos.entry(*number).or_default().push(step))
                }
                Cause::Redo { undo, .. } => _ = redos.insert(*undo, step),
            }
        }
        Self { store, running, link, undos, redos, undone_paths: RefCell::default() }
    }

    /// Chosen calls are shown with all their changes, and the default with those that undo would take back.
    pub fn to_show(&self, selection: &Selection) -> io::Result<Chosen> {
        if !selection.names_calls() {
            return self.to_undo(selection, false);
        }
        let steps = self.steps_of(|call| selection.includes(call));
        Ok(Chosen { call: selection.call, ..self.sum(&steps, &selection.paths, true)? })
    }

    pub fn to_undo(&self, selection: &Selection, is_forced: bool) -> io::Result<Chosen> {
        if selection.names_calls() {
            let steps = self.steps_of(|call| selection.includes(call));
            return Ok(Chosen { call: selection.call, ..self.sum(&steps, &selection.paths, false)? });
        }
        let mut tried = HashSet::new();
        for step in self.store.steps.iter().rev().filter(|step| !self.is_passed(step, is_forced)) {
            let Some(leader) = self.leader_of(step).filter(|leader| !tried.contains(&leader.id)) else {
                continue;
            };
            // A session may have changed something long ago, and only have refreshed git's index since.
            if self.matters(&self.sum(&[step], &selection.paths, false)?.changes) {
                tried.insert(leader.id);
                let chosen = self.sum(&self.steps_of(|call| call == leader), &selection.paths, false)?;
                if self.matters(&chosen.changes) {
                    return Ok(Chosen { call: Some(leader.id), ..chosen });
                }
            }
        }
        Ok(Chosen::default())
    }

    /// The changes of the last undo that has not been taken back.
    pub fn to_redo(&self) -> io::Result<Chosen> {
        let is_open = |step: &&Step| {
            let is_unfinished = |redo: &&Step| matches!(redo.cause, Cause::Redo { has_conflicts: true, .. });
            matches!(step.cause, Cause::Undo { .. }) && self.redos.get(&step.number).is_none_or(is_unfinished)
        };
        self.store
            .steps
            .iter()
            .rfind(is_open)
            .map_or_else(|| Ok(Chosen::default()), |undo| self.sum(&[undo], &[], true))
    }

    /// Each call that is the leader of a step, with those steps. The oldest is first.
    pub fn by_call(&self, selection: &Selection) -> Vec<(&'a WatchedCall, Vec<&'a Step>)> {
        let mut by_call = BTreeMap::<_, (_, Vec<_>)>::new();
        for step in &self.store.steps {
            // A session has a row of its own, beside those of its tool calls.
            let sessions =
                step.calls().iter().rev().skip(1).filter(|call| call.source == CallSource::Session);
            for call in sessions.chain(step.calls().last()).filter(|call| selection.includes(call)) {
                by_call.entry((call.began, call.id)).or_insert((call, Vec::new())).1.push(step);
            }
        }
        by_call.into_values().collect()
    }

    /// Adds up the steps' changes at or below `paths`.
    pub fn sum(&self, steps: &[&Step], paths: &[String], with_undone: bool) -> io::Result<Chosen> {
        let (mut net, mut undone, mut calls) = (Net::default(), HashSet::new(), BTreeMap::new());
        for step in steps {
            self.link.report(|| "reading the checkpoints".to_owned());
            let undone_sets = self.undone_in(step)?;
            let mut changes = self.store.changes_of(step)?;
            changes.retain(|change| {
                let is_undone = undone_sets.iter().any(|set| set.contains(&change.path));
                let is_kept = is_among(change, paths) && (with_undone || !is_undone);
                match is_kept && is_undone {
                    true => undone.insert(change.path.clone()),
                    false => undone.remove(&change.path),
                };
                is_kept
            });
            net.extend(changes, self.store);
            calls.extend(step.calls().iter().map(|call| ((call.began, call.id), call)));
        }
        let (changes, reverted) = net.into_changes(self.store);
        Ok(Chosen {
            call: None,
            calls: calls.into_values().cloned().collect(),
            steps: steps.iter().map(|step| step.number).collect(),
            to: steps.last().map(|step| step.at),
            changes,
            reverted,
            undone,
        })
    }

    pub fn matters(&self, changes: &Changes) -> bool {
        let mut others = OtherWorktrees::new(self.store, changes);
        changes.values().any(|change| !is_minor(change, &mut others))
    }

    fn steps_of(&self, is_chosen: impl Fn(&WatchedCall) -> bool) -> Vec<&'a Step> {
        self.store.steps.iter().filter(|step| step.calls().iter().any(&is_chosen)).collect()
    }

    /// The call that a step's changes are put down to: the newest, or the agent session that it belongs to. A command that
    /// still runs, such as a server, is passed over, since the changes beside it are mostly the owner's.
    fn leader_of(&self, step: &'a Step) -> Option<&'a WatchedCall> {
        let session = step.calls().iter().rfind(|call| call.source == CallSource::Session);
        let ended = step
            .calls()
            .iter()
            .rfind(|call| call.source == CallSource::Session || !self.running.contains(&call.id));
        ended.filter(|call| call.source != CallSource::Tool).or(session).or(ended)
    }

    /// Whether a repeated undo goes past this step. A forced one first takes up the conflicts that the last has left.
    fn is_passed(&self, step: &Step, is_forced: bool) -> bool {
        let is_last = |undo: &Step| self.store.steps.last().is_some_and(|last| last.number == undo.number);
        self.undos.get(&step.number).into_iter().flatten().any(|undo| {
            let Cause::Undo { is_whole, has_conflicts, .. } = undo.cause else { return false };
            is_whole
                && !self.redos.contains_key(&undo.number)
                && !(is_forced && has_conflicts && is_last(undo))
        })
    }

    fn undone_in(&self, step: &Step) -> io::Result<Vec<Rc<HashSet<TreePath>>>> {
        let mut sets = Vec::new();
        for undo in self.undos.get(&step.number).into_iter().flatten() {
            let last = self.redos.get(&undo.number).unwrap_or(undo);
            let known = self.undone_paths.borrow().get(&last.number).cloned();
            let set = match known {
                Some(set) => set,
                None => Rc::new(self.store.undone_by(last)?.into_iter().collect()),
            };
            self.undone_paths.borrow_mut().insert(last.number, set.clone());
            sets.push(set);
        }
        Ok(sets)
    }
}

/// A change by which nobody would say that a call has changed something.
pub fn is_minor(change: &Change, others: &mut OtherWorktrees<'_>) -> bool {
    let Change { before, after, .. } = change;
    let is_lost = before.is_some() && after.is_none();
    if change.is_sweep || change.nodes().all(|node| *node == Node::Special) {
        return true;
    }
    let Some(place) = git::locate(&change.path).filter(|place| !place.inside.is_empty()) else {
        return !is_lost && change.nodes().all(|node| node.is_uncovered_for(Reason::Derived));
    };
    let size = |node: &Option<Node>| if let Some(Node::File { size, .. }) = node { *size } else { 0 };
    match place.part() {
        _ if change.nodes().all(Node::is_folder) => true,
        Part::Scratch | Part::Lock => true,
        Part::Object => before.is_none(),
        _ if !is_lost && others.own(&change.path) => true,
        Part::Log => size(after) >= size(before),
        Part::Ref | Part::PackedRefs | Part::Index | Part::Other => false,
    }
}

/// A folder that was deleted is needed for what was in it.
fn is_among(change: &Change, paths: &[String]) -> bool {
    if paths.is_empty() {
        return true;
    }
    let shown = change.path.to_string();
    let contains = |folder: &str, path: &str| {
        folder == "."
            || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let is_lost_folder = change.before.as_ref().is_some_and(Node::is_folder)
        && !change.after.as_ref().is_some_and(Node::is_folder);
    paths.iter().any(|path| contains(path, &shown) || is_lost_folder && contains(&shown, path))
}
