//! PostgreSQL. A command signs in to the broker with a placeholder, and the broker to the server with the password.
//! After that the session's bytes pass unread, so COPY, LISTEN and the rest of the protocol work as they do outside.

pub mod messages;
mod server;

use std::io;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use habitat_api::item::DatabaseUrl;
use habitat_api::network::Endpoint;
use habitat_api::secret::Secret;
use habitat_protocol::call::Brokering;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use self::messages::{ASK_FOR_PASSWORD, Startup, StartupMessage};
use crate::connection::no_handshake;
use crate::credentials::placeholder;
use crate::host_policy::Route;
use crate::traffic_log::{Record, Refusal};
use crate::{Broker, relay};

const INVALID_AUTHORIZATION: &str = "28000";
const INVALID_PASSWORD: &str = "28P01";
const BUFFER_BYTES: usize = 32 << 10;

type Client = Either<TcpStream, tokio_rustls::server::TlsStream<TcpStream>>;

pub struct Database {
    pub item: i64,
    pub url: DatabaseUrl,
    pub placeholder: String,
    pub usual_variable: Option<String>,
    /// The name by which this call reaches it, if another call on the same loopback has the server's own address.
    pub alias: Option<Endpoint>,
}

/// A refusal, with the SQLSTATE that the command is told.
struct Failure {
    code: String,
    refusal: Refusal,
}

impl Failure {
    fn new(code: &str, reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code: code.to_owned(), refusal: Refusal::new(reason, fix) }
    }
}

impl Database {
    pub fn new(rules: &Brokering, value: &Secret) -> anyhow::Result<Self> {
        let url =
            DatabaseUrl::parse(&String::from_utf8_lossy(value.expose())).map_err(|problem| anyhow!(problem));
        let url = url.with_context(|| format!("vault item {} cannot be brokered", rules.item))?;
        anyhow::ensure!(
            rules.hosts.contains(&url.server),
            "vault item {} is not for the server in its URL",
            rules.item
        );
        let (placeholder, usual_variable) = (placeholder::shapeless(), rules.usual_variable.clone());
        Ok(Self { item: rules.item, url, placeholder, usual_variable, alias: None })
    }

    /// The URL that the command gets.
    pub fn url_for_command(&self) -> String {
        self.url.for_command(&self.placeholder, self.alias.as_ref())
    }

    pub fn is_at(&self, target: &Endpoint) -> bool {
        let server = &self.url.server;
        // All names of the loopback share one listener.
        let is_same_port = server.is_loopback() && target.is_loopback() && server.port == target.port;
        server == target || is_same_port || self.alias.as_ref() == Some(target)
    }
}

impl Broker {
    pub(crate) async fn serve_database(
        &self,
        client: TcpStream,
        route: &Route,
        record: &Arc<Record>,
    ) -> Result<(), Refusal> {
        let Some((mut client, startup)) = self.read_startup(client, &route.target).await? else {
            return Ok(());
        };
        let databases =
            Vec::from_iter(self.databases.iter().filter(|database| database.is_at(&route.target)));
        let message = match startup {
            Startup::Session(message) => message,
            Startup::Cancel(request) => return self.cancel(&databases, &request).await,
            _ => return Err(not_postgres()),
        };
        let server = match self.open_session(&mut client, &databases, &message, record).await {
            Ok(Some(server)) => server,
            Ok(None) => return Ok(()),
            Err(Failure { code, refusal }) => {
                let text = format!("anima: {}; fix: {}", refusal.reason, refusal.fix);
                let error = messages::fatal_error(&code, &self.traffic_log.masks.mask_text(&text));
                let _the_denial_says_it_too = client.write_all(&error).await.and(client.shutdown().await);
                return Err(refusal);
            }
        };
        match (client, server) {
            (Either::Left(client), Either::Left(server)) => {
                if let (Ok(client), Ok(server)) = (relay::descriptor(client), relay::descriptor(server)) {
                    relay::between(&self.tasks, client, server, record).await;
                }
            }
            (client, server) => {
                let ((from_client, to_client), (from_server, to_server)) =
                    (tokio::io::split(client), tokio::io::split(server));
                // The protocol has no half-close, so the end of either side is the session's.
                tokio::select! {
                    _ = pump(from_client, to_server, |bytes| record.sent(bytes)) => {}
                    _ = pump(from_server, to_client, |bytes| record.received(bytes)) => {}
                }
            }
        }
        Ok(())
    }

