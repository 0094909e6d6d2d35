//! Mounts by descriptor. No link is followed on either side, since a command may have planted one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::Context;
use habitat_api::Access;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, fchmod, fstat, mkdirat, openat, openat2, unlinkat,
};
use rustix::io::Errno;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::sys;

/// The mode of a mount point. One that stays behind in a private home must not look like the real file, only empty.
const CLOSED: Mode = Mode::empty();
const OPEN: Mode = Mode::from_bits_truncate(0o755);

/// Opens `path` with `O_PATH`, following no link.
pub fn open_path(folder: impl AsFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub fn is_folder(place: impl AsFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(fstat(place)?.st_mode).is_dir())
}

/// A detached copy of a path and the mounts beneath it.
pub struct MountTree(OwnedFd);

impl MountTree {
    pub fn of(source: &Path, access: Access) -> io::Result<Self> {
        let read_only = if access == Access::Read { libc::MOUNT_ATTR_RDONLY } else { 0 };
        Self::copy(source, libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV | read_only)
    }

    /// The mount is read-only so that the host's node cannot be changed with `chmod`. The device itself stays
    /// writable.
    pub fn of_device(source: &Path) -> io::Result<Self> {
        Self::copy(source, libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY)
    }

    fn copy(source: &Path, flags: u64) -> io::Result<Self> {
        let how = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH
            | OpenTreeFlags::AT_RECURSIVE;
        let tree = open_tree(open_path(CWD, source)?, "", how)?;
        sys::restrict_mount(tree.as_fd(), flags, true)?;
        Ok(Self(tree))
    }

    pub fn attach(&self, target: impl AsFd) -> io::Result<()> {
        let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(move_mount(&self.0, "", target, "", how)?)
    }

    /// Attaches the tree at `path` beneath `root`, creating the mount point. Use it only in the jail's own folders.
    pub fn attach_making(&self, root: BorrowedFd<'_>, path: &Path) -> io::Result<()> {
        self.attach(make(root, path, is_folder(&self.0)?, CLOSED)?)
    }
}

impl From<OwnedFd> for MountTree {
    fn from(mount: OwnedFd) -> Self {
        Self(mount)
    }
}

impl AsFd for MountTree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Returns `None` if the path is missing, passes through a link, or is inaccessible.
pub fn existing(path: &Path) -> io::Result<Option<OwnedFd>> {
    match open_path(CWD, path) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => Ok(None),
        place => Ok(Some(place?)),
    }
}

/// Mounts `path` on itself, because a mount point cannot be renamed, removed or replaced.
pub fn pin(path: &Path) -> anyhow::Result<()> {
    let attach = || existing(path)?.map_or(Ok(()), |place| MountTree::of(path, Access::Write)?.attach(place));
    attach().with_context(|| format!("cannot pin {}", path.display()))
}

/// Mounts a link on itself, so that it still resolves but cannot be removed or replaced.
pub fn pin_link(path: &Path) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let link = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let how =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    MountTree(open_tree(&link, "", how)?).attach(link)
}

/// Makes the absolute `path` relative to the root.
pub fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Opens a folder beneath `root` for commands to use, making it if need be.
pub fn make_folder(root: BorrowedFd<'_>, path: &Path) -> io::Result<OwnedFd> {
    let folder = make(root, path, true, OPEN)?;
    let mode = Mode::from_raw_mode(fstat(&folder)?.st_mode);
    if !mode.contains(Mode::RWXU) {
        fchmod(openat(&folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?, mode | Mode::RWXU)?;
    }
    Ok(folder)
}

/// Makes an empty file that cannot be read. Use it only in the jail's own folders.
pub fn make_placeholder(root: BorrowedFd<'_>, path: &Path) -> io::Result<()> {
    make(root, path, false, CLOSED).map(drop)
}

/// Opens a folder or a file beneath `root`, making it and its parents. A link or a file that an earlier
/// command left in the way is removed, so that it can neither redirect nor block later calls.
fn make(root: BorrowedFd<'_>, path: &Path, as_folder: bool, mode: Mode) -> io::Result<OwnedFd> {
    let is_in_the_way = match open_path(root, relative(path)) {
        Ok(place) if is_folder(&place)? == as_folder => return Ok(place),
        Err(Errno::NOENT) => false,
        _ => true,
    };
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let parent = make_folder(root, parent)?;
    if is_in_the_way {
        let _failure_is_reported_below = unlinkat(&parent, name, AtFlags::empty())
            .or_else(|_| unlinkat(&parent, name, AtFlags::REMOVEDIR));
    }
    let made = match as_folder {
        true => mkdirat(&parent, name, mode),
        false => rustix::fs::mknodat(&parent, name, FileType::RegularFile, mode, 0),
    };
    match made {
        // `EXIST` means that another call in the same workspace has just created it.
        Ok(()) | Err(Errno::EXIST) => Ok(open_path(&parent, name.as_ref())?),
        Err(error) => Err(error.into()),
    }
}

/// Removes what [`MountTree::attach_making`] made, if no command has used it since.
pub fn remove_mount_point(root: BorrowedFd<'_>, path: &Path) -> rustix::io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let parent = open_path(root, relative(parent))?;
    let mode = rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    let how = if FileType::from_raw_mode(mode).is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    if Mode::from_raw_mode(mode) == CLOSED { unlinkat(&parent, name, how) } else { Ok(()) }
}

/// Makes a link beneath `root`, in place of any other.
pub fn make_link(root: BorrowedFd<'_>, path: &Path, target: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let parent = make_folder(root, parent)?;
    let existing = rustix::fs::readlinkat(&parent, name, Vec::new());
    if existing.is_ok_and(|existing| existing.as_bytes() == target.as_os_str().as_encoded_bytes()) {
        return Ok(());
    }
    let _usually_absent = unlinkat(&parent, name, AtFlags::empty());
    match rustix::fs::symlinkat(target, &parent, name) {
        // If a command has made a folder there, leave it.
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
