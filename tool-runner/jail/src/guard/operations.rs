//! Carries out for a command what the kernel would refuse on a covered file, and has a new guarded file covered before
//! its first byte. It works on the jail's own view, with the command's own rights.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use habitat_api::path::tidy;
use habitat_guard::names::{Concern, may_concern};
use habitat_protocol::guard::Secrecy;
use habitat_protocol::message::{GuardReply, GuardRequest};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, openat2, statx,
};

use super::link::GuardLink;

/// The most that a guarded file may hold.
const FILE_BYTES: u64 = 1 << 20;

pub enum Operation {
    Create { target: Target, flags: i32, mode: u32 },
    Remove(Target),
    Rename { from: Target, to: Target, flags: u32 },
    RemoveFolder,
}

/// A path as a system call has it.
pub struct Target {
    pub folder: i32,
    pub path: PathBuf,
}

pub enum Answer {
    /// The kernel carries it out.
    Continue,
    /// With this error number, or 0.
    Return(i32),
    /// With the flags of the call.
    Opened(File, i32),
}

#[derive(Clone, Copy)]
pub struct Caller(pub u32);

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    File { is_covered: bool, mode: u32 },
    Other,
}

impl Found {
    fn is_covered(self) -> bool {
        matches!(self, Self::File { is_covered: true, .. })
    }
}

pub fn handle(link: &mut GuardLink, caller: Caller, operation: Operation) -> anyhow::Result<Answer> {
    if let Some(removed) = link.removed.remove(&caller.0) {
        if let Operation::Create { target, flags, mode } = &operation
            && caller.real(target).as_ref() == Some(&removed)
        {
            link.ask(GuardRequest::Write(removed.clone().into()))?;
            return Ok(open_new(&removed, *flags, *mode & !caller.umask()));
        }
        link.finish_removal(&removed)?;
    }
    match operation {
        Operation::Create { target, flags, mode } => {
            let Some(path) = announce(link, caller, &target)? else { return Ok(Answer::Continue) };
            if flags & libc::O_EXCL != 0 && look(&path) != Found::Nothing {
                return Ok(Answer::Continue);
            }
            Ok(match link.ask(GuardRequest::Write(path.clone().into()))? {
                GuardReply::Created => open_new(&path, flags, mode & !caller.umask()),
                _ => Answer::Continue,
            })
        }
        Operation::Remove(target) if !link.may_be_covered(&target.path) => Ok(Answer::Continue),
        Operation::Remove(target) => {
            match look(&caller.reach(&target)).is_covered().then(|| caller.real(&target)).flatten() {
                // Git removes a file to write it anew. The real one then stays, and so does its cover.
                Some(path) if caller.is_git() && link.contains(&path) && is_replaceable(link, &path) => {
                    link.removed.insert(caller.0, path);
                    Ok(Answer::Return(0))
                }
                Some(path) => Ok(if remove(link, &path)? { Answer::Return(0) } else { Answer::Continue }),
                None => Ok(Answer::Continue),
            }
        }
        Operation::Rename { from, to, flags } => rename(link, caller, &from, &to, flags),
        Operation::RemoveFolder => Ok(Answer::Continue),
    }
}

/// Tells the guard of a file that may be a key. Returns the real path of one that needs a copy.
fn announce(link: &mut GuardLink, caller: Caller, target: &Target) -> anyhow::Result<Option<PathBuf>> {
    if target.path.is_relative() && !may_concern(&target.path) && !link.may_be_covered(&target.path) {
        return Ok(None);
    }
    let Some(concern) = caller.absolute(target).and_then(|path| link.concern(&path)) else { return Ok(None) };
    let path = caller.real(target);
    if let Some(path) = path.as_ref().filter(|_| concern == Concern::Claim) {
        link.claim(path)?;
    }
    Ok(path.filter(|path| concern == Concern::Copy && link.contains(path)))
}

fn remove(link: &mut GuardLink, path: &Path) -> anyhow::Result<bool> {
    let is_hidden = link.covers.get(path).is_some_and(|cover| cover.secrecy == Secrecy::Hidden);
    let is_removed = !is_hidden
        && link.contains(path)
        && matches!(link.ask(GuardRequest::Remove(path.into()))?, GuardReply::Done);
    if is_removed {
        link.covers.remove(path);
    }
    Ok(is_removed)
}

/// `git clean` must fail on an untracked file with secrets, and `git reset` must not on a tracked one.
fn is_replaceable(link: &GuardLink, path: &Path) -> bool {
    link.covers.get(path).is_some_and(|cover| cover.ignore_rule.is_none())
        && rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}

