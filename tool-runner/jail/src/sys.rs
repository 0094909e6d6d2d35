//! The system calls of this crate that have no safe wrapper.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::null;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, Pid};

/// Far more than a debug build needs. Only what is used takes memory.
const CHILD_STACK_BYTES: usize = 1 << 20;

/// Forks into new `namespaces`. Returns `None` in the child. The process must have one thread.
pub fn fork_into(namespaces: CloneFlags) -> io::Result<Option<Pid>> {
    if namespaces.is_empty() {
        // SAFETY: runners and jails have one thread, so no lock is held in the copy.
        return Ok(match unsafe { nix::unistd::fork() }? {
            ForkResult::Parent { child } => Some(child),
            ForkResult::Child => None,
        });
    }
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: as above; without a new stack or shared memory, this is a fork.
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

/// Starts a program, which is looked for in the `PATH` of `env`, once `prepare` has run in its process. Until then
/// the child borrows this process's memory, which costs a fraction of a fork. The process must have one thread.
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
    // SAFETY: the only thread waits until the child has executed or ended, so the memory has one user at a time.
    // The child has a stack of its own, and `environ` is put back before anything else runs.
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

/// Waits for any child, and returns its id and raw status. nix's wrapper fails on real-time signals.
pub fn wait_for_child(block: bool) -> nix::Result<Option<(Pid, i32)>> {
    let (mut status, flags) = (0, libc::__WALL | if block { 0 } else { libc::WNOHANG });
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
