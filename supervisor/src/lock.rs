//! The locks that allow one service for each home, and tell clients its pid.
//!
//! One is on `run/lock`, and is exclusive. That file can be deleted, so the other is on the home's folder itself. A
//! folder takes only a shared lock, so whoever takes it also checks that nobody else has one.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_protocol::home::{Home, make_private_folder};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

/// Keeps any other service from starting in this home. The holder must not open the home's folder or `run/lock`
/// again, because closing any descriptor of a file releases the process's lock on it.
pub struct HomeLock {
    path: PathBuf,
    /// Locked last and released first, which [`lost_run_folder`] relies on.
    folder: File,
    _file: File,
}

impl HomeLock {
    pub fn take(home: &Home) -> anyhow::Result<Self> {
        check_private(home)?;
        let taken = || format!("a service already runs for {}", home.path().display());
        let folder = File::open(home.path())?;
        ensure!(holder(&folder)?.is_none(), taken());
        make_private_folder(&home.run())?;
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(home.lock())?;
        let has_both = try_lock(&file, libc::F_WRLCK)? && try_lock(&folder, libc::F_RDLCK)?;
        ensure!(has_both && holder(&folder)?.is_none(), taken());
        Ok(Self { path: home.path().to_owned(), folder, _file: file })
    }

    /// Whether the home was deleted or moved. Its path may then lead to another service's home.
    pub fn is_home_gone(&self) -> bool {
        match (fs::metadata(&self.path), self.folder.metadata()) {
            (Ok(found), Ok(locked)) => (found.dev(), found.ino()) != (locked.dev(), locked.ino()),
            (Err(error), _) | (_, Err(error)) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    pub fn sync_home(&self) -> io::Result<()> {
        self.folder.sync_all()
    }
}

/// The supervisor that holds this home, as the kernel tells it. There is no pid file to go stale.
pub fn running_pid(home: &Home) -> io::Result<Option<u32>> {
    match holder_at(&home.lock())? {
        None => holder_at(home.path()),
        pid => Ok(pid),
    }
}

/// Whether a service runs whose files in `run/` were deleted, so that no command can reach it.
pub fn lost_run_folder(home: &Home) -> bool {
    let has_file = || holder_at(&home.lock()).map_or(true, |pid| pid.is_some());
    let has_folder = || holder_at(home.path()).is_ok_and(|pid| pid.is_some());
    // Check twice, so that a service which starts or stops between the two lookups is not misreported.
    (0..2).all(|_| !has_file() && has_folder())
}

fn holder_at(path: &Path) -> io::Result<Option<u32>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => holder(&file?),
    }
}

/// The pid of another process that has a lock on `file`.
fn holder(file: &File) -> io::Result<Option<u32>> {
    let mut lock = whole_file(libc::F_WRLCK);
    fcntl(file, FcntlArg::F_GETLK(&mut lock))?;
    Ok((i32::from(lock.l_type) != libc::F_UNLCK).then_some(lock.l_pid.unsigned_abs()))
}

fn try_lock(file: &File, kind: libc::c_int) -> anyhow::Result<bool> {
    match fcntl(file, FcntlArg::F_SETLK(&whole_file(kind))) {
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        locked => locked.map(|_| true).context("cannot lock the home"),
    }
}

fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}

fn check_private(home: &Home) -> anyhow::Result<()> {
    let (metadata, path) = (fs::metadata(home.path())?, home.path().display());
    ensure!(
        metadata.uid() == nix::unistd::geteuid().as_raw(),
        "{path} belongs to another account; run anima as that account, or set FREEANIMA_HOME"
    );
    ensure!(metadata.mode() & 0o002 == 0, "anyone can write to {path}; run `chmod 700` on it");
    Ok(())
}
