//! HTTPS to the ACME server. Each request has a connection of its own, which a dialer makes.

use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use axum::body::Bytes;
use axum::http::uri::{PathAndQuery, Scheme};
use axum::http::{Request, header};
use habitat_protocol::channel::Channel;
use habitat_protocol::listen::Acme;
use habitat_protocol::message::{FromChild, ToChild};
use habitat_protocol::role::Role;
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const ANSWER_BYTES: usize = 512 * 1024;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub struct Transport {
    supervisor: Arc<Channel<FromChild>>,
    server: (String, u16),
    tls: TlsConnector,
}

impl Transport {
    pub fn new(acme: &Acme, supervisor: Channel<FromChild>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(acme.roots.as_bytes()).flatten());
        let settings = ClientConfig::builder_with_provider(crate::tls::ciphers())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            supervisor: supervisor.into(),
            server: acme.server.clone(),
            tls: Arc::new(settings).into(),
        })
    }

    async fn exchange(&self, mut request: Request<BodyWrapper<Bytes>>) -> anyhow::Result<BytesResponse> {
        let (url, (host, port)) = (request.uri().clone(), &self.server);
        let target = url.authority().context("the authority gave a URL without a host")?;
        ensure!(
            url.scheme() == Some(&Scheme::HTTPS)
                && target.host().trim_matches(['[', ']']).eq_ignore_ascii_case(host)
                && target.port_u16().unwrap_or(443) == *port,
            "the authority points to {url}, which is not on the server of its directory"
        );
        request.headers_mut().insert(header::HOST, target.as_str().parse()?);
        *request.uri_mut() = url.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")).into();

        let stream = TcpStream::from_std(self.dial()?.into())?;
        let stream = self.tls.connect(ServerName::try_from(host.clone())?, stream).await;
        let stream = stream.context("no TLS with it (a private authority's root goes in network.ca_file)")?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (parts, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, ANSWER_BYTES).collect().await.map_err(|error| anyhow!(error))?;
        Ok(BytesResponse { parts, body: Box::new(body.to_bytes()) })
    }

    /// Blocks, since the certifier has nothing else to do.
    fn dial(&self) -> anyhow::Result<OwnedFd> {
        let only = |mut descriptors: Vec<OwnedFd>| descriptors.pop().context("no socket came");
        self.supervisor.send(FromChild::DialAcme, &[])?;
        let dialer = match self.supervisor.receive().context("the supervisor has stopped")? {
            (ToChild::Failed(problem), _) => bail!(problem),
            (_, link) => Channel::<ToChild>::new(only(link)?, Role::Certifier, Role::Dialer),
        };
        match dialer.receive().context("the dialer has ended")? {
            (FromChild::Failed(problem), _) => bail!(problem),
            (_, socket) => only(socket),
        }
    }
}

impl HttpClient for Transport {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let transport = self.clone();
        Box::pin(async move {
            let answer = timeout(ANSWER_TIMEOUT, transport.exchange(request)).await;
            let answer = answer.unwrap_or_else(|_| Err(anyhow!("it does not answer")));
            answer.map_err(|error| Error::Other(format!("{error:#}").into()))
        })
    }
}
