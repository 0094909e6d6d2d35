//! Where the service listens, and where its certificate comes from.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::home::Home;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listen {
    pub plain: SocketAddr,
    pub proxy: Option<SocketAddr>,
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tls {
    pub address: SocketAddr,
    pub source: CertificateSource,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CertificateSource {
    /// An authority that the service makes for itself.
    Local,
    /// The owner's files, in PEM.
    Manual {
        cert: PathBuf,
        key: PathBuf,
    },
    Acme(Acme),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acme {
    pub directory: String,
    /// The directory's host and port, which is all that the certifier can reach.
    pub server: (String, u16),
    /// In PEM, the authorities that may vouch for that server.
    pub roots: String,
    pub email: Option<String>,
    pub domains: Vec<String>,
    pub challenge_port: u16,
}

/// What a listening socket is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ListenerKind {
    Plain,
    /// Plain HTTP on loopback, from a proxy or a tunnel. Its callers are taken to be elsewhere.
    Proxy,
    Tls,
    /// Answers ACME's challenges, and nothing else.
    Challenge,
}

impl Listen {
    pub fn addresses(&self) -> Vec<(ListenerKind, SocketAddr)> {
        let mut bound_addresses = vec![(ListenerKind::Plain, self.plain)];
        bound_addresses.extend(self.proxy.map(|address| (ListenerKind::Proxy, address)));
        if let Some(Tls { address, source }) = &self.tls {
            bound_addresses.push((ListenerKind::Tls, *address));
            if let CertificateSource::Acme(acme) = source {
                bound_addresses
                    .push((ListenerKind::Challenge, SocketAddr::new(address.ip(), acme.challenge_port)));
            }
        }
        bound_addresses
    }
}

/// The bound addresses. A configured port 0 is replaced by the real port.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BoundAddresses(pub Vec<(ListenerKind, SocketAddr)>);

impl BoundAddresses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn url(&self, wanted: ListenerKind) -> Option<String> {
        let (_, address) = self.0.iter().find(|(listener_kind, _)| *listener_kind == wanted)?;
        Some(format!("{}://{address}", if wanted == ListenerKind::Tls { "https" } else { "http" }))
    }
}

#[derive(Serialize, Deserialize)]
pub struct CertifierBoot {
    pub home: Home,
    /// Absent for the local authority.
    pub acme: Option<Acme>,
    /// With `allowed_hosts`, it gives the names that the local authority vouches for.
    pub address: IpAddr,
    pub allowed_hosts: Vec<String>,
}
