//! Connections from the runner to the hosts that a call may reach.

mod proxy;
mod resolver;
mod verifier;

use std::collections::HashMap;
use std::fs::File;
use std::net::IpAddr;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use habitat_api::network::{Endpoint, HostRule, PinnedAddress, Proxies, is_public};
use habitat_protocol::mutex::lock;
use hyper::body::Bytes;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::ClientConfig;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::ServerName;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use self::resolver::Resolver;
use self::verifier::{Unverified, Verifier};
use crate::host_policy::Route;
use crate::tls::{HTTP1, HTTP2, crypto_provider};
use crate::traffic_log::Refusal;

/// The time allowed for connecting to one address, and for a proxy's or a TLS handshake.
const TIMEOUT: Duration = Duration::from_secs(15);
const ADDRESSES_PER_FAMILY: usize = 2;
const FILE_BYTES: usize = 32 << 20;
/// Without a buffer, rustls reads only a few kilobytes at a time.
const READ_BYTES: usize = 128 << 10;

/// The host's own files, which the jail's pid 1 opened. They are read when first needed.
#[derive(Default)]
pub struct HostFiles {
    pub resolver_settings: Option<File>,
    pub hosts: Option<File>,
    pub roots: Option<File>,
    pub known_hosts: Option<File>,
}

/// What is checked of a database server's certificate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Check {
    Nothing,
    /// That it comes from an authority in `network.ca_file`, and perhaps that it has the host's name.
    OwnRoots {
        with_name: bool,
    },
    /// As for any other host.
    Usual,
}

pub struct Dialer {
    pub files: HostFiles,
    proxies: Matcher,
    more_roots: String,
    pinned: Vec<PinnedAddress>,
    resolver: OnceLock<Resolver>,
    tls: Mutex<HashMap<Check, Option<ClientConfig>>>,
}

pub struct Dialled {
    pub stream: TcpStream,
    /// Bytes from the server that arrived together with the proxy's response.
    pub early: Bytes,
}

impl Dialled {
    pub async fn wait_for_data(&self) {
        if self.early.is_empty() {
            let _data_or_disconnect = self.stream.peek(&mut [0]).await;
        }
    }
}

impl Dialer {
    pub fn new(proxies: &Proxies, more_roots: &str, pinned: &[PinnedAddress]) -> Self {
        Self {
            files: HostFiles::default(),
            proxies: proxy::matcher(proxies),
            more_roots: more_roots.to_owned(),
            pinned: pinned.to_vec(),
            resolver: OnceLock::new(),
            tls: Mutex::default(),
        }
    }

    /// Every port that the broker may have to connect to for this rule.
    pub fn ports_for(&self, rule: &HostRule) -> Vec<u16> {
        let direct = rule.connect.as_ref().unwrap_or(&rule.endpoint);
        [direct.port, resolver::PORT].into_iter().chain(self.proxy_port(&rule.endpoint)).collect()
    }

    pub async fn dial(&self, route: &Route) -> Result<Dialled, Refusal> {
        let stream = match (route.connect(), self.proxy_for(route)) {
            (Some(named), _) => self.dial_as_named(named).await?,
            (_, Some(proxy)) => return self.dial_through(&proxy, &route.target).await,
            _ if route.target.address().is_some() => self.dial_as_named(&route.target).await?,
            _ => self.dial_public(&route.target).await?,
        };
        Ok(Dialled { stream, early: Bytes::new() })
    }

    /// The certificate must be valid for the target, even if a rule redirects the connection to another address.
    pub async fn dial_tls(
        &self,
        route: &Route,
        offers_http2: bool,
    ) -> Result<TlsStream<BufReader<TcpStream>>, Refusal> {
        let protocols: &[&[u8]] = if offers_http2 { &[HTTP2, HTTP1] } else { &[HTTP1] };
        self.handshake(self.dial(route).await?.stream, &route.target, Check::Usual, protocols).await
    }

    /// For a protocol that agrees on TLS once it is connected.
    pub async fn start_tls(
        &self,
        stream: TcpStream,
        target: &Endpoint,
        check: Check,
    ) -> Result<TlsStream<BufReader<TcpStream>>, Refusal> {
        self.handshake(stream, target, check, &[]).await
    }

