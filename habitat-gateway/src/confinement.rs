//! The gateway's confinement. It cannot open a file, listen, connect, or start a program or a thread.

use habitat_protocol::confine::syscalls::{Argument, Rule, call, call_with};
use habitat_protocol::confine::{self, Reach};

const SYSCALLS: &[Rule] = &[
    call(libc::SYS_accept4, "accept a connection"),
    call(libc::SYS_getsockname, "learn which of the machine's addresses a client dialled"),
    call_with(
        libc::SYS_setsockopt,
        &[Argument::Is(1, libc::IPPROTO_TCP as u64), Argument::Is(2, libc::TCP_NODELAY as u64)],
        "send a response without delay",
    ),
    call_with(
        libc::SYS_socketpair,
        &[Argument::Is(0, libc::AF_UNIX as u64), Argument::Masked(1, 0xf, libc::SOCK_SEQPACKET as u64)],
        "make a secret channel, whose ends reach only each other",
    ),
    call(libc::SYS_writev, "send a response's head and body together"),
    call_with(
        libc::SYS_sendto,
        &[Argument::Masked(3, libc::MSG_FASTOPEN as u64, 0)],
        "send a response, but not with the flag that connects",
    ),
];

pub fn apply() -> anyhow::Result<()> {
    confine::role(None, Reach::Nothing)?.limit_syscalls(&[SYSCALLS])
}
