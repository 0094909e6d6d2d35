//! The connections to the server that stand behind one of the command's.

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

use super::{BUFFER_BYTES, Security, Upload};
use crate::Broker;
use crate::tls::HTTP2;
use crate::gate::Route;
use crate::ledger::Refusal;

const MOST_IDLE: usize = 8;

pub struct Upstream {
    client: Client<Connector, Upload>,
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
        // The kept spelling of a name is out of the masks' reach.
        settings
            .http1_preserve_header_case(!broker.credentials.has_any_for(&route.target))
            .pool_max_idle_per_host(MOST_IDLE);
        Self {
            client: settings.build(connector),
            proxy_password: proxy.and_then(|proxy| proxy.basic_auth().cloned()),
        }
    }

    /// If the server could not be connected to, the error's source is a [`Refusal`].
    pub async fn send(&self, mut request: Request<Upload>) -> Result<Response<Incoming>, Error> {
        request
            .headers_mut()
            .extend(self.proxy_password.clone().map(|password| (PROXY_AUTHORIZATION, password)));
        self.client.request(request).await
    }
}

/// It dials its route, whatever address a request has.
#[derive(Clone)]
struct Connector {
    broker: Arc<Broker>,
    route: Arc<Route>,
    /// With whether to offer HTTP/2.
    tls: Option<bool>,
    spare: Arc<Mutex<Option<TcpStream>>>,
}

impl Connector {
    async fn connect(self) -> Result<Link, Refusal> {
        let (dialer, spare) = (&self.broker.dialer, lock(&self.spare).take());
        Ok(match (self.tls, dialer.forwarding_proxy(&self.route), spare) {
            (Some(offers_http2), ..) => {
                let stream = dialer.dial_tls(&self.route, offers_http2).await?;
                match stream.get_ref().1.alpn_protocol() == Some(HTTP2) {
                    true => Link::new(stream, Speaks::Http2),
                    false => Link::new(stream, Speaks::Http1),
                }
            }
            (_, Some(proxy), _) => Link::new(dialer.dial_proxy(&proxy).await?, Speaks::Proxy),
            (_, _, Some(stream)) => Link::new(stream, Speaks::Http1),
            _ => Link::new(dialer.dial(&self.route).await?.stream, Speaks::Http1),
        })
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Link;
    type Error = Refusal;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Refusal>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        Box::pin(self.clone().connect())
    }
}

enum Speaks {
    Http1,
    Http2,
    Proxy,
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// A stream of any kind, which tells hyper what to speak on it.
struct Link(Pin<Box<dyn Stream>>, Speaks);

impl Link {
    fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static, speaks: Speaks) -> Self {
        Self(Box::pin(TokioIo::new(stream)), speaks)
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        match self.1 {
            Speaks::Http1 => Connected::new(),
            Speaks::Http2 => Connected::new().negotiated_h2(),
            Speaks::Proxy => Connected::new().proxy(true),
        }
    }
}

impl Read for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        into: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        // Many servers end a reply by closing, without TLS's own farewell. Hyper still notices a cut length or chunk.
        self.0.as_mut().poll_read(task, into).map(|read| match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl Write for Link {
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
