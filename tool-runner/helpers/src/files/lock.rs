//! Serialises changes to one file.
//!
//! The lock is on the file itself, so it holds between all jails and services, whatever name each has for it.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::PathPolicy;
use super::failure::{FILE_BYTES, Failure, too_large};
use super::path_policy::{open, status};

/// A file tool holds a lock for milliseconds, but another program may hold one for ever.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(2);

/// A regular file that no other file tool changes, replaces or deletes until this is dropped.
pub struct Locked {
    pub file: File,
    pub status: Metadata,
    _lock: File,
}

impl Locked {
    pub fn read_whole(&self, path: &Path, verb: &str) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        let read = (&self.file).take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
        if read.map_err(|error| Failure::os(verb, path, error))? > FILE_BYTES {
            return Err(too_large(path));
        }
        Ok(bytes)
    }
}

impl PathPolicy<'_> {
    /// Like [`Self::open_regular`], but waits for the file's lock.
    pub(super) fn open_locked(&self, path: &Path, verb: &str) -> Result<Locked, Failure> {
        let fail = |error| Failure::os(verb, path, error);
        loop {
            let (file, _) = self.open_regular(path, verb)?;
            let lock = lock(&file, path).map_err(fail)?;
            let locked = file.metadata().map_err(fail)?;
            // The previous holder of the lock has usually replaced the file. In that case, lock the new one.
            if status(path).is_ok_and(|now| (now.dev(), now.ino()) == (locked.dev(), locked.ino())) {
                return Ok(Locked { file, status: locked, _lock: lock });
            }
        }
    }
}

/// Whether `path` still names this file, and nothing has written to it.
pub fn is_unchanged(path: &Path, earlier: &Metadata) -> bool {
    let version = |file: &Metadata| (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    status(path).is_ok_and(|now| version(&now) == version(earlier))
}

fn lock(file: &File, path: &Path) -> io::Result<File> {
    let lock = file.try_clone()?;
    match wait_for(&lock) {
        // NFS locks only a file that is open for writing.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::BADF) => {
            let writable = open(path, OFlags::WRONLY | OFlags::NONBLOCK)?;
            wait_for(&writable).map(|()| writable)
        }
        locked => locked.map(|()| lock),
    }
}

fn wait_for(file: &File) -> io::Result<()> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_TIMEOUT => std::thread::sleep(PAUSE),
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::new(ErrorKind::WouldBlock, "another program keeps it locked"));
            }
        }
    }
}
