//! The system calls that a command is refused. Most need a capability that it lacks anyway; refusing them
//! keeps their code in the kernel out of its reach.

use habitat_api::JailKind;
use habitat_protocol::confine::syscalls::Argument::{Is, IsNot, IsSet, Masked};
use habitat_protocol::confine::syscalls::{RefusalFilter, Rule, call, call_with};
use libc::*;

macro_rules! cloning {
    ($number:ident, $flag:ident) => {
        call_with($number, &[Masked(0, $flag as u64, $flag as u64)], "a new namespace gives new privileges")
    };
}

const ALWAYS: &[Rule] = &[
    // Every other kind of namespace needs a capability, which only a new user namespace would give.
    cloning!(SYS_clone, CLONE_NEWUSER),
    cloning!(SYS_unshare, CLONE_NEWUSER),
    call(SYS_setns, "enter another namespace"),
    call(SYS_chroot, "change the jail's root"),
    call(SYS_fspick, "change a file system"),
    call(SYS_open_by_handle_at, "open a file without its path"),
    call(SYS_io_uring_setup, "its operations bypass this filter"),
    call(SYS_io_uring_enter, "its operations bypass this filter"),
    call(SYS_io_uring_register, "its operations bypass this filter"),
    call(SYS_bpf, "load code into the kernel"),
    call(SYS_perf_event_open, "watch the rest of the machine"),
    call(SYS_userfaultfd, "stall the kernel, which makes its races easy to win"),
    call(SYS_add_key, "the keyrings are the owner's"),
    call(SYS_keyctl, "the keyrings are the owner's"),
    call(SYS_request_key, "the keyrings are the owner's"),
    call(SYS_init_module, "load code into the kernel"),
    call(SYS_finit_module, "load code into the kernel"),
    call(SYS_delete_module, "unload a module"),
    call(SYS_kexec_load, "replace the kernel"),
    call(SYS_syslog, "read the kernel's log"),
    call_with(SYS_ioctl, &[Is(1, TIOCSTI)], "type into a terminal"),
    call_with(SYS_ioctl, &[Is(1, TIOCLINUX)], "paste into a console"),
];

/// Pid 1 itself needs these until it has mounted the call's folders.
const MOUNTING: &[Rule] = &[
    call(SYS_mount, "change the jail's mounts"),
    call(SYS_umount2, "uncover a hidden file"),
    call(SYS_pivot_root, "change the jail's root"),
    call(SYS_open_tree, "copy a mount without its covers"),
    call(SYS_move_mount, "change the jail's mounts"),
    call(SYS_mount_setattr, "make a mount writable"),
    call(SYS_fsopen, "make a file system"),
];

const FULL: &[Rule] = &[
    call_with(
        SYS_socket,
        &[
            IsNot(0, AF_UNIX as u64),
            IsNot(0, AF_INET as u64),
            IsNot(0, AF_INET6 as u64),
            IsNot(0, AF_NETLINK as u64),
        ],
        "other families, such as vsock, are not bound by the network namespace",
    ),
    call_with(SYS_prlimit64, &[Is(0, 1), IsSet(2)], "starve pid 1, which cleans up after the command"),
    call_with(SYS_prlimit64, &[Is(0, 2), IsSet(2)], "the same by its thread that mounts"),
    call_with(SYS_prlimit64, &[Is(0, 3), IsSet(2)], "the same by its thread that listens"),
];

const SOCKET_TYPE: u64 = 0xf;

const REDUCED: &[Rule] = &[
    call(SYS_socket, "every address is the host's"),
    call_with(SYS_socketpair, &[IsNot(0, AF_UNIX as u64)], "every address is the host's"),
    call_with(SYS_socketpair, &[Masked(1, SOCKET_TYPE, SOCK_DGRAM as u64)], "it can send to any address"),
    call_with(SYS_socketpair, &[Masked(1, SOCKET_TYPE, SOCK_RAW as u64)], "another name for a datagram pair"),
    call_with(SYS_prlimit64, &[IsNot(0, 0), IsSet(2)], "starve one of the owner's processes"),
    call(SYS_shmget, "the host's shared memory"),
    call(SYS_shmat, "the host's shared memory"),
    call(SYS_shmctl, "the host's shared memory"),
    call(SYS_msgget, "the host's message queues"),
    call(SYS_msgsnd, "the host's message queues"),
    call(SYS_msgrcv, "the host's message queues"),
    call(SYS_msgctl, "the host's message queues"),
    call(SYS_mq_open, "the host's message queues"),
    call(SYS_mq_unlink, "the host's message queues"),
    call(SYS_semget, "the host's semaphores"),
    call(SYS_semop, "the host's semaphores"),
    call(SYS_semtimedop, "the host's semaphores"),
    call(SYS_semctl, "the host's semaphores"),
];

/// Applies most of the filter now, because loading a long one would slow the call. Returns the rest, for after
/// mounting.
pub fn refuse_all_but_mounting(kind: JailKind) -> anyhow::Result<RefusalFilter> {
    RefusalFilter::new(ALWAYS.iter().chain(if kind == JailKind::Full { FULL } else { REDUCED }))?.apply()?;
    RefusalFilter::new(MOUNTING.iter())
}
