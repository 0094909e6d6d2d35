//! A connection between two roles. Whatever it receives has passed the permit table.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use tokio::io::Interest;
use tokio_seqpacket::UnixSeqpacket;

use crate::codec::{self, Wait, invalid_data};
use crate::message::{Handshake, Message, PROTOCOL_VERSION, Packet};
use crate::permit::Permitted;
use crate::role::Role;
use habitat_api::secret::Secret;

const HELLO_TIMEOUT: Duration = Duration::from_secs(5);

/// The blocking form, for code without a runtime. It sends `S`, and receives `S::Opposite`.
pub struct Channel<S> {
    socket: OwnedFd,
    local: Role,
    peer: Role,
    sends: PhantomData<fn(S)>,
}

impl<S: Message<Opposite: Permitted>> Channel<S> {
    pub fn new(socket: OwnedFd, local: Role, peer: Role) -> Self {
        Self { socket, local, peer, sends: PhantomData }
    }

    pub fn send(&self, message: S, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send_packet(&Packet { id: 0, message }, descriptors, Wait::Yes)
    }

    pub fn send_packet(
        &self,
        packet: &Packet<S>,
        descriptors: &[BorrowedFd<'_>],
        wait: Wait,
    ) -> io::Result<()> {
        codec::send(&self.socket, &codec::encode(packet)?, descriptors, wait)
    }

    pub fn receive(&self) -> io::Result<(S::Opposite, Vec<OwnedFd>)> {
        self.receive_packet(Wait::Yes).map(|(packet, descriptors)| (packet.message, descriptors))
    }

    pub fn receive_packet(&self, wait: Wait) -> io::Result<(Packet<S::Opposite>, Vec<OwnedFd>)> {
        receive_permitted(self.socket.as_fd(), self.peer, self.local, wait)
    }

    /// Opens the handshake. The server's first message is its answer: see [`AsyncChannel::welcomed`].
    pub fn greet(&self, token: &Secret) -> io::Result<()> {
        let message = Handshake::Hello { version: PROTOCOL_VERSION, token: token.clone() };
        codec::send(&self.socket, &codec::encode(&Packet { id: 0, message })?, &[], Wait::Yes)
    }

    /// Needs a running runtime.
    pub fn into_async(self) -> io::Result<AsyncChannel<S>> {
        Ok(AsyncChannel {
            socket: self.socket.try_into()?,
            local: self.local,
            peer: self.peer,
            sends: PhantomData,
        })
    }
}

impl<S> From<Channel<S>> for OwnedFd {
    fn from(channel: Channel<S>) -> Self {
        channel.socket
    }
}

impl<S> AsFd for Channel<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Sending and receiving are each whole or not at all, so either can be cancelled.
pub struct AsyncChannel<S> {
    socket: UnixSeqpacket,
    local: Role,
    peer: Role,
    sends: PhantomData<fn(S)>,
}

impl<S: Message<Opposite: Permitted>> AsyncChannel<S> {
    /// The server's side of the handshake, with a peer that should be `peer` and run as `uid`.
    pub async fn accept(
        socket: UnixSeqpacket,
        local: Role,
        peer: Role,
        uid: u32,
        token: &Secret,
    ) -> io::Result<Self> {
        if socket.peer_cred()?.uid() != uid {
            return Err(invalid_data("the peer runs under another account"));
        }
        let stranger = AsyncChannel::<Handshake> { socket, local, peer: Role::Stranger, sends: PhantomData };
        let (hello, _) = tokio::time::timeout(HELLO_TIMEOUT, stranger.receive())
            .await
            .map_err(|_| invalid_data("the peer sent no handshake"))??;
        match hello {
            Handshake::Hello { token: shown, .. } if shown != *token => {
                Err(invalid_data("wrong handshake token"))
            }
            Handshake::Hello { version: PROTOCOL_VERSION, .. } => {
                stranger.send(Handshake::Welcome, &[]).await?;
                Ok(Self { socket: stranger.socket, local, peer, sends: PhantomData })
            }
            _ => {
                let problem = "the running service is another release of anima; run `anima service restart`";
                stranger.send(Handshake::Failed(problem.to_owned()), &[]).await?;
                Err(invalid_data("the peer speaks another protocol version"))
            }
        }
    }

    /// Reads the server's answer to [`Channel::greet`].
    pub async fn welcomed(&self) -> io::Result<()> {
        match self.receive_as::<Handshake>().await?.0.message {
            Handshake::Welcome => Ok(()),
            Handshake::Failed(problem) => Err(io::Error::new(io::ErrorKind::Unsupported, problem)),
            other => Err(out_of_turn(&other)),
        }
    }

    pub async fn send(&self, message: S, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send_packet(Packet { id: 0, message }, descriptors).await
    }

    pub async fn send_packet(&self, packet: Packet<S>, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let encoded = codec::encode(&packet)?;
        drop(packet);
        let send = || codec::send(&self.socket, &encoded, descriptors, Wait::No);
        // Tried at once: a new socket is writable before the runtime has heard so.
        match send() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.socket.as_async_fd().async_io(Interest::WRITABLE, |_| send()).await
            }
            sent => sent,
        }
    }

    pub async fn receive(&self) -> io::Result<(S::Opposite, Vec<OwnedFd>)> {
        self.receive_packet().await.map(|(packet, descriptors)| (packet.message, descriptors))
    }

    pub async fn receive_packet(&self) -> io::Result<(Packet<S::Opposite>, Vec<OwnedFd>)> {
        self.receive_as().await
    }

    async fn receive_as<M: Permitted>(&self) -> io::Result<(Packet<M>, Vec<OwnedFd>)> {
        let receive = |_: &_| receive_permitted(self.socket.as_fd(), self.peer, self.local, Wait::No);
        self.socket.as_async_fd().async_io(Interest::READABLE, receive).await
    }

    /// Ends the connection now, whoever else still holds it.
    pub fn close(&self) {
        let _already_closed = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

/// The error for a permitted message that comes at the wrong time.
pub fn out_of_turn(message: &impl Message) -> io::Error {
    invalid_data(format!("{} came out of turn", message.name()))
}

/// Logs why a connection ended, unless its peer simply left.
pub fn log_end(peer: Role, error: &io::Error) {
    if !matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe) {
        tracing::warn!(peer = peer.name(), "connection ended: {error}");
    }
}

fn receive_permitted<M: Permitted>(
    socket: BorrowedFd<'_>,
    from: Role,
    to: Role,
    wait: Wait,
) -> io::Result<(Packet<M>, Vec<OwnedFd>)> {
    let (packet, descriptors): (Packet<M>, _) = codec::receive(socket, wait)?;
    let count = descriptors.len();
    if packet.message.most_descriptors(from, to).is_none_or(|most| count > most) {
        let (from, to, name) = (from.name(), to.name(), packet.message.name());
        return Err(invalid_data(format!(
            "the {from} may not send the {to} {name} with {count} descriptors"
        )));
    }
    Ok((packet, descriptors))
}
