//! Opens a session: a socket that another has dialled, then TLS, the login and its locks.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use habitat_protocol::boot::{Database, DatabaseTls, ServerAddress};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::Failure;
use super::pulse::{PATIENCE, Pulse};
use super::session::Session;
use super::sharing::Membership;
use super::tls;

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
        // The server cuts a long name, so the part that tells services apart goes first.
        let name = format!("anima {service} {}", database.application_name.as_deref().unwrap_or_default());
        config.user(&database.user).dbname(&database.name).application_name(name.trim_end());
        if database.tls.as_ref().is_some_and(|tls| tls.is_direct) {
            config.ssl_negotiation(SslNegotiation::Direct);
        }
        config.ssl_mode(if database.tls.is_some() { SslMode::Require } else { SslMode::Disable });
        database.password.as_ref().map(|password| config.password(password.expose()));
        database.options.as_ref().map(|options| config.options(options));
        if database.requires_channel_binding {
            config.channel_binding(ChannelBinding::Require);
        }
        let tls = database.tls.as_ref().map(tls::client).transpose().map_err(anyhow::Error::msg)?;
        Ok(Self { tls: tls.map(MakeRustlsConnect::new), database, config, dial })
    }

    pub(super) async fn session(
        &self,
        opening: &str,
        membership: Arc<Membership>,
    ) -> Result<Session, Failure> {
        let patience = self.database.connect_timeout.unwrap_or(PATIENCE);
        let session = Pulse::default().unless_silent(patience, self.log_in(membership)).await?;
        for statements in [SETTINGS, opening] {
            session.pulse().unless_silent(PATIENCE, session.script(statements)).await?;
        }
        Ok(session)
    }

    async fn log_in(&self, membership: Arc<Membership>) -> Result<Session, Failure> {
        let socket = (self.dial)().await.map_err(Failure::Unreachable)?;
        let unusable = |error: std::io::Error| Failure::Unreachable(error.to_string());
        match &self.database.address {
            ServerAddress::Tcp { .. } => {
                self.log_in_over(TcpStream::from_std(socket.into()).map_err(unusable)?, membership).await
            }
            ServerAddress::Socket(_) => {
                self.log_in_over(UnixStream::from_std(socket.into()).map_err(unusable)?, membership).await
            }
        }
    }

    async fn log_in_over<S>(&self, stream: S, membership: Arc<Membership>) -> Result<Session, Failure>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let session = match self.tls.clone().zip(self.database.tls.as_ref()) {
            Some((mut tls, DatabaseTls { host, .. })) => {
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
