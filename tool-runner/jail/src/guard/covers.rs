//! Mounts the guard's covers on the workspace's files.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use habitat_api::Access;
use habitat_protocol::guard::{Cover, CoverSource, Secrecy};
use habitat_protocol::home::Home;
use rustix::fs::{CWD, FileType, StatVfsMountFlags, fstat, fstatvfs};
use rustix::io::Errno;

use super::mounter::Mounter;
use crate::mounts::{self, MountTree};
use crate::root::{EMPTY_FILE, EMPTY_FOLDER, HABITAT_FOLDER, Root, UNREADABLE_FILE};
use crate::settings::IGNORE_FILES;

/// A mount can only be made from another in the same namespace. The folder above is closed to commands.
const COPIES: &str = "/.habitat/closed/copies";

/// Call it before the root is entered.
pub fn mount_copies(root: &Root, home: &Home, workspace: &Path) -> io::Result<()> {
    let copies = habitat_guard::copies_of(home, workspace)?;
    MountTree::of(&copies, Access::Write)?.attach_making(root.folder(), COPIES.as_ref())?;
    fs::set_permissions(root.staged(COPIES).with_file_name(""), Permissions::from_mode(0o0))
}

/// Call it while the jail's own files can still be written.
pub fn write_ignore_rules(covers: &[Cover]) -> io::Result<()> {
    let rules = String::from_iter(
        covers.iter().filter_map(|cover| Some(format!("\n{}\n", cover.ignore_rule.as_ref()?))),
    );
    if rules.is_empty() {
        return Ok(());
    }
    for entry in fs::read_dir(HABITAT_FOLDER)? {
        let path = entry?.path();
        if path.to_string_lossy().starts_with(IGNORE_FILES) {
            File::options().append(true).open(path)?.write_all(rules.as_bytes())?;
        }
    }
    Ok(())
}

/// For a jail that is not sealed yet. Returns false if a file is no longer where the guard has seen it.
pub fn mount_all(
    covers: &[Cover],
    copies: &OwnedFd,
    workspace: &Path,
    shows_the_real_file: impl Fn(&Cover) -> bool,
) -> anyhow::Result<bool> {
    // After a rename a hidden file would no longer match its pattern in the next call.
    let hidden = covers.iter().filter(|cover| cover.secrecy == Secrecy::Hidden);
    let above = hidden.flat_map(|cover| {
        Path::new(&cover.path).ancestors().skip(1).take_while(|folder| *folder != workspace)
    });
    above.collect::<BTreeSet<_>>().into_iter().try_for_each(mounts::pin)?;
    // A descriptor's name is found quickest from there. The working folder is entered afterwards.
    std::env::set_current_dir("/proc/self/fd")?;
    let mut is_complete = true;
    for cover in covers {
        let mount = || {
            let Some(target) = mounts::existing(cover.path.as_ref())? else { return Ok(false) };
            let status = fstat(&target)?;
            let source = source_of(cover, FileType::from_raw_mode(status.st_mode).is_dir());
            if status.st_ino != cover.inode {
                return Ok(is_covered_by(&target, mounts::open_path(copies, source.as_ref())?));
            }
            if shows_the_real_file(cover) {
                return MountTree::of(cover.path.as_ref(), Access::Read)?.attach(target).map(|()| true);
            }
            // This older call costs much less than the two that the mounter makes.
            rustix::mount::mount_bind(Path::new(COPIES).join(source), target.as_raw_fd().to_string())?;
            io::Result::Ok(true)
        };
        is_complete &= match mount() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            mounted => mounted.with_context(|| format!("cannot cover {:?}", cover.path))?,
        };
    }
    Ok(is_complete)
}

/// For a running jail. A file that has gone meanwhile is left out, since the guard hears of that too.
pub fn mount_later(
    cover: &Cover,
    copies: &OwnedFd,
    mounter: &Mounter,
    shows_the_real_file: bool,
) -> io::Result<()> {
    let mount = || {
        let target = mounts::existing(cover.path.as_ref())?.ok_or(Errno::NOENT)?;
        if shows_the_real_file {
            let is_read_only = fstatvfs(&target)?.f_flag.contains(StatVfsMountFlags::RDONLY);
            return if is_read_only {
                Ok(())
            } else {
                mounter.mount(target.try_clone()?, target, Access::Read)
            };
        }
        let source = mounts::open_path(copies, source_of(cover, mounts::is_folder(&target)?).as_ref())?;
        if is_covered_by(&target, &source) { Ok(()) } else { mounter.mount(source, target, Access::Write) }
    };
    match mount() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(())
        }
        mounted => mounted,
    }
}

pub fn open_copies() -> io::Result<OwnedFd> {
    Ok(mounts::open_path(CWD, COPIES.as_ref())?)
}

/// A name among the copies, or a path in the jail's read-only root.
fn source_of(cover: &Cover, is_folder: bool) -> String {
    match cover.source {
        _ if is_folder => EMPTY_FOLDER.to_owned(),
        CoverSource::Copy(number) => number.to_string(),
        CoverSource::Empty => EMPTY_FILE.to_owned(),
        CoverSource::Unreadable => UNREADABLE_FILE.to_owned(),
    }
}

fn is_covered_by(target: impl AsFd, source: impl AsFd) -> bool {
    let both = fstat(target).ok().zip(fstat(source).ok());
    both.is_some_and(|(target, source)| (target.st_dev, target.st_ino) == (source.st_dev, source.st_ino))
}
