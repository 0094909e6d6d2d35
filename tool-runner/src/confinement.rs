//! A runner confines itself twice. As it starts, it keeps what any call may need. Once it has its call, and before
//! the command starts, it gives up what that call does not need.

use std::os::fd::BorrowedFd;

use habitat_api::network::Network;
use habitat_protocol::confine::syscalls::Argument::{Is, Masked};
use habitat_protocol::confine::syscalls::{Rule, call, call_with, withdraw};
use habitat_protocol::confine::{HalfConfined, keep_sockets_to};
use libc::*;

const CALL: &[Rule] = &[
    call(SYS_pipe2, "make the command's streams"),
    call_with(SYS_fcntl, &[Is(1, F_DUPFD_CLOEXEC as u64)], "watch the secret channel"),
    call(SYS_wait4, "reap the jail"),
    call_with(SYS_prctl, &[Is(0, PR_SET_NAME as u64)], "show the call in its title"),
    call_with(SYS_ioctl, &[Is(1, TIOCSWINSZ)], "resize the command's terminal"),
];

/// Calls that the broker makes on sockets that it already has.
const BROKER: &[Rule] = &[
    call(SYS_accept4, "take the command's connections"),
    call_with(SYS_sendto, &[Masked(3, MSG_FASTOPEN as u64, 0)], "send, but never connect by sending"),
    call(SYS_writev, "send a reply's head and body together"),
    call(SYS_splice, "carry a tunnel's bytes inside the kernel"),
    call_with(SYS_fcntl, &[Is(1, F_SETPIPE_SZ as u64)], "carry more of them at a time"),
    call_with(
        SYS_getsockopt,
        &[Is(1, SOL_SOCKET as u64), Is(2, SO_ERROR as u64)],
        "learn whether a dial worked",
    ),
    call_with(SYS_setsockopt, &[Is(1, IPPROTO_TCP as u64), Is(2, TCP_NODELAY as u64)], "add no delay"),
    call_with(SYS_setsockopt, &[Is(1, SOL_SOCKET as u64), Is(2, SO_LINGER as u64)], "pass a reset on"),
];

const KIND: u64 = 0xf;

macro_rules! socket_rule {
    ($family:ident, $kind:ident, $reason:literal) => {
        // Only the default protocol, because others such as MPTCP bypass Landlock's port rules.
        call_with(SYS_socket, &[Is(0, $family as u64), Masked(1, KIND, $kind as u64), Is(2, 0)], $reason)
    };
}

const TCP: &[Rule] =
    &[socket_rule!(AF_INET, SOCK_STREAM, "dial a host"), socket_rule!(AF_INET6, SOCK_STREAM, "dial a host")];
const UDP: &[Rule] = &[
    socket_rule!(AF_INET, SOCK_DGRAM, "look a name up"),
    socket_rule!(AF_INET6, SOCK_DGRAM, "look a name up"),
];
const UNIX: &[Rule] = &[socket_rule!(AF_UNIX, SOCK_STREAM, "reach a host socket")];
const CONNECT: &[Rule] = &[call(SYS_connect, "dial")];
const PUBLISH: &[Rule] = &[
    call(SYS_bind, "publish a port"),
    call(SYS_listen, "publish a port"),
    call_with(
        SYS_setsockopt,
        &[Is(1, SOL_SOCKET as u64), Is(2, SO_REUSEADDR as u64)],
        "publish it again at once",
    ),
];
const NARROW: &[Rule] = &[
    call(SYS_landlock_create_ruleset, "keep to the call's ports and sockets"),
    call(SYS_landlock_add_rule, "keep to the call's ports and sockets"),
    call(SYS_landlock_restrict_self, "keep to the call's ports and sockets"),
    call(SYS_fstat, "tell a socket from a folder, for a rule"),
    call(SYS_newfstatat, "tell a socket from a folder, for a rule"),
    call(SYS_statx, "tell a socket from a folder, for a rule"),
    call_with(SYS_prctl, &[Is(0, PR_SET_NO_NEW_PRIVS as u64)], "libraries set it before each layer"),
    call(SYS_seccomp, "give these up"),
];

pub fn for_any_call(half_confined: HalfConfined) -> anyhow::Result<()> {
    half_confined.limit_syscalls(&[CALL, BROKER, TCP, UDP, UNIX, CONNECT, PUBLISH, NARROW])
}

/// `ports` are the TCP ports that the broker may connect to, or `None` for any.
pub fn for_this_call(
    network: &Network,
    ports: Option<&[u16]>,
    sockets: &[BorrowedFd<'_>],
) -> anyhow::Result<()> {
    let (dials, publishes) =
        (network.reaches_outside() || !network.host_ports.is_empty(), !network.publish.is_empty());
    if !network.is_closed() {
        keep_sockets_to(
            ports,
            &Vec::from_iter(network.publish.iter().map(|published| published.host)),
            sockets,
        )?;
    }
    let needed = [
        (TCP, dials || publishes),
        (UDP, network.reaches_outside()),
        (UNIX, !sockets.is_empty()),
        (CONNECT, dials || !sockets.is_empty()),
        (PUBLISH, publishes),
        (NARROW, false),
    ];
    withdraw(needed.into_iter().filter(|(_, is_needed)| !is_needed).flat_map(|(rules, _)| rules))
}
