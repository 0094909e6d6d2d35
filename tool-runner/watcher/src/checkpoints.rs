//! Takes checkpoints, and decides which calls the changes since the last one belong to.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::mem::take;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use habitat_api::Time;
use habitat_protocol::checkpoints::{CheckpointLimits, WatchedCall};
use rustix::fs::{AtFlags, unlinkat};

use crate::copying::{Copier, now};
use crate::events::{Events, Touched};
use crate::git;
use crate::link::Link;
use crate::node::{Change, Entry, Node};
use crate::path::TreePath;
use crate::retention;
use crate::scan::{Found, Scanner};
use crate::store::{Cause, CheckpointFolder, Step, StepData, Store, Unfinished};
use crate::tree::{Roots, TO_CHANGE, Tree};

const MAX_UNVERIFIED_CALLS: usize = 4096;
const NANOSECONDS_PER_MILLISECOND: i64 = 1_000_000;
/// File times come from a clock that may lag by this much.
const CLOCK_TICK_MS: i64 = 10;

pub struct Checkpoints {
    pub roots: Roots,
    pub store: Store,
    pub events: Events,
    folder: CheckpointFolder,
    lock: File,
    limits: CheckpointLimits,
    scanner: Scanner,
    /// The calls that are running, and those that have ended since the last checkpoint.
    unfinished: Unfinished,
    running: HashSet<i64>,
    held_back: HashSet<TreePath>,
    /// The calls since the whole tree was last compared, each with its end in nanoseconds.
    unverified: VecDeque<(WatchedCall, i64)>,
    /// The checkpoint after the ended calls has failed or was cut off, and much may have happened since.
    is_recovering: bool,
    bytes_when_thinned: u64,
}

impl Checkpoints {
    pub fn open(
        folder: CheckpointFolder,
        roots: Roots,
        events: Events,
        limits: CheckpointLimits,
        link: &Link,
    ) -> anyhow::Result<Self> {
        let lock = folder.lock(link)?;
        let (mut store, unfinished) = (Store::open(&folder.path, link)?, Unfinished::open(&folder.path)?);
        if retention::has_expired_steps(&store, limits) {
            retention::collect(&mut store, limits, &unfinished.calls, 0, link)?;
        }
        Ok(Self {
            scanner: Scanner::new(&store.index, u64::from(limits.max_file_mb) << 20),
            is_recovering: !unfinished.calls.is_empty(),
            bytes_when_thinned: store.bytes(),
            running: HashSet::new(),
            held_back: HashSet::new(),
            unverified: VecDeque::new(),
            roots,
            store,
            events,
            folder,
            lock,
            limits,
            unfinished,
        })
    }

    /// `None` if the workspace or the checkpoints' folder is no longer the one that this watcher began with.
    pub fn open_tree(&self) -> Option<Tree> {
        let is_same = std::fs::metadata(&self.folder.path).ok()?.ino() == self.lock.metadata().ok()?.ino();
        Tree::open(&self.roots).filter(|_| is_same)
    }

    pub fn running_calls(&self) -> &HashSet<i64> {
        &self.running
    }

    pub fn start_call(&mut self, call: WatchedCall) {
        self.running.insert(call.id);
        if !self.unfinished.calls.contains(&call) {
            self.unfinished.calls.push(call);
        }
        self.note_the_time();
    }

    pub fn end_call(&mut self, id: i64, held_back: &[PathBuf]) {
        self.running.remove(&id);
        self.note_the_time();
        let Some(call) = self.unfinished.calls.iter().rfind(|call| call.id == id) else { return };
        // Only a checkpoint in the middle of the call can have stored what it planted.
        if self
            .store
            .steps
            .iter()
            .rev()
            .take_while(|step| step.at >= call.began)
            .any(|step| step.calls().contains(call))
        {
            self.held_back.extend(held_back.iter().filter_map(|path| self.roots.locate(path)));
        }
        if self.unverified.len() == MAX_UNVERIFIED_CALLS {
            self.unverified.pop_front();
        }
        self.unverified.push_back((call.clone(), self.unfinished.until));
    }

    pub fn end_all_calls(&mut self) {
        take(&mut self.running).into_iter().for_each(|id| self.end_call(id, &[]));
    }

    /// Says whether there were any.
    pub fn read_events(&mut self) -> bool {
        let has_events = self.events.read();
        if has_events && !self.running.is_empty() {
            self.note_the_time();
        }
        has_events
    }

