//! A connection between two roles. Whatever it receives has passed the permit table.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use tokio::io::Interest;
use tokio_seqpacket::UnixSeqpacket;

use crate::codec::{self, Wait, invalid_data};
use crate::message::{Message, PROTOCOL_VERSION, Packet};
use crate::permit::{Role, permitted};
use habitat_api::secret::Secret;

const HELLO_TIMEOUT: Duration = Duration::from_secs(5);

/// The blocking form, for code without a runtime.
pub struct Channel {
    socket: OwnedFd,
    local: Role,
    peer: Role,
}

impl Channel {
    pub fn new(socket: OwnedFd, local: Role, peer: Role) -> Self {
        Self { socket, local, peer }
    }

    pub fn send(&self, message: Message, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send_packet(&Packet { id: 0, message }, descriptors, Wait::Yes)
    }

    pub fn send_packet(&self, packet: &Packet, descriptors: &[BorrowedFd<'_>], wait: Wait) -> io::Result<()> {
        codec::send(&self.socket, &codec::encode(packet)?, descriptors, wait)
    }

    pub fn receive(&self) -> io::Result<(Message, Vec<OwnedFd>)> {
        self.receive_packet(Wait::Yes).map(|(packet, descriptors)| (packet.message, descriptors))
    }

    pub fn receive_packet(&self, wait: Wait) -> io::Result<(Packet, Vec<OwnedFd>)> {
        receive_permitted(self.socket.as_fd(), self.peer, self.local, wait)
    }

    /// Opens the handshake. The server's first message is its answer: see [`welcomed`].
    pub fn greet(&self, token: &Secret) -> io::Result<()> {
        self.send(Message::Hello { version: PROTOCOL_VERSION, token: token.clone() }, &[])
    }

    /// Needs a running runtime.
    pub fn into_async(self) -> io::Result<AsyncChannel> {
        Ok(AsyncChannel { socket: self.socket.try_into()?, local: self.local, peer: self.peer })
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.socket
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Sending and receiving are each whole or not at all, so either can be cancelled.
pub struct AsyncChannel {
    socket: UnixSeqpacket,
    local: Role,
    peer: Role,
}

impl AsyncChannel {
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
        let stranger = Self { socket, local, peer: Role::Stranger };
        let (packet, _) = tokio::time::timeout(HELLO_TIMEOUT, stranger.receive_packet())
            .await
            .map_err(|_| invalid_data("the peer sent no handshake"))??;
        match packet.message {
            Message::Hello { token: shown, .. } if shown != *token => {
                Err(invalid_data("wrong handshake token"))
            }
            Message::Hello { version: PROTOCOL_VERSION, .. } => {
                stranger.send(Message::Welcome, &[]).await?;
                Ok(Self { peer, ..stranger })
            }
            _ => {
                let problem = "the running service is another release of anima; run `anima service restart`";
                stranger.send(Message::Failed(problem.to_owned()), &[]).await?;
                Err(invalid_data("the peer speaks another protocol version"))
            }
        }
    }

    pub async fn send(&self, message: Message, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send_packet(Packet { id: 0, message }, descriptors).await
    }

    pub async fn send_packet(&self, packet: Packet, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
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

    pub async fn receive(&self) -> io::Result<(Message, Vec<OwnedFd>)> {
        self.receive_packet().await.map(|(packet, descriptors)| (packet.message, descriptors))
    }

    pub async fn receive_packet(&self) -> io::Result<(Packet, Vec<OwnedFd>)> {
        let receive = |_: &_| receive_permitted(self.socket.as_fd(), self.peer, self.local, Wait::No);
        self.socket.as_async_fd().async_io(Interest::READABLE, receive).await
    }

    /// Ends the connection now, whoever else still holds it.
    pub fn close(&self) {
        let _already_closed = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

/// Reads the server's answer to [`Channel::greet`].
pub fn welcomed(answer: Message) -> io::Result<()> {
    match answer {
        Message::Welcome => Ok(()),
        Message::Failed(other_release) => Err(io::Error::new(io::ErrorKind::Unsupported, other_release)),
        other => Err(out_of_turn(&other)),
    }
}

/// The error for a permitted message that comes at the wrong time.
pub fn out_of_turn(message: &Message) -> io::Error {
    invalid_data(format!("{:?} came out of turn", message.kind()))
}

/// Logs why a connection ended, unless its peer simply left.
pub fn log_end(peer: Role, error: &io::Error) {
    if !matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe) {
        tracing::warn!(peer = peer.name(), "connection ended: {error}");
    }
}

fn receive_permitted(
    socket: BorrowedFd<'_>,
    from: Role,
    to: Role,
    wait: Wait,
) -> io::Result<(Packet, Vec<OwnedFd>)> {
    let (packet, descriptors): (Packet, _) = codec::receive(socket, wait)?;
    let (kind, count) = (packet.message.kind(), descriptors.len());
    if !permitted(from, to, kind, count) {
        let (from, to) = (from.name(), to.name());
        return Err(invalid_data(format!(
            "the {from} may not send the {to} {kind:?} with {count} descriptors"
        )));
    }
    Ok((packet, descriptors))
}
