//! Keeps a cover for each file that needs one, and tells the running jails.

use std::io::{self, ErrorKind};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use habitat_protocol::guard::{Cover, CoverSource, Covers, Secrecy, WorkspaceAccess};
use habitat_protocol::message::GuardReply;

use super::{Occasion, Workspace};
use crate::calls::{Call, CallId};
use crate::copy::{Covered, Record};
use crate::hidden;
use crate::later::catalogue::Role;
use crate::later::references::Entry;
use crate::secrets::catalogue::SecretKind;
use crate::secrets::view::{self, View};

/// Each needs a mount in every jail.
const MAX_COVERED: usize = 1024;
/// So many files without secrets have a copy from the start, of those that run later and of the others. The rest get
/// one when a call opens them for writing.
const MAX_WITHOUT_SECRETS: usize = 64;
/// Git and some editors remove a file before they write it anew.
const REPLACING: Duration = Duration::from_millis(200);

impl Workspace<'_> {
    /// Before and after a call it also finds changes that have raised no event.
    pub fn cover(&mut self, occasion: Occasion) {
        let is_thorough = occasion != Occasion::Meanwhile;
        if is_thorough {
            // A command may have closed the workspace itself, which no later one could then enter.
            let _gives_the_rights_back = self.disk.status(&self.disk.workspace.join(".git/config"));
        }
        let changes = self.tracker.take(is_thorough);
        self.stale.scan |= changes.affect_scan;
        self.stale.copies |= changes.of_a_copy;
        self.stale.marks |= changes.of_an_index;
        for (from, to) in &changes.renames {
            let moved = self
                .state
                .before
                .range(from.clone()..)
                .map_while(|(path, entry)| Some((to.join(path.strip_prefix(from).ok()?), entry.clone())));
            self.state.before.extend(Vec::from_iter(moved));
        }
        if changes.of_folders {
            self.follow_moves();
        }
        let failed = take(&mut self.uncovered);
        let is_due = |(path, one): &(&PathBuf, &Covered)| {
            changes.files.contains(*path)
                || failed.contains_key(*path)
                || one.missing_since.is_some()
                || (occasion == Occasion::Begin || is_thorough && !one.is_private()) && one.may_have_changed()
                || changes.of_an_index && one.has_secrets()
        };
        let due = Vec::from_iter(self.covered.iter().filter(is_due).map(|(path, _)| path.clone()));

        let mut new = Vec::from_iter(
            changes
                .files
                .into_iter()
                .chain(failed.keys().cloned())
                .filter(|path| !self.covered.contains_key(path)),
        );
        new.sort_by_key(|path| path.iter().count());
        for path in due {
            let refreshed = self.refresh(&path, changes.of_an_index, failed.contains_key(&path));
            self.note_failure(path, refreshed);
        }
        for path in new {
            let examined = self.examine(&path);
            self.note_failure(path, examined);
        }
        if changes.affect_hidden {
            let hiding =
                Vec::from_iter(self.calls.iter().filter(|(_, call)| !call.hide.is_empty()).map(|(id, _)| id));
            for id in hiding {
                let files = self.hidden_covers(id).ok();
                let Some(call) = self.calls.get(id) else { continue };
                match files {
                    Some(files) if files.is_empty() => {}
                    Some(files) => call.send(GuardReply::MoreCovers(Covers { files, ..Covers::default() })),
                    None => call.hang_up(),
                }
            }
        }
    }

    /// When a file that is missing will count as deleted.
    pub fn next_deletion(&self) -> Option<Instant> {
        self.covered.values().filter_map(|one| Some(one.missing_since? + REPLACING)).min()
    }

    /// Gives the files that run later a copy, the most important first.
    pub(super) fn cover_baseline(&mut self) {
        let wanted =
            self.present.iter().filter(|path| !self.covered.contains_key(*path)).filter_map(|path| {
                let entry = self
                    .state
                    .before
                    .get(path)
                    .filter(|entry| entry.node.bytes().is_some() && is_coverable(entry))?;
                Some((rank(path, Some(entry)), path.clone(), kind_of(path, entry)))
            });
        let mut wanted = Vec::from_iter(wanted);
        wanted.sort_by_key(|(rank, ..)| *rank);
        for (_, path, kind) in wanted {
            let has_room = self.has_room(true);
            let added =
                if has_room || kind.is_some() { self.add(&path, kind, has_room).map(drop) } else { Ok(()) };
            self.note_failure(path, added);
        }
    }

    /// Drops the copies that calls have added past the usual number. No call may be running.
    pub(super) fn drop_spare_copies(&mut self) {
        if self.covered.len() <= MAX_WITHOUT_SECRETS {
            return;
        }
        for runs_later in [true, false] {
            let spare = self.covered.iter().filter(|(path, one)| {
                !one.has_secrets()
                    && self.present.contains(*path) == runs_later
                    && !self.state.holds.by_path.contains_key(*path)
            });
            let mut spare = Vec::from_iter(
                spare.map(|(path, _)| (rank(path, self.state.before.get(path)), path.clone())),
            );
            spare.sort();
            spare.into_iter().skip(MAX_WITHOUT_SECRETS).for_each(|(_, path)| self.forget(&path));
        }
    }

    pub(super) fn restore_record(&mut self, path: &Path, mut record: Record) -> io::Result<()> {
        let was_exposed = self.is_unswept && !record.exposed_to.is_empty();
        record.exposed_to = was_exposed.then_some(CallId::UNKNOWN).into_iter().collect();
        let Some(mut covered) = Covered::open(self.disk, path, record).ok().flatten() else { return Ok(()) };
        let has_copy = self.has_mounts && covered.attach_copy(&self.folder.copies)?;
        self.tracker.follow(path);
        self.covered.insert(path.to_owned(), covered);
        if has_copy { Ok(()) } else { self.serve(path) }
    }

    /// Covers a file if it has secrets or `is_wanted`. Returns whether it is covered.
    pub(super) fn add(&mut self, path: &Path, kind: Option<SecretKind>, is_wanted: bool) -> io::Result<bool> {
        let record = Record::new(kind, self.calls.writers().collect());
        let Some(mut covered) = Covered::open(self.disk, path, record)? else { return Ok(false) };
        let real = match covered.reread(path) {
            // It is another account's, and closed to jails too.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(false),
            real => real?,
        };
        let Some(real) = real else { return Ok(false) };
        let (mut view, mut content) = view::of(path, &real, kind, &self.state.open, &self.git);
        if let Some(kind) = kind.filter(|_| view != View::Whole && self.calls.has_claim(path)) {
            self.state.open.add(&real, kind);
            (view, content) = view::of(path, &real, Some(kind), &self.state.open, &self.git);
            self.stale.state = true;
        }
        if view == View::Whole
            && !(is_wanted
                && self.has_mounts
                && real.bytes().is_some()
                && self.covered.len() < MAX_COVERED / 2)
        {
            return Ok(false);
        }
        if self.covered.len() >= MAX_COVERED {
            return Err(io::Error::other(format!(
                "over {MAX_COVERED} files hold secrets; move some out of the workspace"
            )));
        }
        if self.has_mounts {
            covered.attach_copy(&self.folder.copies)?;
        }
        covered.serve(view, &content).inspect_err(|_| covered.discard_copy(&self.folder.copies))?;
        covered.record.has_owners_change = false;
        self.tracker.follow(path);
        self.covered.insert(path.to_owned(), covered);
        self.stale.state = true;
        Ok(true)
    }

    pub(super) fn forget(&mut self, path: &Path) {
        self.covered.remove(path).inspect(|covered| covered.discard_copy(&self.folder.copies));
        self.state.holds.in_copy(path).into_iter().for_each(|held| held.is_in_copy = false);
        (self.stale.state, self.stale.marks) = (true, true);
    }

    /// Makes the copy show the real file, in place of any version of the jail's own. Held-back git settings stay.
    pub(super) fn serve(&mut self, path: &Path) -> io::Result<()> {
        let Some(covered) = self.covered.get_mut(path) else { return Ok(()) };
        covered.ignore_rule.take();
        let mut node = covered.real()?;
        if let Some(held) = self.state.holds.in_copy(path) {
            let merged = held.change.merged_into(&node);
            held.is_in_copy = merged.is_some();
            node = merged.unwrap_or(node);
        }
        let (view, content) = view::of(path, &node, covered.record.kind, &self.state.open, &self.git);
        (self.stale.state, self.stale.marks) = (true, true);
        covered.serve(view, &content)
    }

    pub fn send_covers(&mut self) {
        let running = self
            .calls
            .iter()
            .filter(|(_, call)| call.access().is_some_and(|access| access != WorkspaceAccess::Restores));
        for id in Vec::from_iter(running.map(|(id, _)| id)) {
            let covers = self.new_covers(id);
            if let Some(call) =
                self.calls.get(id).filter(|_| !covers.files.is_empty() || !covers.hook_folders.is_empty())
            {
                call.send(GuardReply::MoreCovers(covers));
            }
        }
    }

    /// The covers that the call does not have yet, other than those for `hide`.
    pub(super) fn new_covers(&mut self, id: CallId) -> Covers {
        let Some(call) = self.calls.get(id) else { return Covers::default() };
        let mut files = Vec::new();
        for (path, one) in self.covered.iter_mut().filter(|(_, one)| one.missing_since.is_none()) {
            if call.covers.get(&one.record.number) == Some(&one.generation) {
                continue;
            }
            let is_held = self.state.holds.in_copy(path).is_some();
            if !wants_cover(call, path, one, is_held) {
                let is_writer = call.access().is_some_and(WorkspaceAccess::writes);
                self.stale.state |= is_writer && self.has_mounts && one.record.exposed_to.insert(id);
                continue;
            }
            call.covers.insert(one.record.number, one.generation);
            let explains = call.access() == Some(WorkspaceAccess::Explains);
            files.push(Cover {
                path: path.into(),
                inode: one.inode,
                source: one.source(),
                secrecy: if one.has_secrets() { Secrecy::HoldsSecrets } else { Secrecy::None },
                ignore_rule: (one.has_secrets() && one.record.view != View::Committed)
                    .then(|| one.ignore_rule.get_or_init(|| self.git.ignore_rule(path)).clone())
                    .flatten(),
                explanation: explains.then(|| explain(path, one, is_held, self.state.before.get(path))),
            });
        }
        let is_intercepted = call.access() == Some(WorkspaceAccess::Intercepted);
        let folders = self.tracker.interest.hook_folders.iter().filter(|_| is_intercepted);
        let hook_folders =
            folders.filter(|folder| call.hook_folders.insert(folder.to_path_buf())).map(Into::into).collect();
        Covers { files, hook_folders }
    }

    /// The covers for `hide` that the call does not have yet.
    pub(super) fn hidden_covers(&mut self, id: CallId) -> anyhow::Result<Vec<Cover>> {
        let Some(call) = self.calls.get(id) else { return Ok(Vec::new()) };
        let Some(workdir) = call.plan.as_ref().map(|plan| &plan.workdir).filter(|_| !call.hide.is_empty())
        else {
            return Ok(Vec::new());
        };
        let is_needed =
            |path: &Path| workdir.starts_with(path) || self.present.iter().any(|file| file.starts_with(path));
        let mut found = hidden::find(
            self.disk,
            &call.hide,
            [self.disk.workspace, workdir],
            &self.tracker.hidden,
            is_needed,
        )?;
        found.retain(|(path, status)| {
            !call.is_granted(path) && call.hidden.insert(path.clone(), status.stamp) != Some(status.stamp)
        });
        let cover = |(path, status): (PathBuf, crate::disk::Status)| Cover {
            inode: status.inode,
            // An empty cover could be committed.
            source: if !status.kind.is_dir() && self.git.may_track(&path) {
                CoverSource::Unreadable
            } else {
                CoverSource::Empty
            },
            secrecy: Secrecy::Hidden,
            ignore_rule: self.git.ignore_rule(&path),
            explanation: None,
            path: path.into(),
        };
        Ok(found.into_iter().map(cover).collect())
    }

    fn note_failure(&mut self, path: PathBuf, result: io::Result<()>) {
        self.uncovered.extend(result.err().map(|error| (path, error.to_string())));
    }

    fn has_room(&self, runs_later: bool) -> bool {
        let alike = self
            .covered
            .iter()
            .filter(|(path, one)| !one.has_secrets() && self.present.contains(*path) == runs_later);
        self.has_mounts && (self.covered.len() < MAX_WITHOUT_SECRETS || alike.count() < MAX_WITHOUT_SECRETS)
    }

    /// For a file whose name or mode suggests secrets. A text file gets a copy before it has any, so that it is
    /// never uncovered when the owner adds one.
    fn examine(&mut self, path: &Path) -> io::Result<()> {
        let kind = SecretKind::of(path).unwrap_or(SecretKind::MaybeKey);
        let Some(real) =
            self.disk.resolve(path, |_, _| true)?.filter(|real| !self.covered.contains_key(real))
        else {
            return Ok(());
        };
        // A link must not be able to hide a file that runs later, or a template.
        if real != path && (self.present.contains(&real) || crate::secrets::catalogue::is_template(&real)) {
            return Ok(());
        }
        self.add(&real, Some(kind), kind.is_text() && self.has_room(false)).map(drop)
    }

    fn refresh(&mut self, path: &Path, has_new_index: bool, has_failed: bool) -> io::Result<()> {
        let Some(covered) = self.covered.get_mut(path) else { return Ok(()) };
        let changed = match covered.reread(path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.disk.status(path).and_then(|_| covered.reread(path))?
            }
            changed => changed?,
        };
        if let Some(since) = covered.missing_since {
            if !self.calls.has_writers() || since.elapsed() >= REPLACING {
                if covered.is_private() || self.has_mounts && covered.has_secrets() {
                    self.state.before.remove(path);
                }
                self.forget(path);
            }
            return Ok(());
        }
        self.stale.scan |= changed.is_some() && self.state.before.contains_key(path);
        // What git tracks decides the view. A call's own version stays, and is judged.
        let has_new_view = has_new_index
            && covered.has_secrets()
            && self.state.holds.in_copy(path).is_none()
            && covered.edited(false)?.is_none();
        if changed.is_some() || has_new_view || has_failed { self.serve(path) } else { Ok(()) }
    }

    /// A cover moves with its folder, so its file stays covered under any name.
    fn follow_moves(&mut self) {
        let disk = self.disk;
        for (path, mut one) in Vec::from_iter(self.covered.extract_if(.., |path, one| !one.is_at(disk, path)))
        {
            // Restoring it at the old path would leave its secrets uncovered.
            if self.has_mounts && one.has_secrets() {
                self.state.before.remove(&path);
            }
            if self.state.holds.in_copy(&path).is_some() {
                self.state.holds.withdraw(&path);
                one.set_judged(None);
            }
            match one.locate(disk, &path) {
                Some(moved) => {
                    one.generation += 1;
                    one.ignore_rule.take();
                    self.tracker.follow(&moved);
                    self.covered.insert(moved, one);
                }
                None => one.discard_copy(&self.folder.copies),
            }
            (self.stale.state, self.stale.scan, self.stale.copies) = (true, true, true);
        }
    }
}

