//! Seccomp. Each role keeps a list of its own, and every entry says why it is there.

use std::collections::BTreeMap;

use anyhow::Context;
use libc::c_long;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

/// A system call, perhaps only with certain arguments.
#[derive(Clone, Copy)]
pub struct Rule {
    number: c_long,
    conditions: &'static [Argument],
}

/// A test of the argument at an index. All but `IsSet` compare the low 32 bits, as the kernel does for an
/// `int`: high bits would otherwise slip a refused value past the filter.
#[derive(Clone, Copy)]
pub enum Argument {
    Is(u8, u64),
    IsNot(u8, u64),
    /// The bits of a mask, then their value.
    Masked(u8, u64, u64),
    /// A pointer that is not null.
    IsSet(u8),
}

pub const fn call(number: c_long, reason: &'static str) -> Rule {
    call_with(number, &[], reason)
}

/// Matches when all the conditions hold. Several rules for one call are alternatives.
pub const fn call_with(number: c_long, conditions: &'static [Argument], reason: &'static str) -> Rule {
    assert!(!reason.is_empty());
    Rule { number, conditions }
}

const NOT_EXECUTABLE: &[Argument] = &[Argument::Masked(2, libc::PROT_EXEC as u64, 0)];
/// With this flag, sending on a closed TCP socket connects it.
const NOT_CONNECTING: &[Argument] = &[Argument::Masked(2, libc::MSG_FASTOPEN as u64, 0)];

/// What every role needs: memory, time, its event loop and its channels.
pub const COMMON: &[Rule] = &[
    call(libc::SYS_brk, "grow the heap"),
    call_with(libc::SYS_mmap, NOT_EXECUTABLE, "allocate, but no new code"),
    call_with(libc::SYS_mprotect, NOT_EXECUTABLE, "grow a thread's heap, but no new code"),
    call(libc::SYS_mremap, "grow a large allocation"),
    call(libc::SYS_munmap, "free a large allocation"),
    call(libc::SYS_madvise, "give memory back"),
    call(libc::SYS_futex, "wait for a lock"),
    call(libc::SYS_sched_yield, "spin briefly on a lock"),
    call(libc::SYS_clock_gettime, "tell the time where the vDSO cannot"),
    call(libc::SYS_clock_nanosleep, "sleep"),
    call(libc::SYS_getrandom, "draw nonces, ids and hash seeds"),
    call(libc::SYS_epoll_ctl, "watch a descriptor"),
    call(libc::SYS_epoll_pwait, "wait for events"),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_epoll_wait, "wait for events"),
    call(libc::SYS_recvfrom, "learn a packet's length, and read from a socket"),
    call(libc::SYS_recvmsg, "receive a message"),
    call_with(libc::SYS_sendmsg, NOT_CONNECTING, "send a message"),
    call(libc::SYS_shutdown, "end a connection"),
    call(libc::SYS_memfd_create, "send a long message"),
    call(libc::SYS_lseek, "measure a long message"),
    call(libc::SYS_pread64, "read a long message"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_ADD_SEALS as u64)], "seal a long message"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_GET_SEALS as u64)], "check a long message"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_GETFD as u64)], "debug builds check before closing"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_GETFL as u64)], "make a descriptor non-blocking"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_SETFL as u64)], "make a descriptor non-blocking"),
    call_with(libc::SYS_ioctl, &[Argument::Is(1, libc::FIONBIO)], "make a socket non-blocking"),
    call(libc::SYS_read, "read from what is already open"),
    call(libc::SYS_write, "log, and wake the event loop"),
    call(libc::SYS_close, "close a descriptor"),
    call(libc::SYS_rt_sigreturn, "return from a signal handler"),
    call(libc::SYS_rt_sigprocmask, "libc blocks signals as a thread ends"),
    call(libc::SYS_restart_syscall, "go on after being stopped"),
    call(libc::SYS_sigaltstack, "Rust removes its overflow guard on exit"),
    call(libc::SYS_getpid, "libc and SQLite ask"),
    call(libc::SYS_gettid, "name the thread in a panic message"),
    call(libc::SYS_exit, "end a thread"),
    call(libc::SYS_exit_group, "stop"),
];

/// For the roles that others connect to.
pub const SERVER: &[Rule] = &[
    call(libc::SYS_accept4, "accept a connection"),
    call_with(libc::SYS_getsockopt, &[Argument::Is(2, libc::SO_PEERCRED as u64)], "learn who connected"),
    call(libc::SYS_geteuid, "compare the peer's account with ours"),
];

/// Kills the process, with all its threads, at any system call that no rule matches.
pub(super) fn allow_only<'a>(rules: impl Iterator<Item = &'a Rule>) -> anyhow::Result<()> {
    let program = compile(rules, SeccompAction::Allow, SeccompAction::KillProcess)?;
    seccompiler::apply_filter_all_threads(&program).context("cannot apply the seccomp filter")
}

