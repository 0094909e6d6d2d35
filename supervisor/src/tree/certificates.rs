//! Opens certificate files and starts the certifier for the gateway. Only the settings choose the files and the
//! ACME server.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use habitat_protocol::boot::{Boot, ServerAddress};
use habitat_protocol::listen::{CertificateSource, CertifierBoot, Tls};
use habitat_protocol::role::Role;
use habitat_protocol::socket;

use super::Tree;
use crate::child::Child;

impl Tree {
    pub(super) fn tls(&self) -> Option<&Tls> {
        self.settings.listen.as_ref()?.tls.as_ref()
    }

    pub(super) fn open_certificate(&self) -> io::Result<Vec<OwnedFd>> {
        let Some(Tls { source: CertificateSource::Manual { cert, key }, .. }) = self.tls() else {
            return Err(not_in_the_settings());
        };
        let open = |path: &PathBuf| {
            let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
            file.map(OwnedFd::from).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
        };
        Ok(vec![open(cert)?, open(key)?])
    }

    /// Starts the certifier. Returns the gateway's end of the link to it.
    pub(super) fn spawn_certifier(&mut self) -> io::Result<Vec<OwnedFd>> {
        let tls = self.tls().ok_or_else(not_in_the_settings)?;
        let acme = match &tls.source {
            CertificateSource::Local => None,
            CertificateSource::Acme(acme) => Some(acme.clone()),
            CertificateSource::Manual { .. } => return Err(not_in_the_settings()),
        };
        let boot = Boot::Certifier(CertifierBoot {
            home: self.settings.home.clone(),
            acme,
            address: tls.address.ip(),
            allowed_hosts: self.settings.http.allowed_hosts.clone(),
        });
        let (gateways, certifiers) = socket::pair()?;
        let certifier = Child::spawn(&self.settings, Role::Certifier, boot, &[certifiers.as_fd()])?;
        self.start_helper(Role::Gateway, certifier);
        Ok(vec![gateways])
    }

    pub(super) fn dial_acme(&mut self) -> io::Result<Vec<OwnedFd>> {
        let Some(Tls { source: CertificateSource::Acme(acme), .. }) = self.tls() else {
            return Err(not_in_the_settings());
        };
        let (host, port) = acme.server.clone();
        self.spawn_dialer(Role::Certifier, ServerAddress::Tcp { host, port })
    }
}

fn not_in_the_settings() -> io::Error {
    io::Error::other("http.tls does not call for it")
}
