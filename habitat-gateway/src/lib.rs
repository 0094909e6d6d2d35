//! The gateway: turns HTTP and MCP into typed requests. It has no authority of its own.

mod confinement;
mod connections;
mod http;
pub mod mcp;
mod quota;
pub mod tls;
pub mod web;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::Context;
use habitat_protocol::boot::GatewayBoot;
use habitat_protocol::channel::Channel;
use habitat_protocol::client::Client;
use habitat_protocol::listen::CertificateSource;
use habitat_protocol::message::FromChild;
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use habitat_protocol::startup;

use self::connections::{Listeners, Services};
use self::tls::{Certificates, Renewal};

/// Confines the process, reports `Ready` on `link`, and serves until the warden's connection ends.
pub fn run(link: &Channel<FromChild>, boot: GatewayBoot, sockets: Vec<OwnedFd>) -> anyhow::Result<()> {
    let GatewayBoot { home, token, mut http, bound_addresses, certificate } = boot;
    let socket = socket::connect(&home, Role::Gateway).context("cannot connect to the warden")?;
    let supervisor = link.as_fd().try_clone_to_owned()?;
    if let Some(CertificateSource::Acme(acme)) = &certificate {
        http.allowed_hosts.extend(acme.domains.iter().cloned());
    }
    startup::runtime()?.block_on(async {
        let warden = Client::new(socket, Role::Gateway, Role::Warden, Some(&token))?;
        let supervisor = Client::new(supervisor, Role::Gateway, Role::Supervisor, None)?;
        let listeners =
            Listeners::new(&bound_addresses, sockets).context("cannot use the listening sockets")?;
        confinement::apply()?;
        let certificates = Arc::new(Certificates::default());
        if let Some(source) = certificate {
            // This failure stops a service that is starting. A running service keeps serving its other ports.
            if let Err(problem) = Renewal::new(source, certificates.clone(), supervisor.clone()).start().await
            {
                supervisor.tell(FromChild::Failed(problem)).await?;
            }
        }
        supervisor.tell(FromChild::Ready).await?;
        let services = Services {
            api: http::router(
                warden.clone(),
                http,
                bound_addresses,
                certificates.clone(),
                listeners.connections_per_token(),
            ),
            challenges: tls::challenges::router(certificates.clone()),
            certificates,
            warden,
        };
        listeners.serve(services).await;
        Ok(())
    })
}
