//! Sockets in the jail's network, which only its pid 1 can make.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use habitat_protocol::call::SocketAction;
use habitat_protocol::channel::{AsyncChannel, Channel};
use habitat_protocol::message::{SocketReply, SocketRequest};
use habitat_protocol::role::Role;
use tokio::net::TcpStream;
use tokio::sync::Mutex;

/// The channel to pid 1, or `None` for a call without a network.
pub struct JailSockets(Option<Mutex<AsyncChannel<SocketRequest>>>);

impl JailSockets {
    pub fn new(socket: Option<OwnedFd>) -> io::Result<Self> {
        let channel = socket.map(|socket| Channel::new(socket, Role::Runner, Role::Jail).into_async());
        Ok(Self(channel.transpose()?.map(Mutex::new)))
    }

    pub async fn listen(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        self.request(SocketAction::Listen(address)).await
    }

    /// Connects to a server in the jail. It tries IPv4 and IPv6, because `localhost` may mean either.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let attempt = async |address| {
            let stream = TcpStream::from_std(self.request(SocketAction::Connect(address)).await?.into())?;
            stream.writable().await?;
            stream.take_error()?.map_or(Ok(stream), Err)
        };
        match attempt((Ipv4Addr::LOCALHOST, port).into()).await {
            Err(error) => attempt((Ipv6Addr::LOCALHOST, port).into()).await.map_err(|_| error),
            stream => stream,
        }
    }

    pub async fn has_listener(&self, port: u16) -> io::Result<bool> {
        Ok(matches!(self.ask(SocketRequest::HasListener(port)).await?.0, SocketReply::Listening(true)))
    }

    async fn request(&self, action: SocketAction) -> io::Result<OwnedFd> {
        match self.ask(SocketRequest::OpenSocket(action)).await? {
            (SocketReply::Failed(problem), _) => Err(io::Error::other(problem)),
            (_, mut socket) => socket.pop().ok_or_else(|| io::ErrorKind::InvalidData.into()),
        }
    }

    /// Do not cancel this while the jail runs, or the next request would get this one's answer.
    async fn ask(&self, request: SocketRequest) -> io::Result<(SocketReply, Vec<OwnedFd>)> {
        let channel = self.0.as_ref().ok_or(io::ErrorKind::NotConnected)?.lock().await;
        channel.send(request, &[]).await?;
        channel.receive().await
    }
}
