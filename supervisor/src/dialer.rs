//! Connects to a server for the warden or the certifier, which can make no socket. A short-lived process does it,
//! since looking a name up takes time and reads what the network sends.

use std::fs::File;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use habitat_protocol::boot::ServerAddress;
use habitat_protocol::channel::Channel;
use habitat_protocol::confine::{FileRules, Reach, Rights, drop_privileges};
use habitat_protocol::message::Message;
use nix::sys::socket::{setsockopt, sockopt};

/// For each of a name's addresses, so that the warden still waits when the second is tried.
const PATIENCE: Duration = Duration::from_secs(3);

/// What the C library's resolver may read and load. The last two are often links.
const RESOLVER: [&str; 7] =
    ["/etc", "/usr", "/lib", "/lib64", "/nix/store", "/etc/hosts", "/etc/resolv.conf"];

/// It has no list of system calls, since the resolver's modules are the machine's choice.
pub fn run(asker: &Channel, address: &ServerAddress) -> anyhow::Result<()> {
    drop_privileges()?;
    let mut rules = FileRules::new(Reach::Sockets)?;
    for place in RESOLVER.iter().filter_map(|path| File::open(path).ok()) {
        rules.allow(place, Rights::Read)?;
    }
    rules.enforce()?;
    let socket = dial(address).map_err(anyhow::Error::msg)?;
    Ok(asker.send(Message::Opened, &[socket.as_fd()])?)
}

/// Gives a non-blocking socket.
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
        socket = socket.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
    }
    let socket = socket?;
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    // The kernel keeps an idle connection known to routers, and notices when it is lost.
    setsockopt(&socket, sockopt::KeepAlive, &true)?;
    setsockopt(&socket, sockopt::TcpKeepIdle, &60)?;
    setsockopt(&socket, sockopt::TcpKeepInterval, &10)?;
    Ok(socket.into())
}
