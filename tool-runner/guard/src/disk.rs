//! File operations on a tree that a hostile command may have changed. None lets the kernel follow a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use habitat_api::path::step;
pub use habitat_api::path::tidy;
use habitat_protocol::call::{Inode, WorkspaceIdentity};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use crate::encoding::path_of;

/// The suffix of a file that was moved aside. Nothing runs such a file.
pub const ASIDE: &str = ".held-back";
/// The most that one guarded file may hold.
pub const FILE_BYTES: u64 = 1 << 20;
/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// The workspace and its repository. Their paths cannot be trusted once a command has run, because it may rename the
/// folders above them or make those unreadable.
pub struct Roots {
    folders: Vec<(PathBuf, OwnedFd)>,
}

impl Roots {
    /// A repository that is gone is left out.
    pub fn open(workspace: &Path, repository: Option<&Path>) -> io::Result<Self> {
        let open = |path: &Path| {
            io::Result::Ok((
                path.to_owned(),
                open_without_links(CWD, path, OFlags::PATH | OFlags::DIRECTORY)?,
            ))
        };
        Ok(Self {
            folders: [open(workspace)?]
                .into_iter()
                .chain(repository.and_then(|path| open(path).ok()))
                .collect(),
        })
    }

    pub fn disk(&self) -> Disk<'_> {
        let repository = self.folders.get(1).map(|(path, _)| path.as_path());
        Disk { workspace: &self.folders[0].0, repository, roots: self }
    }

    pub fn folders(&self) -> impl Iterator<Item = &OwnedFd> {
        self.folders.iter().map(|(_, folder)| folder)
    }

    /// `is_git_pinned` says that no command in this kind of jail can replace the workspace's `.git`.
    pub fn identity(&self, is_git_pinned: bool) -> WorkspaceIdentity {
        let inode_of = |name: &str| inode(&self.folders[0].1, name.as_ref());
        WorkspaceIdentity { root: inode_of("."), git: is_git_pinned.then(|| inode_of(".git")).flatten() }
    }

    /// Whether the roots' paths still lead to them.
    pub fn are_in_place(&self) -> bool {
        self.folders.iter().all(|(path, folder)| {
            open_without_links(CWD, path, OFlags::PATH).is_ok_and(|found| is_same_file(&found, folder))
        })
    }

    /// The root that contains `path`, and the rest of the path.
    fn around<'p>(&self, path: &'p Path) -> Option<(&OwnedFd, &'p Path)> {
        self.folders.iter().find_map(|(root, folder)| Some((folder, path.strip_prefix(root).ok()?)))
    }

    fn open_beneath(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let (root, rest) = self.around(path).ok_or(Errno::NOENT)?;
        // Even "." cannot be opened in a folder without search permission.
        if rest.as_os_str().is_empty() && flags.contains(OFlags::PATH) {
            return rustix::io::fcntl_dupfd_cloexec(root, 0);
        }
        open_without_links(root, &Path::new(".").join(rest), flags)
    }
}

/// Returns `None` for a link, which a command could replace.
pub fn inode(folder: &OwnedFd, name: &Path) -> Option<Inode> {
    let file = File::from(open_without_links(folder, name, OFlags::PATH).ok()?);
    let status = file.metadata().ok().filter(|status| !status.is_symlink())?;
    // On overlayfs, the first write changes a file's birth time.
    let has_stable_birth_time =
        fs::fstatfs(&file).is_ok_and(|disk| disk.f_type != libc::OVERLAYFS_SUPER_MAGIC as fs::FsWord);
    Some(Inode(status.ino(), status.created().ok().filter(|_| has_stable_birth_time)))
}

#[derive(Clone, Copy)]
pub struct Disk<'a> {
    pub workspace: &'a Path,
    pub repository: Option<&'a Path>,
    pub roots: &'a Roots,
}

/// Differs once a file has been written or replaced.
pub type Stamp = [u64; 4];

#[derive(Clone, Copy)]
pub struct Status {
    pub kind: FileType,
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub links: u32,
    pub stamp: Stamp,
}

impl Status {
    /// It follows no link. An empty name means `folder` itself, which may then be a file.
    pub fn of(folder: impl AsFd, name: impl AsRef<Path>) -> rustix::io::Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
        let status = fs::statx(folder, name.as_ref(), flags, StatxFlags::BASIC_STATS)?;
        let (inode, size, changed) = (status.stx_ino, status.stx_size, status.stx_ctime);
        Ok(Self {
            kind: FileType::from_raw_mode(status.stx_mode.into()),
            mode: u32::from(status.stx_mode) & 0o777,
            size,
            inode,
            links: status.stx_nlink,
            stamp: [inode, size, changed.tv_sec.cast_unsigned(), changed.tv_nsec.into()],
        })
    }
}

