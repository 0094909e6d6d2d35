//! A workspace's checkpoints on disk: the index, the steps of its history, and the files' contents.

mod contents;
mod folder;
mod journal;
mod unfinished;

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use habitat_api::Time;
use habitat_protocol::checkpoints::WatchedCall;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::contents::Contents;
use self::contents::Location;
pub use self::folder::CheckpointFolder;
use self::journal::{Journal, Kind, decode};
pub use self::unfinished::Unfinished;
use crate::link::Link;
use crate::node::{Change, Entry, Hash, Index};
use crate::path::TreePath;

const JOURNAL: &str = "journal";
const NEXT_JOURNAL: &str = "journal.next";

/// What happened between two checkpoints. What the owner changes between calls goes into the index, and is no step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub number: u64,
    pub at: Time,
    pub cause: Cause,
    /// Where the journal has its changes and its undone paths.
    #[serde(skip)]
    spans: Vec<Range<u64>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Cause {
    /// These were running, the oldest first.
    Calls(Vec<WatchedCall>),
    /// It is stored with its changes before it makes them, and again with `steps` and the undone paths afterwards.
    Undo {
        steps: Vec<u64>,
        /// It was not limited to some paths.
        is_whole: bool,
        has_conflicts: bool,
    },
    /// Its undone paths are those of the undo that it could not take back.
    Redo { undo: u64, has_conflicts: bool },
}

impl Step {
    pub fn calls(&self) -> &[WatchedCall] {
        if let Cause::Calls(calls) = &self.cause { calls } else { &[] }
    }

    pub fn with_cause(&self, cause: Cause) -> Self {
        Self { cause, spans: Vec::new(), ..*self }
    }
}

/// A step with what it holds.
pub struct StepData {
    pub step: Step,
    pub changes: Vec<Change>,
    pub undone: Vec<TreePath>,
}

pub struct Store {
    pub index: Index,
    /// The oldest first.
    pub steps: Vec<Step>,
    pub contents: Contents,
    /// The size after room was last made, and the calls whose history was spared then.
    pub last_collection: Option<(u64, Vec<WatchedCall>)>,
    journal: Journal,
    folder: PathBuf,
    next_number: u64,
    is_synced: bool,
}

impl Store {
    /// Drops what a crash has left unfinished, and checks the contents that may not have reached the disk.
    pub fn open(folder: &Path, link: &Link) -> io::Result<Self> {
        let mut store = Self {
            index: Index::new(),
            steps: Vec::new(),
            contents: Contents::new(folder),
            last_collection: None,
            journal: Journal::open(&folder.join(JOURNAL))?,
            folder: folder.to_owned(),
            next_number: 0,
            is_synced: true,
        };
        let unsynced = store.replay(link)?;
        store.contents.find_segments(&unsynced)?;
        let mut has_lost_some = false;
        for hash in unsynced {
            link.report(|| "checking the last checkpoints".to_owned());
            has_lost_some |= store.contents.forget_if_damaged(&hash);
        }
        for entry in store.index.values_mut().filter(|_| has_lost_some) {
            entry.is_racy |= entry.node.hash().is_some_and(|hash| !store.contents.has(hash));
        }
        Ok(store)
    }

    /// Returns the contents that were added after the last sync.
    fn replay(&mut self, link: &Link) -> io::Result<Vec<Hash>> {
        let (mut unsynced, mut pending, mut start) = (Vec::new(), Vec::new(), Journal::START);
        let mut next = start;
        while let Some((kind, bytes)) = self.journal.read(&mut next)? {
            link.report(|| format!("{} files known", self.index.len()));
            match kind {
                Kind::Contents | Kind::Entries => pending.push((kind, bytes)),
                Kind::Changes | Kind::Undone => {}
                Kind::Synced => {
                    unsynced.clear();
                    (self.is_synced, start) = (true, next);
                }
                Kind::Commit => {
                    for (kind, bytes) in pending.drain(..) {
                        if kind == Kind::Entries {
                            self.apply(decode::<Vec<_>>(&bytes)?);
                            continue;
                        }
                        for (hash, location) in decode::<Vec<(Hash, Location)>>(&bytes)? {
                            self.contents.insert(hash, location);
                            unsynced.push(hash);
                        }
                    }
                    decode::<Option<Step>>(&bytes)?
                        .into_iter()
                        .for_each(|step| self.add_step(step, start..next));
                    (self.is_synced, start) = (false, next);
                }
            }
        }
        self.journal.cut_at(start).map(|()| unsynced)
    }

    /// A step after all others.
    pub fn new_step(&self, cause: Cause) -> Step {
        let at = self.steps.last().map_or(Time::now(), |last| last.at.max(Time::now()));
        Step { number: self.next_number, at, cause, spans: Vec::new() }
    }

