//! Walks the workspace once for the names that matter, and follows it with inotify.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::{MaybeUninit, take};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::fs::{FileType, OFlags, RawDir};
use rustix::io::Errno;

use crate::derived::is_derived;
use crate::disk::{Disk, Stamp, Status, descriptor_path, open_without_links, set_mode};
use crate::encoding::path_of;
use crate::later::catalogue::is_anchor;
use crate::later::scan::Interest;
use crate::pattern::name_of;
use crate::secrets::catalogue::{KEY_BYTES, SecretKind, has_no_ending, has_private_key};

/// A command must not be able to keep one read going for ever.
const MAX_EVENTS_AT_ONCE: usize = 1 << 16;
const WRITES: WatchFlags = WatchFlags::ATTRIB.union(WatchFlags::MODIFY).union(WatchFlags::CLOSE_WRITE);
const EVENTS: WatchFlags = WRITES
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::EXCL_UNLINK);
/// Only beside one of these is `target` build output.
const MANIFESTS: &[&str] = &["Cargo.toml", "pom.xml", "build.sbt", "project.clj", "target/CACHEDIR.TAG"];
/// Up to so many files that run later, each call compares their stamps. With more, each file gets a watch of its own.
const MAX_STAMPS: usize = 64;
const TO_LIST: u32 = 0o500;

#[derive(Default)]
pub struct Changes {
    /// Files that may hold secrets, or that have a copy.
    pub files: BTreeSet<PathBuf>,
    /// A scan for files that run later may now give another result.
    pub affect_scan: bool,
    pub affect_hidden: bool,
    pub of_an_index: bool,
    pub of_a_copy: bool,
    /// A folder that matters may have been moved or removed.
    pub of_folders: bool,
    /// Folders that were renamed, and whose names mean nothing to any tool.
    pub renames: Vec<(PathBuf, PathBuf)>,
}

pub struct Tracker<'a> {
    disk: Disk<'a>,
    /// Absent if the account has too few instances or watches left. Each look then walks the workspace.
    inotify: Option<OwnedFd>,
    copies_watch: Option<i32>,
    folders: HashMap<i32, PathBuf>,
    /// Unlike its folder's watch, a file's own hears of a write through another name.
    file_watches: HashSet<i32>,
    /// For each watched folder: whether all its names are followed, or only those of interest.
    watched: BTreeMap<PathBuf, bool>,
    tops: BTreeSet<PathBuf>,
    unwalked: BTreeSet<PathBuf>,
    /// Changed files without an ending.
    unread: HashSet<PathBuf>,
    /// Folders that a command has closed to their owner.
    closed: BTreeSet<PathBuf>,
    /// The files that have a copy, and the folders above them.
    followed: HashSet<PathBuf>,
    hide: BTreeMap<String, GlobMatcher>,
    changes: Changes,
    pub interest: Interest,
    /// The paths whose names the catalogue's patterns start with.
    pub anchors: BTreeSet<PathBuf>,
    /// The paths that match a call's `hide`.
    pub hidden: BTreeSet<PathBuf>,
}

