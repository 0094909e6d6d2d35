//! Access to the workspace. No path is resolved through a link or out of its root, since a call may have planted one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, StatxFlags, StatxTimestamp, chmodat, openat2,
    statx,
};
use rustix::io::Errno;

use crate::node::{Identity, Stamp};
use crate::path::TreePath;

/// The owner's rights that listing a folder needs, and those that changing it needs.
pub const TO_LIST: u16 = 0o500;
pub const TO_CHANGE: u16 = 0o700;
const TO_READ: u16 = 0o400;

/// The workspace and its outside git folder, as they were when the watcher started.
pub struct Roots(Vec<(TreePath, PathBuf, Identity)>);

impl Roots {
    /// A repository that is gone is left out.
    pub fn find(workspace: &Path, repository: Option<&Path>) -> io::Result<Self> {
        let root = |name, path: &Path| io::Result::Ok((name, path.to_owned(), open_root(path)?.1));
        let repository = repository.and_then(|path| root(TreePath::repository(), path).ok());
        Ok(Self([root(TreePath::workspace(), workspace)?].into_iter().chain(repository).collect()))
    }

    pub fn workspace(&self) -> &Path {
        &self.0[0].1
    }

    pub fn repository(&self) -> Option<&Path> {
        self.0.get(1).map(|(_, path, _)| path.as_path())
    }

    /// The place in the tree of an absolute path.
    pub fn locate(&self, path: &Path) -> Option<TreePath> {
        self.0.iter().find_map(|(root, folder, _)| {
            Some(root.join(path.strip_prefix(folder).ok()?.as_os_str().as_encoded_bytes()))
        })
    }
}

fn open_root(path: &Path) -> io::Result<(OwnedFd, Identity)> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let identity = Status::of(&folder)?.identity();
    Ok((folder, identity))
}

#[derive(Clone, Copy)]
pub struct Status {
    pub kind: FileType,
    pub mode: u16,
    pub is_linked: bool,
    pub modified: i64,
    inode: u64,
    size: u64,
    changed: i64,
    born: i64,
    owner: u32,
}

impl Status {
    pub fn of(file: impl AsFd) -> rustix::io::Result<Self> {
        Self::at(file, b"")
    }

    fn at(folder: impl AsFd, name: &[u8]) -> rustix::io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
        let status = statx(folder, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let nanoseconds = |time: StatxTimestamp| {
            time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec.into())
        };
        let kind = FileType::from_raw_mode(status.stx_mode.into());
        Ok(Self {
            kind,
            mode: status.stx_mode & 0o7777,
            is_linked: kind.is_file() && status.stx_nlink > 1,
            modified: nanoseconds(status.stx_mtime),
            inode: status.stx_ino,
            size: status.stx_size,
            changed: nanoseconds(status.stx_ctime),
            born: nanoseconds(status.stx_btime),
            owner: status.stx_uid,
        })
    }

    pub fn identity(&self) -> Identity {
        (self.inode, self.born)
    }

    pub fn stamp(&self) -> Stamp {
        let Self { inode, size, modified, changed, born, .. } = *self;
        match self.kind.is_dir() {
            true => Stamp { inode, size: 0, modified: 0, changed: born },
            false => Stamp { inode, size, modified, changed },
        }
    }
}

/// The open roots. They are opened for each request, so that an idle watcher keeps no disk from being unmounted.
pub struct Tree {
    roots: Vec<(TreePath, OwnedFd)>,
    /// Folders whose mode kept their own owner out, each with that mode.
    unlocked: RefCell<BTreeMap<TreePath, (Identity, u16)>>,
}

impl Tree {
    /// `None` if a root is gone or has been replaced.
    pub fn open(roots: &Roots) -> Option<Self> {
        let open = |(name, path, identity): &(TreePath, PathBuf, Identity)| {
            open_root(path).ok().filter(|(_, now)| now == identity).map(|(folder, _)| (name.clone(), folder))
        };
        Some(Self { roots: roots.0.iter().map(open).collect::<Option<_>>()?, unlocked: RefCell::default() })
    }

    pub fn roots(&self) -> impl Iterator<Item = &TreePath> {
        self.roots.iter().map(|(name, _)| name)
    }

    pub fn root_folders(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.roots.iter().map(|(_, folder)| folder.as_fd())
    }

    /// `None` if nothing is there.
    pub fn status(&self, path: &TreePath) -> io::Result<Option<Status>> {
        match path.parent() {
            None => self.status_in(self.root_of(path)?, path),
            Some(parent) => match self.folder(&parent, TO_LIST)? {
                Some(folder) => self.status_in(&folder, path),
                None => Ok(None),
            },
        }
    }

    /// The same with the path's folder already open.
    pub fn status_in(&self, folder: impl AsFd, path: &TreePath) -> io::Result<Option<Status>> {
        let mut status = if_present(Status::at(folder, path.name()))?;
        if let Some((status, (identity, mode))) = status.as_mut().zip(self.unlocked.borrow().get(path))
            && status.identity() == *identity
        {
            status.mode = *mode;
        }
        Ok(status)
    }