    /// Afterwards the workspace's present state can be restored.
    pub fn take(&mut self, tree: &Tree, link: &Link) -> anyhow::Result<()> {
        let found = self.scan(tree, link)?;
        self.save(found, tree, link)
    }

    /// The first half of a checkpoint, which finds the changed paths.
    pub fn scan(&mut self, tree: &Tree, link: &Link) -> anyhow::Result<Vec<Found>> {
        let dirty = self.events.take();
        let scanned = self.scanner.scan(&dirty, &self.store.index, tree, &mut self.events, link);
        let mut found = scanned.inspect_err(|_| self.events.dirty.everything = true)?;
        link.started_calls().into_iter().for_each(|call| self.start_call(call));
        if let Some(name) = self.unfinished.temporary_name.take() {
            for Found { path, .. } in found.extract_if(.., |one| one.path.name() == name.as_bytes()) {
                let folder =
                    path.parent().map(|parent| tree.folder(&parent, TO_CHANGE)).transpose()?.flatten();
                folder.map(|folder| unlinkat(folder, &name, AtFlags::empty())).transpose()?;
            }
            self.unfinished.write()?;
        }
        Ok(found)
    }

    /// The second half, which stores them as the work of the unfinished calls.
    pub fn save(&mut self, found: Vec<Found>, tree: &Tree, link: &Link) -> anyhow::Result<()> {
        let calls = self.unfinished.calls.clone();
        let has_ended_calls = calls.len() > self.running.len();
        let step = (!calls.is_empty()).then(|| self.store.new_step(Cause::Calls(calls)));
        self.store_found(found, step, tree, link)?;
        (self.is_recovering, self.held_back) = (false, HashSet::new());
        if has_ended_calls {
            self.unfinished.calls.retain(|call| self.running.contains(&call.id));
            self.unfinished.write()?;
        }
        Ok(())
    }

    /// Records what calls have changed so far, also where inotify has missed it: a write through a hard link in a
    /// folder that is not watched raises no event. Such a change belongs to the calls that ran at its time.
    pub fn bring_history_up_to_date(&mut self, tree: &Tree, link: &Link) -> anyhow::Result<()> {
        if self.unfinished.calls.is_empty() && self.unverified.is_empty() {
            return Ok(());
        }
        self.take(tree, link)?;
        if self.unverified.is_empty() {
            return Ok(());
        }
        self.events.dirty.everything = true;
        let mut by_calls = BTreeMap::<Vec<usize>, Vec<Found>>::new();
        for one in self.scan(tree, link)? {
            by_calls.entry(self.calls_at_the_time_of(&one)).or_default().push(one);
        }
        let others = by_calls.remove(&Vec::new()).unwrap_or_default();
        for (places, found) in by_calls {
            let at = Time(self.unverified[places[0]].1 / NANOSECONDS_PER_MILLISECOND);
            let still_running = self.unfinished.calls.iter().filter(|call| call.began <= at);
            let mut calls = Vec::from_iter(
                places.iter().map(|place| &self.unverified[*place].0).chain(still_running).cloned(),
            );
            calls.sort_by_key(|call| (call.began, call.id));
            let mut step = self.store.new_step(Cause::Calls(calls));
            step.at = at;
            self.store_found(found, Some(step), tree, link)?;
        }
        self.unverified.clear();
        self.events.may_have_missed_a_link = false;
        self.save(others, tree, link)
    }

    /// Whether the history may lack a write that the last calls have made through a hard link.
    pub fn needs_verifying(&self) -> bool {
        self.events.may_have_missed_a_link && !self.unverified.is_empty()
    }

    /// Call it before an undo writes under `temporary_name`.
    pub fn begin_restore(&mut self, temporary_name: &str) -> anyhow::Result<()> {
        self.unfinished.temporary_name = Some(temporary_name.to_owned());
        Ok(self.unfinished.write()?)
    }

    /// Takes a checkpoint in which the restored paths do not count as the work of any running call.
    pub fn end_restore(
        &mut self,
        is_restored: impl Fn(&TreePath) -> bool,
        tree: &Tree,
        link: &Link,
    ) -> anyhow::Result<()> {
        let (restored, others) = self.scan(tree, link)?.into_iter().partition(|one| is_restored(&one.path));
        self.store_found(restored, None, tree, link)?;
        self.save(others, tree, link)
    }

    pub fn thin_out(&mut self, link: &Link) -> anyhow::Result<()> {
        if self.store.bytes() != self.bytes_when_thinned {
            retention::collect(&mut self.store, self.limits, &self.unfinished.calls, 0, link)?;
            self.bytes_when_thinned = self.store.bytes();
        }
        Ok(())
    }

