//! What jails and the warden ask of the guard.

use std::io;
use std::mem::take;
use std::path::Path;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use habitat_api::Digest;
use habitat_protocol::call::{Snapshot, Swept};
use habitat_protocol::guard::{AnsweredChange, Covers, GuardedCall, WorkspaceAccess};
use habitat_protocol::message::GuardReply;

use super::covering::kind_of;
use super::{Occasion, Workspace};
use crate::calls::CallId;
use crate::copy::{PLACEHOLDER_TIME, name, open_parent};
use crate::disk::tidy;
use crate::encoding::decode;
use crate::handle::Handle;
use crate::held::Held;
use crate::later::change::Change;
use crate::later::format3;
use crate::node::Node;
use crate::restore;
use crate::secrets::catalogue::SecretKind;
use crate::secrets::redact::STAND_IN;
use crate::secrets::view::View;

impl Workspace<'_> {
    pub fn add_known(&mut self, digests: Vec<Digest>) {
        self.known.extend(digests);
    }

    pub fn begin(&mut self, id: CallId, mut plan: GuardedCall) -> anyhow::Result<Covers> {
        let workdir = self
            .disk
            .resolve(&plan.workdir, |_, _| true)?
            .filter(|real| real.starts_with(self.disk.workspace));
        plan.workdir = workdir.unwrap_or_else(|| self.disk.workspace.to_owned());
        self.tracker.add_top(plan.workdir.clone());
        let compile = |pattern: &String| Ok((pattern.clone(), self.tracker.add_hide_pattern(pattern)?));
        let hide = plan.hide.iter().map(compile).collect::<anyhow::Result<_>>()?;
        self.calls.get(id).into_iter().for_each(|call| (call.plan, call.hide) = (None, Vec::new()));
        self.update(Occasion::Begin);
        if let Some((path, problem)) = self.uncovered.first_key_value() {
            bail!("cannot cover {path:?}, which may hold secrets: {problem}");
        }
        let writes = plan.access.writes();
        if let Some(problem) = self.failures.first().filter(|_| writes && !self.is_unswept) {
            bail!("{problem}");
        }
        if !self.calls.has_writers() && !self.is_unswept {
            self.state.holds.forget_reported();
            self.covered.values_mut().for_each(|one| one.record.exposed_to.clear());
            let identity = self.disk.roots.identity(self.has_mounts);
            self.stale.state |= std::mem::replace(&mut self.state.identity, identity) != identity;
        }
        self.learn_baseline();
        let call = self.calls.get(id).context("the call has gone")?;
        (call.plan, call.hide, call.covers, call.hidden, call.hook_folders) =
            (Some(plan), hide, Default::default(), Default::default(), Default::default());
        let hidden = self.hidden_covers(id)?;
        let mut covers = self.new_covers(id);
        covers.files.extend(hidden);
        self.stale.marks |= writes;
        self.finish_work()?;
        if writes {
            self.folder.set_open(true).context("cannot note that a call is running")?;
        }
        Ok(covers)
    }

    /// Gives a file that a call is about to write a copy, so that the write does not reach the real one.
    pub fn prepare_write(&mut self, id: CallId, path: &Path) -> io::Result<GuardReply> {
        self.cover(Occasion::Meanwhile);
        let is_granted = self.calls.get(id).is_none_or(|call| call.is_granted(path));
        if is_granted || !self.disk.contains(path) || tidy(path) != path {
            return Ok(GuardReply::Refused);
        }
        if self.covered.get(path).is_some_and(|one| one.missing_since.is_some()) {
            self.forget(path);
        }
        let mut reply = GuardReply::Done;
        if !self.covered.contains_key(path) {
            let kind = self
                .state
                .before
                .get(path)
                .map_or_else(|| crate::names::secret_kind(path), |entry| kind_of(path, entry));
            if self.disk.status(path)?.is_some() {
                self.add(path, kind, true)?;
            } else if self.create(path, kind)? {
                reply = GuardReply::Created;
            }
        }
        self.covered.get_mut(path).into_iter().for_each(|one| one.writer = Some(id));
        if let Some(held) = self.state.holds.in_copy(path) {
            held.note_write(id);
            self.stale.marks = true;
        }
        self.send_covers();
        Ok(reply)
    }

    /// A file with secrets is not removed, since no call could make it again.
    pub fn remove(&mut self, path: &Path) -> io::Result<GuardReply> {
        self.cover(Occasion::Meanwhile);
        let Some(covered) =
            self.covered.get(path).filter(|one| !one.has_secrets() && !one.may_have_changed())
        else {
            return Ok(GuardReply::Refused);
        };
        covered.remove_real(path)?;
        self.state.holds.withdraw(path);
        self.forget(path);
        Ok(GuardReply::Done)
    }

    /// Git waits meanwhile, so its index has the right bits from the first moment.
    pub fn prepare_index(&mut self, lock: &Path) -> GuardReply {
        self.stale.copies = true;
        self.update(Occasion::Meanwhile);
        let mut served = self.covered.iter().filter(|(_, one)| one.record.view == View::StandIns);
        let mut locked = None;
        let added = served.find(|(path, one)| {
            let Some(current) = self.git.around(path).filter(|index| index.path == lock.with_extension(""))
            else {
                return false;
            };
            let entry = locked
                .get_or_insert_with(|| self.git.locked(&current, lock))
                .as_ref()
                .and_then(|index| index.entry(path));
            let is_served = |id| {
                let content = one.copy().and_then(|copy| copy.read().ok());
                content.as_ref().and_then(Node::text).is_some_and(|text| text.contains(STAND_IN))
                    && Some(id) != current.id_of(&[])
            };
            entry.is_some_and(|entry| is_served(entry.id))
        });
        if let Some((path, _)) = added {
            self.warn(format!(
                "git was kept from adding {path:?}, since the jail has only stand-ins for its secrets"
            ));
            return GuardReply::Refused;
        }
        self.mark_indexes(Some(lock));
        GuardReply::Done
    }

    /// `has_ended` is false for a call that was cut off, whose reports may be lost.
    pub fn end(&mut self, id: CallId, has_ended: bool) -> Swept {
        let access = self.calls.get(id).and_then(|call| call.access());
        if !access.is_some_and(WorkspaceAccess::writes) {
            return Swept::default();
        }
        // Sweeps during an undo have left out the files that are named like its temporary ones.
        self.stale.scan |= access == Some(WorkspaceAccess::Restores);
        self.update(Occasion::End(Some(id)));
        self.learn_baseline();
        self.calls.get(id).into_iter().for_each(|call| call.plan = None);
        for one in self.covered.values_mut() {
            self.stale.state |= one.record.exposed_to.remove(&id);
            one.writer.take_if(|writer| *writer == id);
        }
        if access == Some(WorkspaceAccess::Restores) {
            self.state.holds.suspect_old_marks();
        }
        self.stale.marks = true;
        if !has_ended {
            let own = self.state.holds.by_path.values_mut().filter(|held| held.call == Some(id));
            own.for_each(|held| held.is_due = true);
        }
        let mut swept = if has_ended { self.report(Some(id), |_| true) } else { Swept::default() };
        self.remove_reported_placeholders(|_| true, Some(id));
        swept.failures.extend(self.calls.get(id).into_iter().flat_map(|call| take(&mut call.warnings)));
        self.close(&mut swept);
        swept
    }

    /// When a running call should next report what has been held back.
    pub fn next_report(&self) -> Option<Instant> {
        self.reporter().and(self.state.holds.next_due())
    }

    pub fn report_meanwhile(&mut self) {
        let (now, holds) = (Instant::now(), &self.state.holds.by_path);
        let Some(due) = holds.values().find(|held| held.is_due && held.due_at() <= now) else { return };
        let Some(id) =
            due.call.filter(|id| self.calls.writers().any(|running| running == *id)).or(self.reporter())
        else {
            return;
        };
        let swept = self.report(Some(id), |held| held.due_at() <= now);
        // The owner's git could commit an empty file. One in a git folder does no harm, and the call may still need it.
        self.remove_reported_placeholders(|path| !path.iter().any(|name| name == ".git"), Some(id));
        self.calls
            .get(id)
            .into_iter()
            .zip([swept])
            .for_each(|(call, swept)| call.send(GuardReply::HeldBack(swept)));
    }

    /// `id` is the call that it is for, if that still runs.
    pub fn sweep_for_warden(&mut self, id: Option<CallId>) -> Swept {
        self.update(Occasion::End(None));
        self.learn_baseline();
        let mut swept = self.report(id, |_| true);
        self.remove_reported_placeholders(|_| true, id);
        self.close(&mut swept);
        swept
    }

    pub fn recover(&mut self, snapshots: &[Snapshot]) -> anyhow::Result<Swept> {
        let identity = self.disk.roots.identity(self.has_mounts);
        if snapshots.iter().any(|snapshot| snapshot.identity.differs_from(&identity))
            || snapshots.is_empty() && self.is_new
        {
            return Ok(Swept { is_replaced: true, ..Swept::default() });
        }
        if !snapshots.is_empty() {
            self.cover(Occasion::Begin);
            self.adopt_all();
            format3::apply(snapshots, self.disk.repository, &mut self.state.before)?;
            (self.is_unswept, self.state.identity) = (true, identity);
        }
        self.state.holds.by_path.values_mut().for_each(|held| held.is_due = true);
        Ok(self.sweep_for_warden(None))
    }

    /// Makes a held-back change, or restores the owner's version if a sweep had no space for it.
    pub fn accept(&mut self, answered: AnsweredChange) -> anyhow::Result<()> {
        let change = self.decode(&answered)?;
        let (disk, path) = (self.disk, Path::new(&change.path));
        if change.is_restoration() {
            return restore::bring_back(disk, path, &change.wanted.node).with_context(|| {
                format!(
                    "this still waits, since it holds your only copy of {path:?}; make room and answer again"
                )
            });
        }
        self.update(Occasion::Meanwhile);
        let covered = self.covered.get_mut(path).filter(|one| one.missing_since.is_none());
        let current = restore::read_node(disk, path).with_context(|| format!("cannot read {path:?}"))?;
        let node = change.applied_to(
            current.as_ref().filter(|_| !covered.as_ref().is_some_and(|one| one.record.is_placeholder)),
        )?;
        let written = match covered.filter(|_| !self.calls.is_empty() && node.bytes().is_some()) {
            Some(covered) => covered.write_real(&node).map(|()| covered.record.has_owners_change = true),
            None if current.is_some_and(|current| current.is_same(&node)) => Ok(()),
            None => disk.make_parents(path).and_then(|()| restore::write_node(disk, path, &node)),
        };
        written.with_context(|| format!("cannot write {path:?}"))?;
        self.known.extend(answered.digests);
        self.accepted = Some((path.to_owned(), node));
        self.state.holds.remove(path, &answered.change);
        self.cover(Occasion::Meanwhile);
        self.serve(path)?;
        self.stale.scan = true;
        self.update(if self.is_unswept { Occasion::End(None) } else { Occasion::Meanwhile });
        self.finish_marks()
    }

    /// Jails get the real file's content again.
    pub fn reject(&mut self, answered: &AnsweredChange) -> anyhow::Result<()> {
        let change = self.decode(answered)?;
        let path = Path::new(&change.path);
        self.cover(Occasion::Begin);
        answered.digests.iter().for_each(|digest| _ = self.known.remove(digest));
        if self.state.holds.remove(path, &answered.change).is_some_and(|held| held.is_in_copy) {
            self.serve(path)?;
            self.remove_placeholder(path);
        }
        self.send_covers();
        self.finish_marks()
    }

    fn decode(&self, answered: &AnsweredChange) -> anyhow::Result<Change> {
        let change: Change =
            decode(&answered.change).context("the held-back change is damaged; make it by hand")?;
        ensure!(
            self.disk.contains(&tidy(change.path.as_ref())),
            "{:?} is not in this workspace",
            change.path
        );
        Ok(change)
    }

    fn finish_marks(&mut self) -> anyhow::Result<()> {
        (self.stale.marks, self.stale.state) = (true, true);
        self.finish_work()
    }

    /// The real file is a placeholder, or the version that the call has removed before.
    fn create(&mut self, path: &Path, kind: Option<SecretKind>) -> io::Result<bool> {
        let Some(folder) = open_parent(self.disk, path)? else { return Ok(false) };
        let earlier = self
            .state
            .before
            .get(path)
            .map(|entry| &entry.node)
            .filter(|node| node.bytes().is_some() && !node.is_empty());
        let is_placeholder = earlier.is_none();
        let real = Handle::create(&folder, name(path))?;
        let empty = Node::File { mode: 0o600, bytes: Vec::new() };
        let written =
            real.write(earlier.unwrap_or(&empty), is_placeholder.then(|| UNIX_EPOCH + PLACEHOLDER_TIME));
        let covered = written.and_then(|()| self.add(path, kind, true));
        let Some(one) = self.covered.get_mut(path).filter(|one| !one.has_secrets()) else {
            let _made_just_now = self.disk.remove(path);
            self.forget(path);
            return covered.map(|_| false);
        };
        one.record.is_placeholder = is_placeholder;
        one.serve(View::Whole, &empty)?;
        one.set_judged(None);
        Ok(true)
    }

    /// Once the owner has been asked about a call's new file, jails lack it too.
    fn remove_reported_placeholders(&mut self, is_chosen: impl Fn(&Path) -> bool, id: Option<CallId>) {
        let reported = self
            .state
            .holds
            .by_path
            .iter()
            .filter(|(path, held)| !held.is_due && held.call == id && is_chosen(path));
        Vec::from_iter(reported.map(|(path, _)| path.clone()))
            .iter()
            .for_each(|path| self.remove_placeholder(path));
    }

    fn remove_placeholder(&mut self, path: &Path) {
        if let Some(one) =
            self.covered.get(path).filter(|one| one.record.is_placeholder && !one.may_have_changed())
            && one.remove_real(path).is_ok()
        {
            self.present.remove(path);
            self.state.before.remove(path);
            self.forget(path);
        }
    }

    fn learn_baseline(&mut self) {
        if take(&mut self.stale.lessons) {
            self.learn(|_| true);
        }
    }

    /// A call that can pass a report on while it runs.
    fn reporter(&self) -> Option<CallId> {
        let can_report = |access| access == WorkspaceAccess::Intercepted;
        let mut calls =
            self.calls.iter().filter(|(_, call)| call.started_as.is_some() && call.gone_since.is_none());
        calls.find(|(_, call)| call.access().is_some_and(can_report)).map(|(id, _)| id)
    }

    /// Another running call's changes are left for that call.
    fn report(&mut self, id: Option<CallId>, is_chosen: impl Fn(&Held) -> bool) -> Swept {
        let others = Vec::from_iter(self.calls.writers().filter(|other| id != Some(*other)));
        let mut uncounted = 0;
        let offered = id.and_then(|id| self.calls.get(id)).map_or(&mut uncounted, |call| &mut call.offered);
        let is_chosen =
            |held: &Held| is_chosen(held) && !held.call.is_some_and(|call| others.contains(&call));
        let swept = self.state.holds.report(self.disk, id, offered, is_chosen);
        self.stale.state |=
            !swept.undone.is_empty() || !swept.withdrawn.is_empty() || !swept.failures.is_empty();
        Swept { learned: take(&mut self.learned), ..swept }
    }

    /// Tidies up if no call that can write is left, and adds what has failed.
    fn close(&mut self, swept: &mut Swept) {
        let is_last = !self.calls.has_writers();
        if is_last {
            let placeholders = self.covered.iter().filter(|(_, one)| one.record.is_placeholder);
            Vec::from_iter(placeholders.map(|(path, _)| path.clone()))
                .iter()
                .for_each(|path| self.remove_placeholder(path));
        }
        if is_last && !self.is_unswept {
            let count = self.state.before.len();
            self.state.before.retain(|path, _| self.present.contains(path));
            self.stale.state |= self.state.before.len() != count;
            self.drop_spare_copies();
        }
        swept
            .failures
            .extend(self.failures.iter().filter(|_| self.is_unswept).take(crate::held::MAX_OFFERED).cloned());
        let saved =
            self.finish_work().and_then(|()| Ok(self.folder.set_open(!is_last || self.is_unswept)?));
        swept.failures.extend(saved.err().map(|error| format!("{error:#}")));
    }
}
