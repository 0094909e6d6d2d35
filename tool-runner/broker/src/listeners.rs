//! The sockets on which connections come to the broker, and where each leads.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use habitat_api::limits::CONNECTIONS_PER_CALL;
use habitat_api::network::{Endpoint, TrafficKind};
use habitat_protocol::call::DescriptorKind;
use habitat_protocol::mutex::lock;
use rustix::net::{SocketFlags, accept_with};
use tokio::io::Interest;
use tokio::net::{TcpStream, UdpSocket, UnixStream};
use tokio::time::sleep;

use crate::sys;
use crate::traffic_log::{Record, Refusal};
use crate::{Broker, relay};

/// The pause between attempts to bind a port that another call holds.
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) enum Destination {
    Host(Endpoint),
    HostPort(u16),
    HostSocket(PathBuf, Arc<OwnedFd>),
    JailPort(u16),
    SshAgent,
}

impl Destination {
    fn name(&self) -> String {
        match self {
            Self::Host(target) => target.to_string(),
            Self::HostPort(port) | Self::JailPort(port) => format!("localhost:{port}"),
            Self::HostSocket(path, _) => path.display().to_string(),
            Self::SshAgent => "ssh agent".to_owned(),
        }
    }
}

impl Broker {
    pub(crate) fn serve_descriptors(
        self: &Arc<Self>,
        mut missing: BTreeSet<SocketAddr>,
        descriptors: Vec<(DescriptorKind, OwnedFd)>,
    ) -> io::Result<()> {
        let mut descriptors = descriptors.into_iter();
        while let Some((kind, socket)) = descriptors.next() {
            match kind {
                DescriptorKind::NameServer { .. } => {
                    self.tasks.spawn(self.clone().serve_names(UdpSocket::from_std(socket.into())?))
                }
                DescriptorKind::ClosedPorts => self.tasks.spawn(self.clone().watch_closed_ports(socket)),
                DescriptorKind::SshAgent => {
                    self.tasks.spawn(self.clone().accept(socket, Destination::SshAgent))
                }
                DescriptorKind::Listener(address) => {
                    missing.remove(&address);
                    self.tasks.spawn(self.clone().accept(socket, self.destination_of(address)));
                }
                DescriptorKind::SocketListener(path) => {
                    let (_, target) = descriptors.next().ok_or(io::ErrorKind::InvalidData)?;
                    self.tasks
                        .spawn(self.clone().accept(socket, Destination::HostSocket(path, target.into())));
                }
                _ => {}
            }
        }
        // Another call of the conversation listens there, and carries this call's connections until it ends.
        // SO_REUSEPORT would leave no gap then, but would let a command take the other calls' connections.
        for address in missing {
            let broker = self.clone();
            self.tasks.spawn(async move {
                let listener = broker.retry(|| broker.jail_sockets.listen(address)).await?;
                let destination = broker.destination_of(address);
                broker.accept(listener, destination).await
            });
        }
        Ok(())
    }

    fn destination_of(&self, address: SocketAddr) -> Destination {
        match address.ip().is_loopback() {
            true => self
                .host_policy
                .on_this_machine(address.port())
                .map_or(Destination::HostPort(address.port()), Destination::Host),
            false => Destination::Host(Endpoint { host: address.ip().to_string(), port: address.port() }),
        }
    }

    /// Listens on one port of the address that was assigned to a name.
    pub(crate) async fn open_port(self: &Arc<Self>, address: Ipv4Addr, target: Endpoint) {
        let address = SocketAddr::from((address, target.port));
        if !lock(&self.listening).insert(address) {
            return;
        }
        let listener = self.jail_sockets.listen(address).await;
        if listener.is_err() {
            lock(&self.listening).remove(&address);
        }
        match listener {
            Ok(listener) => self.tasks.spawn(self.clone().accept(listener, Destination::Host(target))),
            Err(error)
                if error.kind() == io::ErrorKind::Other && self.host_policy.route(&target).is_some() =>
            {
                let reason = format!("the jail's own port {} is taken: {error}", target.port);
                let fix = "have the jail's server listen on 127.0.0.1, not on every address";
                self.traffic_log.deny(&target.to_string(), &Refusal::new(reason, fix));
            }
            Err(_) => {}
        }
    }

    async fn retry<T, F: Future<Output = io::Result<T>>>(&self, attempt: impl Fn() -> F) -> Option<T> {
        loop {
            self.tasks.while_running(sleep(RETRY)).await?;
            if let Ok(done) = self.tasks.while_running(attempt()).await? {
                return Some(done);
            }
        }
    }

