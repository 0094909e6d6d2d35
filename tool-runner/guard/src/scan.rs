//! Finds and reads the files that run later.
//!
//! Such a file can refer to others, as a link or through a setting. If a call added the reference, its target may be
//! a harmless file that was there before. So those targets are listed separately, and only the reference is ever
//! undone.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::{anyhow, ensure};
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::Guard;
use crate::disk::{ASIDE, Status, tidy};
use crate::watched::{Entry, FIXED, Node, Role, Watch, references};

pub const FILE_BYTES: u64 = 1 << 20;
const TOTAL_BYTES: u64 = 4 << 20;
const MAX_TARGETS: usize = 32_768;

/// Git's own folders, which hold no submodule.
const GIT_INTERNALS: &[&str] = &[
    "objects",
    "refs",
    "logs",
    "hooks",
    "info",
    "branches",
    "modules",
    "worktrees",
    "lfs",
    "rr-cache",
    "annex",
];

pub type Entries = BTreeMap<PathBuf, Entry>;
/// Paths are kept as bytes, since they need not be UTF-8.
pub type Saved = Vec<(OsString, Entry)>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    path: PathBuf,
    watch: Watch,
    /// The file with the new reference through which this path was reached, if any.
    via: Option<PathBuf>,
}

pub struct Scan<'a> {
    guard: &'a Guard<'a>,
    /// The files as they were before the call. `None` in the first scan, where every reference is the owner's.
    before: Option<&'a Entries>,
    pending: Vec<Target>,
    visited: BTreeSet<Target>,
    /// How many more bytes may be read that `before` does not already hold.
    budget: u64,
    pub entries: Entries,
    /// The files reached through new references, by the file that has the reference.
    pub via: BTreeMap<PathBuf, Entries>,
    /// Files with a new reference that could not be followed.
    pub unresolved: BTreeSet<PathBuf>,
    pub problems: Vec<String>,
}

impl<'a> Scan<'a> {
    pub fn first(guard: &'a Guard<'a>) -> Self {
        Self {
            guard,
            before: None,
            pending: Vec::new(),
            visited: BTreeSet::new(),
            budget: TOTAL_BYTES,
            entries: Entries::new(),
            via: BTreeMap::new(),
            unresolved: BTreeSet::new(),
            problems: Vec::new(),
        }
    }

    pub fn since(guard: &'a Guard<'a>, before: &'a Entries) -> Self {
        Self { before: Some(before), ..Self::first(guard) }
    }

    /// Scans `folder`, and returns the files that are new to this scan. No file may be in two snapshots, because they
    /// can be of different ages.
    pub fn save(&mut self, folder: &Path) -> anyhow::Result<Saved> {
        let earlier: BTreeSet<_> = self.entries.keys().cloned().collect();
        self.add(folder);
        if let Some(problem) = self.problems.pop() {
            return Err(anyhow!(problem));
        }
        let added = self.entries.iter().filter(|(path, _)| !earlier.contains(*path));
        added
            .map(|(path, entry)| {
                ensure!(
                    !matches!(entry.node, Node::TooLarge),
                    "cannot save {} before the call: files that run later may have {} MiB each and {} MiB in all; \
                     move it out of the workspace and link to it",
                    path.display(),
                    FILE_BYTES >> 20,
                    TOTAL_BYTES >> 20,
                );
                Ok((path.clone().into(), entry.clone()))
            })
            .collect()
    }

    pub fn add(&mut self, folder: &Path) {
        let tree = || folder.to_owned();
        let mut watch = |path, watch| self.pending.push(Target { path, watch, via: None });
        for (subfolder, names, role) in FIXED {
            let subfolder = if subfolder.is_empty() { tree() } else { folder.join(subfolder) };
            if subfolder == folder || !matches!(self.guard.disk().status(&subfolder), Ok(None)) {
                for name in *names {
                    watch(subfolder.join(name), Watch::File { role: *role, tree: PathBuf::new() });
                }
            }
        }
        watch(folder.join(".git"), Watch::DotGit);
        watch(folder.join("HEAD"), Watch::File { role: Role::BareHead, tree: tree() });
        if let Some(repository) = self.guard.repository.filter(|_| folder == self.guard.workspace) {
            watch(repository.to_owned(), Watch::GitFolder { tree: tree() });
        }
        while let Some(mut target) = self.pending.pop() {
            // The limit applies only before a call. Afterwards it would let a command hide a change behind many
            // files.
            if self.before.is_none() && self.visited.len() > MAX_TARGETS {
                return self.problems.push(format!(
                    "cannot save the files that run later in {}: there are over {MAX_TARGETS} hooks and git folders; \
                     remove those that are not in use",
                    folder.display()
                ));
            }
            match (self.visit(&mut target), target.via) {
                (Ok(()), _) => {}
                (Err(_), Some(referrer)) => drop(self.unresolved.insert(referrer)),
                (Err(error), None) => self.problems.push(format!("cannot check {:?}: {error}", target.path)),
            }
        }
    }

