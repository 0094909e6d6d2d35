//! Pid 1's part in the network: it makes the sockets on which the broker listens in the jail, and opens the
//! host's files that the broker needs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::Context;
use habitat_api::Access;
use habitat_api::network::Network;
use habitat_protocol::call::{AGENT_SOCKET, DescriptorKind, SocketAction};
use habitat_protocol::channel::Channel;
use habitat_protocol::confine::{FileRules, Rights};
use habitat_protocol::message::{FromJail, SocketReply, SocketRequest};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use rustix::fs::{CWD, FileType, Mode, OFlags};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

use crate::mounts::{self, MountTree};
use crate::root::{HABITAT_FOLDER, Root};
use crate::{loopback, trust};

pub const SSH_AGENT: &str = "/.habitat/sockets/ssh-agent";
const SOCKETS: &str = "/.habitat/sockets";
const NAME_FILES: [(&str, DescriptorKind); 2] =
    [("resolv.conf", DescriptorKind::ResolverSettings), ("hosts", DescriptorKind::HostsFile)];
/// Each call in a network namespace takes one 127.N/16, since the calls of a conversation may share a namespace.
const BLOCKS: std::ops::Range<u8> = 64..255;

/// The sockets and files that go to the runner.
pub struct BrokerSockets {
    descriptors: Vec<(DescriptorKind, OwnedFd)>,
    name_server: Ipv4Addr,
    /// The channel on which the runner asks for more sockets.
    pub socket_requests: Option<Channel<SocketReply>>,
}

/// Where the broker listens from the start: at host ports, and at the addresses that rules name.
pub fn fixed_addresses(network: &Network) -> BTreeSet<SocketAddr> {
    let named =
        network.rules.iter().filter_map(|rule| Some((rule.endpoint.address()?, rule.endpoint.port).into()));
    named.chain(localhost_ports(network).map(|port| (Ipv4Addr::LOCALHOST, port).into())).collect()
}

/// The host's ports that a command reaches by the name `localhost`.
fn localhost_ports(network: &Network) -> impl Iterator<Item = u16> {
    let by_name =
        network.rules.iter().filter(|rule| rule.is_for_this_machine() && rule.endpoint.address().is_none());
    network.host_ports.iter().copied().chain(by_name.map(|rule| rule.endpoint.port))
}

