//! Decides what reaches the real files: it judges the jails' copies, and sweeps what calls have written around them.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::mem::take;
use std::path::{Path, PathBuf};

use habitat_protocol::checkpoints::UNDO_TEMPORARY_PREFIX;
use habitat_protocol::guard::WorkspaceAccess;

use super::covering::kind_of;
use super::{Occasion, Workspace};
use crate::later::catalogue::Role;
use crate::later::change::Change;
use crate::later::judge::Judge;
use crate::later::references::Entry;
use crate::later::scan::{Scan, Site};
use crate::later::sweep::{self, Author, HeldChange, Sweep};
use crate::node::Node;
use crate::secrets::view::View;

const EDITS_A_SECRET: &str = "it changes or removes a line that holds a secret";
const REPLACES_SECRETS: &str = "it would replace your version, which holds secrets";
const TOO_LARGE: &str = "it is too large to check";

/// A macro, since a method would borrow the whole workspace.
macro_rules! site {
    ($workspace:ident) => {
        Site {
            disk: $workspace.disk,
            git: &$workspace.git,
            anchors: &$workspace.tracker.anchors,
            known: &$workspace.known,
        }
    };
}

impl Workspace<'_> {
    /// Whether calls have done anything that [`Self::update`] would judge.
    pub fn has_work(&self) -> bool {
        self.calls.has_writers()
            && (self.stale.copies || self.stale.scan && self.may_undo(Occasion::Meanwhile))
    }

    /// Returns whether it has done anything.
    pub(super) fn judge(&mut self, occasion: Occasion, is_first_pass: bool) -> bool {
        let is_thorough = is_first_pass && occasion != Occasion::Meanwhile;
        if !self.calls.has_writers() && !self.is_unswept {
            self.stale.copies = false;
            self.stale.scan |= is_thorough && (!self.failures.is_empty() || self.has_silent_change());
            return take(&mut self.stale.scan).then(|| self.adopt_all()).is_some();
        }
        self.stale.scan |= is_thorough && (self.is_unswept || self.has_silent_change());
        // The baseline must have the owner's changes before a call's are compared with it.
        let has_swept =
            self.may_undo(occasion) && take(&mut self.stale.scan).then(|| self.sweep(occasion)).is_some();
        let has_writer =
            is_thorough && self.covered.values().any(|one| one.writer.is_some() || one.is_copy_unjudged());
        let has_written = (take(&mut self.stale.copies) || has_writer) && self.judge_copies(occasion);
        has_swept || has_written
    }

    /// What the baseline has from now on passes in its place, and its remotes and branches count as existing.
    pub(super) fn learn(&mut self, is_chosen: impl Fn(&Path) -> bool) {
        let judge = Judge { site: site!(self), before: &self.state.before };
        let entries = self
            .present
            .iter()
            .filter(|path| is_chosen(path))
            .filter_map(|path| self.state.before.get_key_value(path));
        let digests = Vec::from_iter(entries.flat_map(|(path, entry)| judge.digests(path, entry)));
        self.learned.extend(digests.into_iter().filter(|digest| self.known.insert(*digest)));
    }

    /// With no call running, all is the owner's.
    pub(super) fn adopt_all(&mut self) {
        let Scan { entries, problems, interest, .. } = Scan::run(site!(self), None, None);
        (self.present, self.state.before, self.failures) =
            (entries.keys().cloned().collect(), entries, problems);
        self.covered.values_mut().for_each(|one| one.record.has_owners_change = false);
        self.accepted = None;
        self.tracker.set_interest(interest);
        self.cover_baseline();
        (self.stale.state, self.stale.lessons) = (true, true);
    }

    /// A call that writes unannounced, or an undo, could be in the middle of its work.
    fn may_undo(&self, occasion: Occasion) -> bool {
        match occasion {
            Occasion::End(_) => true,
            Occasion::Begin if !self.calls.has_writers() => true,
            _ => {
                let unannounced = [WorkspaceAccess::Writes, WorkspaceAccess::Restores];
                self.calls.has_writers() && !unannounced.into_iter().any(|access| self.calls.any_with(access))
            }
        }
    }

    /// A write through another name of a file raises no event.
    fn has_silent_change(&self) -> bool {
        let uncovered =
            self.tracker.interest.stamps.iter().filter(|(path, _)| !self.covered.contains_key(*path));
        uncovered.into_iter().any(
            |(path, stamp)| !matches!(self.disk.status(path), Ok(Some(status)) if status.stamp == *stamp),
        )
    }

    fn sweep(&mut self, occasion: Occasion) {
        let accepted = self.accepted.take();
        let undo_goes_on = (self.calls.iter()).any(|(id, call)| {
            call.access() == Some(WorkspaceAccess::Restores) && occasion != Occasion::End(Some(id))
        });
        let author = |path: &Path, node: &Node| match self.covered.get(path) {
            _ if accepted.as_ref().is_some_and(|(place, version)| place == path && version.is_same(node)) => {
                Author::Owner
            }
            // It is judged under its final name, or when the undo ends.
            _ if undo_goes_on && is_temporary_of_undo(path) => Author::NotYetKnown,
            Some(one) if one.has_seen(node) && one.record.has_owners_change => Author::Owner,
            Some(one)
                if one.missing_since.is_none()
                    && !one.has_seen(node)
                    && node.bytes().is_some()
                    && one.copy().is_some() =>
            {
                Author::NotYetKnown
            }
            _ => Author::Unknown,
        };
        let Sweep { held, failures, interest, present } =
            Sweep::run(site!(self), &mut self.state.before, &author);
        (self.is_unswept, self.failures, self.present) = (!failures.is_empty(), failures, present);
        for held in held {
            let kind = kind_of(Path::new(&held.change.path), &held.change.wanted);
            self.state.holds.add(held, kind, None);
            self.stale.marks = true;
        }
        let before = &self.state.before;
        let adopted = self.covered.iter_mut().filter(|(path, one)| {
            one.record.has_owners_change && before.get(*path).is_none_or(|entry| one.has_seen(&entry.node))
        });
        let adopted = HashSet::<PathBuf>::from_iter(adopted.map(|(path, one)| {
            one.record.has_owners_change = false;
            path.clone()
        }));
        self.learn(|path| adopted.contains(path));
        self.tracker.set_interest(interest);
        self.cover_baseline();
        (self.stale.state, self.stale.lessons) = (true, true);
    }

    /// Returns whether any copy had changed.
    fn judge_copies(&mut self, occasion: Occasion) -> bool {
        let (mut proposed, mut refused) = (BTreeMap::new(), Vec::new());
        for (path, edited) in Vec::from_iter(self.edited_copies(occasion)) {
            match self.merge(&path, &edited) {
                Ok((node, None)) => drop(proposed.insert(path, node)),
                Ok((node, Some(reason))) => refused.push((path, node, reason)),
                Err(error) => self.warn(format!("cannot read {path:?}: {error}")),
            }
        }
        if proposed.is_empty() && refused.is_empty() {
            return false;
        }
        let mut held = if proposed.is_empty() {
            Vec::new()
        } else {
            sweep::judge_copies(site!(self), &self.state.before, &proposed)
        };
        held.iter().for_each(|one| drop(proposed.remove(Path::new(&one.change.path))));
        held.extend(refused.into_iter().map(|(path, node, reason)| self.refusal(path, node, reason)));
        for (path, node) in proposed {
            self.state.holds.withdraw(&path);
            self.write_real(&path, &node);
        }
        for mut one in held {
            let path = PathBuf::from(&one.change.path);
            let Some(covered) = self.covered.get(&path) else { continue };
            let (kind, writer) = (covered.record.kind, covered.writer);
            one.change.left.take_if(|left| covered.record.is_placeholder && left.is_empty());
            one.change.left.iter().for_each(|left| self.write_real(&path, left));
            self.state.holds.add(one, kind, Some(writer));
        }
        (self.stale.state, self.stale.marks, self.stale.scan) = (true, true, true);
        true
    }

    fn edited_copies(&mut self, occasion: Occasion) -> impl Iterator<Item = (PathBuf, Node)> {
        let running = Vec::from_iter(self.calls.writers().filter(|id| occasion != Occasion::End(Some(*id))));
        let holds = &mut self.state.holds;
        self.covered.iter_mut().filter_map(move |(path, one)| {
            let held = holds.in_copy(path);
            let edited = one.edited(one.writer.is_some()).ok()?;
            // A file is empty for a moment while it is rewritten, and that must not reach the owner's.
            if edited.as_ref().is_some_and(Node::is_empty)
                && one.writer.map_or(!running.is_empty(), |id| running.contains(&id))
            {
                return None;
            }
            held.into_iter().for_each(|held| held.is_being_written = false);
            Some((path.clone(), edited?))
        })
    }

    /// The real file as the edited copy would make it, and any reason to hold that back for its secrets.
    fn merge(&mut self, path: &Path, edited: &Node) -> io::Result<(Node, Option<&'static str>)> {
        let Some(covered) = self.covered.get_mut(path) else { return Err(io::ErrorKind::NotFound.into()) };
        let (real, kind) = (covered.real()?, covered.record.kind);
        covered.set_judged(Some(edited));
        let redacted = real
            .text()
            .zip(kind)
            .filter(|_| covered.has_secrets())
            .map(|(text, kind)| self.state.open.redact(text, kind));
        let (merged, reason) = match (covered.record.view, &redacted, edited.text()) {
            _ if *edited == Node::TooLarge => (Node::TooLarge, Some(TOO_LARGE)),
            (View::Whole, ..) => (edited.clone(), None),
            (View::StandIns, Some(redacted), Some(text)) => {
                let restored = redacted.restore(text);
                (edited.with_bytes(restored.text), (!restored.is_clean).then_some(EDITS_A_SECRET))
            }
            (View::Committed, ..) if covered.record.served == edited.fingerprint() => (real.clone(), None),
            _ => (edited.clone(), Some(REPLACES_SECRETS)),
        };
        let Some(kind) = kind else { return Ok((merged, reason)) };
        // Quotes or a comment around a secret's line could make it look like a plain setting.
        let owners = HashSet::<&str>::from_iter(redacted.iter().flat_map(|redacted| redacted.secret_lines()));
        let afterwards = merged.text().map(|text| self.state.open.redact(text, kind));
        let still_secret =
            HashSet::<&str>::from_iter(afterwards.iter().flat_map(|redacted| redacted.secret_lines()));
        let reason = reason.or((!owners.is_subset(&still_secret)).then_some(EDITS_A_SECRET));
        // Only what stands in the copy is the call's own.
        self.state.open.add(edited, kind);
        Ok((merged, reason))
    }

    fn refusal(&self, path: PathBuf, node: Node, reason: &'static str) -> HeldChange {
        let wanted = match self.state.before.get(&path) {
            Some(earlier) => Entry { node, ..earlier.clone() },
            None => Entry { role: Role::Shell, node, rule: None },
        };
        let left = self.covered.get(&path).and_then(|covered| covered.real().ok());
        let change = Change { path: path.into(), left, wanted, moved_to: None };
        HeldChange { change, reason, digests: Vec::new(), is_missing: false }
    }

    fn write_real(&mut self, path: &Path, node: &Node) {
        // If the owner has just changed it, that stands, and replaces the copy.
        let Some(covered) = self.covered.get_mut(path).filter(|covered| !covered.may_have_changed()) else {
            return;
        };
        if let Err(error) = covered.write_real(node) {
            covered.set_judged(None);
            self.warn(format!("the change to {path:?} has not reached your file yet: {error}"));
        }
    }
}

fn is_temporary_of_undo(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(UNDO_TEMPORARY_PREFIX.as_bytes()))
}
