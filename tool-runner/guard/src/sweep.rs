//! Compares the files that run later with how they were, and undoes what may not stay.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use habitat_api::Digest;
use habitat_protocol::call::{Snapshot, Swept};

use crate::change::Change;
use crate::settings::{Config, Setting};
use crate::survey::{Entries, Saved, Survey};
use crate::watched::{Entry, Node, Role, is_lead};
use crate::{Guard, decode, harmless, restore};

/// Restoring a link or a setting can bring more files into view, which takes another round.
const ROUNDS: usize = 48;
/// Past this many, changes are moved aside on disk instead of being offered to the owner one by one.
pub const OFFERED: usize = 100;
/// The same past this much of diffs, which travel in one message. One file's diff always fits, however much of it
/// must be escaped.
const DIFF_BYTES: usize = 16 << 20;

pub fn run(guard: &Guard<'_>, baseline: &[Snapshot]) -> Swept {
    let mut sweep = Sweep { guard, before: Entries::new(), swept: Swept::default(), unlisted: 0 };
    let mut baseline: Vec<_> =
        baseline.iter().filter(|old| old.folder.starts_with(guard.workspace)).collect();
    // The root comes first, and its snapshot is the oldest.
    baseline.sort_by_key(|snapshot| &snapshot.folder);
    for snapshot in &baseline {
        let Ok(saved) = decode::<Saved>(&snapshot.state) else {
            let folder = snapshot.folder.display();
            let failure =
                format!("the saved state of {folder} is damaged; check its hooks and settings yourself");
            return Swept { failures: vec![failure], ..Swept::default() };
        };
        for (path, entry) in saved {
            sweep.before.entry(path.into()).or_insert(entry);
        }
    }

    let mut stuck = BTreeSet::new();
    if !(0..ROUNDS).any(|_| sweep.round(&baseline, &mut stuck)) {
        sweep.swept.failures.push("files that run later kept changing while they were being restored".into());
    }
    sweep.bring_back_missing(&stuck);
    sweep.finish()
}

struct Sweep<'a> {
    guard: &'a Guard<'a>,
    before: Entries,
    swept: Swept,
    unlisted: usize,
}

/// Whether all is well behind the links and settings that a file has gained.
#[derive(Clone, Copy, PartialEq)]
enum Leads {
    Sound,
    Suspect,
}

