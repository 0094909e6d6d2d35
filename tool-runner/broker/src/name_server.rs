//! The jail's name server. It never asks another: a name goes outside only when an allowed connection is dialled.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use habitat_api::limits::NAMES_PER_CALL;
use habitat_api::network::{Endpoint, HTTPS_PORT, TrafficKind, canonical_name, is_localhost};
use habitat_protocol::mutex::lock;
use tokio::net::UdpSocket;

use crate::Broker;
use crate::dns::Query;
use crate::gate::not_allowed;
use crate::ledger::Refusal;

const QUERY_BYTES: usize = 1500;

/// The names that have an address. The first has the one after the name server's.
#[derive(Default)]
pub struct Names {
    server: u32,
    own_name: String,
    given: Mutex<Vec<String>>,
}

impl Names {
    pub fn new(server: Ipv4Addr, own_name: String) -> Self {
        Self { server: server.into(), own_name, given: Mutex::default() }
    }

    pub fn at(&self, address: Ipv4Addr) -> Option<String> {
        lock(&self.given).get(u32::from(address).checked_sub(self.server + 1)? as usize).cloned()
    }

    /// Its address, and whether that is new.
    fn give(&self, name: &str) -> Option<(Ipv4Addr, bool)> {
        let mut given = lock(&self.given);
        let known = given.iter().position(|other| other == name);
        let index = known.or((given.len() < NAMES_PER_CALL).then_some(given.len()))?;
        given.extend(known.is_none().then(|| name.to_owned()));
        Some(((self.server + 1 + index as u32).into(), known.is_none()))
    }
}

impl Broker {
    pub(crate) async fn serve_names(self: Arc<Self>, socket: UdpSocket) {
        let (mut query, mut refused) = ([0; QUERY_BYTES], HashSet::new());
        while let Some(Ok((length, asker))) = self.tasks.while_running(socket.recv_from(&mut query)).await {
            if let Some(reply) = self.answer(&query[..length], &mut refused).await {
                let _it_asks_again = socket.send_to(&reply, asker).await;
            }
        }
    }

    async fn answer(self: &Arc<Self>, query: &[u8], refused: &mut HashSet<String>) -> Option<Vec<u8>> {
        let query = Query::read(query)?;
        let spelled = query.name();
        // A secret that was taken for a host's name would no longer be masked in lower case.
        let masked = self.ledger.masks.for_names().mask_text(&spelled);
        let found = match canonical_name(&spelled) {
            _ if masked != spelled => {
                Err(Some(Refusal::new("this name holds a secret", "check how the command makes its address")))
            }
            Some(name) if is_localhost(&name) || name == self.names.own_name => Ok(Ipv4Addr::LOCALHOST),
            Some(name) if !name.ends_with(".in-addr.arpa") && !name.ends_with(".ip6.arpa") => {
                self.address_of(name).await.map_err(Some)
            }
            _ => Err(None),
        };
        let address = found.as_ref().ok().copied();
        if let Err(Some(refusal)) = found {
            self.refuse_lookup(masked.to_ascii_lowercase(), refusal, refused).await;
        }
        query.reply(address)
    }

    /// The name's ports listen before its address is told, so the first connection cannot come too soon.
    async fn address_of(self: &Arc<Self>, host: String) -> Result<Ipv4Addr, Refusal> {
        let ports = self.gate.ports_of(&host);
        if ports.is_empty() {
            return Err(not_allowed(&Endpoint { host, port: HTTPS_PORT }));
        }
        let (address, is_new) = self.names.give(&host).ok_or_else(|| {
            Refusal::new(
                format!("a call may use {NAMES_PER_CALL} names"),
                "split the work over several calls",
            )
        })?;
        for port in ports.into_iter().filter(|_| is_new) {
            self.open_port(address, Endpoint { host: host.clone(), port }).await;
        }
        Ok(address)
    }

    async fn refuse_lookup(&self, name: String, refusal: Refusal, refused: &mut HashSet<String>) {
        if refused.len() == NAMES_PER_CALL {
            refused.clear();
        }
        if refused.insert(name.clone()) {
            self.ledger.refuse(&self.ledger.open(TrafficKind::Lookup, name).await, &refusal);
        } else {
            // A call that takes requests tells each of them.
            self.ledger.deny(&name, &refusal);
        }
    }
}
