//! Opens a session: a socket that another has dialled, then TLS, the login and its locks.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use habitat_protocol::boot::{Database, ServerAddress};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::Failure;
use super::pulse::{PATIENCE, Pulse};
use super::session::Session;
use super::sharing::Membership;

/// Gives a connected, non-blocking socket, or why there is none.
pub type Dial = Box<dyn Fn() -> BoxFuture<'static, Result<OwnedFd, String>> + Send + Sync>;

/// Commits wait for the disk. A plan made for an empty table still uses its index once an import has filled it.
/// The server notices a client whose machine has gone, and frees its lock.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET jit = off;
    SET tcp_keepalives_idle = 60;
    SET tcp_keepalives_interval = 10;
    SET tcp_keepalives_count = 3;
";

pub struct Server {
    pub database: Database,
    config: Config,
    tls: Option<MakeRustlsConnect>,
    dial: Dial,
}

impl Server {
    /// `service` tells this service's sessions from those of any other.
    pub fn new(database: Database, service: &str, dial: Dial) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.user(&database.user).dbname(&database.name).application_name(format!("anima {service}"));
        config.ssl_mode(if database.roots.is_some() { SslMode::Require } else { SslMode::Disable });
        database.password.as_ref().map(|password| config.password(password.expose()));
        database.options.as_ref().map(|options| config.options(options));
        if database.requires_channel_binding {
            config.channel_binding(ChannelBinding::Require);
        }
        Ok(Self { tls: database.roots.as_deref().map(verifying).transpose()?, database, config, dial })
    }

    pub(super) async fn session(
        &self,
        opening: &str,
        membership: Arc<Membership>,
    ) -> Result<Session, Failure> {
        let session = Pulse::default().unless_silent(PATIENCE, self.log_in(membership)).await?;
        for statements in [SETTINGS, opening] {
            session.pulse().unless_silent(PATIENCE, session.script(statements)).await?;
        }
        Ok(session)
    }

    async fn log_in(&self, membership: Arc<Membership>) -> Result<Session, Failure> {
        let socket = (self.dial)().await.map_err(Failure::Unreachable)?;
        let unusable = |error: std::io::Error| Failure::Unreachable(error.to_string());
        match &self.database.address {
            ServerAddress::Tcp { host, .. } => {
                self.log_in_over(TcpStream::from_std(socket.into()).map_err(unusable)?, host, membership)
                    .await
            }
            ServerAddress::Socket(_) => {
                self.log_in_over(UnixStream::from_std(socket.into()).map_err(unusable)?, "", membership).await
            }
        }
    }

    async fn log_in_over<S>(
        &self,
        stream: S,
        host: &str,
        membership: Arc<Membership>,
    ) -> Result<Session, Failure>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let session = match self.tls.clone() {
            Some(mut tls) => {
                let Ok(tls) = MakeTlsConnect::<S>::make_tls_connect(&mut tls, host);
                self.config.connect_raw(stream, tls).await.map(|opened| Session::new(opened, membership))
            }
            None => {
                self.config.connect_raw(stream, NoTls).await.map(|opened| Session::new(opened, membership))
            }
        };
        session.map_err(Failure::Login)
    }
}

fn verifying(pem: &str) -> anyhow::Result<MakeRustlsConnect> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    #[expect(deprecated, reason = "it lacks only post-quantum key exchange, as the runner's does")]
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?;
    Ok(MakeRustlsConnect::new(config.with_root_certificates(roots).with_no_client_auth()))
}
