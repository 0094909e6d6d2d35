//! The jail's name server. It forwards no query: a name is resolved outside only when an allowed connection is made.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use habitat_api::limits::NAMES_PER_CALL;
use habitat_api::network::{Endpoint, HTTPS_PORT, TrafficKind, canonical_name, is_localhost};
use habitat_protocol::mutex::lock;
use tokio::net::UdpSocket;

use crate::Broker;
use crate::dns::Query;
use crate::host_policy::not_allowed;
use crate::traffic_log::Refusal;

const QUERY_BYTES: usize = 1500;

/// The names that have been assigned an address. Addresses count up from the name server's own.
#[derive(Default)]
pub struct Names {
    server: u32,
    own_name: String,
    assigned: Mutex<Vec<String>>,
}

impl Names {
    pub fn new(server: Ipv4Addr, own_name: String) -> Self {
        Self { server: server.into(), own_name, assigned: Mutex::default() }
    }

    pub fn at(&self, address: Ipv4Addr) -> Option<String> {
        lock(&self.assigned).get(u32::from(address).checked_sub(self.server + 1)? as usize).cloned()
    }

    /// Returns the name's address, and whether it was newly assigned.
    fn assign(&self, name: &str) -> Option<(Ipv4Addr, bool)> {
        let mut assigned = lock(&self.assigned);
        let known = assigned.iter().position(|other| other == name);
        let index = known.or((assigned.len() < NAMES_PER_CALL).then_some(assigned.len()))?;
        assigned.extend(known.is_none().then(|| name.to_owned()));
        Some(((self.server + 1 + index as u32).into(), known.is_none()))
    }
}

impl Broker {
    pub(crate) async fn serve_names(self: Arc<Self>, socket: UdpSocket) {
        let (mut query, mut refused) = ([0; QUERY_BYTES], HashSet::new());
        while let Some(Ok((length, client))) = self.tasks.while_running(socket.recv_from(&mut query)).await {
            if let Some(reply) = self.answer(&query[..length], &mut refused).await {
                let _client_retries = socket.send_to(&reply, client).await;
            }
        }
    }

    async fn answer(self: &Arc<Self>, query: &[u8], refused: &mut HashSet<String>) -> Option<Vec<u8>> {
        let query = Query::read(query)?;
        let spelled = query.name();
        // Mask before converting to lower case, after which a secret in the name would not be recognised.
        let masked = self.traffic_log.masks.for_names().mask_text(&spelled);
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

    /// Listens on the name's ports before returning its address, so that the first connection finds them open.
    async fn address_of(self: &Arc<Self>, host: String) -> Result<Ipv4Addr, Refusal> {
        let ports = self.host_policy.ports_of(&host);
        if ports.is_empty() {
            return Err(not_allowed(&Endpoint { host, port: HTTPS_PORT }));
        }
        let (address, is_new) = self.names.assign(&host).ok_or_else(|| {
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
            self.traffic_log.refuse(&self.traffic_log.open(TrafficKind::Lookup, name).await, &refusal);
        } else {
            // Audit it once, but deny it each time, because a long-lived call reports denials with each answer.
            self.traffic_log.deny(&name, &refusal);
        }
    }
}