impl<'a> Tracker<'a> {
    pub fn new(disk: Disk<'a>, copies: &OwnedFd) -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let copies_watch =
            inotify.as_ref().and_then(|all| inotify::add_watch(all, descriptor_path(copies), WRITES).ok());
        let (folders, watched, unwalked, unread, closed, followed, hide, changes, interest, anchors, hidden) =
            Default::default();
        let tops = BTreeSet::from([disk.workspace.to_owned()]);
        let mut tracker = Self {
            disk,
            inotify,
            copies_watch,
            folders,
            file_watches: HashSet::new(),
            watched,
            tops,
            unwalked,
            unread,
            closed,
            followed,
            hide,
            changes,
            interest,
            anchors,
            hidden,
        };
        tracker.start_over();
        tracker
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// A call's working folder is walked even if it lies in a derived one.
    pub fn add_top(&mut self, folder: PathBuf) {
        let is_in_git = folder.iter().skip(self.disk.workspace.iter().count()).any(|name| name == ".git");
        if self.watched.get(&folder) != Some(&true) && !is_in_git && self.tops.insert(folder.clone()) {
            self.unwalked.insert(folder);
        }
    }

    pub fn add_hide_pattern(&mut self, pattern: &str) -> anyhow::Result<GlobMatcher> {
        if !self.hide.contains_key(pattern) {
            let glob = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build()?;
            self.hide.insert(pattern.to_owned(), glob.compile_matcher());
            self.unwalked.extend(pattern.contains("**").then(|| self.disk.workspace.to_owned()));
        }
        Ok(self.hide[pattern].clone())
    }

    /// Reports changes to this file from now on, wherever it lies.
    pub fn follow(&mut self, file: &Path) {
        let disk = self.disk;
        for path in file.ancestors().take_while(|path| disk.contains(path)) {
            self.followed.insert(path.to_owned());
            path.parent().into_iter().for_each(|folder| _ = self.watch_for_interest(folder));
        }
    }

    pub fn set_interest(&mut self, mut interest: Interest) {
        let folders = interest
            .paths
            .iter()
            .filter_map(|path| path.parent())
            .chain(interest.listed.iter().map(AsRef::as_ref));
        for folder in HashSet::<&Path>::from_iter(folders) {
            // It may have changed between the scan and this watch.
            self.changes.affect_scan |= self.watch_for_interest(folder);
        }
        if interest.stamps.len() > MAX_STAMPS {
            interest.stamps.retain(|path, stamp| self.watch_file(path) != Some(*stamp));
        }
        self.interest = interest;
    }

    /// All that has changed before this moment. Only a thorough look enters closed folders, because it must
    /// change their modes for a moment.
    pub fn take(&mut self, is_thorough: bool) -> Changes {
        self.read_events();
        if is_thorough {
            self.unwalked.append(&mut self.closed);
            if self.inotify.is_none() {
                self.start_over();
            }
        }
        let mut opened = Vec::new();
        while let Some(folder) = self.unwalked.pop_last() {
            match self.list(&folder) {
                Err(Errno::ACCESS) if is_thorough => {
                    self.open_up(&folder, &mut opened);
                    let _may_be_another_accounts = self.list(&folder);
                }
                Err(Errno::ACCESS) => drop(self.closed.insert(folder)),
                _ => {}
            }
        }
        for path in take(&mut self.unread) {
            let folder = path.parent().and_then(|folder| self.disk.open_as_it_is(folder, OFlags::PATH).ok());
            if folder.is_some_and(|folder| begins_with_a_key(&folder, path_of(name_of(&path)))) {
                self.changes.files.insert(path);
            }
        }
        opened.into_iter().rev().for_each(|(folder, mode)| _ = set_mode(folder, mode));
        take(&mut self.changes)
    }

    fn start_over(&mut self) {
        self.unwalked.extend(self.tops.iter().cloned());
        (self.watched, self.anchors) = Default::default();
        self.changes.files.extend(self.followed.iter().cloned());
        let changes = &mut self.changes;
        for flag in [
            &mut changes.affect_scan,
            &mut changes.affect_hidden,
            &mut changes.of_an_index,
            &mut changes.of_a_copy,
            &mut changes.of_folders,
        ] {
            *flag = true;
        }
    }

    fn read_events(&mut self) {
        let Some(inotify) = self.inotify.take() else { return };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut reader, mut left) = (Reader::new(&inotify, &mut buffer), None);
        let is_complete = (0..MAX_EVENTS_AT_ONCE).find_map(|_| {
            let event = match reader.next() {
                Ok(event) => event,
                Err(error) => return Some(error == Errno::AGAIN),
            };
            let kind = event.events();
            self.changes.of_a_copy |= Some(event.wd()) == self.copies_watch;
            self.changes.affect_scan |= self.file_watches.contains(&event.wd());
            if kind.contains(ReadFlags::IGNORED) {
                self.file_watches.remove(&event.wd());
                self.folders.remove(&event.wd());
            } else if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                let path = folder.join(path_of(name.to_bytes()));
                if kind.contains(ReadFlags::ISDIR | ReadFlags::MOVED_FROM) {
                    left = Some((event.cookie(), path.clone()));
                } else if let Some((_, from)) = left.take_if(|(cookie, _)| *cookie == event.cookie()) {
                    self.note_rename(from, &path);
                }
                self.note_event(path, kind);
            }
            kind.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT).then_some(false)
        });
        if is_complete != Some(true) {
            self.start_over();
        }
        self.inotify = Some(inotify);
    }

    fn note_rename(&mut self, from: PathBuf, to: &Path) {
        let depth = self.disk.workspace.iter().count();
        let is_plain = |path: &Path| !path.iter().skip(depth).any(|name| is_anchor(name.as_encoded_bytes()));
        if self.interest.paths.contains(&from) && is_plain(&from) && is_plain(to) {
            self.changes.renames.push((from, to.to_owned()));
        }
    }

    fn note_event(&mut self, path: PathBuf, kind: ReadFlags) {
        let Some(folder) = path.parent() else { return };
        let (is_folder, is_gone) =
            (kind.contains(ReadFlags::ISDIR), kind.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM));
        let is_new_name = kind.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
        self.changes.affect_scan |=
            self.interest.paths.contains(&path) || self.interest.listed.contains(folder);
        self.changes.of_an_index |= self.interest.indexes.contains(&path);
        let is_walked = self.watched.get(folder) == Some(&true);
        if is_folder && (is_gone || is_new_name) {
            self.changes.of_folders |= self.followed.contains(&path);
            let beneath = self.watched.range(path.clone()..).map(|(other, _)| other);
            for other in Vec::from_iter(beneath.take_while(|other| other.starts_with(&path)).cloned()) {
                self.watched.remove(&other);
            }
            self.unwalked
                .extend(self.tops.iter().filter(|top| is_new_name && top.starts_with(&path)).cloned());
        } else if self.followed.contains(&path) {
            self.changes.files.insert(path.clone());
        }
        if is_gone {
            let beneath = self.anchors.range(path.clone()..).take_while(|anchor| anchor.starts_with(&path));
            Vec::from_iter(beneath.cloned()).iter().for_each(|anchor| _ = self.anchors.remove(anchor));
            self.hidden.remove(&path);
        } else if is_walked && (is_new_name || !is_folder) {
            self.unread.extend((!is_folder && has_no_ending(&path)).then(|| path.clone()));
            self.note_name(path, is_folder, false);
        }
    }

    fn note_name(&mut self, path: PathBuf, is_folder: bool, may_be_key: bool) {
        if is_anchor(name_of(&path)) {
            self.changes.affect_scan |= self.anchors.insert(path.clone());
        }
        let below = path.strip_prefix(self.disk.workspace).unwrap_or(&path);
        if self.hide.values().any(|glob| glob.is_match(below)) {
            self.hidden.insert(path.clone());
            self.changes.affect_hidden = true;
        }
        if !is_folder && (may_be_key || SecretKind::of(&path).is_some()) {
            self.changes.files.insert(path);
        } else if is_folder && !path.ends_with(".git") && !self.skips(&path) {
            self.unwalked.insert(path);
        }
    }

    fn skips(&self, folder: &Path) -> bool {
        let exists =
            |name: &&str| self.disk.open_as_it_is(&folder.with_file_name(name), OFlags::PATH).is_ok();
        is_derived(folder) && (!folder.ends_with("target") || MANIFESTS.iter().any(exists))
    }

    fn list(&mut self, path: &Path) -> Result<(), Errno> {
        let folder = self.disk.open_as_it_is(path, OFlags::DIRECTORY)?;
        // Without search permission, nothing in it can be opened.
        Status::of(&folder, ".")?;
        self.watch(&folder, path, true);
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut entries = RawDir::new(&folder, &mut buffer);
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = path_of(entry.file_name().to_bytes());
            let status = || Status::of(&folder, name).ok();
            let kind = Some(entry.file_type())
                .filter(|kind| *kind != FileType::Unknown)
                .or_else(|| Some(status()?.kind));
            if name.file_name().is_some() {
                let may_be_key = kind == Some(FileType::RegularFile)
                    && has_no_ending(name)
                    && begins_with_a_key(&folder, name);
                self.note_name(path.join(name), kind == Some(FileType::Directory), may_be_key);
            }
        }
        Ok(())
    }

    /// Lets the owner list each folder on the way to `folder`, and adds it to `opened` with its earlier mode.
    fn open_up(&self, folder: &Path, opened: &mut Vec<(OwnedFd, u32)>) {
        let on_the_way = Vec::from_iter(folder.ancestors().take_while(|path| self.disk.contains(path)));
        for path in on_the_way.into_iter().rev() {
            let Ok(place) = self.disk.open_as_it_is(path, OFlags::PATH | OFlags::DIRECTORY) else { return };
            if let Ok(mode) = rustix::fs::fstat(&place).map(|status| status.st_mode & 0o7777)
                && mode & TO_LIST != TO_LIST
                && set_mode(&place, mode | TO_LIST).is_ok()
            {
                opened.push((place, mode));
            }
        }
    }

    /// Gives the file's stamp from after the watch has begun.
    fn watch_file(&mut self, path: &Path) -> Option<Stamp> {
        let file = self.disk.open_as_it_is(path, OFlags::PATH).ok()?;
        let status = || Status::of(&file, "").ok().filter(|status| status.kind.is_file());
        status()?;
        let watch = inotify::add_watch(self.inotify.as_ref()?, descriptor_path(&file), WRITES).ok()?;
        self.file_watches.insert(watch);
        Some(status()?.stamp)
    }

    /// Says whether the watch is new.
    fn watch_for_interest(&mut self, path: &Path) -> bool {
        let is_needed = self.inotify.is_some() && !self.watched.contains_key(path);
        let folder = is_needed.then(|| self.disk.open_as_it_is(path, OFlags::DIRECTORY).ok()).flatten();
        folder.inspect(|folder| self.watch(folder, path, false)).is_some()
    }

    fn watch(&mut self, folder: &OwnedFd, path: &Path, is_walked: bool) {
        self.watched.insert(path.to_owned(), is_walked);
        match self
            .inotify
            .as_ref()
            .map(|inotify| inotify::add_watch(inotify, descriptor_path(folder), EVENTS))
        {
            Some(Ok(watch)) => drop(self.folders.insert(watch, path.to_owned())),
            Some(Err(error)) => {
                tracing::warn!(
                    "cannot watch a folder ({error}), so each call walks the whole workspace, and a file that you \
                     save during a call is covered only from the next; raise fs.inotify.max_user_watches"
                );
                (self.inotify, self.folders) = (None, HashMap::new());
            }
            None => {}
        }
    }
}

/// For a file without an ending, which is read only as far as a key's first line.
fn begins_with_a_key(folder: &OwnedFd, name: &Path) -> bool {
    let mut start = [0; 256];
    Status::of(folder, name).is_ok_and(|status| status.kind.is_file() && KEY_BYTES.contains(&status.size))
        && open_without_links(folder, name, OFlags::NONBLOCK | OFlags::NOCTTY)
            .and_then(|file| rustix::io::read(file, &mut start))
            .is_ok_and(|length| has_private_key(&start[..length]))
}
