//! What one of Habitat's processes may send another.

use std::io::{self, ErrorKind};

use habitat_api::limits::PACKET_BYTES;
use habitat_protocol::codec::{self, Encoded, Wait};
use habitat_protocol::message::{
    FromCertifier, FromChild, FromClient, FromDriver, FromGuard, FromJail, FromRunner, FromWatcher,
    GuardRequest, Handshake, Message, Packet, SocketReply, ToHolder, ToKeeper,
};
use habitat_protocol::socket;

/// A packet is refused as malformed, or can be passed on as it was read.
pub fn messages(input: &[u8]) {
    // The directions in which the sender is trusted less than the receiver.
    check::<Handshake>(input);
    check::<FromClient>(input);
    check::<FromChild>(input);
    check::<FromCertifier>(input);
    check::<FromRunner>(input);
    check::<FromJail>(input);
    check::<FromGuard>(input);
    check::<FromWatcher>(input);
    check::<GuardRequest>(input);
    check::<SocketReply>(input);
    check::<FromDriver>(input);
    check::<ToKeeper>(input);
    check::<ToHolder>(input);
}

fn check<M: Message>(input: &[u8]) {
    let body = input[..input.len().min(PACKET_BYTES - 1)].to_vec();
    match carried::<M>(&Encoded::Inline(body.into())) {
        Ok(packet) => {
            let passed_on = codec::encode(&packet).unwrap();
            let again = codec::encode(&carried::<M>(&passed_on).unwrap()).unwrap();
            if let (Encoded::Inline(passed_on), Encoded::Inline(again)) = (passed_on, again) {
                assert_eq!(*passed_on, *again);
            }
        }
        Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidData),
    }
}

fn carried<M: Message>(body: &Encoded) -> io::Result<Packet<M>> {
    let (sender, receiver) = socket::pair().unwrap();
    codec::send(&sender, body, &[], Wait::No).unwrap();
    codec::receive(&receiver, Wait::No).map(|(packet, _)| packet)
}