fn rename(
    link: &mut GuardLink,
    caller: Caller,
    from: &Target,
    to: &Target,
    flags: u32,
) -> anyhow::Result<Answer> {
    if from.path.ends_with("index.lock") && to.path.ends_with("index") {
        let Some(lock) = caller.real(from).filter(|lock| link.contains(lock)) else {
            return Ok(Answer::Continue);
        };
        let is_refused = matches!(link.ask(GuardRequest::WriteIndex(lock.into()))?, GuardReply::Refused);
        return Ok(if is_refused { Answer::Return(libc::EPERM) } else { Answer::Continue });
    }
    let needs_copy = announce(link, caller, to)?.is_some();
    if !needs_copy && !link.may_be_covered(&from.path) && !link.may_be_covered(&to.path) {
        return Ok(Answer::Continue);
    }
    let (source, target) = (look(&caller.reach(from)), look(&caller.reach(to)));
    let is_plain = flags == 0 || flags == libc::RENAME_NOREPLACE && target == Found::Nothing;
    let paths = (is_plain && (needs_copy || source.is_covered() || target.is_covered()))
        .then(|| caller.real(from).zip(caller.real(to)));
    let Some((from, to)) = paths.flatten().filter(|(from, to)| from != to && link.contains(to)) else {
        return Ok(Answer::Continue);
    };
    let (Found::File { is_covered, mode }, Some(content), false) =
        (source, read(&from), target == Found::Other)
    else {
        if target.is_covered() && source == Found::Other && !from.is_dir() {
            remove(link, &to)?;
        }
        return Ok(Answer::Continue);
    };
    if is_covered && link.covers.get(&from).is_none_or(|cover| cover.secrecy != Secrecy::None) {
        return Ok(Answer::Continue);
    }
    if needs_copy || target.is_covered() {
        link.ask(GuardRequest::Write(to.clone().into()))?;
    }
    if !is_covered && !look(&to).is_covered() {
        return Ok(Answer::Continue);
    }
    let moved = match write(&to, &content, mode) {
        Ok(()) if is_covered && !remove(link, &from)? => Err(rustix::io::Errno::BUSY.into()),
        Ok(()) if !is_covered => fs::remove_file(&from),
        written => written,
    };
    Ok(moved.map_or_else(failure, |()| Answer::Return(0)))
}

fn look(path: &Path) -> Found {
    match statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::TYPE | StatxFlags::MODE) {
        Ok(status) if FileType::from_raw_mode(status.stx_mode.into()).is_file() => Found::File {
            is_covered: status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
            mode: u32::from(status.stx_mode) & 0o777,
        },
        Ok(_) => Found::Other,
        Err(_) => Found::Nothing,
    }
}

/// It follows no link, since one could lead to this process's own files in `/proc`.
fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let mode = if flags.contains(OFlags::CREATE) { Mode::RUSR | Mode::WUSR } else { Mode::empty() };
    let file = File::from(openat2(
        CWD,
        path,
        flags | OFlags::CLOEXEC | OFlags::NONBLOCK,
        mode,
        ResolveFlags::NO_SYMLINKS,
    )?);
    let is_plain =
        file.metadata()?.is_file() && rustix::fs::fstatfs(&file)?.f_type != rustix::fs::PROC_SUPER_MAGIC;
    if is_plain { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// A file that is replaced need not be writable.
fn open_for_writing(path: &Path, flags: OFlags, mode: u32) -> io::Result<File> {
    if let Ok(file) = open(path, OFlags::RDONLY) {
        file.set_permissions(PermissionsExt::from_mode(mode | 0o600))?;
    }
    let file = open(path, flags)?;
    file.set_permissions(PermissionsExt::from_mode(mode)).map(|()| file)
}

fn open_new(path: &Path, flags: i32, mode: u32) -> Answer {
    let kept = OFlags::from_bits_retain(flags.cast_unsigned()) & (OFlags::ACCMODE | OFlags::APPEND);
    open_for_writing(path, kept | OFlags::TRUNC, mode & 0o777)
        .map_or_else(failure, |file| Answer::Opened(file, flags))
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    let length = open(path, OFlags::RDONLY).ok()?.take(FILE_BYTES + 1).read_to_end(&mut content).ok()?;
    (length as u64 <= FILE_BYTES).then_some(content)
}

/// It does not truncate first, so that a reader never finds the file empty.
fn write(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let file = open_for_writing(path, OFlags::WRONLY | OFlags::CREATE, mode)?;
    file.write_all_at(content, 0)?;
    file.set_len(content.len() as u64)
}

fn failure(error: io::Error) -> Answer {
    Answer::Return(error.raw_os_error().unwrap_or(libc::EIO))
}

impl Caller {
    /// A path by which this thread reaches the target.
    fn reach(self, target: &Target) -> PathBuf {
        self.start_of(target).join(&target.path)
    }

    /// It follows no link in the given path.
    fn absolute(self, target: &Target) -> Option<PathBuf> {
        let start = if target.path.is_absolute() {
            PathBuf::new()
        } else {
            self.start_of(target).read_link().ok()?
        };
        Some(tidy(&start.join(&target.path)))
    }

    /// It follows every link but one in the last name.
    fn real(self, target: &Target) -> Option<PathBuf> {
        let name = target
            .path
            .file_name()
            .filter(|_| !target.path.as_os_str().as_encoded_bytes().ends_with(b"/"))?;
        Some(self.reach(target).parent()?.canonicalize().ok()?.join(name))
    }

    fn start_of(self, target: &Target) -> PathBuf {
        match target.folder {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0).into(),
            folder => format!("/proc/{}/fd/{folder}", self.0).into(),
        }
    }

    fn is_git(self) -> bool {
        fs::read(format!("/proc/{}/comm", self.0)).is_ok_and(|name| name == b"git\n")
    }

    fn umask(self) -> u32 {
        let status = fs::read(format!("/proc/{}/status", self.0)).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let mask =
            status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
        mask.unwrap_or(0o077)
    }
}