    /// Stores the new contents, these entries and the step, all or none.
    pub fn commit<I>(&mut self, entries: I, step: Option<StepData>) -> io::Result<()>
    where
        I: AsRef<[(TreePath, Option<Entry>)]> + IntoIterator<Item = (TreePath, Option<Entry>)>,
    {
        let span = self.journal.transaction(|journal| {
            journal.append_all(Kind::Contents, self.contents.uncommitted())?;
            journal.append_all(Kind::Entries, entries.as_ref())?;
            append_step(journal, step.as_ref())
        })?;
        self.contents.mark_committed();
        self.apply(entries);
        step.into_iter().for_each(|data| self.add_step(data.step, span.clone()));
        self.is_synced = false;
        Ok(())
    }

    pub fn changes_of(&self, step: &Step) -> io::Result<Vec<Change>> {
        self.read(step, Kind::Changes)
    }

    pub fn undone_by(&self, step: &Step) -> io::Result<Vec<TreePath>> {
        self.read(step, Kind::Undone)
    }

    pub fn bytes(&self) -> u64 {
        self.contents.bytes() + self.journal.length()
    }

    pub fn sync(&mut self, link: &Link) -> io::Result<()> {
        if !self.is_synced {
            self.contents.sync(link)?;
            self.journal.transaction(|journal| journal.append(Kind::Synced, &()))?;
            self.journal.sync()?;
            std::fs::File::open(&self.folder)?.sync_all()?;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Replaces the history with the `count` steps that `step` gives, and removes all contents but those in `live`.
    pub fn rewrite(
        &mut self,
        count: usize,
        step: impl Fn(&Self, usize) -> io::Result<StepData>,
        live: &HashSet<Hash>,
        link: &Link,
    ) -> io::Result<()> {
        self.contents.repack(live, link)?;
        self.contents.sync(link)?;
        let (path, mut steps) = (self.folder.join(NEXT_JOURNAL), Vec::new());
        let mut next = Journal::create(&path)?;
        let written = (|| {
            next.transaction(|journal| {
                journal.append_all(
                    Kind::Contents,
                    self.contents.locations().filter(|(hash, _)| live.contains(*hash)),
                )?;
                journal
                    .append_all(Kind::Entries, self.index.iter().map(|(path, entry)| (path, Some(entry))))?;
                append_step(journal, None)
            })?;
            for number in 0..count {
                link.report(|| "thinning out old checkpoints".to_owned());
                let data = step(self, number)?;
                let span = next.transaction(|journal| append_step(journal, Some(&data)))?;
                steps.push(Step { spans: vec![span], ..data.step });
            }
            next.transaction(|journal| journal.append(Kind::Synced, &()))?;
            next.sync()?;
            std::fs::rename(&path, self.folder.join(JOURNAL))
        })();
        written.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        (self.journal, self.steps, self.is_synced) = (next, steps, true);
        std::fs::File::open(&self.folder)?.sync_all()?;
        self.contents.keep_only(live)
    }

    fn read<T: DeserializeOwned>(&self, step: &Step, wanted: Kind) -> io::Result<Vec<T>> {
        let mut items = Vec::new();
        for Range { start, end } in &step.spans {
            let mut next = *start;
            while next < *end {
                let (kind, bytes) = self.journal.read(&mut next)?.ok_or_else(journal::damaged)?;
                if kind == wanted {
                    items.extend(decode::<Vec<T>>(&bytes)?);
                }
            }
        }
        Ok(items)
    }

    fn apply(&mut self, entries: impl IntoIterator<Item = (TreePath, Option<Entry>)>) {
        for (path, entry) in entries {
            match entry {
                Some(entry) => self.index.insert(path, entry),
                None => self.index.remove(&path),
            };
        }
    }

    fn add_step(&mut self, step: Step, span: Range<u64>) {
        self.next_number = self.next_number.max(step.number + 1);
        match self.steps.last_mut().filter(|last| last.number == step.number) {
            Some(begun) => {
                begun.cause = step.cause;
                begun.spans.push(span);
            }
            None => {
                let place = self.steps.partition_point(|other| other.at <= step.at);
                self.steps.insert(place, Step { spans: vec![span], ..step });
            }
        }
    }
}

fn append_step(journal: &mut Journal, data: Option<&StepData>) -> io::Result<()> {
    if let Some(data) = data {
        journal.append_all(Kind::Changes, &data.changes)?;
        journal.append_all(Kind::Undone, &data.undone)?;
    }
    journal.append(Kind::Commit, &data.map(|data| &data.step))
}
