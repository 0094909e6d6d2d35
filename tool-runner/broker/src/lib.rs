//! The broker: the jail's only way out. It lives in the runner, and holds sockets that listen inside the jail.
//!
//! A name that is allowed resolves, in the jail, to a loopback address of its own. A connection to that address
//! tells the broker where it is meant to go, whatever program made it and whatever protocol it speaks.

mod authority;
pub mod aws;
mod connection;
pub mod credentials;
mod dial;
pub mod dns;
mod host_policy;
mod http;
mod jail_sockets;
mod listeners;
mod name_server;
mod openpgp;
pub mod postgres;
mod publish;
pub mod push;
mod relay;
pub mod requests;
pub mod ssh;
mod sys;
mod tasks;
mod tls;
mod traffic_log;
mod upload;
mod variables;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use habitat_api::limits::{CONNECTIONS_PER_CALL, REQUESTS_PER_CALL, WEBSOCKETS_PER_CALL};
use habitat_api::network::{Endpoint, HostRule, Network, Proxies};
use habitat_api::secret::Secret;
use habitat_api::{Delivery, Denial};
use habitat_mask::Masks;
use habitat_protocol::call::{Attempt, BrokerSetup, DescriptorKind, SecretRole, Withheld};
use habitat_protocol::message::FromRunner;
use habitat_protocol::vault::Field;
use tokio::sync::{Semaphore, mpsc};

use self::authority::Authority;
use self::credentials::Credentials;
use self::dial::{Dialer, HostFiles};
use self::host_policy::HostPolicy;
use self::jail_sockets::JailSockets;
use self::name_server::Names;
use self::postgres::Database;
use self::ssh::SshAgent;
pub use self::sys::register;
use self::tasks::Tasks;
pub use self::tls::certificates_in;
use self::traffic_log::TrafficLog;
use self::variables::Variables;

const HELD_BODIES_MIB: usize = 128;

/// A broker that is waiting for its jail's sockets.
pub struct PendingBroker {
    network: Network,
    credentials: Credentials,
    databases: Vec<Database>,
    agent: SshAgent,
    authority: Option<Authority>,
    dialer: Dialer,
    /// For each published port, its listener if the call must have it from the start.
    published: Vec<Option<TcpListener>>,
}

pub struct Broker {
    host_policy: HostPolicy,
    credentials: Credentials,
    databases: Vec<Database>,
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
    /// Limits the request bodies that are held in memory, in MiB.
    held_bodies: Arc<Semaphore>,
    /// The hosts whose TLS the broker has ended, and whether any of those connections has led to a request.
    terminated: Mutex<HashMap<Endpoint, bool>>,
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
    ) -> anyhow::Result<(Self, Variables)> {
        let (mut credentials, mut databases, mut agent) =
            (Credentials::default(), Vec::new(), SshAgent::default());
        let mut variables = Vec::new();
        for (role, Field { value, .. }) in secrets {
            let given = match role.brokered {
                None => value,
                Some(rules) if rules.delivery == Delivery::SshAgent => {
                    agent.add(rules, &value)?;
                    continue;
                }
                Some(rules) if rules.delivery == Delivery::Postgres => {
                    let database = Database::new(&rules, &value)?;
                    let url = Secret::new(database.url_for_command());
                    databases.push(database);
                    url
                }
                Some(rules) => Secret::new(credentials.add(rules, value)?),
            };
            variables.extend(role.env_name.map(|name| (name, given)));
        }
        let terminates_tls = !credentials.own().is_empty()
            || !databases.is_empty()
            || network.rules.iter().any(HostRule::narrows);
        let pending_broker = Self {
            network: network.clone(),
            credentials,
            databases,
            agent,
            authority: terminates_tls.then(Authority::new).transpose()?,
            dialer: Dialer::new(proxies, more_roots, &network.pinned),
            published: publish::bind_required(network)?,
        };
        Ok((pending_broker, variables))
    }

    /// Completes the command's variables, once it is known which listeners the jail has.
    pub fn complete(&mut self, variables: &mut Variables, descriptors: &[(DescriptorKind, OwnedFd)]) {
        for database in &mut self.databases {
            let server = database.url.server.clone();
            let is_its = |(kind, _): &(DescriptorKind, OwnedFd)| matches!(kind, DescriptorKind::Listener(at) if at.port() == server.port && server.address().map_or(at.ip() == Ipv4Addr::LOCALHOST, |own| at.ip() == own));
            // A name gets an address of this call's own. A fixed address may be with another call, which does not know
            // this one's placeholder.
            if (server.is_loopback() || server.address().is_some()) && !descriptors.iter().any(is_its) {
                let alias =
                    Endpoint { host: format!("item-{}.habitat.internal", database.item), port: server.port };
                let old = Secret::new(database.url_for_command());
                database.alias = Some(alias.clone());
                let own = variables.iter_mut().filter(|(_, value)| *value == old);
                own.for_each(|(_, value)| *value = Secret::new(database.url_for_command()));
                self.network.rules.push(HostRule::whole(alias, "it stands for a database's address"));
            }
        }
        variables::add_usual(variables, &self.credentials, &self.databases);
    }

    pub fn broker_setup(&self) -> BrokerSetup {
        BrokerSetup {
            authority: self.authority.as_ref().map(Authority::pem),
            server_key_hash: self.authority.as_ref().map(Authority::server_key_hash),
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
        let Self { network, credentials, databases, agent, authority, mut dialer, published } = self;
        let (mut files, mut jail_sockets, mut names, mut sockets) =
            (HostFiles::default(), None, Names::default(), Vec::new());
        for (kind, descriptor) in descriptors {
            match &kind {
                DescriptorKind::ResolverSettings => files.resolver_settings = Some(descriptor.into()),
                DescriptorKind::HostsFile => files.hosts = Some(descriptor.into()),
                DescriptorKind::KnownHosts => files.known_hosts = Some(descriptor.into()),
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
            databases,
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
            held_bodies: Semaphore::new(HELD_BODIES_MIB).into(),
            terminated: Mutex::default(),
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
    pub fn apply_verdict(&self, attempt: Attempt, verdict: Result<(), Withheld>) {
        self.host_policy.apply_verdict(attempt, verdict);
    }

    /// Returns the denials since the last call of this method.
    pub fn take_denials(&self) -> Vec<Denial> {
        self.traffic_log.take_denials()
    }

    /// Flushes what the command sent last, and closes every connection. Call it once the jail is empty.
    pub async fn finish(&self, has_failed: bool) -> Vec<Denial> {
        self.tasks.finish().await;
        if has_failed {
            self.explain_unused_tls();
        }
        self.traffic_log.take_denials()
    }
}
