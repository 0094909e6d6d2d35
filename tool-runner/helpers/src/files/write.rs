//! `file_write` and `file_delete`.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use habitat_api::tools::{FileDelete, FileWrite};
use rustix::fs::{self, AtFlags, FallocateFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use serde_json::json;

use super::failure::{Block, Failure};
use super::lock::{Locked, is_unchanged};
use super::masked::{MaskedFile, has_stars};
use super::path_policy::{open, status};
use super::{Answer, PathPolicy};

pub fn run(arguments: &FileWrite, policy: &PathPolicy<'_>) -> Result<Answer, Failure> {
    let path = policy.resolve(&arguments.path, "write")?;
    if arguments.path.ends_with('/') {
        return Err(Failure::new(
            "not_a_file",
            format!("{}/ names a folder; add a file name", path.display()),
        ));
    }
    let existing = match policy.open_locked(&path, "write") {
        Err(Failure { code: "not_found", .. }) => None,
        locked => Some(locked?),
    };
    let restored = match existing
        .as_ref()
        .filter(|_| has_stars(arguments.content.as_bytes()) && !policy.masks.is_empty())
    {
        Some(existing) => {
            let original = existing.read_whole(&path, "write")?;
            let masked = MaskedFile::of(&path, &original, policy.masks);
            masked.map(|file| file.restore(arguments.content.as_bytes())).transpose()?
        }
        None => None,
    };
    let bytes = restored.as_deref().unwrap_or(arguments.content.as_bytes());
    save(&path, bytes, existing.as_ref()).map_err(|error| Failure::os("write", &path, error))?;
    let text = format!("wrote {} bytes to {}", bytes.len(), path.display());
    Ok(Answer::new(
        text,
        json!({"path": path.to_string_lossy(), "bytes": bytes.len(), "created": existing.is_none()}),
    ))
}

pub fn delete(arguments: &FileDelete, policy: &PathPolicy<'_>) -> Result<Answer, Failure> {
    let path = policy.resolve_name(&arguments.path, "delete")?;
    if policy.workspace.starts_with(&path) {
        return Err(Failure::blocked(&path, Block::Workspace));
    }
    let fail = |error| Failure::os("delete", &path, error);
    let kind = status(&path).map_err(fail)?.file_type();
    let is_judged = kind.is_file() || kind.is_char_device() || kind.is_block_device();
    let _locked = match is_judged.then(|| policy.open_locked(&path, "delete")) {
        Some(Err(failure @ Failure { code: "blocked" | "locked" | "not_found", .. })) => return Err(failure),
        // An unreadable file cannot be locked, but it can be deleted, and no other file tool changes it.
        locked => locked,
    };
    let (parent, name) = split(&path).map_err(fail)?;
    let folder = open(parent, OFlags::PATH | OFlags::DIRECTORY).map_err(fail)?;
    let flags = if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    fs::unlinkat(folder, name, flags).map_err(|error| fail(error.into()))?;
    Ok(Answer::new(format!("deleted {}", path.display()), json!({"path": path.to_string_lossy()})))
}

/// Replaces a resolved path's content atomically, unless the file has changed since `existing` was opened.
pub fn save(path: &Path, bytes: &[u8], existing: Option<&Locked>) -> io::Result<()> {
    let Some(Locked { status: existing, .. }) = existing else { return replace(path, bytes, None) };
    // Open it for writing first, because a rename would ignore a read-only mode.
    let mut file = match open(path, OFlags::WRONLY | OFlags::NONBLOCK) {
        // A running program cannot be written to, but can be replaced.
        Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {
            return replace(path, bytes, Some(existing));
        }
        opened => opened?,
    };
    match replace(path, bytes, Some(existing)) {
        // A file that was granted without its folder can only be changed in place.
        Err(error)
            if matches!(Errno::from_io_error(&error), Some(Errno::BUSY | Errno::ACCESS | Errno::ROFS)) =>
        {
            if !is_unchanged(path, existing) {
                return Err(changed());
            }
            // Reserve the space first, so that a full disk fails before the old content is overwritten.
            match fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, bytes.len() as u64) {
                Err(error @ (Errno::NOSPC | Errno::DQUOT)) => Err(error.into()),
                _ => file.write_all(bytes).and_then(|()| file.set_len(bytes.len() as u64)),
            }
        }
        replaced => replaced,
    }
}

fn replace(path: &Path, bytes: &[u8], existing: Option<&Metadata>) -> io::Result<()> {
    let (parent, name) = split(path)?;
    let folder = &make_folder(parent)?;
    let random = u64::from_ne_bytes(habitat_api::secret::random());
    let draft = format!(".anima-{random:016x}.tmp");
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let first_mode = Mode::from_raw_mode(if existing.is_some() { 0o600 } else { 0o666 });
    let mut file = File::from(fs::openat(folder, &draft, flags, first_mode)?);
    let mut finish = || {
        file.write_all(bytes)?;
        let is_as_expected = match existing {
            Some(existing) => {
                fs::fchmod(&file, Mode::from_raw_mode(existing.mode() & 0o777))?;
                is_unchanged(path, existing)
            }
            // There was no file to lock. If one has appeared since, the write must start over and lock it.
            None => match fs::renameat_with(folder, &draft, folder, name, RenameFlags::NOREPLACE) {
                Err(Errno::EXIST) => false,
                // The file system lacks that flag.
                Err(Errno::INVAL) => status(path).is_err(),
                renamed => return Ok(renamed?),
            },
        };
        if is_as_expected { Ok(fs::renameat(folder, &draft, folder, name)?) } else { Err(changed()) }
    };
    finish().inspect_err(|_| {
        let _ = fs::unlinkat(folder, &draft, AtFlags::empty());
    })
}

fn changed() -> io::Error {
    io::Error::new(ErrorKind::AlreadyExists, "another program keeps changing it")
}

fn make_folder(path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::DIRECTORY;
    match open(path, flags) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let (parent, name) = split(path)?;
            match fs::mkdirat(make_folder(parent)?, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => open(path, flags),
                Err(error) => Err(error.into()),
            }
        }
        opened => opened,
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    Ok(path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?)
}
