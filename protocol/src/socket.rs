//! The seqpacket sockets under `run/`.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};

use crate::home::Home;
use crate::role::Role;

/// Each of the service's sockets is named after the one role that connects to it. The key-holder's and the
/// supervisor's have their own names.
pub fn name(client: Role) -> String {
    format!("{}.sock", client.name())
}

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?)
}

/// Replaces any earlier socket, so the caller must hold the home's lock.
pub fn listen(home: &Home, client: Role) -> io::Result<OwnedFd> {
    let path = home.run().join(name(client));
    match fs::remove_file(&path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let listener = with_address(home, client, SockFlag::empty(), |fd, address| socket::bind(fd, address))?;
    // Nobody can connect before `listen`, so there is no moment with a wider mode.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    fcntl(&listener, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(listener)
}

pub fn connect(home: &Home, client: Role) -> io::Result<OwnedFd> {
    with_address(home, client, SockFlag::empty(), |fd, address| socket::connect(fd, address))
}

/// Fails with `WouldBlock` where [`connect`] would wait for a server that has stopped accepting.
pub fn try_connect(home: &Home, client: Role) -> io::Result<OwnedFd> {
    with_address(home, client, SockFlag::SOCK_NONBLOCK, |fd, address| socket::connect(fd, address))
}

/// A socket's path may have 107 bytes, and a home's may have more. Going through a descriptor is short.
/// For an agent program's jail, which has no home of Habitat's.
pub fn listen_at(path: &Path) -> io::Result<OwnedFd> {
    let listener = new_socket(SockFlag::SOCK_NONBLOCK)?;
    socket::bind(listener.as_raw_fd(), &UnixAddr::new(path)?)?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    Ok(listener)
}

pub fn connect_to(path: &Path) -> io::Result<OwnedFd> {
    let socket = new_socket(SockFlag::empty())?;
    socket::connect(socket.as_raw_fd(), &UnixAddr::new(path)?)?;
    Ok(socket)
}

fn new_socket(flags: SockFlag) -> nix::Result<OwnedFd> {
    socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags | SockFlag::SOCK_CLOEXEC, None)
}

fn with_address(
    home: &Home,
    client: Role,
    flags: SockFlag,
    operation: fn(i32, &UnixAddr) -> nix::Result<()>,
) -> io::Result<OwnedFd> {
    let folder = File::options().read(true).custom_flags(libc::O_PATH).open(home.run())?;
    let address = UnixAddr::new(format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), name(client)).as_str())?;
    let socket = new_socket(flags)?;
    operation(socket.as_raw_fd(), &address)?;
    Ok(socket)
}
