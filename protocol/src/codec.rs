//! Values as packets. The first byte says where the bincode is: in the rest of the packet, or, when that
//! would be too long, in a sealed memory file that is the packet's last descriptor.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::socket::{ControlMessage, MsgFlags, recv, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use crate::sys;
use habitat_api::limits::{MESSAGE_BYTES, PACKET_BYTES};

const INLINE: u8 = 0;
const SPILLED: u8 = 1;
const SEALS: SealFlag = SealFlag::F_SEAL_WRITE.union(SealFlag::F_SEAL_GROW).union(SealFlag::F_SEAL_SHRINK);
const BINCODE: Configuration<LittleEndian, Varint, Limit<MESSAGE_BYTES>> =
    bincode::config::standard().with_limit();

/// Whether to block, on a socket that can.
#[derive(Clone, Copy)]
pub enum Wait {
    Yes,
    No,
}

impl Wait {
    fn flags(self) -> MsgFlags {
        match self {
            Self::Yes => MsgFlags::empty(),
            Self::No => MsgFlags::MSG_DONTWAIT,
        }
    }
}

/// A value that is ready to send.
pub enum Encoded {
    Inline(Zeroizing<Vec<u8>>),
    Spilled(File),
}

pub fn encode(value: &impl Serialize) -> io::Result<Encoded> {
    // Measured first: a buffer that grows leaves copies of its secrets behind.
    let mut size = bincode::enc::write::SizeWriter::default();
    bincode::serde::encode_into_writer(value, &mut size, BINCODE).map_err(invalid_input)?;
    if size.bytes_written > MESSAGE_BYTES {
        return Err(invalid_input(format!("a message is over the limit of {MESSAGE_BYTES} bytes")));
    }
    let mut bytes = Zeroizing::new(vec![0; size.bytes_written]);
    bincode::serde::encode_into_slice(value, &mut bytes, BINCODE).map_err(invalid_input)?;
    if bytes.len() < PACKET_BYTES {
        return Ok(Encoded::Inline(bytes));
    }
    let mut file = File::from(memfd_create(c"message", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
    file.write_all(&bytes)?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SEALS))?;
    Ok(Encoded::Spilled(file))
}

pub fn send(
    socket: impl AsFd,
    value: &Encoded,
    descriptors: &[BorrowedFd<'_>],
    wait: Wait,
) -> io::Result<()> {
    let mut rights: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let parts = match value {
        Encoded::Inline(bytes) => [IoSlice::new(&[INLINE]), IoSlice::new(bytes)],
        Encoded::Spilled(file) => {
            rights.push(file.as_raw_fd());
            [IoSlice::new(&[SPILLED]), IoSlice::new(&[])]
        }
    };
    let control = [ControlMessage::ScmRights(&rights)];
    let control = if rights.is_empty() { &[][..] } else { &control };
    let flags = wait.flags() | MsgFlags::MSG_NOSIGNAL;
    retry(|| sendmsg::<()>(socket.as_fd().as_raw_fd(), &parts, control, flags, None)).map(drop)
}

/// Fails with `UnexpectedEof` when the peer has hung up, and with `InvalidData` for what is not a value.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd, wait: Wait) -> io::Result<(T, Vec<OwnedFd>)> {
    let peek = wait.flags() | MsgFlags::MSG_PEEK | MsgFlags::MSG_TRUNC;
    let length = retry(|| match recv(socket.as_fd().as_raw_fd(), &mut [], peek) {
        // Reported once, ahead of what the peer sent before it left with a packet of ours unread.
        Err(Errno::ECONNRESET) => Err(Errno::EINTR),
        other => other,
    })?;
    if length == 0 {
        return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other process has gone"));
    }
    if length > PACKET_BYTES {
        return Err(invalid_data(format!("a packet of {length} bytes is over the limit of {PACKET_BYTES}")));
    }
    let mut packet = Zeroizing::new(vec![0; length]);
    let mut descriptors = sys::receive_with_descriptors(socket.as_fd(), &mut packet)?;
    let value = match packet.as_slice() {
        [INLINE, bytes @ ..] => decode(bytes),
        [SPILLED] => decode(&read_spilled(descriptors.pop())?),
        _ => Err(invalid_data("a packet has no known form")),
    }?;
    Ok((value, descriptors))
}

