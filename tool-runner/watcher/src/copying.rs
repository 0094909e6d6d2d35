//! Copies the changed files into the store, within its limit.

use std::io::{self, ErrorKind};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use habitat_protocol::checkpoints::{CheckpointLimits, WatchedCall};

use crate::link::Link;
use crate::node::{Node, Reason, Stamp};
use crate::path::TreePath;
use crate::retention;
use crate::scan::{Found, entry, uncovered};
use crate::store::Store;
use crate::tree::Tree;

/// The share of the limit that calls cannot fill, so that the owner's next edits still fit after a flood.
const RESERVED_SHARE: u64 = 16;
const SECOND: i64 = 1_000_000_000;

pub struct Copier<'a> {
    pub store: &'a mut Store,
    pub limits: CheckpointLimits,
    /// Their history is kept when room is made.
    pub calls: &'a [WatchedCall],
    pub tree: &'a Tree,
    pub link: &'a Link,
}

impl Copier<'_> {
    /// Gives each unread file its hash, and returns those that have changed since the scan. What a call has written
    /// stays uncovered if there is no room for it. If the owner's own files do not fit, it fails.
    pub fn copy_all(&mut self, found: &mut [Found], is_by_calls: bool) -> anyhow::Result<Vec<TreePath>> {
        let size = |one: &Found| one.entry.as_ref().map_or(0, |entry| entry.stamp.size);
        let max = u64::from(self.limits.max_mb) << 20;
        let total = found.iter().filter(|one| one.is_unread).map(size).fold(0, u64::saturating_add);
        if self.store.index.is_empty() && total > max {
            bail!(self.too_large());
        }
        let is_short = self.store.bytes().saturating_add(total)
            > max - if is_by_calls { max / RESERVED_SHARE } else { 0 };
        match (is_short, is_by_calls) {
            // One flood of writes may push out only a part of the history.
            (true, true) => retention::make_room(
                self.store,
                self.limits,
                self.calls,
                total.min(max / 4) + max / 4,
                self.link,
            )?,
            (true, false) => self.make_room_for_the_owner(found, max)?,
            (false, _) => {}
        }
        let mut unread = Vec::from_iter(found.iter_mut().filter(|one| one.is_unread));
        if is_short {
            // If not all fit, then as many as can.
            unread.sort_by_key(|one| size(one));
        }

        let (mut rewritten, count, mut done) = (Vec::new(), unread.len(), 0u64);
        for (number, one) in unread.into_iter().enumerate() {
            let old = self.store.index.get(&one.path);
            let is_optional = is_by_calls || old.is_some_and(|old| old.node.is_uncovered_for(Reason::NoRoom));
            let room =
                (max - if is_optional { max / RESERVED_SHARE } else { 0 }).saturating_sub(self.store.bytes());
            let progress = || format!("{number} of {count} files, {} of {} MiB", done >> 20, total >> 20);
            self.link.report(progress);
            let (link, scanned) = (self.link, one.entry.as_ref().map(|entry| entry.stamp));
            self.copy(one, room, &|| link.report(progress))
                .with_context(|| format!("cannot store {}", one.path))?;
            if !is_optional && one.entry.as_ref().is_some_and(|new| new.node.is_uncovered_for(Reason::NoRoom))
            {
                bail!(self.too_large());
            }
            let without_ctime = |stamp: Stamp| Stamp { changed: 0, ..stamp };
            if scanned.map(without_ctime) != one.entry.as_ref().map(|entry| without_ctime(entry.stamp)) {
                rewritten.push(one.path.clone());
            }
            done = done.saturating_add(size(one));
        }
        Ok(rewritten)
    }

    fn copy(&mut self, found: &mut Found, room: u64, on_progress: &dyn Fn()) -> io::Result<()> {
        let opened = match self.tree.file(&found.path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let status = self.tree.status(&found.path)?;
                found.entry = status.map(|status| entry(uncovered(Reason::Unreadable, status), status));
                return Ok(());
            }
            opened => opened?,
        };
        let Some((file, status, was_locked)) = opened else {
            found.entry = None;
            return Ok(());
        };
        let (stamp, read_at) = (status.stamp(), now());
        let node = match self.store.contents.add(&file, stamp.size, room, on_progress)? {
            Some((hash, size)) => Node::File { mode: status.mode, hash, size },
            None => uncovered(Reason::NoRoom, status),
        };
        // Some file systems keep only whole seconds, or even ones.
        let tick = if stamp.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        let is_racy = !was_locked && node.hash().is_some() && read_at.saturating_sub(stamp.changed) < tick;
        found.entry = Some(entry(node, status));
        found.entry.iter_mut().for_each(|entry| entry.is_racy = is_racy);
        Ok(())
    }

    /// No step needs the versions that the owner has replaced, so they go first.
    fn make_room_for_the_owner(&mut self, found: &[Found], max: u64) -> anyhow::Result<()> {
        let index = &self.store.index;
        let old_size = |one: &Found| {
            index.get(&one.path).filter(|old| old.node.hash().is_some()).map(|old| old.stamp.size)
        };
        let is_required = |one: &&Found| {
            one.is_unread
                && !index.get(&one.path).is_some_and(|old| old.node.is_uncovered_for(Reason::NoRoom))
        };
        let needed = found
            .iter()
            .filter(is_required)
            .flat_map(|one| &one.entry)
            .map(|new| new.stamp.size)
            .fold(0, u64::saturating_add);
        let is_replaced = |one: &&Found| {
            old_size(one).is_some()
                && one.entry.as_ref().is_none_or(|new| one.is_unread || new.node.hash().is_none())
        };
        if needed > max {
            bail!(self.too_large());
        }
        if self.store.bytes() + needed > max {
            let replaced =
                Vec::from_iter(found.iter().filter(is_replaced).map(|one| (one.path.clone(), None)));
            self.store.commit(replaced, None)?;
            retention::collect(self.store, self.limits, self.calls, needed + max / 8, self.link)?;
        }
        Ok(())
    }

    fn too_large(&self) -> String {
        format!(
            "its files take more than checkpoints.max_mb, which is {}; raise that in config.yaml and run `anima service restart`",
            self.limits.max_mb
        )
    }
}

/// In nanoseconds, as file times are.
pub fn now() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |span| span.as_nanos().try_into().unwrap_or(i64::MAX))
}
