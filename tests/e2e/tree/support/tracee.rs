//! Has a running role make a system call of the test's choice, as a flaw in that role could.

use std::io::IoSlice;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use habitat_tests::Process;
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

pub enum Argument {
    Number(i64),
    /// Passed as a pointer to a copy in the process.
    Bytes(Vec<u8>),
}

impl Argument {
    pub fn path(path: impl AsRef<Path>) -> Self {
        Self::Bytes([path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Allowed,
    Failed(Errno),
    Killed(Signal),
}

/// The process must be idle, so that it is about to repeat its wait. If it survives, it goes on unharmed.
pub fn make_call(process: &Process, number: i64, arguments: &[Argument]) -> Verdict {
    let pid = Pid::from_raw(process.pid);
    ptrace::seize(pid, Options::PTRACE_O_TRACESYSGOOD).unwrap();
    ptrace::interrupt(pid).unwrap();
    waitpid(pid, Some(WaitPidFlag::__WALL)).unwrap();
    assert_eq!(next_stop(pid), None, "{process:?} ended by itself");

    let entry = Entry::of(pid);
    let mut unused_stack = entry.stack() - 512;
    let place = |argument: &Argument| match argument {
        Argument::Number(number) => number.cast_unsigned(),
        Argument::Bytes(bytes) => {
            unused_stack -= bytes.len().next_multiple_of(16) as u64;
            let remote = RemoteIoVec { base: unused_stack as usize, len: bytes.len() };
            assert_eq!(process_vm_writev(pid, &[IoSlice::new(bytes)], &[remote]), Ok(bytes.len()));
            unused_stack
        }
    };
    let mut values: Vec<_> = arguments.iter().map(place).collect();
    values.resize(6, 0);
    entry.replace(number, values.try_into().unwrap());
    if let Some(signal) = next_stop(pid) {
        return Verdict::Killed(signal);
    }
    let result = entry.restore();
    // A call that seccomp refuses still returns to the tracer, and the process dies before its next one.
    if let Some(signal) = next_stop(pid) {
        return Verdict::Killed(signal);
    }
    ptrace::detach(pid, None).unwrap();
    if result < 0 { Verdict::Failed(Errno::from_raw(-result as i32)) } else { Verdict::Allowed }
}

/// Runs to the next start or end of a system call, or gives the signal that the process died by.
fn next_stop(pid: Pid) -> Option<Signal> {
    let mut pending = None;
    loop {
        let _may_be_dying = ptrace::syscall(pid, pending.take());
        // The other threads of a dead process are not traced, so the kernel reaps them.
        match waitpid(pid, Some(WaitPidFlag::__WALL)).unwrap() {
            WaitStatus::PtraceSyscall(_) => return None,
            WaitStatus::Signaled(_, signal, _) => return Some(signal),
            WaitStatus::Stopped(_, signal) => pending = Some(signal),
            WaitStatus::PtraceEvent(..) => {}
            other => panic!("the traced process ended: {other:?}"),
        }
    }
}

/// The registers at the start of one of the process's own system calls.
struct Entry(Pid, libc::user_regs_struct);

#[cfg(target_arch = "x86_64")]
impl Entry {
    fn of(pid: Pid) -> Self {
        Self(pid, ptrace::getregs(pid).unwrap())
    }

    fn stack(&self) -> u64 {
        self.1.rsp
    }

    fn replace(&self, number: i64, [rdi, rsi, rdx, r10, r8, r9]: [u64; 6]) {
        let orig_rax = number.cast_unsigned();
        ptrace::setregs(self.0, libc::user_regs_struct { orig_rax, rdi, rsi, rdx, r10, r8, r9, ..self.1 })
            .unwrap();
    }

    /// Returns the result, and rewinds so that the process repeats its own system call.
    fn restore(&self) -> i64 {
        let result = ptrace::getregs(self.0).map_or(0, |registers| registers.rax.cast_signed());
        let again = libc::user_regs_struct { rax: self.1.orig_rax, rip: self.1.rip - 2, ..self.1 };
        let _may_be_dying = ptrace::setregs(self.0, again);
        result
    }
}

/// On other architectures the tests that need this fail, and the rest still build.
#[cfg(not(target_arch = "x86_64"))]
impl Entry {
    fn of(_: Pid) -> Self {
        unimplemented!("only the registers of x86-64 are known")
    }

    fn stack(&self) -> u64 {
        unreachable!()
    }

    fn replace(&self, _: i64, _: [u64; 6]) {}

    fn restore(&self) -> i64 {
        unreachable!()
    }
}