    /// Opens a folder in which the owner then has the rights `needed`, until [`Self::relock`].
    pub fn folder(&self, path: &TreePath, needed: u16) -> io::Result<Option<OwnedFd>> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY;
        let opened = self.open_at(path, flags).or_else(|error| {
            if error != Errno::ACCESS {
                return Err(error);
            }
            self.unlock_the_way_to(path)?;
            self.unlock_folder(path, needed)?;
            self.open_at(path, flags)
        });
        let folder = if_present(opened)?;
        if let Some(folder) = &folder
            && Status::of(folder)?.mode & needed != needed
        {
            self.unlock_folder(path, needed)?;
        }
        Ok(folder)
    }

    /// Opens a regular file. Also says whether that took a change of its mode, which has changed its stamp.
    pub fn file(&self, path: &TreePath) -> io::Result<Option<(File, Status, bool)>> {
        let (flags, mut was_locked) = (OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY, false);
        let opened = self.open_at(path, flags).or_else(|error| {
            if error != Errno::ACCESS {
                return Err(error);
            }
            self.unlock_the_way_to(path)?;
            let place = self.open_at(path, OFlags::PATH)?;
            let earlier = add_rights(&place, TO_READ)?;
            let file = self.open_at(path, flags);
            was_locked = earlier.is_some();
            earlier.map_or(Ok(()), |status| set_mode(&place, status.mode))?;
            file
        });
        let Some(file) = if_present(opened)? else { return Ok(None) };
        let status = Status::of(&file)?;
        Ok(status.kind.is_file().then(|| (file.into(), status, was_locked)))
    }

    /// `None` if the file is missing, unreadable or longer than `limit`.
    pub fn read(&self, path: &TreePath, limit: u64) -> Option<Vec<u8>> {
        let (file, ..) = self.file(path).ok()?.filter(|(_, status, _)| status.size <= limit)?;
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    pub fn set_folder_mode(&self, path: &TreePath, mode: u16) -> io::Result<()> {
        let folder = self.folder(path, TO_LIST)?.ok_or(Errno::NOENT)?;
        self.unlocked.borrow_mut().remove(path);
        Ok(rustix::fs::fchmod(folder, Mode::from_raw_mode(mode.into()))?)
    }

    /// Gives the unlocked folders their modes back, the deepest first.
    pub fn relock(&self) {
        for (path, (identity, mode)) in self.unlocked.take().into_iter().rev() {
            let _gone_or_replaced =
                self.open_at(&path, OFlags::PATH | OFlags::DIRECTORY).and_then(|folder| {
                    if Status::of(&folder)?.identity() == identity { set_mode(&folder, mode) } else { Ok(()) }
                });
        }
    }

    fn unlock_the_way_to(&self, path: &TreePath) -> rustix::io::Result<()> {
        path.ancestors().try_for_each(|folder| self.unlock_folder(&folder, TO_LIST))
    }

    fn unlock_folder(&self, path: &TreePath, needed: u16) -> rustix::io::Result<()> {
        let earlier = match path.parent() {
            None => add_rights(self.root_of(path)?, needed)?,
            Some(_) => add_rights(self.open_at(path, OFlags::PATH | OFlags::DIRECTORY)?, needed)?,
        };
        if let Some(status) = earlier {
            self.unlocked.borrow_mut().entry(path.clone()).or_insert((status.identity(), status.mode));
        }
        Ok(())
    }

    fn open_at(&self, path: &TreePath, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let how = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        openat2(self.root_of(path)?, path.relative(), flags | OFlags::CLOEXEC, Mode::empty(), how)
    }

    fn root_of(&self, path: &TreePath) -> rustix::io::Result<BorrowedFd<'_>> {
        let root = self.roots.iter().find(|(root, _)| path.is_at_or_below(root));
        root.map(|(_, folder)| folder.as_fd()).ok_or(Errno::NOENT)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.relock();
    }
}

/// The names in a folder.
pub fn list(folder: impl AsFd) -> io::Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    for entry in if_present(Dir::read_from(folder))?.into_iter().flatten() {
        names.extend(
            Some(entry?.file_name().to_bytes().to_vec()).filter(|name| name != b"." && name != b".."),
        );
    }
    Ok(names)
}

/// For the calls that take no descriptor.
pub fn path_of(descriptor: impl AsFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd())
}

/// A link or a socket in the way counts as nothing there. Its own event follows.
fn if_present<T>(result: rustix::io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// Gives the earlier status, if the mode had to be changed and could be.
fn add_rights(place: impl AsFd, needed: u16) -> rustix::io::Result<Option<Status>> {
    let status = Status::of(&place)?;
    if status.mode & needed == needed || status.owner != rustix::process::geteuid().as_raw() {
        return Ok(None);
    }
    Ok(set_mode(place, status.mode | needed).ok().map(|()| status))
}

fn set_mode(place: impl AsFd, mode: u16) -> rustix::io::Result<()> {
    chmodat(CWD, path_of(&place), Mode::from_raw_mode(mode.into()), AtFlags::empty())
}