impl BrokerSockets {
    /// Binds the name server's socket. Even a jail without a network has one, so that a refused lookup fails at once
    /// and its name can be reported.
    pub fn with_name_server(root: &Root) -> io::Result<Self> {
        let mut bound = BLOCKS.map(|block| Ipv4Addr::new(127, block, 0, 1)).filter_map(|address| {
            match UdpSocket::bind((address, 53)) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => None,
                socket => Some(socket.map(|socket| (address, socket))),
            }
        });
        let (name_server, socket) = bound.next().ok_or(ErrorKind::AddrInUse)??;
        socket.set_nonblocking(true)?;
        let own_name = nix::unistd::gethostname()?.to_string_lossy().to_ascii_lowercase();
        let own = root.staged(HABITAT_FOLDER);
        fs::write(own.join("resolv.conf"), format!("nameserver {name_server}\nsearch .\n"))?;
        fs::write(own.join("hosts"), format!("127.0.0.1 localhost\n::1 localhost\n127.0.0.1 {own_name}\n"))?;
        Ok(Self {
            descriptors: vec![(DescriptorKind::NameServer { address: name_server, own_name }, socket.into())],
            name_server,
            socket_requests: None,
        })
    }

    /// Binds the listeners and opens the host's files. Call it before entering the jail's root. Returns
    /// `host_sockets` opened, for [`Self::open_in_jail`].
    pub fn open_on_host(
        &mut self,
        network: &Network,
        host_sockets: &[impl AsRef<Path>],
    ) -> anyhow::Result<Vec<OwnedFd>> {
        if network.is_closed() {
            return Ok(Vec::new());
        }
        // The C library assumes that there is no IPv4 network unless an interface has an address other than
        // 127.0.0.1.
        let addresses = fixed_addresses(network).into_iter().map(|address| address.ip());
        for address in addresses.filter(|address| !address.is_loopback()).chain([self.name_server.into()]) {
            loopback::add_address(address).context("cannot add an address to the loopback")?;
        }
        loopback::open_low_ports().context("cannot open the jail's ports below 1024")?;
        let also = localhost_ports(network).map(|port| (Ipv6Addr::LOCALHOST, port).into());
        for address in fixed_addresses(network).into_iter().chain(also) {
            // Binding fails if another call of the conversation has the address. The broker then retries.
            self.descriptors.extend(
                TcpListener::bind(address)
                    .ok()
                    .map(|socket| (DescriptorKind::Listener(address), socket.into())),
            );
        }
        let (ours, theirs) = socket::pair()?;
        self.socket_requests = Some(Channel::new(ours, Role::Jail, Role::Runner));
        self.descriptors.push((DescriptorKind::Sockets, theirs));
        if network.reaches_outside() {
            self.descriptors.push((
                DescriptorKind::ClosedPorts,
                watch_closed_ports().context("cannot watch the jail's ports")?,
            ));
            let files = NAME_FILES.map(|(name, kind)| (Some(Path::new("/etc").join(name)), kind));
            let files = files.into_iter().chain([(trust::system_roots(), DescriptorKind::Roots)]);
            self.descriptors
                .extend(files.filter_map(|(path, kind)| Some((kind, File::open(path?).ok()?.into()))));
        }
        let open = |path: &Path| {
            let socket = mounts::open_path(CWD, path)?;
            let is_socket = FileType::from_raw_mode(rustix::fs::fstat(&socket)?.st_mode) == FileType::Socket;
            anyhow::ensure!(is_socket, "it is not a socket");
            Ok(socket)
        };
        let paths = host_sockets.iter().map(AsRef::as_ref);
        paths
            .map(|path| open(path).with_context(|| format!("cannot use {} as a host socket", path.display())))
            .collect()
    }

    /// Call it before entering the jail's root, where a command may have written a file of this name.
    pub fn open_known_hosts(&mut self, owner_home: &Path) {
        let file = File::open(owner_home.join(".ssh/known_hosts"));
        self.descriptors.extend(file.ok().map(|file| (DescriptorKind::KnownHosts, file.into())));
    }

    /// Mounts the resolver's files and the Unix sockets. Call it after entering the jail's root. The flag with each
    /// host socket says whether the jail already shows the host's file at that path.
    pub fn open_in_jail<'a>(
        &mut self,
        host_sockets: impl Iterator<Item = (&'a Path, bool, OwnedFd)>,
        has_ssh_agent: bool,
        rules: &mut FileRules,
    ) -> anyhow::Result<()> {
        for (name, _) in NAME_FILES {
            // Mount over the link itself, because `resolv.conf` is often one.
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            if let Ok(place) = rustix::fs::open(Path::new("/etc").join(name), flags, Mode::empty()) {
                let tree = MountTree::of(&Path::new(HABITAT_FOLDER).join(name), Access::Read);
                tree.and_then(|tree| tree.attach(place))
                    .with_context(|| format!("cannot replace /etc/{name}"))?;
            }
        }
        let mut listen = |path: &Path| {
            fs::create_dir_all(SOCKETS)?;
            let listener = UnixListener::bind(path)?;
            rules.allow(mounts::open_path(CWD, path)?, Rights::Socket).map(|()| OwnedFd::from(listener))
        };
        if has_ssh_agent {
            self.descriptors.push((DescriptorKind::SshAgent, listen(SSH_AGENT.as_ref())?));
        }
        for (index, (path, is_shown, socket)) in host_sockets.enumerate() {
            let own = Path::new(SOCKETS).join(index.to_string());
            let (listener, tree) = (listen(&own)?, MountTree::of(&own, Access::Read)?);
            match is_shown {
                true => tree.attach(mounts::open_path(CWD, path)?),
                false => tree.attach_making(mounts::open_path(CWD, "/".as_ref())?.as_fd(), path),
            }
            .with_context(|| format!("cannot mount {}", path.display()))?;
            self.descriptors.extend([
                (DescriptorKind::SocketListener(path.to_owned()), listener),
                (DescriptorKind::HostSocket, socket),
            ]);
        }
        Ok(())
    }

    /// Call it after entering the jail's root.
    pub fn listen_for_the_agent(&mut self, rules: &mut FileRules) -> anyhow::Result<()> {
        fs::create_dir_all(SOCKETS)?;
        self.descriptors.push((DescriptorKind::AgentSocket, socket::listen_at(AGENT_SOCKET.as_ref())?));
        rules.allow(mounts::open_path(CWD, AGENT_SOCKET.as_ref())?, Rights::Socket)
    }

    /// Sends every descriptor to the runner, and returns the channel for socket requests.
    pub fn send_to_runner(self, runner: &Channel<FromJail>) -> io::Result<Option<Channel<SocketReply>>> {
        let (kinds, descriptors): (Vec<_>, Vec<_>) = self.descriptors.into_iter().unzip();
        runner.send(FromJail::Descriptors(kinds), &Vec::from_iter(descriptors.iter().map(AsFd::as_fd)))?;
        Ok(self.socket_requests)
    }
}

/// Serves one request. It must not block, because pid 1 also enforces the limits.
pub fn serve_socket_request(socket_requests: &Channel<SocketReply>) -> io::Result<()> {
    let socket = match socket_requests.receive()?.0 {
        SocketRequest::OpenSocket(SocketAction::Listen(address)) => {
            TcpListener::bind(address).map(OwnedFd::from)
        }
        SocketRequest::OpenSocket(SocketAction::Connect(address)) => start_connecting(address),
        SocketRequest::HasListener(port) => {
            // A kernel that cannot tell gets the port published from the start.
            return socket_requests
                .send(SocketReply::Listening(loopback::has_listener(port).unwrap_or(true)), &[]);
        }
    };
    match socket {
        Ok(socket) => socket_requests.send(SocketReply::Opened, &[socket.as_fd()]),
        Err(error) => socket_requests.send(SocketReply::Failed(error.to_string()), &[]),
    }
}

fn start_connecting(address: SocketAddr) -> io::Result<OwnedFd> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

/// Opens a raw socket that sees refused connections: TCP resets with sequence number 0. It ignores 127.0/16, which
/// the command's own servers use.
fn watch_closed_ports() -> io::Result<OwnedFd> {
    use libc::{BPF_ABS, BPF_B, BPF_H, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
    let (source, sequence, flags, reset) = (12, 24, 33, 4);
    let step = |code: u32, if_true, if_false, value| SockFilter::new(code as u16, if_true, if_false, value);
    let socket = Socket::new(Domain::IPV4, Type::RAW.nonblocking(), Some(Protocol::TCP))?;
    socket.attach_filter(&[
        step(BPF_LD | BPF_B | BPF_ABS, 0, 0, flags),
        step(BPF_JMP | BPF_JSET, 0, 5, reset),
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0, sequence),
        step(BPF_JMP | BPF_JEQ, 0, 3, 0),
        step(BPF_LD | BPF_H | BPF_ABS, 0, 0, source),
        step(BPF_JMP | BPF_JEQ, 1, 0, 127 << 8),
        step(BPF_RET, 0, 0, 64),
        step(BPF_RET, 0, 0, 0),
    ])?;
    Ok(socket.into())
}