impl Disk<'_> {
    pub fn contains(&self, path: &Path) -> bool {
        path.starts_with(self.workspace) || self.repository.is_some_and(|root| path.starts_with(root))
    }

    /// Like `lstat`, but a link before the last component gives the error `ELOOP`.
    pub fn status(&self, path: &Path) -> io::Result<Option<Status>> {
        Ok(self.open(path, OFlags::PATH)?.map(|file| Status::of(file, "")).transpose()?)
    }

    /// Where an open folder is now, if that is beneath a root.
    pub fn locate(&self, folder: &OwnedFd) -> Option<PathBuf> {
        let path_of = |folder| std::fs::read_link(descriptor_path(folder)).ok();
        let found =
            path_of(folder).filter(|_| Status::of(folder, "").is_ok_and(|status| status.links > 0))?;
        self.roots
            .folders
            .iter()
            .find_map(|(path, root)| Some(path.join(found.strip_prefix(path_of(root)?).ok()?)))
    }

    /// Opens a path as it is, without giving its owner any right back.
    pub fn open_as_it_is(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        self.roots.open_beneath(path, flags)
    }

    /// Reads a regular file. One over `limit` gives the error `FileTooLarge`.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open(path, OFlags::NONBLOCK | OFlags::NOCTTY)? else { return Ok(None) };
        read_whole(file.into(), limit)
    }

    pub fn link_target(&self, path: &Path) -> io::Result<Vec<u8>> {
        let link = self.open(path, OFlags::PATH)?.ok_or(Errno::NOENT)?;
        Ok(fs::readlinkat(link, "", Vec::new())?.into_bytes())
    }

    /// The names in a folder that are `wanted`, in order.
    pub fn list(&self, folder: &Path, wanted: impl Fn(&[u8]) -> bool) -> io::Result<Vec<OsString>> {
        let Some(folder) = self.open(folder, OFlags::DIRECTORY)? else { return Ok(Vec::new()) };
        let mut buffer = [std::mem::MaybeUninit::uninit(); 8192];
        let (mut entries, mut names) = (fs::RawDir::new(folder, &mut buffer), Vec::new());
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." && wanted(name) {
                names.push(OsStr::from_bytes(name).to_owned());
            }
        }
        names.sort();
        Ok(names)
    }

    /// Resolves `path`, or returns `None` if it leads out of the guarded folders. `follow` decides whether to follow
    /// each link.
    pub fn resolve(
        &self,
        path: &Path,
        mut follow: impl FnMut(&Path, &[u8]) -> bool,
    ) -> io::Result<Option<PathBuf>> {
        let mut path = path.to_owned();
        'links: for _ in 0..=MAX_LINKS {
            let (mut reached, mut rest) = (PathBuf::new(), path.components());
            while let Some(component) = rest.next() {
                step(&mut reached, component);
                if self.contains(&reached)
                    && self.status(&reached)?.is_some_and(|status| status.kind == FileType::Symlink)
                {
                    let target = self.link_target(&reached)?;
                    if !follow(&reached, &target) {
                        return Ok(None);
                    }
                    reached.pop();
                    path = reached.join(path_of(&target)).join(rest);
                    continue 'links;
                }
            }
            return Ok(self.contains(&reached).then_some(reached));
        }
        Ok(None)
    }

    pub fn write(&self, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
        self.replace(path, |folder, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(folder, name, flags, Mode::RUSR)?);
            file.write_all(bytes)?;
            fs::fchmod(&file, Mode::from_raw_mode(mode))?;
            file.sync_all()
        })
    }

    /// Writes in place, which is not atomic but needs no extra space. A file with other hard links is refused.
    pub fn overwrite(&self, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        let mut file = File::from(self.open(path, flags)?.ok_or(Errno::NOENT)?);
        let status = file.metadata()?;
        if !status.is_file() || status.nlink() != 1 {
            return Err(ErrorKind::Unsupported.into());
        }
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)?;
        fs::fchmod(&file, Mode::from_raw_mode(mode))?;
        file.sync_all()
    }

    /// Replaces git's index, unless it no longer has `stamp` or git holds its lock. Without a stamp `path` is the lock
    /// file of a git that waits. The file keeps its time, by which git tells the entries that it must not trust.
    pub fn rewrite_index(&self, path: &Path, bytes: &[u8], stamp: Option<Stamp>) -> io::Result<()> {
        let (folder, name) = self.writable_parent(path)?;
        let earlier = File::from(open_without_links(&folder, name.as_ref(), OFlags::PATH)?).metadata()?;
        let draft = if stamp.is_some() { "index.lock".to_owned() } else { aside_name(name) };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file =
            File::from(fs::openat(&folder, &draft, flags, Mode::from_raw_mode(earlier.mode() & 0o666))?);
        let mut finish = || {
            if stamp.is_some_and(|stamp| !Status::of(&folder, name).is_ok_and(|status| status.stamp == stamp))
            {
                return Err(ErrorKind::AlreadyExists.into());
            }
            file.write_all(bytes)?;
            file.set_modified(earlier.modified()?)?;
            Ok(fs::renameat(&folder, &draft, &folder, name)?)
        };
        finish().inspect_err(|_| _ = fs::unlinkat(&folder, &draft, AtFlags::empty()))
    }

    pub fn link(&self, path: &Path, target: &[u8]) -> io::Result<()> {
        self.replace(path, |folder, name| Ok(fs::symlinkat(target, folder, name)?))
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.writable_parent(path)?;
        Ok(fs::unlinkat(folder, name, AtFlags::empty())?)
    }

    /// Renames a file so that nothing runs it, and returns the new name.
    pub fn move_aside(&self, path: &Path) -> io::Result<String> {
        let (folder, name) = self.writable_parent(path)?;
        let aside = aside_name(name);
        fs::renameat(&folder, name, &folder, &aside)?;
        Ok(aside)
    }

    pub fn make_parents(&self, path: &Path) -> io::Result<()> {
        let parent = path.parent().ok_or(Errno::INVAL)?;
        if self.contains(parent) && self.status(parent)?.is_none() {
            self.make_parents(parent)?;
            let (folder, name) = self.writable_parent(parent)?;
            fs::mkdirat(folder, name, Mode::from_raw_mode(0o777))?;
        }
        Ok(())
    }

    fn replace(&self, path: &Path, create: impl Fn(&OwnedFd, &str) -> io::Result<()>) -> io::Result<()> {
        let (folder, name) = self.writable_parent(path)?;
        let draft = aside_name(name);
        create(&folder, &draft).and_then(|()| Ok(fs::renameat(&folder, &draft, &folder, name)?)).inspect_err(
            |_| {
                let _ = fs::unlinkat(&folder, &draft, AtFlags::empty());
            },
        )
    }

    fn writable_parent<'p>(&self, path: &'p Path) -> io::Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let folder = self.open(parent, OFlags::PATH | OFlags::DIRECTORY)?.ok_or(Errno::NOENT)?;
        if fs::fstat(&folder)?.st_mode & 0o700 != 0o700 {
            self.unlock(parent)?;
        }
        Ok((folder, name))
    }

    /// `None` if nothing is there that the owner's tools could open.
    pub fn open(&self, path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
        let mut opened = self.roots.open_beneath(path, flags);
        if matches!(opened, Err(Errno::ACCESS)) {
            self.unlock(path)?;
            opened = self.roots.open_beneath(path, flags);
        }
        match opened {
            Ok(file) => Ok(Some(file)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Restores the owner's permissions on the way to `path`. A command may have removed them to hide a change.
    fn unlock(&self, path: &Path) -> io::Result<()> {
        let Some((root, rest)) = self.roots.around(path) else { return Ok(()) };
        let steps: Vec<_> = rest.ancestors().collect();
        for step in steps.into_iter().rev() {
            let file = match step.as_os_str().is_empty() {
                true => root.try_clone().ok(),
                false => open_without_links(root, step, OFlags::PATH).ok(),
            };
            let Some(file) = file else { break };
            let status = fs::fstat(&file)?;
            let needed = if FileType::from_raw_mode(status.st_mode).is_dir() { 0o700 } else { 0o400 };
            if status.st_mode & needed != needed && status.st_uid == rustix::process::geteuid().as_raw() {
                set_mode(&file, status.st_mode | needed)
                    .map_err(|error| io::Error::other(format!("cannot chmod {}: {error}", path.display())))?;
            }
        }
        Ok(())
    }
}

/// `None` unless it is a regular file. One over `limit` gives the error `FileTooLarge`.
pub fn read_whole(file: File, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let status = file.metadata()?;
    if !status.is_file() {
        return Ok(None);
    }
    if status.len() <= limit {
        let mut bytes = Vec::with_capacity(status.len() as usize + 1);
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
            return Ok(Some(bytes));
        }
    }
    Err(ErrorKind::FileTooLarge.into())
}

pub fn is_same_file(one: impl AsFd, other: impl AsFd) -> bool {
    let both = fs::fstat(one).ok().zip(fs::fstat(other).ok());
    both.is_some_and(|(one, other)| (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino))
}

/// For the calls that take no descriptor.
pub fn descriptor_path(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

pub fn set_mode(file: impl AsFd, mode: u32) -> rustix::io::Result<()> {
    fs::chmodat(CWD, descriptor_path(&file), Mode::from_raw_mode(mode), AtFlags::empty())
}

pub fn open_without_links(folder: impl AsFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// The name is random, so that a command cannot create it first.
pub fn aside_name(name: &OsStr) -> String {
    let random = u64::from_ne_bytes(habitat_api::secret::random());
    format!("{:.48}.{random:016x}{ASIDE}", name.to_string_lossy())
}
