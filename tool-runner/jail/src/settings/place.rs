//! Keeps the copies in a private home in step with the owner's files. They are plain files, so `git config --global`
//! works. A command's edit lasts until the owner's file changes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use habitat_api::secret::random;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};

use super::record::{CarriedFile, draft_of, name_of};
use crate::mounts::{self, relative};

/// In the private home. It takes what commands have written where a copy must go.
const REPLACED: &str = "/.replaced-settings";

/// `wanted` and `placed` have paths from the private home's root. Says whether `placed` has changed.
pub fn update(
    wanted: &BTreeMap<PathBuf, &CarriedFile>,
    placed: &mut BTreeMap<PathBuf, String>,
    private_home: &Path,
    copies: &Path,
) -> io::Result<bool> {
    let is_in_place = |(path, file): &(&PathBuf, &&CarriedFile)| {
        let status = private_home.join(relative(path)).symlink_metadata();
        placed.get(*path) == Some(&file.copy) && status.is_ok_and(|status| status.is_file())
    };
    let missing = Vec::from_iter(wanted.iter().filter(|entry| !is_in_place(entry)));
    let stale = Vec::from_iter(placed.keys().filter(|path| !wanted.contains_key(*path)).cloned());
    if missing.is_empty() && stale.is_empty() {
        return Ok(false);
    }
    let home = mounts::open_path(CWD, private_home)?;
    for path in stale {
        let written = placed.remove(&path);
        if let Ok(parent) = mounts::open_path(&home, relative(path.parent().unwrap_or(&path))) {
            save_edits(home.as_fd(), &parent, &path, &[written.as_ref()])?;
            let _already_gone =
                rustix::fs::unlinkat(&parent, path.file_name().unwrap_or_default(), AtFlags::empty());
        }
    }
    for (path, file) in missing {
        let parent = mounts::make_folder(home.as_fd(), path.parent().unwrap_or(path))?;
        save_edits(home.as_fd(), &parent, path, &[placed.get(path), Some(&file.copy)])?;
        let content = if file.problem.is_some() { Vec::new() } else { fs::read(copies.join(&file.copy))? };
        let draft = draft_of(file, &content, copies)?;
        rustix::fs::renameat(CWD, draft, &parent, path.file_name().unwrap_or_default())?;
        placed.insert(path.clone(), file.copy.clone());
    }
    Ok(true)
}

/// Moves a folder, or a file that is none of the `known` copies, out of the way.
fn save_edits(
    home: BorrowedFd<'_>,
    parent: &OwnedFd,
    path: &Path,
    known: &[Option<&String>],
) -> io::Result<()> {
    const BYTES_READ: u64 = 4 << 20;
    let name = path.file_name().unwrap_or_default();
    let Ok(status) = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) else { return Ok(()) };
    let is_known = || {
        let flags = OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::openat2(parent, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let mut content = Vec::new();
        file.is_ok_and(|file| File::from(file).take(BYTES_READ).read_to_end(&mut content).is_ok())
            && known.contains(&Some(&name_of(&content)))
    };
    let kind = FileType::from_raw_mode(status.st_mode);
    if kind.is_dir() || kind.is_file() && status.st_size > 0 && !is_known() {
        let kept = format!("{}-{}", name.display(), hex::encode(random::<4>()));
        match rustix::fs::renameat(parent, name, mounts::make_folder(home, REPLACED.as_ref())?, kept) {
            Ok(()) | Err(rustix::io::Errno::NOENT) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
