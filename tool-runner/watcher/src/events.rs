//! Which paths may have changed since the last checkpoint, as inotify tells it.

use std::collections::{BTreeMap, HashMap};
use std::mem::{MaybeUninit, take};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::Errno;

use crate::git;
use crate::path::TreePath;
use crate::tree::path_of;

/// Past this many, comparing the whole tree costs less memory.
const MAX_DIRTY_PATHS: usize = 100_000;
/// A command must not be able to keep one read going for ever.
const MAX_EVENTS_AT_ONCE: usize = 1 << 20;
const CHANGES: WatchFlags = WatchFlags::ATTRIB
    .union(WatchFlags::MODIFY)
    // A write to a mapped file raises no other event.
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::EXCL_UNLINK);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touched {
    Attributes,
    /// A file was written, or the name was made, removed or moved.
    Content,
}

#[derive(Default)]
pub struct Dirty {
    /// Events are missing, so the whole tree must be compared.
    pub everything: bool,
    pub paths: BTreeMap<TreePath, Touched>,
}

pub struct Events {
    /// Absent if the account has too few instances or watches left.
    inotify: Option<OwnedFd>,
    folders: HashMap<i32, TreePath>,
    store_watch: Option<i32>,
    pub dirty: Dirty,
    /// A name has come and gone unseen, or may have in a new folder. If it was a hard link, a write through it has
    /// raised no event for the file's other name.
    pub may_have_missed_a_link: bool,
    /// The owner has removed the checkpoints.
    pub is_store_gone: bool,
}

impl Events {
    pub fn new(store: &Path) -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let store_watch =
            inotify.as_ref().and_then(|all| inotify::add_watch(all, store, WatchFlags::MOVE_SELF).ok());
        let dirty = Dirty { everything: true, ..Dirty::default() };
        let folders = HashMap::new();
        Self { inotify, folders, store_watch, dirty, may_have_missed_a_link: false, is_store_gone: false }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// Call it before the folder is listed, so that no change falls between the two.
    pub fn watch(&mut self, folder: impl AsFd, path: &TreePath) {
        match self.inotify.as_ref().map(|inotify| inotify::add_watch(inotify, path_of(&folder), CHANGES)) {
            Some(Ok(watch)) => drop(self.folders.insert(watch, path.clone())),
            Some(Err(error)) => {
                tracing::warn!(
                    "cannot watch a folder ({error}), so each call compares the whole workspace; \
                     raise fs.inotify.max_user_watches"
                );
                // The watches that it has are of more use to the owner's other programs.
                (self.inotify, self.folders) = (None, HashMap::new());
            }
            None => {}
        }
    }

    /// Says whether there were any.
    pub fn read(&mut self) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = Reader::new(inotify, &mut buffer);
        for count in 0..MAX_EVENTS_AT_ONCE {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return count > 0,
                Err(_) => break,
            };
            let kind = event.events();
            if kind.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT)
                || self.dirty.paths.len() > MAX_DIRTY_PATHS
            {
                self.dirty.everything = true;
            } else if Some(event.wd()) == self.store_watch {
                self.is_store_gone = true;
            } else if kind.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            } else if let Some(folder) = self.folders.get(&event.wd()) {
                let path =
                    event.file_name().map_or_else(|| folder.clone(), |name| folder.join(name.to_bytes()));
                let touched =
                    if kind.contains(ReadFlags::ATTRIB) { Touched::Attributes } else { Touched::Content };
                let is_gone_again = kind.intersects(ReadFlags::DELETE | ReadFlags::MOVED_TO)
                    && self.dirty.paths.get(&path) == Some(&Touched::Content);
                let is_new_folder = kind.contains(ReadFlags::CREATE | ReadFlags::ISDIR);
                // Git makes and removes lock files all the time.
                self.may_have_missed_a_link |=
                    (is_gone_again || is_new_folder) && git::locate(&path).is_none();
                let known = self.dirty.paths.entry(path).or_insert(touched);
                *known = touched.max(*known);
            }
        }
        self.dirty.everything = true;
        true
    }

    /// All that may have changed before this moment.
    pub fn take(&mut self) -> Dirty {
        self.read();
        self.dirty.everything |= self.inotify.is_none();
        take(&mut self.dirty)
    }
}
