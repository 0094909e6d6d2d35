//! One TCP connection: its peer, its timeouts and its shutdown.

use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use habitat_protocol::listen::ListenerKind;
use habitat_protocol::mutex::lock;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Services;
use crate::quota::Claim;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HEAD_BYTES: usize = 64 * 1024;
/// The time allowed for a request's headers. It is also the idle timeout of a connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(5);

/// The state of one connection. It is attached to each request as an extension.
pub struct Connection {
    pub listener_kind: ListenerKind,
    /// The local address that the client connected to.
    pub dialled: IpAddr,
    pub peer: IpAddr,
    pub since: Instant,
    slot: Mutex<Option<Claim>>,
    hangup: Notify,
}

impl Connection {
    pub fn new(listener_kind: ListenerKind, dialled: IpAddr, peer: IpAddr) -> Self {
        let (dialled, peer) = (dialled.to_canonical(), peer.to_canonical());
        Self {
            listener_kind,
            dialled,
            peer,
            since: Instant::now(),
            slot: Mutex::default(),
            hangup: Notify::new(),
        }
    }

    /// Whether this is a loopback client of the plain listener. A loopback peer of any other listener may be a
    /// forwarded remote client.
    pub fn is_plain_loopback(&self) -> bool {
        self.listener_kind == ListenerKind::Plain && self.dialled.is_loopback() && self.peer.is_loopback()
    }

    /// Whether the client has shown no valid token, and has no token check pending.
    pub fn is_unauthenticated(&self) -> bool {
        self.slot().is_none()
    }

    /// The slot that this connection takes in the quota of the last token that it showed.
    pub fn slot(&self) -> MutexGuard<'_, Option<Claim>> {
        lock(&self.slot)
    }

    /// Closes the connection, even if the client has stopped reading.
    pub fn hang_up(&self) {
        self.hangup.notify_one();
    }

    /// Serves the connection until it ends. Errors are not logged, because anyone who can connect could fill
    /// the log.
    pub(super) async fn serve(self: Arc<Self>, stream: TcpStream, services: Arc<Services>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let talk = async {
            if self.listener_kind != ListenerKind::Tls {
                return self.serve_http(stream, &services).await;
            }
            let stream = timeout(HANDSHAKE_TIMEOUT, services.certificates.accept(stream)).await??;
            self.serve_http(stream, &services).await
        };
        tokio::select! {
            biased;
            ended = talk => ended,
            () = self.hangup.notified() => Ok(()),
        }
    }

    async fn serve_http(
        self: &Arc<Self>,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        services: &Services,
    ) -> io::Result<()> {
        let router =
            if self.listener_kind == ListenerKind::Challenge { &services.challenges } else { &services.api };
        let router = TowerToHyperService::new(router.clone());
        let service = service_fn(|mut request| {
            request.extensions_mut().insert(self.clone());
            router.call(request)
        });
        {
            let mut http = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(HEAD_TIMEOUT)
                    .max_buf_size(HEAD_BYTES)
                    .serve_connection(TokioIo::new(&mut stream), service)
            );
            let _ended = tokio::select! {
                biased;
                ended = &mut http => ended,
                () = services.warden.closed() => {
                    http.as_mut().graceful_shutdown();
                    http.await
                }
            };
        }
        // Closing with a refused body unread would reset the connection, and the client would lose the refusal.
        let linger = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        timeout(LINGER, linger).await?.map(drop)
    }
}
