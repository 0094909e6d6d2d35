//! The broker: the jail's only way out. It lives in the runner, and holds sockets that listen inside the jail.
//!
//! A name that is allowed resolves, in the jail, to a loopback address of its own. A connection to that address
//! tells the broker where it is meant to go, whatever program made it and whatever protocol it speaks.

mod authority;
mod connection;
mod credentials;
mod dial;
pub mod dns;
mod host_policy;
mod http;
mod jail_sockets;
mod listeners;
mod name_server;
mod openpgp;
mod publish;
mod relay;
pub mod requests;
mod ssh_agent;
mod sys;
mod tasks;
mod tls;
mod traffic_log;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use habitat_api::Denial;
use habitat_api::limits::{CONNECTIONS_PER_CALL, REQUESTS_PER_CALL, WEBSOCKETS_PER_CALL};
use habitat_api::network::{Endpoint, HostRule, Network, Proxies};
use habitat_api::secret::Secret;
use habitat_mask::Masks;
use habitat_protocol::call::{BrokerSetup, Brokering, DescriptorKind, SecretRole, Withheld};
use habitat_protocol::message::FromRunner;
use habitat_protocol::vault::Field;
use tokio::sync::{Semaphore, mpsc};

use self::authority::Authority;
use self::credentials::Credentials;
use self::dial::{Dialer, HostFiles};
use self::host_policy::HostPolicy;
use self::jail_sockets::JailSockets;
use self::name_server::Names;
use self::ssh_agent::SshAgent;
pub use self::sys::register;
use self::tasks::Tasks;
pub use self::tls::certificates_in;
use self::traffic_log::TrafficLog;

/// A broker that is waiting for its jail's sockets.
pub struct PendingBroker {
    network: Network,
    credentials: Credentials,
    agent: SshAgent,
    authority: Option<Authority>,
    dialer: Dialer,
    /// For each published port, its listener if the call must have it from the start.
    published: Vec<Option<TcpListener>>,
}

pub struct Broker {
    host_policy: HostPolicy,
    credentials: Credentials,
    agent: SshAgent,
    authority: Option<Authority>,
    dialer: Dialer,
    jail_sockets: JailSockets,
    names: Names,
    traffic_log: TrafficLog,
    tasks: Tasks,
    connections: Arc<Semaphore>,
    requests: Arc<Semaphore>,
    /// Limits masked WebSockets, each of which buffers whole messages.
    websockets: Arc<Semaphore>,
    /// The addresses on which the broker has started listening during the call.
    listening: Mutex<HashSet<SocketAddr>>,
}

impl PendingBroker {
    /// Keeps the brokered secrets. Returns the command's variables: placeholders for those, and injected secrets
    /// unchanged.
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
        let terminates_tls = !credentials.is_empty() || network.rules.iter().any(HostRule::narrows);
        let pending_broker = Self {
            network: network.clone(),
            credentials,
            agent,
            authority: terminates_tls.then(Authority::new).transpose()?,
            dialer: Dialer::new(proxies, more_roots, &network.pinned),
            published: publish::bind_required(network)?,
        };
        Ok((pending_broker, variables))
    }

    pub fn broker_setup(&self) -> BrokerSetup {
        BrokerSetup {
            authority: self.authority.as_ref().map(Authority::pem),
            git_settings: self.credentials.git_settings(&self.network),
            has_ssh_agent: !self.agent.is_empty(),
            ssh_signing_key: self.agent.first_public_key(),
            has_openpgp_key: self.agent.has_openpgp_key(),
        }
    }

    /// The TCP ports that the broker may connect to. `None` if the owner can approve any during the call.
    pub fn ports(&self) -> Option<Vec<u16>> {
        let Network { rules, host_ports, asks, .. } = &self.network;
        let dialled = rules.iter().flat_map(|rule| self.dialer.ports_for(rule));
        (!asks).then(|| dialled.chain(host_ports.iter().copied()).collect())
    }

    /// Starts serving. It listens on `fixed_addresses` as soon as they are free. The receiver yields unmasked reports
    /// for the warden.
    pub fn start(
        self,
        descriptors: Vec<(DescriptorKind, OwnedFd)>,
        fixed_addresses: BTreeSet<SocketAddr>,
        masks: Masks,
        is_joined: bool,
    ) -> io::Result<(Arc<Broker>, mpsc::Receiver<FromRunner>)> {
        let Self { network, credentials, agent, authority, mut dialer, published } = self;
        let (mut files, mut jail_sockets, mut names, mut sockets) =
            (HostFiles::default(), None, Names::default(), Vec::new());
        for (kind, descriptor) in descriptors {
            match &kind {
                DescriptorKind::ResolverSettings => files.resolver_settings = Some(descriptor.into()),
                DescriptorKind::HostsFile => files.hosts = Some(descriptor.into()),
                DescriptorKind::Roots => files.roots = Some(descriptor.into()),
                DescriptorKind::Sockets => jail_sockets = Some(descriptor),
                DescriptorKind::NameServer { address, own_name } => {
                    names = Names::new(*address, own_name.clone());
                    sockets.push((kind, descriptor));
                }
                _ => sockets.push((kind, descriptor)),
            }
        }
        dialer.files = files;
        let (traffic_log, reports) = TrafficLog::new(masks);
        let broker = Arc::new(Broker {
            host_policy: HostPolicy::new(network.clone()),
            credentials,
            agent,
            authority,
            dialer,
            jail_sockets: JailSockets::new(jail_sockets)?,
            names,
            traffic_log,
            tasks: Tasks::default(),
            connections: Semaphore::new(CONNECTIONS_PER_CALL).into(),
            requests: Semaphore::new(REQUESTS_PER_CALL).into(),
            websockets: Semaphore::new(WEBSOCKETS_PER_CALL).into(),
            listening: Mutex::default(),
        });
        broker.serve_descriptors(fixed_addresses, sockets)?;
        for (published, listener) in network.publish.into_iter().zip(published) {
            broker.tasks.spawn(broker.clone().serve_published(published, listener, is_joined));
        }
        Ok((broker, reports))
    }
}

impl Broker {
    pub fn apply_verdict(&self, target: Endpoint, verdict: Result<(), Withheld>) {
        self.host_policy.apply_verdict(target, verdict);
    }

    /// Returns the denials since the last call of this method.
    pub fn take_denials(&self) -> Vec<Denial> {
        self.traffic_log.take_denials()
    }

    /// Flushes what the command sent last, and closes every connection. Call it once the jail is empty.
    pub async fn finish(&self) -> Vec<Denial> {
        self.tasks.finish().await;
        self.traffic_log.take_denials()
    }
}