    fn visit(&mut self, target: &mut Target) -> io::Result<()> {
        let Some(status) = self.follow_links(target)? else { return Ok(()) };
        if status.is_cover || !self.visited.insert(target.clone()) {
            return Ok(());
        }
        let (disk, path) = (self.guard.disk(), &target.path);
        let mut watch = |name: &std::ffi::OsStr, watch| {
            self.pending.push(Target { path: path.join(name), watch, via: target.via.clone() });
        };
        let parent = || path.parent().unwrap_or(path).to_owned();
        match (&target.watch, status.kind.is_dir()) {
            (Watch::File { role, tree }, false) => self.read(target, status, *role, tree)?,
            (Watch::DotGit, false) => self.read(target, status, Role::GitFile, &parent())?,
            (Watch::DotGit, true) => git_folder(&parent(), &mut watch),
            (Watch::GitFolder { tree }, true) => git_folder(tree, &mut watch),
            (Watch::Worktrees { tree }, true) => {
                for name in disk.list(path, |_| true)? {
                    watch(&name, Watch::GitFolder { tree: tree.clone() });
                }
            }
            (Watch::Modules, true) => {
                let names = disk.list(path, |_| true)?;
                let is_git_folder = names.iter().any(|name| name == "HEAD");
                if is_git_folder {
                    git_folder(path, &mut watch);
                }
                for name in names {
                    if !is_git_folder || !GIT_INTERNALS.iter().any(|internal| name == *internal) {
                        watch(&name, Watch::Modules);
                    }
                }
            }
            (Watch::Hooks { tree }, true) => {
                let among_sources = *path == tidy(tree);
                // A hook that dispatches to `<hook>.d` runs every file there, whatever its name.
                let all_run = !among_sources && path.extension().is_some_and(|ending| ending == "d");
                for name in disk.list(path, |name| all_run || may_be_hook(name, among_sources))? {
                    if name == "_" || name.as_encoded_bytes().ends_with(b".d") {
                        watch(&name, target.watch.clone());
                    }
                    watch(&name, Watch::File { role: Role::Hook, tree: PathBuf::new() });
                }
            }
            // Nothing runs a folder in place of a file, or a file in place of a folder.
            _ => {}
        }
        Ok(())
    }

    /// Resolves the links in `target`'s path, and records each of them.
    fn follow_links(&mut self, target: &mut Target) -> io::Result<Option<Status>> {
        let disk = self.guard.disk();
        if disk.contains(&target.path) && !target.path.components().any(|part| part == Component::ParentDir) {
            match disk.status(&target.path) {
                Ok(Some(Status { kind: FileType::Symlink, .. })) => {}
                Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => {}
                direct => return direct,
            }
        }
        let reached = disk.resolve(&target.path, |link, link_target| {
            let node = Node::Link(link_target.to_vec());
            let is_old = self.before.is_none() || self.earlier(link).is_some_and(|old| old.is_same(&node));
            let follow = is_old || node.digest(link).is_some_and(|digest| self.guard.known.contains(&digest));
            self.record(link, Entry { role: Role::Link, node }, &target.via);
            if !is_old {
                target.via.get_or_insert_with(|| link.to_owned());
            }
            follow
        })?;
        let Some(reached) = reached else { return Ok(None) };
        target.path = reached;
        disk.status(&target.path)
    }

    fn read(&mut self, target: &Target, status: Status, role: Role, tree: &Path) -> io::Result<()> {
        let (path, earlier) = (&target.path, self.earlier(&target.path));
        let held = earlier.and_then(Node::bytes).map_or(0, |bytes| bytes.len() as u64);
        let node = if status.kind.is_file() {
            match self.guard.disk().read(path, FILE_BYTES.min(self.budget + held)) {
                Ok(Some(bytes)) => {
                    self.budget -= (bytes.len() as u64).saturating_sub(held);
                    Node::File { mode: status.mode, bytes }
                }
                Ok(None) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::FileTooLarge => Node::TooLarge,
                Err(error) => return Err(error),
            }
        } else {
            Node::Special
        };
        let all_old = self.before.is_none() || earlier.is_some_and(|old| old.is_same(&node));
        let old_references: BTreeSet<_> = earlier
            .filter(|_| !all_old)
            .into_iter()
            .flat_map(|old| references(path, role, old, tree))
            .collect();
        for reference in references(path, role, &node, tree) {
            let is_new = !all_old && !old_references.contains(&reference);
            let via = target.via.clone().or_else(|| is_new.then(|| path.clone()));
            self.pending.push(Target { path: reference.0, watch: reference.1, via });
        }
        self.record(path, Entry { role, node }, &target.via);
        Ok(())
    }

    fn earlier(&self, path: &Path) -> Option<&'a Node> {
        self.before?.get(path).map(|entry| &entry.node)
    }

    fn record(&mut self, path: &Path, entry: Entry, via: &Option<PathBuf>) {
        let entries = match via {
            Some(referrer) => self.via.entry(referrer.clone()).or_default(),
            None => &mut self.entries,
        };
        if entries.get(path).is_none_or(|other| other.role < entry.role) {
            entries.insert(path.to_owned(), entry);
        }
    }
}

fn git_folder(tree: &Path, watch: &mut impl FnMut(&std::ffi::OsStr, Watch)) {
    let file = |role| Watch::File { role, tree: tree.to_owned() };
    watch("config".as_ref(), file(Role::GitConfig));
    watch("config.worktree".as_ref(), file(Role::GitConfig));
    watch("commondir".as_ref(), file(Role::CommonDir));
    watch("hooks".as_ref(), Watch::Hooks { tree: tree.to_owned() });
    watch("worktrees".as_ref(), Watch::Worktrees { tree: tree.to_owned() });
    watch("modules".as_ref(), Watch::Modules);
}

/// In a folder of hooks any file counts, because one may call another. In the work tree's root, only names like git's
/// hooks count.
fn may_be_hook(name: &[u8], among_sources: bool) -> bool {
    if among_sources {
        return name == b"update" || name.contains(&b'-') && !name.contains(&b'.');
    }
    !name.ends_with(b".sample") && !name.ends_with(ASIDE.as_bytes())
}
