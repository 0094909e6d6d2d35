//! The broker: the jail's only way out. It lives in the runner, and holds sockets that listen inside the jail.
//!
//! A name that is allowed resolves, in the jail, to a loopback address of its own. A connection to that address
//! tells the broker where it is meant to go, whatever program made it and whatever protocol it speaks.

mod authority;
mod connection;
mod credentials;
mod dial;
pub mod dns;
mod gate;
mod http;
mod inside;
mod ledger;
mod listeners;
mod name_server;
mod relay;
pub mod requests;
mod ssh_agent;
mod sys;
mod tasks;
mod tls;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use habitat_api::Denial;
use habitat_api::limits::{CONNECTIONS_PER_CALL, REQUESTS_PER_CALL, WEBSOCKETS_PER_CALL};
use habitat_api::network::{Endpoint, HostRule, Network, Proxies};
use habitat_api::secret::Secret;
use habitat_protocol::call::{BrokerSetup, Brokering, DescriptorKind, SecretRole, Withheld};
use habitat_protocol::message::Message;
use habitat_protocol::vault::Field;
use tokio::sync::{Semaphore, mpsc};

use self::authority::Authority;
use self::credentials::Credentials;
use self::dial::{Dialer, HostFiles};
use self::gate::Gate;
use self::inside::Inside;
use self::ledger::Ledger;
use self::name_server::Names;
use self::ssh_agent::SshAgent;
pub use self::sys::register;
use self::tasks::Tasks;
pub use self::tls::certificates_in;
use habitat_mask::Masks;

/// What the broker has before its jail stands.
pub struct Provisions {
    network: Network,
    credentials: Credentials,
    agent: SshAgent,
    authority: Option<Authority>,
    dialer: Dialer,
    /// For each published port, unless it is taken.
    published: Vec<Option<TcpListener>>,
}

pub struct Broker {
    gate: Gate,
    credentials: Credentials,
    agent: SshAgent,
    authority: Option<Authority>,
    dialer: Dialer,
    inside: Inside,
    names: Names,
    ledger: Ledger,
    tasks: Tasks,
    connections: Arc<Semaphore>,
    requests: Arc<Semaphore>,
    /// Those that are masked, and so hold whole messages.
    websockets: Arc<Semaphore>,
    /// Where it has begun to listen since the call started.
    listening: Mutex<HashSet<SocketAddr>>,
}

impl Provisions {
    /// Takes the brokered values, and gives the command's variables: placeholders for those, and the rest as they are.
    pub fn new(
        network: &Network,
        proxies: &Proxies,
        more_roots: &str,
        secrets: impl Iterator<Item = (SecretRole, Field)>,
    ) -> anyhow::Result<(Self, Vec<(String, Secret)>)> {
        let (mut credentials, mut agent, mut variables) =
            (Credentials::default(), SshAgent::default(), Vec::new());
        for (role, Field { value, .. }) in secrets {
            match (role.env_name, role.brokered) {
                (Some(name), Some(brokering)) => variables.extend(credentials.add(name, brokering, value)?),
                (None, Some(Brokering { item, .. })) => agent.add(item, &value)?,
                (name, None) => variables.extend(name.map(|name| (name, value))),
            }
        }
        let ends_tls = !credentials.is_empty() || network.rules.iter().any(HostRule::narrows);
        let provisions = Self {
            network: network.clone(),
            credentials,
            agent,
            authority: ends_tls.then(Authority::new).transpose()?,
            dialer: Dialer::new(proxies, more_roots),
            published: listeners::publish_all(network)?,
        };
        Ok((provisions, variables))
    }

    pub fn broker_setup(&self) -> BrokerSetup {
        let git_settings = self.credentials.git_settings(&self.network).into_iter();
        BrokerSetup {
            authority: self.authority.as_ref().map(Authority::pem),
            git_settings: git_settings.chain(self.agent.git_settings()).collect(),
            has_ssh_agent: !self.agent.is_empty(),
        }
    }

    /// The TCP ports that it may have to dial. `None` if the owner may yet allow any.
    pub fn ports(&self) -> Option<Vec<u16>> {
        let Network { rules, host_ports, asks, .. } = &self.network;
        let dialled = rules.iter().flat_map(|rule| self.dialer.ports_for(rule));
        (!asks).then(|| dialled.chain(host_ports.iter().copied()).collect())
    }

    /// Starts serving. The receiver has what is to go to the warden, not yet masked.
    pub fn start(
        self,
        wires: Vec<(DescriptorKind, OwnedFd)>,
        fixed_addresses: BTreeSet<SocketAddr>,
        masks: Masks,
        is_joined: bool,
    ) -> io::Result<(Arc<Broker>, mpsc::Receiver<Message>)> {
        let Self { network, credentials, agent, authority, mut dialer, published } = self;
        let (mut files, mut inside, mut names, mut sockets) =
            (HostFiles::default(), None, Names::default(), Vec::new());
        for (wire, descriptor) in wires {
            match &wire {
                DescriptorKind::ResolverSettings => files.resolver_settings = Some(descriptor.into()),
                DescriptorKind::HostsFile => files.hosts = Some(descriptor.into()),
                DescriptorKind::Roots => files.roots = Some(descriptor.into()),
                DescriptorKind::Sockets => inside = Some(descriptor),
                DescriptorKind::NameServer { address, own_name } => {
                    names = Names::new(*address, own_name.clone());
                    sockets.push((wire, descriptor));
                }
                _ => sockets.push((wire, descriptor)),
            }
        }
        dialer.files = files;
        let (ledger, reports) = Ledger::new(masks);
        let broker = Arc::new(Broker {
            gate: Gate::new(network.clone()),
            credentials,
            agent,
            authority,
            dialer,
            inside: Inside::new(inside)?,
            names,
            ledger,
            tasks: Tasks::default(),
            connections: Semaphore::new(CONNECTIONS_PER_CALL).into(),
            requests: Semaphore::new(REQUESTS_PER_CALL).into(),
            websockets: Semaphore::new(WEBSOCKETS_PER_CALL).into(),
            listening: Mutex::default(),
        });
        broker.serve_wires(fixed_addresses, sockets)?;
        for (published, listener) in network.publish.into_iter().zip(published) {
            broker.tasks.spawn(broker.clone().serve_published(published, listener, is_joined));
        }
        Ok((broker, reports))
    }
}

impl Broker {
    pub fn hear(&self, target: Endpoint, verdict: Result<(), Withheld>) {
        self.gate.hear(target, verdict);
    }

    /// What it has refused since it was last asked.
    pub fn denials(&self) -> Vec<Denial> {
        self.ledger.take_denials()
    }

    /// Call it once the jail is empty. Passes on what the command sent last, and ends every connection.
    pub async fn finish(&self) -> Vec<Denial> {
        self.tasks.finish().await;
        self.ledger.take_denials()
    }
}

