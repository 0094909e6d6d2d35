//! Resolves a path, and decides whether a file tool may use it.
//!
//! Links are resolved first, the result is checked, and the kernel then opens it without following any link. If a
//! folder is swapped in between, the open fails, so the file that is opened is always the one that was checked.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use habitat_api::path::{step, tidy};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::PathPolicy;
use super::failure::{Block, Failure};

const SYSTEM_FOLDERS: &[&str] = &["/etc", "/proc", "/sys", "/dev"];
const KEY_NAMES: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"];
const KEY_STARTS: &[&[u8]] = &[b"-----BEGIN OPENSSH PRIVATE KEY-----", b"PuTTY-User-Key-File-"];
/// The kernel's own limit.
const MAX_LINKS: usize = 40;

impl PathPolicy<'_> {
    /// Resolves `given`, and checks that the result is permitted. It need not exist.
    pub(super) fn resolve(&self, given: &str, verb: &str) -> Result<PathBuf, Failure> {
        let path = self.absolute(given)?;
        let real = follow(&path).map_err(|error| Failure::os(verb, &path, error))?;
        self.permit(&real)?;
        Ok(real)
    }

    /// Like [`Self::resolve`], but does not follow a link in the last component.
    pub(super) fn resolve_name(&self, given: &str, verb: &str) -> Result<PathBuf, Failure> {
        let path = self.absolute(given)?;
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            return self.resolve(given, verb);
        };
        let real = follow(parent).map_err(|error| Failure::os(verb, &path, error))?.join(name);
        self.permit(&real)?;
        Ok(real)
    }

    fn absolute(&self, given: &str) -> Result<PathBuf, Failure> {
        if given.is_empty() || given.contains('\0') || given.len() >= libc::PATH_MAX as usize {
            return Err(Failure::new("invalid", "path must have 1 to 4095 bytes, none of them NUL"));
        }
        let path = match Path::new(given).strip_prefix("~") {
            Ok(below) => self.owner_home.join(below),
            Err(_) => self.workspace.join(given),
        };
        // Also check the unresolved path, so that the answer does not reveal whether it exists in the jail.
        self.permit(&tidy(&path))?;
        Ok(path)
    }

    fn permit(&self, path: &Path) -> Result<(), Failure> {
        self.refusal(path).map_or(Ok(()), |why| Err(Failure::blocked(path, why)))
    }

    /// Why the path is refused, going by its name alone.
    pub(super) fn refusal(&self, path: &Path) -> Option<Block> {
        let in_workspace = path.strip_prefix(self.workspace).ok();
        let is_under = |folder: &Path| {
            path.starts_with(folder) && !(in_workspace.is_some() && self.workspace.starts_with(folder))
        };
        if self.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            Some(Block::Hidden)
        } else if is_key_name(in_workspace.unwrap_or(path)) {
            Some(Block::Key)
        } else if is_under(self.habitat_home) {
            Some(Block::HabitatHome)
        } else if SYSTEM_FOLDERS.iter().any(|folder| is_under(folder.as_ref()))
            && !path.starts_with("/dev/shm")
        {
            Some(Block::SystemFolder)
        } else {
            None
        }
    }

    /// Why an open file is refused whatever its name: it is a hard link to a hidden file, or a private key.
    pub(super) fn content_refusal(&self, file: &File, status: &Metadata) -> Option<Block> {
        let is_same = |other: Metadata| (other.dev(), other.ino()) == (status.dev(), status.ino());
        if status.nlink() > 1 && self.hidden.iter().any(|hidden| hidden.metadata().is_ok_and(is_same)) {
            return Some(Block::Hidden);
        }
        let mut start = [0; 64];
        let length = file.read_at(&mut start, 0).unwrap_or(0);
        KEY_STARTS.iter().any(|key| start[..length].starts_with(key)).then_some(Block::Key)
    }

    /// Opens a resolved path for reading, if it is a permitted regular file.
    pub(super) fn open_regular(&self, path: &Path, verb: &str) -> Result<(File, Metadata), Failure> {
        let fail = |error| Failure::os(verb, path, error);
        // Check the type before opening, because opening a device or a FIFO has side effects.
        expect_regular(path, &status(path).map_err(fail)?)?;
        let file = open(path, OFlags::NONBLOCK | OFlags::NOCTTY).map_err(fail)?;
        let status = file.metadata().map_err(fail)?;
        expect_regular(path, &status)?;
        match self.content_refusal(&file, &status) {
            Some(why) => Err(Failure::blocked(path, why)),
            None => Ok((file, status)),
        }
    }
}

pub fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

pub fn status(path: &Path) -> io::Result<Metadata> {
    open(path, OFlags::PATH)?.metadata()
}

fn expect_regular(path: &Path, status: &Metadata) -> Result<(), Failure> {
    let what = match status.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_char_device() || kind.is_block_device() => {
            return Err(Failure::blocked(path, Block::Device));
        }
        kind if kind.is_dir() => "a folder, not a file; list it with file_search, target=files and pattern=*",
        kind if kind.is_fifo() => "a FIFO, not a file; use terminal_run for it",
        kind if kind.is_socket() => "a socket, not a file; use terminal_run for it",
        _ => "a link that has just appeared; try again",
    };
    Err(Failure::new("not_a_file", format!("{} is {what}", path.display())))
}

/// Resolves links. Unlike `canonicalize`, it accepts a path that does not exist yet.
fn follow(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    'links: for _ in 0..=MAX_LINKS {
        let (mut reached, mut rest) = (PathBuf::new(), path.components());
        while let Some(component) = rest.next() {
            step(&mut reached, component);
            match reached.read_link() {
                Ok(target) => {
                    reached.pop();
                    path = reached.join(target).join(rest);
                    continue 'links;
                }
                Err(error) if error.kind() == ErrorKind::InvalidFilename => return Err(error),
                // Any other error is reported when the path is opened.
                Err(_) => {}
            }
        }
        return Ok(reached);
    }
    Err(Errno::LOOP.into())
}

fn is_key_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_public = || {
        name.ends_with(".pub")
            || ["known_hosts", "config", "authorized_keys"].iter().any(|n| name.starts_with(n))
    };
    KEY_NAMES.contains(&&*name)
        || name.starts_with("ssh_host_") && name.ends_with("_key")
        || path.iter().rev().skip(1).any(|folder| folder == ".ssh") && !is_public()
}
