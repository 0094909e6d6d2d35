//! Finds and reads the files that run later.
//!
//! Such a file can refer to others, as a link or through a setting. If a call added the reference, its target may be
//! a harmless file that was there before. So those targets are listed separately, and only the reference is ever
//! undone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use habitat_api::Digest;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::catalogue::{Role, RuleId, may_be_a_link, patterns, split};
use super::references::{Entry, Watch, references};
use crate::derived::is_derived;
use crate::disk::{ASIDE, Disk, FILE_BYTES, Stamp, Status, tidy};
use crate::git::index::Indexes;
use crate::node::Node;
use crate::pattern::{matches, name_of};

const TOTAL_BYTES: u64 = 16 << 20;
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

/// The workspace, as a scan and a sweep need it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub disk: Disk<'a>,
    pub git: &'a Indexes<'a>,
    /// The paths whose names the catalogue's patterns start with.
    pub anchors: &'a BTreeSet<PathBuf>,
    /// Content that this workspace has held before, or that the owner has accepted.
    pub known: &'a HashSet<Digest>,
}

/// The paths that a scan's result depends on.
#[derive(Default)]
pub struct Interest {
    /// With the folders above them.
    pub paths: HashSet<PathBuf>,
    pub listed: HashSet<PathBuf>,
    pub hook_folders: BTreeSet<PathBuf>,
    pub indexes: HashSet<PathBuf>,
    /// Of each file that was read. The tracker takes out those that it watches.
    pub stamps: BTreeMap<PathBuf, Stamp>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    path: PathBuf,
    watch: Watch,
    /// The file with the new reference through which this path was reached, if any.
    via: Option<PathBuf>,
}

pub struct Scan<'a> {
    site: Site<'a>,
    /// The files as they were before. `None` while no call runs, when every reference is the owner's.
    before: Option<&'a Entries>,
    /// These are read in place of the real files.
    proposed: Option<&'a BTreeMap<PathBuf, Node>>,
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
    pub interest: Interest,
}

impl<'a> Scan<'a> {
    pub fn run(
        site: Site<'a>,
        before: Option<&'a Entries>,
        proposed: Option<&'a BTreeMap<PathBuf, Node>>,
    ) -> Self {
        let held = before.into_iter().flat_map(Entries::values).filter_map(|entry| entry.node.bytes());
        let mut scan = Self {
            site,
            before,
            proposed,
            pending: Vec::new(),
            visited: BTreeSet::new(),
            budget: TOTAL_BYTES.saturating_sub(held.map(|bytes| bytes.len() as u64).sum()),
            entries: Entries::new(),
            via: BTreeMap::new(),
            unresolved: BTreeSet::new(),
            problems: Vec::new(),
            interest: Interest::default(),
        };
        scan.add_anchors();
        scan.visit_all();
        let too_large =
            scan.entries.iter().find(|(_, entry)| entry.node == Node::TooLarge).filter(|_| before.is_none());
        scan.problems.extend(too_large.map(|(path, _)| {
            format!(
                "cannot save {} before the call: files that run later may have {} MiB each and {} MiB in all; \
                 move it out of the workspace and link to it",
                path.display(),
                FILE_BYTES >> 20,
                TOTAL_BYTES >> 20,
            )
        }));
        scan
    }

    fn add_anchors(&mut self) {
        let mut watch =
            |path: &Path, watch| self.pending.push(Target { path: path.to_owned(), watch, via: None });
        for anchor in self.site.anchors {
            match (name_of(anchor), anchor.parent()) {
                (b".git", _) => watch(anchor, Watch::DotGit),
                (b"HEAD", Some(tree)) => {
                    watch(anchor, Watch::File { role: Role::BareHead, tree: tree.to_owned() })
                }
                (name, _) => {
                    for (rule, (first, rest)) in patterns(false).map(|(rule, pattern)| (rule, split(pattern)))
                    {
                        if matches(first, name) {
                            watch(anchor, Watch::Pattern { rule, rest });
                        }
                    }
                }
            }
        }
        if let Some(repository) = self.site.disk.repository {
            watch(repository, Watch::GitFolder { tree: self.site.disk.workspace.to_owned() });
        }
    }