    fn note_the_time(&mut self) {
        self.unfinished.until = now();
        if let Err(error) = self.unfinished.write() {
            tracing::warn!("cannot note which calls are running: {error}");
        }
    }

    /// The places in `unverified` of the calls that ran when a file was last written in place.
    fn calls_at_the_time_of(&self, Found { path, entry, .. }: &Found) -> Vec<usize> {
        let old = self.store.index.get(path).filter(|old| old.node.hash().is_some());
        let Some((_, new)) = old.zip(entry.as_ref()).filter(|(old, new)| old.stamp.inode == new.stamp.inode)
        else {
            return Vec::new();
        };
        let ran_then = |place: &usize| {
            let (call, ended) = &self.unverified[*place];
            ((call.began.0 - CLOCK_TICK_MS) * NANOSECONDS_PER_MILLISECOND..=*ended)
                .contains(&new.stamp.changed)
        };
        // A file with the same stamp is only read again to be sure.
        if old.is_some_and(|old| old.stamp == new.stamp) {
            Vec::new()
        } else {
            (0..self.unverified.len()).filter(ran_then).collect()
        }
    }

    fn store_found(
        &mut self,
        found: Vec<Found>,
        step: Option<Step>,
        tree: &Tree,
        link: &Link,
    ) -> anyhow::Result<()> {
        if found.is_empty() {
            return Ok(());
        }
        let stored = self.try_to_store(found, step, tree, link);
        stored.inspect_err(|_| (self.events.dirty.everything, self.is_recovering) = (true, true))
    }

    fn try_to_store(
        &mut self,
        mut found: Vec<Found>,
        step: Option<Step>,
        tree: &Tree,
        link: &Link,
    ) -> anyhow::Result<()> {
        // While a call runs, any change may be its own. Once none does, a later change is the owner's.
        let until = (self.running.is_empty() && step.is_some()).then_some(self.unfinished.until);
        let is_late =
            |entry: &Entry| !entry.node.is_folder() && until.is_some_and(|until| entry.stamp.changed > until);
        let late = found.iter().filter(|one| one.entry.as_ref().is_some_and(is_late));
        let mut late: HashSet<_> = late.map(|one| one.path.clone()).collect();

        let calls = &self.unfinished.calls;
        let mut copier = Copier { store: &mut self.store, limits: self.limits, calls, tree, link };
        let rewritten = copier.copy_all(&mut found, step.is_some())?;
        if until.is_some() {
            self.events.read();
            let written = self.events.dirty.paths.iter().filter(|(_, touched)| **touched == Touched::Content);
            late.extend(written.map(|(path, _)| path.clone()).chain(rewritten));
        }

        let changes = if step.is_some() { self.changes_among(&found, &late) } else { Vec::new() };
        let step =
            step.filter(|_| !changes.is_empty()).map(|step| StepData { step, changes, undone: Vec::new() });
        Ok(self.store.commit(Vec::from_iter(found.into_iter().map(|one| (one.path, one.entry))), step)?)
    }

    fn changes_among(&self, found: &[Found], late: &HashSet<TreePath>) -> Vec<Change> {
        let index = &self.store.index;
        // What is in a new root, or in a folder that has only now come to be covered, was not put there by these calls.
        let has_no_past = |Found { path, entry, .. }: &&Found| match (index.get(path), entry) {
            (old, new) if path.parent().is_none() => {
                old.map(|old| old.stamp) != new.as_ref().map(|new| new.stamp)
            }
            (Some(old), Some(new)) => {
                old.stamp == new.stamp && old.node.uncovered().is_some() && new.node.is_folder()
            }
            _ => false,
        };
        let without_past = Vec::from_iter(found.iter().filter(has_no_past).map(|one| &one.path));
        let mut changes = Vec::new();
        for Found { path, entry, .. } in found {
            let [before, after]: [Option<&Node>; 2] =
                [index.get(path), entry.as_ref()].map(|one| Some(&one?.node));
            let is_mixed = late.contains(path);
            let is_the_owners = is_mixed && self.is_recovering && before.is_none();
            if before != after
                && !is_the_owners
                && !without_past.iter().any(|folder| path.is_at_or_below(folder))
            {
                let change = Change::new(path.clone(), before.cloned(), after.cloned());
                changes.push(Change { is_mixed, is_sweep: self.held_back.contains(path), ..change });
            }
        }
        git::refs::by_value(changes, &self.store)
    }
}