    pub(crate) async fn accept(self: Arc<Self>, listener: OwnedFd, destination: Destination) -> Option<()> {
        rustix::io::ioctl_fionbio(&listener, true).ok()?;
        let listener = sys::register(listener).ok()?;
        let accept =
            |listener: &OwnedFd| Ok(accept_with(listener, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC)?);
        loop {
            match self.tasks.while_running(listener.async_io(Interest::READABLE, accept)).await? {
                Ok(client) => self.admit(client, destination.clone()).await,
                Err(_) => self.tasks.while_running(sleep(RETRY)).await?,
            }
        }
    }

    async fn admit(self: &Arc<Self>, client: OwnedFd, destination: Destination) {
        let is_visit = matches!(destination, Destination::JailPort(_));
        let kind = if is_visit { TrafficKind::Visit } else { TrafficKind::Connection };
        let record = Arc::new(self.traffic_log.open(kind, destination.name()).await);
        let Ok(permit) = self.connections.clone().try_acquire_owned() else {
            let reason = format!("a call may have {CONNECTIONS_PER_CALL} connections open");
            return self.traffic_log.refuse(&record, &Refusal::new(reason, "open fewer at once"));
        };
        let broker = self.clone();
        self.tasks.spawn(async move {
            if let Err(refusal) = Box::pin(broker.carry(client, destination, &record)).await {
                broker.traffic_log.refuse(&record, &refusal);
            }
            drop(permit);
        });
    }

    async fn carry(
        self: &Arc<Self>,
        client: OwnedFd,
        destination: Destination,
        record: &Arc<Record>,
    ) -> Result<(), Refusal> {
        let absent =
            |error| Refusal::new(format!("nothing answers there on the host: {error}"), "start that server");
        let other = match destination {
            Destination::Host(target) => return self.relay_to_host(client, target, record).await,
            Destination::SshAgent => {
                let _disconnected = self.serve_agent(client).await;
                return Ok(());
            }
            Destination::HostPort(port) => {
                let addresses: [SocketAddr; 2] =
                    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
                let first = TcpStream::connect(addresses[0]).await;
                let stream = match first {
                    Err(error) => TcpStream::connect(addresses[1]).await.map_err(|_| error),
                    stream => stream,
                };
                stream.and_then(relay::descriptor).map_err(absent)?
            }
            // Connect by descriptor, so that it is the same socket that was checked when the jail was built.
            Destination::HostSocket(_, socket) => {
                let stream = UnixStream::connect(format!("/proc/self/fd/{}", socket.as_raw_fd())).await;
                stream.and_then(UnixStream::into_std).map_err(absent)?.into()
            }
            Destination::JailPort(port) => {
                match self.jail_sockets.connect(port).await.and_then(relay::descriptor) {
                    Ok(server) => relay::between(&self.tasks, server, client, record).await,
                    Err(error) => record.update(|visit| visit.refused = Some(error.to_string())),
                }
                return Ok(());
            }
        };
        relay::between(&self.tasks, client, other, record).await;
        Ok(())
    }

    /// The kernel itself refuses a connection to a port with no listener. This notices that, and records a denial or
    /// asks the owner.
    async fn watch_closed_ports(self: Arc<Self>, socket: OwnedFd) -> Option<()> {
        let (socket, mut packet) = (sys::register(socket).ok()?, [0; 22]);
        loop {
            let read =
                socket.async_io(Interest::READABLE, |socket| Ok(rustix::io::read(socket, &mut packet)?));
            self.tasks.while_running(read).await?.ok()?;
            // An IPv4 header's source address, and after the header TCP's source port.
            let [.., a, b, c, d, _, _, _, _, high, low] = packet;
            let (address, port) = (Ipv4Addr::new(a, b, c, d), u16::from_be_bytes([high, low]));
            let Some(host) = self.names.at(address).or((!address.is_loopback()).then(|| address.to_string()))
            else {
                continue;
            };
            let (broker, target) = (self.clone(), Endpoint { host, port });
            let record = self.traffic_log.open(TrafficKind::Connection, &target).await;
            self.tasks.spawn(async move {
                record.update(|traffic| traffic.refused = Some("the port was closed".to_owned()));
                match broker.decide(&target).await {
                    Ok(_) => broker.open_port(address, target).await,
                    Err(refusal) => broker.traffic_log.refuse(&record, &refusal),
                }
            });
        }
    }
}
