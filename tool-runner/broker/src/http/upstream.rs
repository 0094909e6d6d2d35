//! The pool of server connections behind one of the command's connections.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use habitat_protocol::mutex::lock;
use hyper::body::Incoming;
use hyper::header::{HeaderValue, PROXY_AUTHORIZATION};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::legacy::{Client, Error};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::{BUFFER_BYTES, Body, Security};
use crate::Broker;
use crate::host_policy::Route;
use crate::tls::HTTP2;
use crate::traffic_log::Refusal;

const MAX_IDLE: usize = 8;

pub struct Upstream {
    client: Client<Connector, Body>,
    proxy_password: Option<HeaderValue>,
}

impl Upstream {
    pub fn new(broker: &Arc<Broker>, route: &Arc<Route>, security: Security) -> Self {
        let (tls, spare) = match security {
            Security::Plain(dialled) => (None, dialled.map(|dialled| dialled.stream)),
            Security::Tls { is_http2 } => (Some(is_http2), None),
        };
        let proxy = broker.dialer.forwarding_proxy(route).filter(|_| tls.is_none());
        let connector =
            Connector { broker: broker.clone(), route: route.clone(), tls, spare: Arc::new(spare.into()) };
        let mut settings = Client::builder(broker.tasks.clone());
        settings
            .http1_max_buf_size(BUFFER_BYTES)
            .http2_max_send_buf_size(BUFFER_BYTES)
            .http2_max_frame_size(BUFFER_BYTES as u32);
        // Hyper keeps the original case of header names where they cannot be masked, so that is off for a host with
        // secrets.
        settings
            .http1_preserve_header_case(!broker.credentials.has_any_for(&route.target))
            .pool_max_idle_per_host(MAX_IDLE);
        Self {
            client: settings.build(connector),
            proxy_password: proxy.and_then(|proxy| proxy.basic_auth().cloned()),
        }
    }

    /// If the server could not be connected to, the error's source is a [`Refusal`].
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, Error> {
        request
            .headers_mut()
            .extend(self.proxy_password.clone().map(|password| (PROXY_AUTHORIZATION, password)));
        self.client.request(request).await
    }
}

/// Always connects to its route, whatever the request's URI says.
#[derive(Clone)]
struct Connector {
    broker: Arc<Broker>,
    route: Arc<Route>,
    /// `None` for plain HTTP. Otherwise, whether to offer HTTP/2.
    tls: Option<bool>,
    spare: Arc<Mutex<Option<TcpStream>>>,
}

impl Connector {
    async fn connect(self) -> Result<UpstreamStream, Refusal> {
        let (dialer, spare) = (&self.broker.dialer, lock(&self.spare).take());
        Ok(match (self.tls, dialer.forwarding_proxy(&self.route), spare) {
            (Some(offers_http2), ..) => {
                let stream = dialer.dial_tls(&self.route, offers_http2).await?;
                match stream.get_ref().1.alpn_protocol() == Some(HTTP2) {
                    true => UpstreamStream::new(stream, UpstreamProtocol::Http2),
                    false => UpstreamStream::new(stream, UpstreamProtocol::Http1),
                }
            }
            (_, Some(proxy), _) => {
                UpstreamStream::new(dialer.dial_proxy(&proxy).await?, UpstreamProtocol::Proxy)
            }
            (_, _, Some(stream)) => UpstreamStream::new(stream, UpstreamProtocol::Http1),
            _ => UpstreamStream::new(dialer.dial(&self.route).await?.stream, UpstreamProtocol::Http1),
        })
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = UpstreamStream;
    type Error = Refusal;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Refusal>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        Box::pin(self.clone().connect())
    }
}

enum UpstreamProtocol {
    Http1,
    Http2,
    Proxy,
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// A plain or TLS stream, and the protocol that hyper should use on it.
struct UpstreamStream(Pin<Box<dyn Stream>>, UpstreamProtocol);

impl UpstreamStream {
    fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static, protocol: UpstreamProtocol) -> Self {
        Self(Box::pin(TokioIo::new(stream)), protocol)
    }
}

impl Connection for UpstreamStream {
    fn connected(&self) -> Connected {
        match self.1 {
            UpstreamProtocol::Http1 => Connected::new(),
            UpstreamProtocol::Http2 => Connected::new().negotiated_h2(),
            UpstreamProtocol::Proxy => Connected::new().proxy(true),
        }
    }
}

impl Read for UpstreamStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        into: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        // Many servers close without a TLS `close_notify`. Hyper still detects a truncated body from its length or
        // chunks.
        self.0.as_mut().poll_read(task, into).map(|read| match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl Write for UpstreamStream {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.as_mut().poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.as_mut().poll_write_vectored(task, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_shutdown(task)
    }
}
