//! Compares the files that run later with their snapshot, and undoes each change that needs the owner's approval.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use habitat_api::Digest;
use habitat_protocol::call::{Snapshot, Swept};

use crate::change::Change;
use crate::scan::{Entries, Saved, Scan};
use crate::settings::{Config, Setting};
use crate::watched::{Entry, Node, Role, is_reference};
use crate::{Guard, decode, harmless, restore};

/// Restoring a link or a setting can bring more files into view, which takes another round.
const MAX_ROUNDS: usize = 48;
/// Past this many, changes are moved aside on disk instead of being offered to the owner one by one.
pub const MAX_OFFERED: usize = 100;
/// The same limit for the total size of the diffs, which travel in one message. One file's diff always fits, however
/// much of it must be escaped.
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

    let mut failed = BTreeSet::new();
    if !(0..MAX_ROUNDS).any(|_| sweep.round(&baseline, &mut failed)) {
        sweep.swept.failures.push("files that run later kept changing while they were being restored".into());
    }
    sweep.bring_back_missing(&failed);
    sweep.finish()
}

struct Sweep<'a> {
    guard: &'a Guard<'a>,
    before: Entries,
    swept: Swept,
    unlisted: usize,
}

/// Whether everything that a file's new links and settings refer to is safe.
#[derive(Clone, Copy, PartialEq)]
enum References {
    Safe,
    Suspect,
}

impl Sweep<'_> {
    /// Returns whether nothing was left to undo.
    fn round(&mut self, baseline: &[&Snapshot], failed: &mut BTreeSet<PathBuf>) -> bool {
        let mut scan = Scan::since(self.guard, &self.before);
        baseline.iter().for_each(|snapshot| scan.add(&snapshot.folder));
        let Scan { entries, via, unresolved: mut suspect, problems, .. } = scan;
        for (referrer, reached) in via {
            let is_judged = |path, role| entries.get(path).is_some_and(|direct| direct.role >= role);
            if reached
                .iter()
                .any(|(path, e)| !is_judged(path, e.role) && !self.passes(path, e, References::Safe))
            {
                suspect.insert(referrer);
            }
        }
        let mut settled = true;
        for (path, entry) in entries {
            let references = if suspect.contains(&path) { References::Suspect } else { References::Safe };
            if failed.contains(&path) || self.passes(&path, &entry, references) {
                continue;
            }
            settled = false;
            if let Err(failure) = self.undo(&path, entry, references) {
                self.swept.failures.push(failure);
                failed.insert(path);
            }
        }
        if settled {
            self.swept.failures.extend(problems);
        }
        settled
    }

    fn passes(&self, path: &Path, entry: &Entry, references: References) -> bool {
        let earlier = self.before.get(path).map(|old| &old.node);
        if earlier.is_some_and(|old| old.is_same(&entry.node)) {
            return true;
        }
        if entry.role == Role::GitConfig
            && let Some(config) = entry.node.config()
        {
            return self.dangerous_settings(path, &config, references).is_empty();
        }
        let is_harmless = entry.node.bytes().is_some_and(|bytes| match entry.role {
            Role::BareHead => true,
            Role::GitFile | Role::CommonDir => {
                harmless::redirects_inside(path, entry.role, bytes, self.guard.disk())
            }
            _ => false,
        });
        references == References::Safe
            && (is_harmless || entry.node.digest(path).is_some_and(|d| self.is_known(&d)))
    }

    fn is_known(&self, digest: &Digest) -> bool {
        self.guard.known.contains(digest)
    }

    fn dangerous_settings<'c>(
        &self,
        path: &Path,
        config: &'c Config,
        references: References,
    ) -> Vec<&'c Setting> {
        let earlier = self.before.get(path).and_then(|old| old.node.config());
        let earlier: BTreeSet<_> = earlier.iter().flat_map(Config::meanings).collect();
        let passes = |setting: &Setting| {
            earlier.contains(&setting.meaning())
                || (references == References::Safe || !is_reference(setting))
                    && (harmless::setting(setting, path, self.guard.workspace)
                        || self.is_known(&setting.digest(path)))
        };
        config.settings.iter().filter(|setting| !passes(setting)).collect()
    }

    /// The call's configuration, with each dangerous key as it was before.
    fn sanitized(&self, path: &Path, node: &Node, references: References) -> Option<Node> {
        let (config, &Node::File { mode, .. }) = (node.config()?, node) else { return None };
        let earlier = self.before.get(path).map(|old| &old.node);
        let old = earlier.map_or_else(|| Config::parse(b""), Node::config)?;
        let keys: BTreeSet<_> =
            self.dangerous_settings(path, &config, references).into_iter().map(|s| &s.key).collect();
        let bytes = config.with_keys_from(&old, |key| keys.contains(key))?;
        let result = Config::parse(&bytes)?;
        // If no harmless change is left to keep, the original file is restored byte for byte.
        let keeps_something = result.meanings().collect::<BTreeSet<_>>() != old.meanings().collect();
        (keeps_something && self.dangerous_settings(path, &result, references).is_empty())
            .then_some(Node::File { mode, bytes })
    }

    fn undo(&mut self, path: &Path, entry: Entry, references: References) -> Result<(), String> {
        let (disk, workspace) = (self.guard.disk(), self.guard.workspace);
        let unchecked =
            |error: &dyn Display| format!("cannot undo the change to {path:?}: {error}; check it yourself");
        let sanitized =
            (entry.role == Role::GitConfig).then(|| self.sanitized(path, &entry.node, references)).flatten();
        let earlier = self.before.get(path).map(|old| &old.node).filter(|old| !matches!(old, Node::Special));
        let mut digests = self.digests(path, &entry);
        digests.retain(|digest| !self.is_known(digest));
        let left = sanitized.clone().or_else(|| earlier.cloned());
        let mut change = Change { path: path.into(), left, wanted: entry, moved_to: None };

        let budget =
            DIFF_BYTES.saturating_sub(self.swept.undone.iter().map(|undone| undone.diff.len()).sum());
        let is_offered = self.swept.undone.len() < MAX_OFFERED && change.diff(workspace).len() <= budget;
        if !is_offered || matches!(change.wanted.node, Node::TooLarge) {
            change.moved_to = disk.move_aside(path).ok();
        }
        let leave = |left: &Option<Node>| match left {
            Some(node) => restore::replace(disk, path, node),
            None if change.moved_to.is_some() || matches!(disk.status(path), Ok(None)) => Ok(()),
            None => disk.remove(path),
        };
        let mut restored = leave(&change.left);
        if restored.is_err() && sanitized.is_some() {
            // The disk may be full. The original, without the call's harmless settings, may still fit.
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

    /// Restores the files that an earlier sweep had no space for. Those in `failed` have just been tried.
    fn bring_back_missing(&mut self, failed: &BTreeSet<PathBuf>) {
        let disk = self.guard.disk();
        for (path, entry) in &self.before {
            if !failed.contains(path)
                && restore::is_marked_missing(disk, path)
                && let Err(error) = restore::bring_back(disk, path, &entry.node)
            {
                self.swept.failures.push(still_missing(path, &error));
            }
        }
    }

    /// The digests that must be known for this content to be allowed.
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
        self.swept.failures.truncate(MAX_OFFERED);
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
