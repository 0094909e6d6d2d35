//! File operations on a tree that a hostile command has had. The kernel follows no link in any of them.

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
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use crate::path_of;

/// Ends the name of a file that was moved out of the way. Nothing runs such a file.
pub const ASIDE: &str = ".held-back";
/// As many as the kernel follows.
const LINKS: usize = 40;

/// The workspace and its repository, opened before the command runs. It can rename or close the folders above
/// them, and so make their paths lead elsewhere.
pub struct Roots {
    folders: Vec<(PathBuf, OwnedFd)>,
    pub(crate) identity: WorkspaceIdentity,
}

impl Roots {
    /// `is_git_pinned` says that no command in this kind of jail can replace the workspace's `.git`.
    pub fn open(workspace: &Path, repository: Option<&Path>, is_git_pinned: bool) -> io::Result<Self> {
        let open = |path: &Path| {
            Ok((path.to_owned(), open_without_links(CWD, path, OFlags::PATH | OFlags::DIRECTORY)?))
        };
        let folders: Vec<_> =
            [workspace].into_iter().chain(repository).map(open).collect::<io::Result<_>>()?;
        let inode_of = |name: &str| inode(&folders[0].1, name.as_ref());
        let identity =
            WorkspaceIdentity { root: inode_of("."), git: inode_of(".git").filter(|_| is_git_pinned) };
        Ok(Self { folders, identity })
    }

    /// The root that `path` is in, and the way from there.
    fn around<'p>(&self, path: &'p Path) -> Option<(&OwnedFd, &'p Path)> {
        self.folders.iter().find_map(|(root, folder)| Some((folder, path.strip_prefix(root).ok()?)))
    }

    fn open_beneath(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let (root, rest) = self.around(path).ok_or(Errno::NOENT)?;
        open_without_links(root, &Path::new(".").join(rest), flags)
    }
}

/// `None` for a link, which is not pinned.
fn inode(folder: &OwnedFd, name: &Path) -> Option<Inode> {
    let file = File::from(open_without_links(folder, name, OFlags::PATH).ok()?);
    let status = file.metadata().ok().filter(|status| !status.is_symlink())?;
    // On an overlay the first write gives a file a new time of birth.
    let keeps_births =
        fs::fstatfs(&file).is_ok_and(|disk| disk.f_type != libc::OVERLAYFS_SUPER_MAGIC as fs::FsWord);
    Some(Inode(status.ino(), status.created().ok().filter(|_| keeps_births)))
}

#[derive(Clone, Copy)]
pub struct Disk<'a> {
    pub workspace: &'a Path,
    pub repository: Option<&'a Path>,
    pub roots: &'a Roots,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub kind: FileType,
    pub mode: u32,
    /// One of the jail's own covers.
    pub is_cover: bool,
    /// Differs once the file has been written or replaced.
    pub stamp: [u64; 4],
}

impl Disk<'_> {
    pub fn contains(&self, path: &Path) -> bool {
        path.starts_with(self.workspace) || self.repository.is_some_and(|root| path.starts_with(root))
    }

    /// A link at the end is described. One on the way is the error `ELOOP`.
    pub fn status(&self, path: &Path) -> io::Result<Option<Status>> {
        let Some(file) = self.open(path, OFlags::PATH)? else { return Ok(None) };
        let status = fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS)?;
        let kind = FileType::from_raw_mode(status.stx_mode.into());
        let is_mount = status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        let is_cover = is_mount && status.stx_size == 0 && kind != FileType::Directory;
        let changed = status.stx_ctime;
        let stamp = [status.stx_ino, status.stx_size, changed.tv_sec.cast_unsigned(), changed.tv_nsec.into()];
        Ok(Some(Status { kind, mode: u32::from(status.stx_mode) & 0o777, is_cover, stamp }))
    }

    /// A regular file's content. Past `limit` it is the error `FileTooLarge`.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open(path, OFlags::NONBLOCK | OFlags::NOCTTY)? else { return Ok(None) };
        let file = File::from(file);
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

    /// Where `path` leads, if that is inside. `follow` is asked about each link and its target.
    pub fn resolve(
        &self,
        path: &Path,
        mut follow: impl FnMut(&Path, &[u8]) -> bool,
    ) -> io::Result<Option<PathBuf>> {
        let mut path = path.to_owned();
        'links: for _ in 0..=LINKS {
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

    /// Not atomic, but needs no more room than the file has. A file with another name is refused.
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
    fn open(&self, path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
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

    /// Gives the owner back the use of `path`, which a command may have taken to keep a change from view.
    fn unlock(&self, path: &Path) -> io::Result<()> {
        let Some((root, rest)) = self.roots.around(path) else { return Ok(()) };
        let steps: Vec<_> = rest.ancestors().collect();
        for step in steps.into_iter().rev() {
            // Even "." cannot be looked up in a root that is closed.
            let place = match step.as_os_str().is_empty() {
                true => root.try_clone().ok(),
                false => open_without_links(root, step, OFlags::PATH).ok(),
            };
            let Some(place) = place else { break };
            let status = fs::fstat(&place)?;
            let needed = if FileType::from_raw_mode(status.st_mode).is_dir() { 0o700 } else { 0o400 };
            if status.st_mode & needed != needed && status.st_uid == rustix::process::geteuid().as_raw() {
                fs::chmod(
                    format!("/proc/self/fd/{}", place.as_raw_fd()),
                    Mode::from_raw_mode(status.st_mode | needed),
                )
                .map_err(|error| io::Error::other(format!("cannot chmod {}: {error}", path.display())))?;
            }
        }
        Ok(())
    }
}

fn open_without_links(folder: impl AsFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Random, so that a command cannot have put something in its way.
pub fn aside_name(name: &OsStr) -> String {
    let random = u64::from_ne_bytes(habitat_api::secret::random());
    format!("{:.48}.{random:016x}{ASIDE}", name.to_string_lossy())
}