fn read_spilled(descriptor: Option<OwnedFd>) -> io::Result<Zeroizing<Vec<u8>>> {
    // Only a memory file has seals, so reading it can neither block nor see it change.
    let is_sealed = |fd: &OwnedFd| {
        fcntl(fd, FcntlArg::F_GET_SEALS)
            .is_ok_and(|seals| SealFlag::from_bits_truncate(seals).contains(SEALS))
    };
    let file = descriptor.filter(is_sealed).ok_or_else(|| invalid_data("a packet lacks its sealed body"))?;
    let length = nix::unistd::lseek(&file, 0, nix::unistd::Whence::SeekEnd)?.unsigned_abs();
    if length > MESSAGE_BYTES as u64 {
        return Err(invalid_data(format!(
            "a message of {length} bytes is over the limit of {MESSAGE_BYTES}"
        )));
    }
    let mut bytes = Zeroizing::new(vec![0; length as usize]);
    File::from(file).read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match bincode::serde::decode_from_slice(bytes, BINCODE) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        // The decoder's own error could quote the bytes.
        _ => Err(invalid_data("a packet is not a well-formed message")),
    }
}

fn retry<T>(mut call: impl FnMut() -> nix::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return Ok(result?),
        }
    }
}

fn invalid_input(problem: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, problem.to_string())
}

pub(crate) fn invalid_data(problem: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem.into())
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::message::{FromRunner, Packet};
    use crate::socket;

    #[test]
    fn values_of_every_size_arrive_whole_with_their_descriptors() {
        let (left, right) = socket::pair().unwrap();
        for length in (PACKET_BYTES - 8..PACKET_BYTES + 8).chain([0, 3 << 20]) {
            let text = "x".repeat(length);
            send(&left, &encode(&text).unwrap(), &[left.as_fd()], Wait::No).unwrap();
            let (received, descriptors) = receive::<String>(&right, Wait::No).unwrap();
            assert_eq!((received == text, descriptors.len()), (true, 1));
        }
        assert!(encode(&"x".repeat(MESSAGE_BYTES)).is_err());
    }

    #[test]
    fn a_body_that_could_block_or_change_is_refused() {
        let (left, right) = socket::pair().unwrap();
        let (pipe, _writer) = io::pipe().unwrap();
        let unsealed = memfd_create(c"test", MFdFlags::MFD_ALLOW_SEALING).unwrap();
        for body in [pipe.into(), unsealed] {
            send(&left, &Encoded::Spilled(File::from(body)), &[], Wait::No).unwrap();
            assert_eq!(receive::<String>(&right, Wait::No).unwrap_err().kind(), ErrorKind::InvalidData);
        }
    }

    #[test]
    fn what_a_peer_said_before_it_left_is_not_lost() {
        let (left, right) = socket::pair().unwrap();
        send(&right, &encode(&"unread").unwrap(), &[], Wait::No).unwrap();
        send(&left, &encode(&"last words").unwrap(), &[], Wait::No).unwrap();
        drop(left);
        assert_eq!(receive::<String>(&right, Wait::No).unwrap().0, "last words");
        assert_eq!(receive::<String>(&right, Wait::No).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }

    #[test]
    fn noise_is_refused_without_a_panic() {
        let mut random = StdRng::seed_from_u64(1);
        let refused = (0..20_000)
            .map(|_| (0..random.random_range(0..40)).map(|_| random.random_range(0..40)).collect::<Vec<u8>>())
            .filter(|noise| decode::<Packet<FromRunner>>(noise).is_err())
            .count();
        assert!(refused > 19_000);
    }
}