impl Sweep<'_> {
    /// Returns whether nothing was left to undo.
    fn round(&mut self, baseline: &[&Snapshot], stuck: &mut BTreeSet<PathBuf>) -> bool {
        let mut survey = Survey::since(self.guard, &self.before);
        baseline.iter().for_each(|snapshot| survey.add(&snapshot.folder));
        let Survey { entries, behind, opaque: mut suspect, problems, .. } = survey;
        for (lead, reached) in behind {
            let is_judged = |path, role| entries.get(path).is_some_and(|direct| direct.role >= role);
            if reached.iter().any(|(path, e)| !is_judged(path, e.role) && !self.passes(path, e, Leads::Sound))
            {
                suspect.insert(lead);
            }
        }
        let mut settled = true;
        for (path, entry) in entries {
            let leads = if suspect.contains(&path) { Leads::Suspect } else { Leads::Sound };
            if stuck.contains(&path) || self.passes(&path, &entry, leads) {
                continue;
            }
            settled = false;
            if let Err(failure) = self.undo(&path, entry, leads) {
                self.swept.failures.push(failure);
                stuck.insert(path);
            }
        }
        if settled {
            self.swept.failures.extend(problems);
        }
        settled
    }

    fn passes(&self, path: &Path, entry: &Entry, leads: Leads) -> bool {
        let earlier = self.before.get(path).map(|old| &old.node);
        if earlier.is_some_and(|old| old.is_same(&entry.node)) {
            return true;
        }
        if entry.role == Role::GitConfig
            && let Some(config) = entry.node.config()
        {
            return self.dangers(path, &config, leads).is_empty();
        }
        let is_harmless = entry.node.bytes().is_some_and(|bytes| match entry.role {
            Role::BareHead => true,
            Role::GitFile | Role::CommonDir => {
                harmless::redirects_inside(path, entry.role, bytes, self.guard.disk())
            }
            _ => false,
        });
        leads == Leads::Sound && (is_harmless || entry.node.digest(path).is_some_and(|d| self.is_known(&d)))
    }

    fn is_known(&self, digest: &Digest) -> bool {
        self.guard.known.contains(digest)
    }

    fn dangers<'c>(&self, path: &Path, config: &'c Config, leads: Leads) -> Vec<&'c Setting> {
        let earlier = self.before.get(path).and_then(|old| old.node.config());
        let earlier: BTreeSet<_> = earlier.iter().flat_map(Config::meanings).collect();
        let passes = |setting: &Setting| {
            earlier.contains(&setting.meaning())
                || (leads == Leads::Sound || !is_lead(setting))
                    && (harmless::setting(setting, path, self.guard.workspace)
                        || self.is_known(&setting.digest(path)))
        };
        config.settings.iter().filter(|setting| !passes(setting)).collect()
    }

    /// The call's configuration, with each dangerous key as it was before.
    fn defused(&self, path: &Path, node: &Node, leads: Leads) -> Option<Node> {
        let (config, &Node::File { mode, .. }) = (node.config()?, node) else { return None };
        let earlier = self.before.get(path).map(|old| &old.node);
        let old = earlier.map_or_else(|| Config::parse(b""), Node::config)?;
        let keys: BTreeSet<_> = self.dangers(path, &config, leads).into_iter().map(|s| &s.key).collect();
        let bytes = config.with_keys_from(&old, |key| keys.contains(key))?;
        let result = Config::parse(&bytes)?;
        // With nothing harmless to keep, the file goes back to its very bytes.
        let keeps_something = result.meanings().collect::<BTreeSet<_>>() != old.meanings().collect();
        (keeps_something && self.dangers(path, &result, leads).is_empty())
            .then_some(Node::File { mode, bytes })
    }

    fn undo(&mut self, path: &Path, entry: Entry, leads: Leads) -> Result<(), String> {
        let (disk, workspace) = (self.guard.disk(), self.guard.workspace);
        let unchecked =
            |error: &dyn Display| format!("cannot undo the change to {path:?}: {error}; check it yourself");
        let defused =
            (entry.role == Role::GitConfig).then(|| self.defused(path, &entry.node, leads)).flatten();
        let earlier = self.before.get(path).map(|old| &old.node).filter(|old| !matches!(old, Node::Special));
        let mut digests = self.digests(path, &entry);
        digests.retain(|digest| !self.is_known(digest));
        let left = defused.clone().or_else(|| earlier.cloned());
        let mut change = Change { path: path.into(), left, wanted: entry, moved_to: None };

        let room = DIFF_BYTES.saturating_sub(self.swept.undone.iter().map(|undone| undone.diff.len()).sum());
        let is_offered = self.swept.undone.len() < OFFERED && change.diff(workspace).len() <= room;
        if !is_offered || matches!(change.wanted.node, Node::TooLarge) {
            change.moved_to = disk.move_aside(path).ok();
        }
        let leave = |left: &Option<Node>| match left {
            Some(node) => restore::replace(disk, path, node),
            None if change.moved_to.is_some() || matches!(disk.status(path), Ok(None)) => Ok(()),
            None => disk.remove(path),
        };
        let mut restored = leave(&change.left);
        if restored.is_err() && defused.is_some() {
            // Without the call's harmless settings it may fit.
            change.left = earlier.cloned();
            restored = leave(&change.left);
        }
        let is_missing = restored.is_err() && change.left.is_some();
        if is_missing {
            restore::mark_missing(disk, path);
        }
        if is_offered {
            let undone = change.offer(change.diff(workspace), digests, is_missing);
            self.swept.undone.push(undone.map_err(|error| unchecked(&error))?);
        } else {
            self.unlisted += 1;
        }
        let is_gone = is_missing && matches!(disk.status(path), Ok(None));
        restored.map_err(|error| if is_gone { still_missing(path, &error) } else { unchecked(&error) })
    }

    /// What an earlier sweep had no room for. `stuck` has just been tried.
    fn bring_back_missing(&mut self, stuck: &BTreeSet<PathBuf>) {
        let disk = self.guard.disk();
        for (path, entry) in &self.before {
            if !stuck.contains(path)
                && restore::is_marked_missing(disk, path)
                && let Err(error) = restore::bring_back(disk, path, &entry.node)
            {
                self.swept.failures.push(still_missing(path, &error));
            }
        }
    }

    /// What must be known for this content to pass.
    fn digests(&self, path: &Path, entry: &Entry) -> Vec<Digest> {
        match (entry.role == Role::GitConfig).then(|| entry.node.config()).flatten() {
            Some(config) => (config.settings.iter())
                .filter(|setting| !harmless::setting(setting, path, self.guard.workspace))
                .map(|setting| setting.digest(path))
                .collect(),
            None if entry.role == Role::BareHead => Vec::new(),
            None => entry.node.digest(path).into_iter().collect(),
        }
    }

    fn finish(mut self) -> Swept {
        self.swept.learned = self.before.iter().flat_map(|(path, entry)| self.digests(path, entry)).collect();
        self.swept.failures.truncate(OFFERED);
        if self.unlisted > 0 {
            self.swept.failures.push(format!(
                "{} more changes to files that run later were undone, too much to offer; each is kept beside \
                 its file as *.held-back",
                self.unlisted
            ));
        }
        self.swept
    }
}

fn still_missing(path: &Path, error: &io::Error) -> String {
    format!(
        "cannot put {path:?} back: {error}; your version is kept, and once there is room it returns with the next \
         call here, or when you answer the held-back change"
    )
}
