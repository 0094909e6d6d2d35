//! Parses a DNS query, and builds its reply.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

const TIME_TO_LIVE: u32 = 60;

pub struct Query<'a> {
    id: u16,
    question: Question<'a>,
}

impl<'a> Query<'a> {
    /// Returns `None` for anything but a well-formed standard query.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let packet = Packet::parse(bytes).ok()?;
        let is_query = !packet.has_flags(PacketFlag::RESPONSE) && packet.opcode() == OPCODE::StandardQuery;
        Some(Self { id: packet.id(), question: packet.questions.into_iter().next().filter(|_| is_query)? })
    }

    /// The queried name, in its original case.
    pub fn name(&self) -> String {
        self.question.qname.to_string()
    }

    /// With no address, the reply is NXDOMAIN.
    pub fn reply(self, address: Option<Ipv4Addr>) -> Option<Vec<u8>> {
        let mut reply = Packet::new_reply(self.id);
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        match address {
            Some(address) if self.question.qtype == QTYPE::TYPE(TYPE::A) => {
                let (name, data) = (self.question.qname.clone(), RData::A(address.into()));
                reply.answers.push(ResourceRecord::new(name, CLASS::IN, TIME_TO_LIVE, data));
            }
            Some(_) => {}
            None => *reply.rcode_mut() = RCODE::NameError,
        }
        reply.questions.push(self.question);
        reply.build_bytes_vec_compressed().ok()
    }
}
