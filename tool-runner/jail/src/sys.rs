//! The system calls of this crate that have no safe wrapper.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, Pid};

/// Far more than a debug build needs. Only what is used takes memory.
const CHILD_STACK_BYTES: usize = 1 << 20;

/// Forks into new `namespaces`. Returns `None` in the child. With namespaces the process must have one thread.
pub fn fork_into(namespaces: CloneFlags) -> io::Result<Option<Pid>> {
    if namespaces.is_empty() {
        // SAFETY: libc frees its own locks in the copy. The only other lock that pid 1's threads take is that of the
        // guard's link, which no child uses.
        return Ok(match unsafe { nix::unistd::fork() }? {
            ForkResult::Parent { child } => Some(child),
            ForkResult::Child => None,
        });
    }
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: a runner has one thread, and without a new stack or shared memory this is a fork.
    let pid =
        Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// Ends a forked child without running exit handlers or destructors.
pub fn exit(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Closes every descriptor above stderr but `kept`. It is for a forked child, which must end with [`exit`] and
/// never return to the values that own them.
pub fn close_all_but(kept: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut kept = Vec::from_iter(kept.iter().map(|fd| fd.as_raw_fd().cast_unsigned()));
    kept.sort_unstable();
    let mut first = 3;
    for next in kept.into_iter().chain([u32::MAX]) {
        if first < next {
            // SAFETY: the caller neither uses nor drops what is closed.
            Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = next.saturating_add(1);
    }
    Ok(())
}

/// Gives each descriptor its number, replacing whatever has it. It is for a child that is about to start its program.
pub fn renumber(descriptors: &[(i32, OwnedFd)]) -> io::Result<()> {
    let Some(highest) = descriptors.iter().map(|(number, _)| *number).max() else { return Ok(()) };
    // First out of the way, since one may have the number that another needs.
    let moved = descriptors.iter().map(|(_, end)| rustix::io::fcntl_dupfd_cloexec(end, highest + 1));
    for ((number, _), end) in descriptors.iter().zip(moved.collect::<Result<Vec<_>, _>>()?) {
        // SAFETY: the child has its own table of descriptors, and uses none of the replaced ones again.
        Errno::result(unsafe { libc::dup2(end.as_raw_fd(), *number) })?;
    }
    Ok(())
}

/// Starts a program, which is looked for in the `PATH` of `env`, once `prepare` has run in its process. Until then
/// the child borrows this process's memory, which costs a fraction of a fork.
pub fn spawn(argv: &[CString], env: &[CString], prepare: impl Fn() -> io::Result<()>) -> io::Result<Pid> {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    let program = argv.first().ok_or(Errno::ENOENT)?;
    let pointers = |words: &[CString]| Vec::from_iter(words.iter().map(|word| word.as_ptr()).chain([null()]));
    let (argv, env) = (pointers(argv), pointers(env));
    // libc copies the pointers onto the stack to run a script that has no `#!` line.
    let mut stack = vec![0; CHILD_STACK_BYTES + size_of_val(argv.as_slice())];
    let mut failure = None;
    let child = Box::new(|| {
        failure = Some(prepare().err().unwrap_or_else(|| {
            // SAFETY: the default action runs none of this program's code. Both lists end in a null pointer, and they
            // and their strings outlive the call.
            unsafe {
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                environ = env.as_ptr();
                libc::execvp(program.as_ptr(), argv.as_ptr());
            }
            io::Error::last_os_error()
        }));
        1
    });
    // SAFETY: this thread waits until the child has executed or ended, and the child has a stack of its own.
    // No other thread reads `environ`, which is put back before this one goes on.
    let pid = unsafe {
        let own = environ;
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        let pid = nix::sched::clone(child, &mut stack, flags, Some(libc::SIGCHLD));
        environ = own;
        pid
    }?;
    match failure {
        Some(error) => Err(nix::sys::wait::waitpid(pid, None).map_or_else(Into::into, |_| error)),
        None => Ok(pid),
    }
}

/// Waits for any child, and returns its id and raw status. Unless it blocks, a stop counts too. nix's wrapper fails on
/// real-time signals.
pub fn wait_for_child(block: bool) -> nix::Result<Option<(Pid, i32)>> {
    let (mut status, flags) = (0, libc::__WALL | if block { 0 } else { libc::WNOHANG | libc::WUNTRACED });
    // SAFETY: `status` outlives the call.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, flags) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), status)))
}

/// Adds `MOUNT_ATTR_*` flags to a mount, and with `recursive` to all beneath it. It also cuts them off from
/// mounts that the host makes later, which would come without these flags.
pub fn restrict_mount(mount: BorrowedFd<'_>, flags: u64, recursive: bool) -> io::Result<()> {
    let attributes =
        libc::mount_attr { attr_set: flags, attr_clr: 0, propagation: libc::MS_PRIVATE, userns_fd: 0 };
    let at = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let size = size_of_val(&attributes);
    // SAFETY: the path is a C string, and the attributes have the size given; both outlive the call.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), at, &attributes, size)
    };
    Ok(Errno::result(result).map(drop)?)
}

/// Brings up the loopback of this process's network namespace.
pub fn bring_up_loopback() -> io::Result<()> {
    let handle = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: this request only reads the `ifreq`, which outlives the call.
    let result = unsafe { libc::ioctl(handle.as_fd().as_raw_fd(), libc::SIOCSIFFLAGS, &request) };
    Ok(Errno::result(result).map(drop)?)
}

/// Applies a filter to this thread, and returns the descriptor that receives its notifications.
pub fn listen_to(filter: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    /// From Linux 6.6: the command and the listener hand the processor to each other, which is several times as fast.
    const SET_FLAGS: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 4);
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Once the listener has a notification, only a fatal signal interrupts the call.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program, which outlives the call, and returns a new descriptor. The ioctl
    // takes its flags by value.
    unsafe {
        let listener =
            Errno::result(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        libc::ioctl(listener as i32, SET_FLAGS, SYNC_WAKE_UP);
        Ok(OwnedFd::from_raw_fd(listener as i32))
    }
}

pub fn receive_notification(listener: BorrowedFd<'_>) -> nix::Result<libc::seccomp_notif> {
    // SAFETY: all zeros is a valid notification, and the kernel writes no more than one.
    unsafe {
        let mut notification: libc::seccomp_notif = std::mem::zeroed();
        Errno::result(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification))?;
        Ok(notification)
    }
}

/// Makes the call return with an error number or 0. Without one the kernel carries the call out.
pub fn answer_notification(listener: BorrowedFd<'_>, id: u64, error: Option<i32>) -> nix::Result<()> {
    let flags = if error.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
    let answer = libc::seccomp_notif_resp { id, val: 0, error: -error.unwrap_or(0), flags };
    // SAFETY: the kernel only reads the answer, which outlives the call.
    Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) })
        .map(drop)
}

/// Makes a call that opens a file with `flags` return a descriptor for `file`.
pub fn answer_with_file(
    listener: BorrowedFd<'_>,
    id: u64,
    file: BorrowedFd<'_>,
    flags: i32,
) -> nix::Result<()> {
    let answer = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: file.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: (flags & libc::O_CLOEXEC).cast_unsigned(),
    };
    // SAFETY: the kernel only reads the answer, which outlives the call.
    Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &answer) })
        .map(drop)
}