/// In what form a file that runs later may hold secrets.
pub(super) fn kind_of(path: &Path, entry: &Entry) -> Option<SecretKind> {
    match entry.rule() {
        None if entry.role == Role::GitConfig => Some(SecretKind::GitConfig),
        Some(rule) if rule.may_hold_secrets() => Some(SecretKind::Settings),
        _ if entry.role == Role::Shell => Some(SecretKind::Script),
        _ => SecretKind::of(path),
    }
}

/// The files that only point git to another folder are small, and are swept in place.
fn is_coverable(entry: &Entry) -> bool {
    entry.role >= Role::GitConfig
}

fn rank(path: &Path, entry: Option<&Entry>) -> (bool, usize) {
    (entry.and_then(Entry::rule).is_some_and(|rule| rule.is_markdown()), path.iter().count())
}

fn wants_cover(call: &Call, path: &Path, one: &Covered, is_held: bool) -> bool {
    let is_hidden = !call.hidden.is_empty() && path.ancestors().any(|path| call.hidden.contains_key(path));
    let is_needed = match call.access() {
        Some(WorkspaceAccess::Intercepted | WorkspaceAccess::Explains) => true,
        Some(WorkspaceAccess::Reads | WorkspaceAccess::Writes) => one.has_secrets() || is_held,
        Some(WorkspaceAccess::Restores) | None => false,
    };
    is_needed && !is_hidden && !call.is_granted(path)
}

fn explain(path: &Path, one: &Covered, is_held: bool, entry: Option<&Entry>) -> (String, Option<String>) {
    let mut text = one.record.view.describe().to_owned();
    match entry {
        _ if is_held => text += ", with a change that waits in `anima approvals`",
        Some(entry) => {
            text += &format!("; only harmless changes reach your file unasked, since {}", entry.reason())
        }
        None if one.source() == CoverSource::Copy(one.record.number) => {
            text += "; changes to its other lines reach your file"
        }
        None => {}
    }
    let quoted = shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    (text, one.record.kind.filter(|_| one.has_secrets()).map(|kind| kind.vault_command(&quoted)))
}
