//! Finds and reads the files that run later.
//!
//! A link or a setting leads from one such file to others. Where a call made the lead, what lies behind it may
//! be an innocent file that was there all along. So it is listed apart, and only the lead is ever undone.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::{anyhow, ensure};
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::Guard;
use crate::disk::{ASIDE, Status, tidy};
use crate::watched::{Entry, FIXED, Node, Role, Watch, leads};

pub const FILE_BYTES: u64 = 1 << 20;
const TOTAL_BYTES: u64 = 4 << 20;
const PLACES: usize = 32_768;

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
struct Place {
    path: PathBuf,
    watch: Watch,
    /// The file whose new lead this was reached by.
    behind: Option<PathBuf>,
}

pub struct Survey<'a> {
    guard: &'a Guard<'a>,
    /// Absent before a call, when every lead is the owner's.
    before: Option<&'a Entries>,
    waiting: Vec<Place>,
    visited: BTreeSet<Place>,
    /// How many more bytes may be read that `before` does not already hold.
    room: u64,
    pub entries: Entries,
    /// By the file that has the new lead.
    pub behind: BTreeMap<PathBuf, Entries>,
    /// Files whose new lead could not be followed to its end.
    pub opaque: BTreeSet<PathBuf>,
    pub problems: Vec<String>,
}

impl<'a> Survey<'a> {
    pub fn first(guard: &'a Guard<'a>) -> Self {
        Self {
            guard,
            before: None,
            waiting: Vec::new(),
            visited: BTreeSet::new(),
            room: TOTAL_BYTES,
            entries: Entries::new(),
            behind: BTreeMap::new(),
            opaque: BTreeSet::new(),
            problems: Vec::new(),
        }
    }

    pub fn since(guard: &'a Guard<'a>, before: &'a Entries) -> Self {
        Self { before: Some(before), ..Self::first(guard) }
    }

    /// What `folder` adds to the survey. No file is in two snapshots, which could be of different ages.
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
        let mut watch = |path, watch| self.waiting.push(Place { path, watch, behind: None });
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
        while let Some(mut place) = self.waiting.pop() {
            // After a call there is no such limit: it would let a command hide a change behind clutter.
            if self.before.is_none() && self.visited.len() > PLACES {
                return self.problems.push(format!(
                    "cannot save the files that run later in {}: there are over {PLACES} hooks and git folders; \
                     remove those that are not in use",
                    folder.display()
                ));
            }
            match (self.visit(&mut place), place.behind) {
                (Ok(()), _) => {}
                (Err(_), Some(lead)) => drop(self.opaque.insert(lead)),
                (Err(error), None) => self.problems.push(format!("cannot check {:?}: {error}", place.path)),
            }
        }
    }

    fn visit(&mut self, place: &mut Place) -> io::Result<()> {
        let Some(status) = self.arrive(place)? else { return Ok(()) };
        if status.is_cover || !self.visited.insert(place.clone()) {
            return Ok(());
        }
        let (disk, path) = (self.guard.disk(), &place.path);
        let mut watch = |name: &std::ffi::OsStr, watch| {
            self.waiting.push(Place { path: path.join(name), watch, behind: place.behind.clone() });
        };
        let parent = || path.parent().unwrap_or(path).to_owned();
        match (&place.watch, status.kind.is_dir()) {
            (Watch::File { role, tree }, false) => self.read(place, status, *role, tree)?,
            (Watch::DotGit, false) => self.read(place, status, Role::GitFile, &parent())?,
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
                        watch(&name, place.watch.clone());
                    }
                    watch(&name, Watch::File { role: Role::Hook, tree: PathBuf::new() });
                }
            }
            // Nothing runs a folder in place of a file, or a file in place of a folder.
            _ => {}
        }
        Ok(())
    }

    /// Moves `place` to where its links lead, and records them.
    fn arrive(&mut self, place: &mut Place) -> io::Result<Option<Status>> {
        let disk = self.guard.disk();
        if disk.contains(&place.path) && !place.path.components().any(|part| part == Component::ParentDir) {
            match disk.status(&place.path) {
                Ok(Some(Status { kind: FileType::Symlink, .. })) => {}
                Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => {}
                direct => return direct,
            }
        }
        let reached = disk.resolve(&place.path, |link, target| {
            let node = Node::Link(target.to_vec());
            let is_old = self.before.is_none() || self.earlier(link).is_some_and(|old| old.is_same(&node));
            let follow = is_old || node.digest(link).is_some_and(|digest| self.guard.known.contains(&digest));
            self.record(link, Entry { role: Role::Link, node }, &place.behind);
            if !is_old {
                place.behind.get_or_insert_with(|| link.to_owned());
            }
            follow
        })?;
        let Some(reached) = reached else { return Ok(None) };
        place.path = reached;
        disk.status(&place.path)
    }

    fn read(&mut self, place: &Place, status: Status, role: Role, tree: &Path) -> io::Result<()> {
        let (path, earlier) = (&place.path, self.earlier(&place.path));
        let held = earlier.and_then(Node::bytes).map_or(0, |bytes| bytes.len() as u64);
        let node = if status.kind.is_file() {
            match self.guard.disk().read(path, FILE_BYTES.min(self.room + held)) {
                Ok(Some(bytes)) => {
                    self.room -= (bytes.len() as u64).saturating_sub(held);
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
        let old_leads: BTreeSet<_> =
            earlier.filter(|_| !all_old).into_iter().flat_map(|old| leads(path, role, old, tree)).collect();
        for lead in leads(path, role, &node, tree) {
            let is_new = !all_old && !old_leads.contains(&lead);
            let behind = place.behind.clone().or_else(|| is_new.then(|| path.clone()));
            self.waiting.push(Place { path: lead.0, watch: lead.1, behind });
        }
        self.record(path, Entry { role, node }, &place.behind);
        Ok(())
    }

    fn earlier(&self, path: &Path) -> Option<&'a Node> {
        self.before?.get(path).map(|entry| &entry.node)
    }

    fn record(&mut self, path: &Path, entry: Entry, behind: &Option<PathBuf>) {
        let entries = match behind {
            Some(lead) => self.behind.entry(lead.clone()).or_default(),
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

/// In a folder of hooks, one file may call any other. Among sources, only names shaped like git's hooks count.
fn may_be_hook(name: &[u8], among_sources: bool) -> bool {
    if among_sources {
        return name == b"update" || name.contains(&b'-') && !name.contains(&b'.');
    }
    !name.ends_with(b".sample") && !name.ends_with(ASIDE.as_bytes())
}
