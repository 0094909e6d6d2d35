//! All that the guard knows of its workspace. `covering` keeps the copies up to date, `judging` decides what may reach
//! the real files, and `requests` answers jails and the warden.

mod covering;
mod judging;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_api::Digest;
use habitat_protocol::call::WorkspaceIdentity;
use serde::{Deserialize, Serialize};

use crate::calls::{CallId, Calls};
use crate::copy::{Covered, Record};
use crate::disk::Disk;
use crate::encoding::{by_path, decode, encode};
use crate::folder::StateFolder;
use crate::git::index::Indexes;
use crate::held::Holds;
use crate::later::scan::Entries;
use crate::node::Node;
use crate::secrets::view::OpenContent;
use crate::tracker::Tracker;

/// The guard's own writes bring events, so one pass is not always enough.
const MAX_PASSES: usize = 4;

/// What is stored, beside the record of each covered file.
#[derive(Default, Serialize, Deserialize)]
struct State {
    identity: WorkspaceIdentity,
    /// The baseline: the files that run later, each as the owner had it or as it has passed.
    #[serde(with = "by_path")]
    before: Entries,
    holds: Holds,
    open: OpenContent,
}

/// What is left to do.
#[derive(Default)]
struct Stale {
    scan: bool,
    copies: bool,
    marks: bool,
    /// The baseline has content that may not be known yet.
    lessons: bool,
    state: bool,
}

/// Why the guard brings itself up to date.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// Calls go on.
    Meanwhile,
    Begin,
    /// This call has ended, or the warden asks.
    End(Option<CallId>),
}

pub struct Workspace<'a> {
    disk: Disk<'a>,
    has_mounts: bool,
    folder: StateFolder,
    git: Indexes<'a>,
    pub tracker: Tracker<'a>,
    pub calls: Calls,
    state: State,
    covered: BTreeMap<PathBuf, Covered>,
    /// Content that this workspace has held before, or that the owner has accepted.
    known: HashSet<Digest>,
    /// The part of that which the warden does not have yet.
    learned: Vec<Digest>,
    /// The files of the baseline that the last scan has found.
    present: BTreeSet<PathBuf>,
    /// Files that may hold secrets and could not be covered, each with the cause. No call starts meanwhile.
    uncovered: BTreeMap<PathBuf, String>,
    /// The version that the owner has just accepted, until the baseline has it.
    accepted: Option<(PathBuf, Node)>,
    /// What the last scan or sweep could not do.
    failures: Vec<String>,
    /// A call's changes have not all been judged or undone, so the baseline outlives it.
    is_unswept: bool,
    /// There was no state of this workspace to go on from.
    is_new: bool,
    stale: Stale,
}

impl<'a> Workspace<'a> {
    pub fn open(disk: Disk<'a>, mut folder: StateFolder, has_mounts: bool) -> anyhow::Result<Self> {
        let stored = folder.load().map_err(anyhow::Error::from).and_then(|bytes| {
            bytes.map(|bytes| decode::<(State, Vec<(OsString, Record)>)>(&bytes)).transpose()
        });
        let stored = stored.unwrap_or_else(|_| {
            tracing::warn!(
                "the guard's state of {} is damaged, so it starts afresh",
                disk.workspace.display()
            );
            None
        });
        let (identity, was_left_open) = (disk.roots.identity(has_mounts), folder.was_left_open());
        // Between calls the owner may replace `.git`, and the copies are still of use.
        let compared = WorkspaceIdentity { git: identity.git.filter(|_| was_left_open), ..identity };
        let stored = stored.filter(|(state, _)| !state.identity.differs_from(&compared));
        let is_new = stored.is_none();
        let (state, records) = stored.unwrap_or_default();
        let (calls, covered, known, learned, present, uncovered, accepted, failures) = Default::default();
        let mut workspace = Self {
            git: Indexes::new(disk),
            tracker: Tracker::new(disk, &folder.copies),
            is_unswept: was_left_open && !is_new,
            stale: Stale { scan: true, copies: true, marks: true, lessons: true, state: true },
            disk,
            has_mounts,
            folder,
            state,
            is_new,
            calls,
            covered,
            known,
            learned,
            present,
            uncovered,
            accepted,
            failures,
        };
        for (path, record) in records {
            workspace
                .restore_record(Path::new(&path), record)
                .with_context(|| format!("cannot open {path:?}"))?;
        }
        let numbers = HashSet::<u64>::from_iter(workspace.covered.values().map(|one| one.record.number));
        workspace.folder.remove_copies_but(|number| numbers.contains(&number));
        Ok(workspace)
    }

    /// Afterwards every change so far is covered and, as far as the occasion allows, judged.
    pub fn update(&mut self, occasion: Occasion) {
        for pass in 0..MAX_PASSES {
            self.cover(if pass == 0 { occasion } else { Occasion::Meanwhile });
            if !self.judge(occasion, pass == 0) {
                break;
            }
        }
        self.send_covers();
    }

    /// Call it last, whatever else has been done.
    pub fn finish_work(&mut self) -> anyhow::Result<()> {
        self.mark_indexes(None);
        self.git.forget();
        if self.stale.state {
            let records =
                Vec::from_iter(self.covered.iter().map(|(path, one)| (path.as_os_str(), &one.record)));
            self.folder.save(&encode(&(&self.state, records))?).context("cannot save the guard's state")?;
            self.stale.state = false;
        }
        Ok(())
    }

    fn mark_indexes(&mut self, lock: Option<&Path>) {
        if (std::mem::take(&mut self.stale.marks) || lock.is_some()) && self.state.holds.concern_git() {
            let has_writers = self.calls.has_writers();
            match self.state.holds.mark_indexes((self.disk, &self.git), &self.covered, has_writers, lock) {
                Ok(is_done) => self.stale.marks = !is_done,
                Err(failure) => self.warn(failure),
            }
            self.stale.state = true;
        }
    }

    /// It goes into the result of each running call that can write.
    fn warn(&mut self, warning: String) {
        let writers = self.calls.begun().filter(|call| call.access().is_some_and(|access| access.writes()));
        writers.for_each(|call| _ = call.warnings.insert(warning.clone()));
    }
}
