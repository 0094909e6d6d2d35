//! Makes a command wait whenever it creates, renames or removes a file, so that a thread of pid 1 can step in.
//!
//! This only keeps ordinary programs working. No protection rests on it, since a command can change a path after it
//! has been read: the covers stay mounted, and the guard sweeps whatever gets past.

use std::ffi::OsStr;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::mpsc::channel;

use anyhow::Context;
use habitat_protocol::confine::syscalls::Argument::Masked;
use habitat_protocol::confine::syscalls::{Rule, call, call_with, notifying_filter};
use habitat_protocol::mutex::lock;
use libc::{AT_FDCWD, O_CREAT, c_long, seccomp_notif};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::link::SharedLink;
use super::operations::{Answer, Caller, Operation, Target, handle};
use crate::sys;

const STACK_BYTES: usize = 512 << 10;
const CREATES: u64 = O_CREAT as u64;
const CALLS: &[Rule] = &[
    call_with(libc::SYS_openat, &[Masked(2, CREATES, CREATES)], "a new guarded file needs a copy first"),
    call(libc::SYS_unlinkat, "a covered file cannot be removed"),
    call(libc::SYS_renameat, "a covered file cannot be replaced"),
    call(libc::SYS_renameat2, "a covered file cannot be replaced"),
    #[cfg(target_arch = "x86_64")]
    call_with(libc::SYS_open, &[Masked(1, CREATES, CREATES)], "a new guarded file needs a copy first"),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_creat, "a new guarded file needs a copy first"),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_unlink, "a covered file cannot be removed"),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_rmdir, "git removes the folder of a file that it has removed"),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_rename, "a covered file cannot be replaced"),
];

/// A process can have only one listener, and some containers have their own. Yama may forbid reading a child's memory.
pub fn is_possible() -> bool {
    let yama = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let try_it = || {
        nix::sys::prctl::set_no_new_privs().is_ok()
            && notifying_filter(&[]).is_ok_and(|filter| sys::listen_to(&filter).is_ok())
    };
    // A filter stays with the thread that has installed it.
    !matches!(yama.first(), Some(b'2' | b'3'))
        && std::thread::scope(|scope| scope.spawn(try_it).join().unwrap_or(false))
}

/// It applies to this thread, and to every process that this thread starts.
pub fn intercept(link: SharedLink) -> anyhow::Result<()> {
    let (hand_over, listener) = channel();
    let serve = move || listener.recv().into_iter().for_each(|listener| serve(&listener, &link));
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
    let listener =
        sys::listen_to(&notifying_filter(CALLS)?).context("cannot listen to the command's system calls")?;
    Ok(hand_over.send(listener)?)
}

fn serve(listener: &OwnedFd, link: &SharedLink) {
    loop {
        let notification = match sys::receive_notification(listener.as_fd()) {
            Ok(notification) => notification,
            // Its process has been interrupted or killed.
            Err(nix::errno::Errno::ENOENT | nix::errno::Errno::EINTR) => continue,
            Err(_) => return lock(link).break_off(),
        };
        // The main thread may hold the link.
        let operation = decode(&notification).filter(|_| notification.pid != 1);
        let answer = operation.map_or(Answer::Continue, |operation| {
            let mut link = lock(link);
            handle(&mut link, Caller(notification.pid), operation).unwrap_or_else(|_| {
                link.break_off();
                Answer::Return(libc::EIO)
            })
        });
        let _its_process_may_be_gone = match answer {
            Answer::Continue => sys::answer_notification(listener.as_fd(), notification.id, None),
            Answer::Return(error) => sys::answer_notification(listener.as_fd(), notification.id, Some(error)),
            Answer::Opened(file, flags) => {
                sys::answer_with_file(listener.as_fd(), notification.id, file.as_fd(), flags).or_else(
                    |error| sys::answer_notification(listener.as_fd(), notification.id, Some(error as i32)),
                )
            }
        };
    }
}

fn decode(notification: &seccomp_notif) -> Option<Operation> {
    let [a, b, c, d, e, _] = notification.data.args;
    let target = |folder: u64, address| {
        Some(Target { folder: folder as i32, path: read_path(notification.pid, address)? })
    };
    let here = AT_FDCWD as u64;
    Some(match c_long::from(notification.data.nr) {
        libc::SYS_openat => Operation::Create { target: target(a, b)?, flags: c as i32, mode: d as u32 },
        libc::SYS_unlinkat if c as i32 & libc::AT_REMOVEDIR != 0 => Operation::RemoveFolder,
        libc::SYS_unlinkat => Operation::Remove(target(a, b)?),
        libc::SYS_renameat => Operation::Rename { from: target(a, b)?, to: target(c, d)?, flags: 0 },
        libc::SYS_renameat2 => Operation::Rename { from: target(a, b)?, to: target(c, d)?, flags: e as u32 },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => Operation::Create { target: target(here, a)?, flags: b as i32, mode: c as u32 },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat => Operation::Create {
            target: target(here, a)?,
            flags: O_CREAT | libc::O_WRONLY | libc::O_TRUNC,
            mode: b as u32,
        },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => Operation::Remove(target(here, a)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => Operation::Rename { from: target(here, a)?, to: target(here, b)?, flags: 0 },
        _ => Operation::RemoveFolder,
    })
}

fn read_path(pid: u32, address: u64) -> Option<PathBuf> {
    // Most paths are short, and a read stops at the end of what is mapped.
    [256, libc::PATH_MAX as usize].into_iter().find_map(|len| {
        let mut buffer = vec![0; len];
        let remote = [RemoteIoVec { base: address as usize, len }];
        let length = process_vm_readv(
            Pid::from_raw(pid.try_into().ok()?),
            &mut [IoSliceMut::new(&mut buffer)],
            &remote,
        )
        .ok()?;
        let end = buffer[..length].iter().position(|byte| *byte == 0)?;
        Some(OsStr::from_bytes(&buffer[..end]).into())
    })
}
