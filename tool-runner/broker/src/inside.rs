//! Sockets in the jail's network, which only its pid 1 can make.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use habitat_protocol::call::SocketOrder;
use habitat_protocol::channel::{AsyncChannel, Channel, out_of_turn};
use habitat_protocol::message::Message;
use habitat_protocol::permit::Role;
use tokio::net::TcpStream;
use tokio::sync::Mutex;

/// `None` for a call without a network.
pub struct Inside(Option<Mutex<AsyncChannel>>);

impl Inside {
    pub fn new(socket: Option<OwnedFd>) -> io::Result<Self> {
        let channel = socket.map(|socket| Channel::new(socket, Role::Runner, Role::Jail).into_async());
        Ok(Self(channel.transpose()?.map(Mutex::new)))
    }

    pub async fn listen(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        self.order(SocketOrder::Listen(address)).await
    }

    /// A server that was told `localhost` may listen on either loopback.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let attempt = async |address| {
            let stream = TcpStream::from_std(self.order(SocketOrder::Connect(address)).await?.into())?;
            stream.writable().await?;
            stream.take_error()?.map_or(Ok(stream), Err)
        };
        match attempt((Ipv4Addr::LOCALHOST, port).into()).await {
            Err(error) => attempt((Ipv6Addr::LOCALHOST, port).into()).await.map_err(|_| error),
            stream => stream,
        }
    }

    /// It must not be given up halfway while the jail runs, or the next order would get its answer.
    async fn order(&self, order: SocketOrder) -> io::Result<OwnedFd> {
        let channel = self.0.as_ref().ok_or(io::ErrorKind::NotConnected)?.lock().await;
        channel.send(Message::OpenSocket(order), &[]).await?;
        match channel.receive().await? {
            (Message::Opened, mut socket) => socket.pop().ok_or_else(|| io::ErrorKind::InvalidData.into()),
            (Message::Failed(problem), _) => Err(io::Error::other(problem)),
            (other, _) => Err(out_of_turn(&other)),
        }
    }
}
