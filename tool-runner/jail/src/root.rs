//! The part of the full jail's file tree that is the same for every call, and so is built ahead.

use std::fs::{self, OpenOptions, Permissions};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_api::Access;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, umask};
use rustix::fs::CWD;

use crate::mounts::{self, MountTree, relative};
use crate::system::SYSTEM;

/// The jail's own files, such as git's settings and the empty files that are mounted over hidden ones.
pub const HABITAT_FOLDER: &str = "/.habitat";
pub const EMPTY_FILE: &str = "/.habitat/empty";
pub const UNREADABLE_FILE: &str = "/.habitat/unreadable";
pub const EMPTY_FOLDER: &str = "/.habitat/folder";
/// They share one file system in memory, and so one limit.
pub const TEMPORARY: [&str; 3] = ["/dev/shm", "/tmp", "/var/tmp"];

pub const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];
const PLAIN: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);

/// The future root, staged where only this mount namespace sees it.
pub struct Root {
    path: PathBuf,
    folder: OwnedFd,
}

impl Root {
    pub fn build(stage: &Path, system_secrets: &[PathBuf]) -> anyhow::Result<Self> {
        umask(Mode::empty());
        // With slave propagation, a ready jail follows the host's later mounts and unmounts.
        propagate(Path::new("/"), MsFlags::MS_REC | MsFlags::MS_SLAVE).context("cannot change mounts")?;
        mount_new("tmpfs", stage, PLAIN, "mode=755")?;
        // Otherwise a grant of a folder above Habitat's home would copy the staged root into itself.
        propagate(stage, MsFlags::MS_UNBINDABLE)?;
        let root = Self { path: stage.to_owned(), folder: mounts::open_path(CWD, stage)? };
        for folder in SYSTEM.iter().map(Path::new) {
            root.add_system(folder).with_context(|| format!("cannot mount {}", folder.display()))?;
        }
        root.add_devices().context("cannot make /dev")?;
        root.add_temporary().context("cannot make /tmp")?;
        // Programs look for sockets under both `/var/run` and `/run`.
        mounts::make_link(root.folder(), "/var/run".as_ref(), "/run".as_ref())?;
        root.add_covers().context("cannot make the covers")?;
        root.cover_ahead(system_secrets)?;
        // For root, mount it read-only, because root needs no capability to write most of /proc/sys.
        let access = if nix::unistd::geteuid().is_root() { MsFlags::MS_RDONLY } else { MsFlags::empty() };
        mount_new("proc", &root.make_folder("/proc")?, PLAIN | MsFlags::MS_NOEXEC | access, "")?;
        Ok(root)
    }

    pub fn folder(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }

    /// Where a path of the jail is before the root is entered. It follows links, so use it only for paths that no
    /// command can have written.
    pub fn staged(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.join(relative(path.as_ref()))
    }

    /// Mounts this program, which does other work under other names.
    pub fn add_anima(&self, path: &str) -> anyhow::Result<()> {
        let program = std::env::current_exe().and_then(|path| MountTree::of(&path, Access::Read));
        let program = program.context("anima has been replaced or moved; run `anima service restart`")?;
        Ok(program.attach_making(self.folder(), path.as_ref())?)
    }

    pub fn limit_temporary(&self, megabytes: u64) -> nix::Result<()> {
        let size = format!("size={megabytes}m");
        mount(
            None::<&str>,
            &self.staged("/dev/shm"),
            None::<&str>,
            MsFlags::MS_REMOUNT | PLAIN,
            Some(size.as_str()),
        )
    }

    /// Makes this the root, and drops the host's whole tree.
    pub fn enter(&self) -> nix::Result<()> {
        // Make it bindable again, because the covers of hidden files are bind mounts from it.
        propagate(&self.path, MsFlags::MS_PRIVATE)?;
        nix::unistd::fchdir(&self.folder)?;
        nix::unistd::pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)
    }

    fn add_system(&self, folder: &Path) -> std::io::Result<()> {
        if let Ok(target) = fs::read_link(folder) {
            return mounts::make_link(self.folder(), folder, &target);
        }
        match folder.canonicalize() {
            Ok(real) => MountTree::of(&real, Access::Read)?.attach_making(self.folder(), folder),
            Err(_) => Ok(()),
        }
    }

    fn add_devices(&self) -> anyhow::Result<()> {
        for device in DEVICES.iter().map(Path::new).filter(|device| device.exists()) {
            MountTree::of_device(device)?.attach_making(self.folder(), device)?;
        }
        for (path, target) in DEVICE_LINKS {
            mounts::make_link(self.folder(), path.as_ref(), target.as_ref())?;
        }
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
        mount_new(
            "devpts",
            &self.make_folder("/dev/pts")?,
            flags,
            "newinstance,ptmxmode=0666,mode=0620,max=256",
        )
    }

    fn add_temporary(&self) -> anyhow::Result<()> {
        let backing = self.make_folder("/run")?;
        mount_new("tmpfs", &backing, PLAIN, "mode=755,nr_inodes=1m")?;
        for (index, place) in TEMPORARY.iter().enumerate() {
            let folder = backing.join(index.to_string());
            fs::create_dir(&folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o1777))?;
            MountTree::of(&folder, Access::Write)?.attach_making(self.folder(), place.as_ref())?;
        }
        Ok(umount2(&backing, MntFlags::MNT_DETACH)?)
    }

    fn add_covers(&self) -> std::io::Result<()> {
        self.make_folder(EMPTY_FOLDER)?;
        for (path, mode) in [(EMPTY_FILE, 0o444), (UNREADABLE_FILE, 0)] {
            OpenOptions::new().write(true).create_new(true).mode(mode).open(self.staged(path))?;
        }
        Ok(())
    }

    /// This only saves the call time. It covers each of them itself unless it finds it covered, since the host can
    /// remove a cover by replacing the file.
    fn cover_ahead(&self, system_secrets: &[PathBuf]) -> nix::Result<()> {
        propagate(&self.path, MsFlags::MS_PRIVATE)?;
        for place in
            system_secrets.iter().filter_map(|path| mounts::open_path(self.folder(), relative(path)).ok())
        {
            // A grant may have to be mounted in a folder.
            if mounts::is_folder(&place).is_ok_and(|is_folder| !is_folder) {
                let _left_to_the_call = MountTree::of(&self.staged(UNREADABLE_FILE), Access::Read)
                    .and_then(|cover| cover.attach(place));
            }
        }
        propagate(&self.path, MsFlags::MS_UNBINDABLE)
    }

    fn make_folder(&self, path: &str) -> std::io::Result<PathBuf> {
        mounts::make_folder(self.folder(), path.as_ref()).map(|_| self.staged(path))
    }
}

fn propagate(path: &Path, how: MsFlags) -> nix::Result<()> {
    mount(None::<&str>, path, None::<&str>, how, None::<&str>)
}

fn mount_new(kind: &str, path: &Path, flags: MsFlags, options: &str) -> anyhow::Result<()> {
    mount(Some(kind), path, Some(kind), flags, Some(options))
        .with_context(|| format!("cannot mount a new {kind}"))
}
