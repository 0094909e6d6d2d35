//! Connects to a server for the warden or the certifier, which cannot create sockets. It is a separate,
//! short-lived process, because a name lookup is slow and parses data from the network.

use std::fs::File;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use habitat_protocol::boot::ServerAddress;
use habitat_protocol::channel::Channel;
use habitat_protocol::confine::{FileRules, Reach, Rights, drop_privileges};
use habitat_protocol::message::FromChild;
use nix::sys::socket::{setsockopt, sockopt};

/// The timeout for each address. It is short enough to try a second address before the warden gives up.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// What the C library's resolver may read and load. The last two are often links.
const RESOLVER: [&str; 7] =
    ["/etc", "/usr", "/lib", "/lib64", "/nix/store", "/etc/hosts", "/etc/resolv.conf"];

/// Runs the dialer. It has no seccomp allow-list, because the machine chooses the resolver's modules.
pub fn run(asker: &Channel<FromChild>, address: &ServerAddress) -> anyhow::Result<()> {
    drop_privileges()?;
    let mut rules = FileRules::new(Reach::Sockets)?;
    for place in RESOLVER.iter().filter_map(|path| File::open(path).ok()) {
        rules.allow(place, Rights::Read)?;
    }
    rules.enforce()?;
    let socket = dial(address).map_err(anyhow::Error::msg)?;
    Ok(asker.send(FromChild::Connected, &[socket.as_fd()])?)
}

/// Returns a non-blocking socket.
pub fn dial(address: &ServerAddress) -> Result<OwnedFd, String> {
    let socket = match address {
        ServerAddress::Tcp { host, port } => dial_tcp(host, *port),
        ServerAddress::Socket(path) => {
            UnixStream::connect(path).and_then(|socket| socket.set_nonblocking(true).map(|()| socket.into()))
        }
    };
    socket.map_err(|error| format!("cannot connect: {error}"))
}

fn dial_tcp(host: &str, port: u16) -> io::Result<OwnedFd> {
    let mut socket = Err(io::Error::other("the name has no address"));
    for address in (host, port).to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let socket = socket?;
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    // Keepalives stop routers from dropping an idle connection, and detect a lost one.
    setsockopt(&socket, sockopt::KeepAlive, &true)?;
    setsockopt(&socket, sockopt::TcpKeepIdle, &60)?;
    setsockopt(&socket, sockopt::TcpKeepInterval, &10)?;
    Ok(socket.into())
}
