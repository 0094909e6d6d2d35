//! Compares the real files that run later with the baseline, and undoes each change that needs the owner's consent.
//! It also judges what calls have written to their copies.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use habitat_api::Digest;

use super::change::Change;
use super::judge::{Judge, References};
use super::references::Entry;
use super::scan::{Entries, Interest, Scan, Site};
use crate::node::Node;
use crate::restore;

/// Restoring a link or a setting can bring more files into view, which takes another round.
const MAX_ROUNDS: usize = 48;

pub struct HeldChange {
    pub change: Change,
    pub reason: &'static str,
    /// What becomes known if the owner accepts it.
    pub digests: Vec<Digest>,
    /// The owner's version could not be written back.
    pub is_missing: bool,
}

pub enum Author {
    Owner,
    /// It may be a call's.
    Unknown,
    /// It has been changed or moved since the guard last looked, and an event for that follows.
    NotYetKnown,
}

#[derive(Default)]
pub struct Sweep {
    pub held: Vec<HeldChange>,
    pub failures: Vec<String>,
    pub interest: Interest,
    /// The files that the last round has found and passed.
    pub present: BTreeSet<PathBuf>,
}

/// The copies' versions that must be held back, of those in `proposed`. Nothing is written.
pub fn judge_copies(site: Site<'_>, before: &Entries, proposed: &BTreeMap<PathBuf, Node>) -> Vec<HeldChange> {
    let (scan, judge) = (Scan::run(site, Some(before), Some(proposed)), Judge { site, before });
    let mut suspects = judge.suspects(&scan.entries, &scan.via);
    suspects.extend(scan.unresolved);
    let judged = proposed.keys().filter_map(|path| {
        let mut readings =
            [&scan.entries].into_iter().chain(scan.via.values()).filter_map(|all| all.get(path));
        let references = if suspects.contains(path) { References::Suspect } else { References::Safe };
        // Behind a reference that is itself held back, the file runs only in the jail.
        let is_reached = scan.entries.contains_key(path)
            || scan
                .via
                .iter()
                .any(|(referrer, all)| all.contains_key(path) && !proposed.contains_key(referrer));
        let entry = readings.find(|entry| is_reached && !judge.passes(path, entry, references))?;
        Some(held_change(&judge, path, entry.clone(), references))
    });
    judged.collect()
}

impl Sweep {
    /// Afterwards `before` also has every version that has passed.
    pub fn run(site: Site<'_>, before: &mut Entries, author: &dyn Fn(&Path, &Node) -> Author) -> Self {
        let (mut sweep, mut failed) = (Self::default(), BTreeSet::new());
        if !(0..MAX_ROUNDS).any(|_| sweep.round(site, before, author, &mut failed)) {
            sweep.failures.push("files that run later kept changing while they were being restored".into());
        }
        // An earlier sweep may have had no space for these.
        for (path, entry) in
            before.iter().filter(|(path, _)| !sweep.present.contains(*path) && !failed.contains(*path))
        {
            if restore::is_marked_missing(site.disk, path)
                && let Err(error) = restore::bring_back(site.disk, path, &entry.node)
            {
                sweep.failures.push(still_missing(path, &error));
            }
        }
        sweep
    }

    /// Returns whether nothing was left to undo.
    fn round(
        &mut self,
        site: Site<'_>,
        before: &mut Entries,
        author: &dyn Fn(&Path, &Node) -> Author,
        failed: &mut BTreeSet<PathBuf>,
    ) -> bool {
        let Scan { entries, mut via, unresolved, problems, interest, .. } =
            Scan::run(site, Some(before), None);
        let (mut has_adopted, mut undecided) = (false, BTreeSet::new());
        for (path, entry) in &entries {
            if before.get(path).is_some_and(|old| old.node.is_same(&entry.node)) {
                continue;
            }
            match author(path, &entry.node) {
                Author::Owner if entry.node != Node::TooLarge => {
                    before.extend(
                        via.remove(path).into_iter().flatten().chain([(path.clone(), entry.clone())]),
                    );
                    has_adopted = true;
                }
                Author::Owner | Author::NotYetKnown => drop(undecided.insert(path.clone())),
                Author::Unknown => {}
            }
        }
        if has_adopted {
            return false;
        }
        let judge = Judge { site, before };
        let mut suspects = judge.suspects(&entries, &via);
        suspects.extend(unresolved);
        let mut is_settled = true;
        for (path, entry) in &entries {
            let references = if suspects.contains(path) { References::Suspect } else { References::Safe };
            if failed.contains(path) || undecided.contains(path) || judge.passes(path, entry, references) {
                continue;
            }
            is_settled = false;
            if let Err(failure) = self.undo(&judge, path, entry.clone(), references) {
                self.failures.push(failure);
                failed.insert(path.clone());
            }
        }
        if is_settled {
            let has_passed = |path: &PathBuf| !failed.contains(path) && !undecided.contains(path);
            let reached =
                via.into_iter().filter(|(referrer, _)| has_passed(referrer)).flat_map(|(_, all)| all);
            for (path, entry) in reached.chain(entries).filter(|(path, _)| has_passed(path)) {
                self.present.insert(path.clone());
                before.insert(path, entry);
            }
            self.failures.extend(problems);
            self.interest = interest;
        }
        is_settled
    }

    fn undo(
        &mut self,
        judge: &Judge<'_>,
        path: &Path,
        entry: Entry,
        references: References,
    ) -> Result<(), String> {
        let disk = judge.site.disk;
        let mut held = held_change(judge, path, entry, references);
        let change = &mut held.change;
        if change.wanted.node == Node::TooLarge {
            change.moved_to = disk.move_aside(path).ok();
        }
        let leave = |left: &Option<Node>| match left {
            Some(node) => restore::replace(disk, path, node),
            None if matches!(disk.status(path), Ok(None)) => Ok(()),
            None => disk.remove(path),
        };
        let mut restored = leave(&change.left);
        let earlier = earlier(judge, path);
        if restored.is_err() && change.left != earlier {
            // The disk may be full. The original, without the call's harmless settings, may still fit.
            change.left = earlier;
            restored = leave(&change.left);
        }
        held.is_missing = restored.is_err() && change.left.is_some();
        if held.is_missing {
            restore::mark_missing(disk, path);
        }
        let is_gone = held.is_missing && matches!(disk.status(path), Ok(None));
        self.held.push(held);
        restored.map_err(|error| match is_gone {
            true => still_missing(path, &error),
            false => format!("cannot undo the change to {path:?}: {error}; check it yourself"),
        })
    }
}

fn held_change(judge: &Judge<'_>, path: &Path, wanted: Entry, references: References) -> HeldChange {
    let left = judge.sanitized(path, &wanted, references).or_else(|| earlier(judge, path));
    let mut digests = judge.digests(path, &wanted);
    digests.retain(|digest| !judge.site.known.contains(digest));
    let reason = wanted.reason();
    HeldChange {
        change: Change { path: path.into(), left, wanted, moved_to: None },
        reason,
        digests,
        is_missing: false,
    }
}

fn earlier(judge: &Judge<'_>, path: &Path) -> Option<Node> {
    judge
        .before
        .get(path)
        .map(|old| old.node.clone())
        .filter(|old| !matches!(old, Node::Special | Node::TooLarge))
}

fn still_missing(path: &Path, error: &io::Error) -> String {
    format!(
        "cannot put {path:?} back: {error}; your version is kept, and once there is room it returns with the next \
         call here, or when you answer the held-back change"
    )
}
