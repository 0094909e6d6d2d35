//! The broker's own connection and login to a database's server.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use habitat_api::item::SslMode;
use habitat_api::network::HostRule;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::{AuthenticationSaslBody, ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5912;

use super::messages::{StartupMessage, read_message};
use super::{Database, Failure, INVALID_AUTHORIZATION};
use crate::Broker;
use crate::dial::Check;
use crate::host_policy::Route;

/// A serverless database may have to start first.
const TIMEOUT: Duration = Duration::from_secs(30);
const CANNOT_CONNECT_NOW: &str = "57P03";
/// No login has more messages from the server.
const MAX_MESSAGES: usize = 16;

pub type Server = Either<TcpStream, TlsStream<BufReader<TcpStream>>>;

impl Broker {
    /// Connects, over TLS as the URL says.
    pub(super) async fn connect_to(&self, Database { url, item, .. }: &Database) -> Result<Server, Failure> {
        let failed = |refusal| Failure { code: CANNOT_CONNECT_NOW.to_owned(), refusal };
        // A rule of the owner's may redirect it.
        let mut rules = self.host_policy.route(&url.server).map(|route| route.rules).unwrap_or_default();
        rules.push(HostRule { connect: Some(url.server.clone()), ..HostRule::whole(url.server.clone(), "") });
        let route = Route { target: url.server.clone(), rules };
        let mut stream = self.dialer.dial(&route).await.map_err(failed)?.stream;
        let check = match url.ssl_mode {
            SslMode::Disable => return Ok(Either::Left(stream)),
            SslMode::Prefer | SslMode::Require => Check::Nothing,
            // Any public authority would vouch for some name, so without the name only the owner's count.
            SslMode::VerifyCa => Check::OwnRoots { with_name: false },
            SslMode::VerifyFull if url.has_own_roots => Check::OwnRoots { with_name: true },
            SslMode::VerifyFull => Check::Usual,
        };
        let ask_for_tls = async {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            stream.write_all(&request).await?;
            stream.read_u8().await
        };
        match in_time(ask_for_tls).await? {
            b'S' => {
                self.dialer.start_tls(stream, &route.target, check).await.map(Either::Right).map_err(failed)
            }
            b'N' if url.ssl_mode == SslMode::Prefer => Ok(Either::Left(stream)),
            b'N' => Err(Failure::new(
                INVALID_AUTHORIZATION,
                "the server offers no TLS, and the URL's sslmode asks for it",
                format!(
                    "turn TLS on at the server, or the owner changes the URL with `anima vault edit {item}`"
                ),
            )),
            _ => Err(broken(io::ErrorKind::InvalidData.into())),
        }
    }
}

/// Returns the messages that the client is to get, up to `AuthenticationOk`.
pub async fn sign_in(
    server: &mut Server,
    database: &Database,
    startup: &StartupMessage,
) -> Result<Vec<u8>, Failure> {
    let Database { url, item, .. } = database;
    let refused = |reason: &str| {
        let fix = format!("the owner checks the server, or changes the URL with `anima vault edit {item}`");
        Failure::new(INVALID_AUTHORIZATION, reason, fix)
    };
    let (password, mut outgoing) = (url.password.expose(), BytesMut::new());
    let others = startup.others.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let parameters = [("user", url.user.as_str()), ("database", &url.database)].into_iter().chain(others);
    frontend::startup_message(parameters, &mut outgoing).map_err(broken)?;
    outgoing[4..8].copy_from_slice(&startup.version.to_be_bytes());

    let (mut for_client, mut scram, mut is_bound) = (Vec::new(), None::<ScramSha256>, false);
    for _ in 0..MAX_MESSAGES {
        let exchange = async {
            server.write_all(&outgoing.split()).await.and(server.flush().await)?;
            read_message(server).await
        };
        let raw = in_time(exchange).await?;
        // `NegotiateProtocolVersion` and notices.
        if b"vN".contains(&raw[0]) {
            for_client.extend(raw);
            continue;
        }
        let is_safe_in_the_clear = matches!(server, Either::Right(_))
            || url.server.is_loopback()
            || url.ssl_mode == SslMode::Disable;
        let written = match (Message::parse(&mut BytesMut::from(&raw[..])).map_err(broken)?, &mut scram) {
            (Some(Message::ErrorResponse(error)), _) => return Err(servers_refusal(&error, refused)),
            (Some(Message::AuthenticationSasl(offer)), None) => {
                let (mechanism, binding) = choose_mechanism(server, &offer).map_err(broken)?;
                is_bound = mechanism == SCRAM_SHA_256_PLUS;
                let started = scram.insert(ScramSha256::new(password, binding));
                frontend::sasl_initial_response(mechanism, started.message(), &mut outgoing)
            }
            _ if url.needs_channel_binding && !is_bound => {
                return Err(refused("the URL requires channel binding, and the server does not offer it"));
            }
            (Some(Message::AuthenticationSaslContinue(body)), Some(scram)) => scram
                .update(body.data())
                .and_then(|()| frontend::sasl_response(scram.message(), &mut outgoing)),
            (Some(Message::AuthenticationSaslFinal(body)), open @ Some(_)) => {
                open.take().map_or(Ok(()), |mut scram| scram.finish(body.data()))
            }
            (Some(Message::AuthenticationOk), None) => return Ok([for_client, raw].concat()),
            (_, Some(_)) => return Err(refused("the server did not prove that it knows the password")),
            (Some(Message::AuthenticationMd5Password(body)), _) if !is_bound => {
                let hash = md5_hash(url.user.as_bytes(), password, body.salt());
                frontend::password_message(hash.as_bytes(), &mut outgoing)
            }
            (Some(Message::AuthenticationCleartextPassword), _) if is_safe_in_the_clear && !is_bound => {
                frontend::password_message(password, &mut outgoing)
            }
            (Some(Message::AuthenticationCleartextPassword), _) => {
                return Err(refused(
                    "the server asks for the password without TLS, which needs sslmode=disable",
                ));
            }
            _ => {
                return Err(refused(
                    "the server asks for a kind of login other than a password, such as Kerberos",
                ));
            }
        };
        written.map_err(broken)?;
    }
    Err(broken(io::ErrorKind::InvalidData.into()))
}

fn choose_mechanism(
    server: &Server,
    offer: &AuthenticationSaslBody,
) -> io::Result<(&'static str, ChannelBinding)> {
    let offered: Vec<_> = offer.mechanisms().collect()?;
    let Either::Right(tls) = server else { return Ok((SCRAM_SHA_256, ChannelBinding::unsupported())) };
    let certificate = tls.get_ref().1.peer_certificates().and_then(<[_]>::first);
    Ok(match certificate.and_then(|certificate| end_point_hash(certificate)) {
        Some(hash) if offered.contains(&SCRAM_SHA_256_PLUS) => {
            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
        }
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    })
}

/// RFC 5929 hashes the certificate as its own signature does, with SHA-256 at the least.
fn end_point_hash(certificate: &[u8]) -> Option<Vec<u8>> {
    Some(match Certificate::from_der(certificate).ok()?.signature_algorithm.oid {
        rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
        | rfc5912::ECDSA_WITH_SHA_256 => Sha256::digest(certificate).to_vec(),
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => {
            Sha384::digest(certificate).to_vec()
        }
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => {
            Sha512::digest(certificate).to_vec()
        }
        _ => return None,
    })
}

fn servers_refusal(error: &ErrorResponseBody, refused: impl Fn(&str) -> Failure) -> Failure {
    let field = |kind| {
        let found = error.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
        found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned()).unwrap_or_default()
    };
    Failure { code: field(b'C'), ..refused(&format!("the server refused the login: {:.500}", field(b'M'))) }
}

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> Result<T, Failure> {
    timeout(TIMEOUT, work).await.unwrap_or_else(|late| Err(late.into())).map_err(broken)
}

fn broken(error: io::Error) -> Failure {
    let reason = format!("the server does not answer as PostgreSQL does: {error}");
    Failure::new(CANNOT_CONNECT_NOW, reason, "check the server, and the port in the item's URL")
}