    async fn handshake(
        &self,
        stream: TcpStream,
        target: &Endpoint,
        check: Check,
        protocols: &[&[u8]],
    ) -> Result<TlsStream<BufReader<TcpStream>>, Refusal> {
        const NAME_IT: &str = "if its certificate is from an authority of your own, name that in `network.ca_file` in config.yaml";
        let name = ServerName::try_from(target.host.clone()).map_err(unreachable)?;
        let settings = lock(&self.tls).entry(check).or_insert_with(|| self.tls_settings(check)).clone();
        let mut settings = settings.ok_or_else(|| match check {
            Check::Usual => Refusal::new(
                "this machine trusts no certificate authority",
                "the owner can install `ca-certificates`",
            ),
            _ => Refusal::new(
                "the URL asks for a certificate from an authority of your own, and the broker has none",
                NAME_IT,
            ),
        })?;
        settings.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        let connect = TlsConnector::from(Arc::new(settings))
            .connect(name, BufReader::with_capacity(READ_BYTES, stream));
        let connected = timeout(TIMEOUT, connect).await.map_err(unreachable)?;
        connected.map_err(|error| Refusal::new(format!("TLS with the server failed: {error}"), NAME_IT))
    }

    pub fn known_hosts(&self) -> String {
        String::from_utf8_lossy(&read(&self.files.known_hosts)).into_owned()
    }

    /// Connects to an endpoint that the owner has named explicitly, so its address need not be public.
    async fn dial_as_named(&self, named: &Endpoint) -> Result<TcpStream, Refusal> {
        connect(self.addresses_of(named).await?, named.port).await
    }

    /// Resolves the name once and connects only to its public and its pinned addresses, so DNS rebinding cannot pass the
    /// check.
    async fn dial_public(&self, target: &Endpoint) -> Result<TcpStream, Refusal> {
        let pinned =
            Vec::from_iter(self.pinned.iter().filter(|one| one.host == *target).map(|one| one.address));
        let mut addresses = match self.addresses_of(target).await {
            // The owner's resolver knows more kinds of name, such as those of multicast DNS.
            Err(_) if !pinned.is_empty() => pinned.clone(),
            addresses => addresses?,
        };
        addresses.retain(|address| is_public(*address) || pinned.contains(address));
        if addresses.is_empty() {
            return Err(Refusal::new(
                "the name resolves to a loopback, private or link-local address that the owner has not confirmed",
                format!("if that is meant, the owner can run `{}`", target.allow_command()),
            ));
        }
        connect(addresses, target.port).await
    }

    async fn addresses_of(&self, endpoint: &Endpoint) -> Result<Vec<IpAddr>, Refusal> {
        if let Some(address) = endpoint.address() {
            return Ok(vec![address]);
        }
        let HostFiles { resolver_settings, hosts, .. } = &self.files;
        let resolver = self.resolver.get_or_init(|| Resolver::new(&read(resolver_settings), &read(hosts)));
        let addresses = resolver.resolve(&endpoint.host).await;
        match addresses.is_empty() {
            true => Err(Refusal::new(
                "it is allowed, but its name does not resolve",
                "check the name, and this machine's network",
            )),
            false => Ok(addresses),
        }
    }

    fn tls_settings(&self, check: Check) -> Option<ClientConfig> {
        let own = self.more_roots.as_bytes();
        let verifier: Arc<dyn ServerCertVerifier> = match check {
            Check::Nothing => Arc::new(Unverified),
            Check::OwnRoots { with_name } => Arc::new(Verifier::new(&[], own, with_name)?),
            Check::Usual => Arc::new(Verifier::new(&read(&self.files.roots), own, true)?),
        };
        let versions = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .ok()?;
        Some(versions.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
}

async fn connect(addresses: Vec<IpAddr>, port: u16) -> Result<TcpStream, Refusal> {
    let mut first_failure = None;
    let of_family = |is_ipv4| {
        addresses.iter().filter(move |address| address.is_ipv4() == is_ipv4).take(ADDRESSES_PER_FAMILY)
    };
    for address in Vec::from_iter(of_family(true).chain(of_family(false)).copied()) {
        let connected = timeout(TIMEOUT, TcpStream::connect((address, port))).await;
        match connected
            .unwrap_or_else(|late| Err(late.into()))
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
        {
            Ok(stream) => return Ok(stream),
            Err(error) => drop(first_failure.get_or_insert(error)),
        }
    }
    Err(unreachable(first_failure.map(|error| error.to_string()).unwrap_or_default()))
}

fn unreachable(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        format!("it is allowed, but cannot be reached: {error}"),
        "check the server, and this machine's network",
    )
}

/// Reads a whole file without `stat`, which the runner's seccomp filter forbids.
fn read(file: &Option<File>) -> Vec<u8> {
    let (mut bytes, mut piece) = (Vec::new(), vec![0; 64 << 10]);
    while let Some(Ok(length @ 1..)) = file.as_ref().map(|file| file.read_at(&mut piece, bytes.len() as u64))
        && bytes.len() < FILE_BYTES
    {
        bytes.extend_from_slice(&piece[..length]);
    }
    bytes
}