    fn visit_all(&mut self) {
        while let Some(mut target) = self.pending.pop() {
            // The limit applies only before a call. Afterwards it would let a command hide a change behind many
            // files.
            if self.before.is_none() && self.visited.len() > MAX_TARGETS {
                return self.problems.push(format!(
                    "cannot save the files that run later in {}: there are over {MAX_TARGETS} of them; \
                     remove those that are not in use",
                    self.site.disk.workspace.display()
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
        self.note_interest(&tidy(&target.path), &target.watch);
        let Some(status) = self.follow_links(target)? else { return Ok(()) };
        if !self.visited.insert(target.clone()) {
            return Ok(());
        }
        let (disk, path) = (self.site.disk, &target.path);
        let mut watch = |name: &std::ffi::OsStr, watch| {
            let path = if name.is_empty() { path.clone() } else { path.join(name) };
            self.pending.push(Target { path, watch, via: target.via.clone() });
        };
        let parent = || path.parent().unwrap_or(path).to_owned();
        let mut list = |wanted: &dyn Fn(&[u8]) -> bool| {
            self.interest.listed.insert(path.clone());
            disk.list(path, wanted)
        };
        match (&target.watch, status.kind.is_dir()) {
            (Watch::File { role, tree }, false) => self.read(target, status, *role, tree)?,
            (Watch::Pattern { rule, rest: "" }, false) => {
                self.read(target, status, rule.rule().role, Path::new(""))?
            }
            (&Watch::Pattern { rule, rest }, true) if !rest.is_empty() => match split(rest) {
                ("**", below) => {
                    watch("".as_ref(), Watch::Pattern { rule, rest: below });
                    for name in list(&|_| true)?.iter().filter(|name| !is_derived(name.as_ref())) {
                        watch(name, target.watch.clone());
                    }
                }
                (first, rest) if first.contains('*') => {
                    let is_wanted = |name: &[u8]| matches(first, name) && !name.ends_with(ASIDE.as_bytes());
                    list(&is_wanted)?.iter().for_each(|name| watch(name, Watch::Pattern { rule, rest }));
                }
                (first, rest) => watch(first.as_ref(), Watch::Pattern { rule, rest }),
            },
            (Watch::Index { tree }, false) => {
                for folder in self.site.git.gitlinks(path, status.stamp) {
                    let (path, via) = (tree.join(folder).join(".git"), target.via.clone());
                    self.pending.push(Target { path, watch: Watch::DotGit, via });
                }
            }
            (Watch::DotGit, false) => self.read(target, status, Role::GitFile, &parent())?,
            (Watch::DotGit, true) => git_folder(&parent(), &mut watch),
            (Watch::GitFolder { tree }, true) => git_folder(tree, &mut watch),
            (Watch::Worktrees { tree }, true) => {
                for name in list(&|_| true)? {
                    watch(&name, Watch::GitFolder { tree: tree.clone() });
                }
            }
            (Watch::Modules, true) => {
                let names = list(&|_| true)?;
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
                self.interest.hook_folders.extend((!among_sources).then(|| path.clone()));
                for name in list(&|name| all_run || may_be_hook(name, among_sources))? {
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

    fn note_interest(&mut self, path: &Path, watch: &Watch) {
        if matches!(watch, Watch::Index { .. }) {
            self.interest.indexes.insert(path.to_owned());
        }
        let disk = self.site.disk;
        let inside = path.ancestors().take_while(|path| disk.contains(path));
        let _has_met_a_known_one =
            inside.into_iter().any(|path| !self.interest.paths.insert(path.to_owned()));
    }

    /// Resolves the links in `target`'s path, and records each of them.
    fn follow_links(&mut self, target: &mut Target) -> io::Result<Option<Status>> {
        let disk = self.site.disk;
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
            let is_known = node.digest(link).is_some_and(|digest| self.site.known.contains(&digest));
            let rule = rule_of(&target.watch);
            let follow = is_old || is_known || rule.is_some() && may_be_a_link(link);
            self.note_interest(link, &Watch::DotGit);
            self.record(link, Entry { role: Role::Link, node, rule }, &target.via);
            if !is_old {
                target.via.get_or_insert_with(|| link.to_owned());
            }
            follow
        })?;
        let Some(reached) = reached else { return Ok(None) };
        self.note_interest(&reached, &target.watch);
        target.path = reached;
        disk.status(&target.path)
    }

    fn read(&mut self, target: &Target, status: Status, role: Role, tree: &Path) -> io::Result<()> {
        let (path, earlier) = (&target.path, self.earlier(&target.path));
        let held = earlier.and_then(Node::bytes).map_or(0, |bytes| bytes.len() as u64);
        self.interest.stamps.insert(path.clone(), status.stamp);
        let node = if let Some(proposed) = self.proposed.and_then(|proposed| proposed.get(path)) {
            proposed.clone()
        } else if status.kind.is_file() {
            match self.site.disk.read(path, FILE_BYTES.min(self.budget + held)) {
                Ok(Some(bytes)) => {
                    let is_counted = self.entries.contains_key(path);
                    self.budget -= if is_counted { 0 } else { (bytes.len() as u64).saturating_sub(held) };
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
        self.record(path, Entry { role, node, rule: rule_of(&target.watch) }, &target.via);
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
        entries.entry(path.to_owned()).and_modify(|other| other.add_reader(&entry)).or_insert(entry);
    }
}

fn rule_of(watch: &Watch) -> Option<RuleId> {
    if let Watch::Pattern { rule, .. } = watch { Some(*rule) } else { None }
}

fn git_folder(tree: &Path, watch: &mut impl FnMut(&std::ffi::OsStr, Watch)) {
    let file = |role| Watch::File { role, tree: tree.to_owned() };
    watch("config".as_ref(), file(Role::GitConfig));
    watch("config.worktree".as_ref(), file(Role::GitConfig));
    watch("commondir".as_ref(), file(Role::CommonDir));
    watch("hooks".as_ref(), Watch::Hooks { tree: tree.to_owned() });
    watch("worktrees".as_ref(), Watch::Worktrees { tree: tree.to_owned() });
    watch("modules".as_ref(), Watch::Modules);
    watch("index".as_ref(), Watch::Index { tree: tree.to_owned() });
    for (rule, (first, rest)) in patterns(true).map(|(rule, pattern)| (rule, split(pattern))) {
        watch(first.as_ref(), Watch::Pattern { rule, rest });
    }
}

/// In a folder of hooks any file counts, because one may call another. In the work tree's root, only names like git's
/// hooks count.
fn may_be_hook(name: &[u8], among_sources: bool) -> bool {
    if among_sources {
        return name == b"update" || name.contains(&b'-') && !name.contains(&b'.');
    }
    !name.ends_with(b".sample") && !name.ends_with(ASIDE.as_bytes())
}