/// The same for the calling thread alone.
pub fn limit_this_thread(rules: &[Rule]) -> anyhow::Result<()> {
    let program = compile(rules.iter().chain(COMMON), SeccompAction::Allow, SeccompAction::KillProcess)?;
    seccompiler::apply_filter(&program).context("cannot apply the seccomp filter")
}

/// A filter that makes what these rules match wait for a listener's answer.
pub fn notifying_filter(rules: &[Rule]) -> anyhow::Result<Vec<libc::sock_filter>> {
    // seccompiler lacks that action, so another takes its place until the program is compiled.
    let program = compile(rules.iter(), SeccompAction::Trace(0), SeccompAction::Allow)?;
    let convert = |sock_filter { code, jt, jf, k }| {
        let is_action = u32::from(code) == libc::BPF_RET | libc::BPF_K && k == libc::SECCOMP_RET_TRACE;
        libc::sock_filter { code, jt, jf, k: if is_action { libc::SECCOMP_RET_USER_NOTIF } else { k } }
    };
    Ok(program.into_iter().map(convert).collect())
}

/// Takes back part of an allow-list: from here on, what these rules match kills the process.
pub fn withdraw<'a>(rules: impl Iterator<Item = &'a Rule>) -> anyhow::Result<()> {
    let program = compile(rules, SeccompAction::KillProcess, SeccompAction::Allow)?;
    seccompiler::apply_filter(&program).context("cannot apply the seccomp filter")
}

/// A filter for programs that are not ours. What its rules match fails with EPERM.
pub struct RefusalFilter(BpfProgram);

impl RefusalFilter {
    /// The first call that was added to Linux after this filter's rules were last reviewed.
    const FIRST_UNREVIEWED: u32 = 467;

    pub fn new<'a>(rules: impl Iterator<Item = &'a Rule>) -> anyhow::Result<Self> {
        let instruction = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
        // "No such call" makes libc fall back to an older one. It is the answer for newer calls, for x32's
        // numbers, which are all higher, and for `clone3`, whose flags a filter cannot see.
        let mut program = vec![
            instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
            instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0, Self::FIRST_UNREVIEWED),
            instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 0, 1, libc::SYS_clone3 as u32),
            instruction(libc::BPF_RET | libc::BPF_K, 0, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        ];
        // This part starts by killing a process that uses another architecture's calls.
        program.extend(compile(rules, SeccompAction::Errno(libc::EPERM as u32), SeccompAction::Allow)?);
        Ok(Self(program))
    }

    /// What these rules match is not carried out, and gets this error number. With 0 it seems to succeed.
    pub fn answering<'a>(rules: impl Iterator<Item = &'a Rule>, error: i32) -> anyhow::Result<Self> {
        compile(rules, SeccompAction::Errno(error.cast_unsigned()), SeccompAction::Allow).map(Self)
    }

    pub fn apply(&self) -> anyhow::Result<()> {
        seccompiler::apply_filter(&self.0).context("cannot apply the seccomp filter")
    }
}

fn compile<'a>(
    rules: impl Iterator<Item = &'a Rule>,
    on_match: SeccompAction,
    otherwise: SeccompAction,
) -> anyhow::Result<BpfProgram> {
    let (always, sometimes): (Vec<&Rule>, Vec<&Rule>) = rules.partition(|rule| rule.conditions.is_empty());
    let mut table: BTreeMap<c_long, Vec<SeccompRule>> = BTreeMap::new();
    for rule in sometimes {
        let conditions =
            rule.conditions.iter().map(|argument| argument.condition()).collect::<Result<_, _>>()?;
        table.entry(rule.number).or_default().push(SeccompRule::new(conditions)?);
    }
    table.extend(always.iter().map(|rule| (rule.number, Vec::new())));
    Ok(SeccompFilter::new(table, otherwise, on_match, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

impl Argument {
    fn condition(self) -> Result<SeccompCondition, seccompiler::BackendError> {
        use SeccompCmpArgLen::{Dword, Qword};
        match self {
            Self::Is(index, value) => SeccompCondition::new(index, Dword, SeccompCmpOp::Eq, value),
            Self::IsNot(index, value) => SeccompCondition::new(index, Dword, SeccompCmpOp::Ne, value),
            Self::Masked(index, mask, value) => {
                SeccompCondition::new(index, Dword, SeccompCmpOp::MaskedEq(mask), value)
            }
            Self::IsSet(index) => SeccompCondition::new(index, Qword, SeccompCmpOp::Ne, 0),
        }
    }
}