    /// Answers requests for encryption until the first real message. `None` if the command hangs up.
    async fn read_startup(
        &self,
        client: TcpStream,
        target: &Endpoint,
    ) -> Result<Option<(Client, Startup)>, Refusal> {
        let mut client = Either::Left(client);
        loop {
            let startup = match messages::read_startup(&mut client).await {
                Ok(startup) => startup,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => return Err(not_postgres()),
                Err(_disconnected) => return Ok(None),
            };
            client = match (startup, client, &self.authority) {
                (Startup::Tls, Either::Left(mut plain), Some(authority)) => {
                    let settings = authority.settings_for(&target.host).map_err(|_| not_postgres())?;
                    let accept = async {
                        plain.write_all(b"S").await.map(|()| TlsAcceptor::from(settings).accept(plain))?.await
                    };
                    Either::Right(accept.await.map_err(no_handshake)?)
                }
                (Startup::Gss, mut client, _) => match client.write_all(b"N").await {
                    Ok(()) => client,
                    Err(_disconnected) => return Ok(None),
                },
                (startup, client, _) => return Ok(Some((client, startup))),
            };
        }
    }

    /// `None` if the command hangs up, as `psql` does to ask its user for a password.
    async fn open_session(
        &self,
        client: &mut Client,
        databases: &[&Database],
        message: &StartupMessage,
        record: &Record,
    ) -> Result<Option<server::Server>, Failure> {
        let is_asked_for =
            |it: &&&Database| it.url.user == message.user && it.url.database == message.database;
        let fitting = Vec::from_iter(databases.iter().filter(is_asked_for));
        let Some(first) = fitting.first() else {
            return Err(Failure::new(
                INVALID_AUTHORIZATION,
                format!(
                    "no item of this call is for the user {:.64?} and the database {:.64?}",
                    message.user, message.database
                ),
                "connect with the item's URL or the PG* variables; for another user or database, the owner adds another item",
            ));
        };
        if message.is_replication {
            // One for logical replication takes `BASE_BACKUP` too.
            let reason = "a replication session could read every database of the server";
            return Err(Failure::new(INVALID_AUTHORIZATION, reason, "use pg_dump, or an item with --inject"));
        }
        // Before the password is asked for, because `pg_isready` takes that question for a server that is up.
        let mut server = self.connect_to(first).await?;
        let ask = async {
            client.write_all(&ASK_FOR_PASSWORD).await.and(client.flush().await)?;
            messages::read_password(client).await
        };
        let Ok(password) = ask.await else { return Ok(None) };
        let Some(database) = fitting.iter().find(|it| bool::from(it.placeholder.as_bytes().ct_eq(&password)))
        else {
            return Err(Failure::new(
                INVALID_PASSWORD,
                "the password is not this call's placeholder",
                "use the item's URL or $PGPASSWORD as this call has them; each call gets a new one",
            ));
        };
        if database.item != first.item {
            server = self.connect_to(database).await?;
        }
        record.update(|traffic| traffic.items.push(database.item));
        self.traffic_log.report_now(record).await;
        let greeting = server::sign_in(&mut server, database, message).await?;
        Ok(client.write_all(&greeting).await.and(client.flush().await).ok().map(|()| server))
    }

    /// The request has the key that the server gave to a session, and is worthless without one.
    async fn cancel(&self, databases: &[&Database], request: &[u8]) -> Result<(), Refusal> {
        let mut server =
            self.connect_to(databases.first().ok_or_else(not_postgres)?).await.map_err(|it| it.refusal)?;
        if server.write_all(request).await.and(server.flush().await).is_ok() {
            // The client takes the end of the connection as the sign that the server has acted.
            let _no_answer_comes = self.tasks.while_running(server.read(&mut [0])).await;
        }
        Ok(())
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    count: impl Fn(usize),
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let length @ 1.. = from.read(&mut buffer).await? {
        count(length);
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
    to.shutdown().await
}

fn not_postgres() -> Refusal {
    Refusal::new(
        "a brokered database is at this port, and the command did not start a PostgreSQL session",
        "connect with the item's URL, and without sslnegotiation=direct",
    )
}
