//! The system calls of this crate that have no safe wrapper.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::sys::signal::{
    SIGKILL, SIGPIPE, SIGSTOP, SIGTSTP, SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction,
};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::Pid;

/// The most descriptors that the kernel lets one packet carry.
const SCM_MAX_FD: usize = 253;

/// Receives the waiting packet, and takes ownership of every descriptor in it.
pub(crate) fn receive_with_descriptors(
    socket: BorrowedFd<'_>,
    packet: &mut [u8],
) -> io::Result<Vec<OwnedFd>> {
    let mut control = nix::cmsg_space!([RawFd; SCM_MAX_FD]);
    let mut parts = [IoSliceMut::new(packet)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC | MsgFlags::MSG_DONTWAIT;
    let received = loop {
        match recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut control), flags) {
            // The peer left between the look at this packet and now. The packet is still there.
            Err(Errno::ECONNRESET) => {}
            received => break received?,
        }
    };
    let mut descriptors = Vec::new();
    for message in received.cmsgs()? {
        if let ControlMessageOwned::ScmRights(rights) = message {
            // SAFETY: the kernel has just made these descriptors, and nothing else knows of them.
            descriptors.extend(rights.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
        }
    }
    Ok(descriptors)
}

/// Closes all that was inherited but stdout and stderr, and moves stdin to the returned descriptor. It must
/// run before the process opens anything.
pub(crate) fn keep_only_standard_descriptors() -> io::Result<OwnedFd> {
    // SAFETY: no value in this process owns a descriptor above 2 yet.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) })?;
    let stdin = io::stdin().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    Ok(stdin)
}

/// Takes the descriptor of this number, if this process has inherited one above stderr.
pub fn take_inherited(number: u16) -> Option<OwnedFd> {
    let number = RawFd::from(number);
    // SAFETY: every descriptor that this program opens or takes is marked close-on-exec, so one without the mark has no
    // owner. It gets the mark here.
    unsafe {
        let is_inherited = number > 2 && libc::fcntl(number, libc::F_GETFD) == 0;
        let is_taken = is_inherited && libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) == 0;
        is_taken.then(|| OwnedFd::from_raw_fd(number))
    }
}

/// Sends SIGTSTP to `target`, which must include this process, and returns once that has been continued. The signal's
/// default action is used, since the kernel discards that where no shell could continue the process.
pub fn suspend(target: Pid) -> nix::Result<()> {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default action runs none of this program's code.
    let before = unsafe { sigaction(SIGTSTP, &default) }?;
    let sent = if matches!(before.handler(), SigHandler::SigIgn) { Ok(()) } else { kill(target, SIGTSTP) };
    // SAFETY: this is the action that was in place.
    unsafe { sigaction(SIGTSTP, &before) }.and(sent)
}

/// Undoes inherited signal settings, such as those of `nohup`. SIGPIPE stays as Rust set it.
pub(crate) fn reset_signals() -> io::Result<()> {
    for signal in Signal::iterator().filter(|signal| !matches!(signal, SIGKILL | SIGSTOP | SIGPIPE)) {
        // SAFETY: the default action runs none of this program's code.
        unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// What every title starts with. A process whose first argument starts so is a role, not the CLI.
pub const TITLE_PREFIX: &str = "anima: ";

/// The first argument to execute a role with. Its padding is the room for later titles.
pub fn padded_title(title: &str) -> String {
    format!("{:64}", format!("{TITLE_PREFIX}{title}"))
}

/// Sets what `ps` and `pstree` show. Call it from one thread only.
pub fn set_title(title: &str) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    static ROOM: OnceLock<usize> = OnceLock::new();

    // SAFETY: libc points this at the first argument, a writable C string that lives as long as the process.
    // Its first length is remembered, and no Rust value borrows from it.
    let argument = unsafe {
        let room = *ROOM.get_or_init(|| libc::strlen(program_invocation_name));
        std::slice::from_raw_parts_mut(program_invocation_name.cast::<u8>(), room + 1)
    };
    let text = format!("{TITLE_PREFIX}{title}");
    let length = text.len().min(argument.len().saturating_sub(2));
    argument.fill(0);
    argument[..length].copy_from_slice(&text.as_bytes()[..length]);
    // With its last byte set, the kernel shows the arguments only up to the first zero, without the padding.
    argument[argument.len() - 1] = b' ';

    let role = title.split(' ').next().unwrap_or_default();
    if let Ok(name) = CString::new(format!("{TITLE_PREFIX}{role}")) {
        let _cosmetic = nix::sys::prctl::set_name(&name);
    }
}

/// The kernel's Landlock version, if it has Landlock switched on.
pub fn landlock_abi() -> Option<u32> {
    const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and makes no descriptor.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, LANDLOCK_CREATE_RULESET_VERSION) };
    abi.try_into().ok()
}

const IOPRIO_WHO_PROCESS: libc::c_int = 1;

pub(crate) fn nice() -> i32 {
    // SAFETY: it takes only numbers, and cannot fail for the caller itself.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

pub(crate) fn set_nice(nice: i32) -> nix::Result<()> {
    // SAFETY: it takes only numbers.
    Errno::result(unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) }).map(drop)
}

pub(crate) fn scheduling_policy() -> i32 {
    // SAFETY: it takes only a number.
    unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) as i32 & !libc::SCHED_RESET_ON_FORK }
}

/// For a policy that is not a real-time one.
pub(crate) fn set_scheduling_policy(policy: i32) -> nix::Result<()> {
    let priority: libc::c_int = 0;
    // SAFETY: the kernel's `sched_param` is this one number, which outlives the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &priority) }).map(drop)
}

/// The class and level that `ionice` sets, as one number. With 0 they follow the nice value.
pub(crate) fn io_priority() -> i32 {
    // SAFETY: it takes only numbers.
    unsafe { libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0) as i32 }
}

pub(crate) fn set_io_priority(priority: i32) -> nix::Result<()> {
    // SAFETY: it takes only numbers.
    Errno::result(unsafe { libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, priority) }).map(drop)
}
