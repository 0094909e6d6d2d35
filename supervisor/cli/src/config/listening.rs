//! Works out the listening addresses from the settings and flags, and warns of what they expose.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;

use anyhow::ensure;
use habitat_protocol::listen::{CertificateSource, Listen, Tls};

use super::{Config, Warning};

const UNENCRYPTED: Warning = Warning {
    problem: "with http.allow_unencrypted, tokens cross the network in the clear",
    fix: "unless that network encrypts them itself, use http.tls instead",
};
const OPEN_KEY: Warning = Warning {
    problem: "the mode of http.tls.key lets every user read it",
    fix: "run `chmod o-rwx` on that file",
};

impl Config {
    /// The `host` and `port` flags override the file. Fails if the result cannot be served.
    pub fn listen(&self, host: Option<IpAddr>, port: Option<u16>) -> anyhow::Result<Listen> {
        let host = host.unwrap_or(self.host).to_canonical();
        let loopback = if host.is_loopback() { host } else { Ipv4Addr::LOCALHOST.into() };
        ensure!(
            host.is_loopback() || self.tls.is_some() || self.allows_unencrypted,
            "{host} is not a loopback address, and without TLS tokens would cross the network in the clear; \
             set http.tls.enabled in config.yaml, or http.allow_unencrypted if that network encrypts them itself"
        );
        if let Some((_, CertificateSource::Manual { cert, key })) = &self.tls {
            habitat_gateway::tls::check_files(cert, key)?;
        }
        let plain_host = if self.allows_unencrypted { host } else { loopback };
        let listen = Listen {
            plain: SocketAddr::new(plain_host, port.unwrap_or(self.port)),
            proxy: self.proxy_port.map(|port| SocketAddr::new(loopback, port)),
            tls: self.tls.clone().map(|(port, source)| Tls { address: SocketAddr::new(host, port), source }),
        };
        let ports: Vec<_> = listen.addresses().iter().map(|(_, address)| address.port()).collect();
        for (index, port) in ports.iter().enumerate() {
            ensure!(
                *port == 0 || !ports[..index].contains(port),
                "two listeners would share the port {port}; give each its own under `http` in config.yaml"
            );
        }
        Ok(listen)
    }
}

pub fn exposures(listen: &Listen) -> Vec<Warning> {
    let has_open_key = matches!(&listen.tls, Some(Tls { source: CertificateSource::Manual { key, .. }, .. })
        if key.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 != 0));
    let is_unencrypted = !listen.plain.ip().is_loopback();
    [is_unencrypted.then_some(UNENCRYPTED), has_open_key.then_some(OPEN_KEY)].into_iter().flatten().collect()
}
