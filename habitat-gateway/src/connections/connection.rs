//! One TCP connection: who is on it, how long it may take, and how it ends.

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

use super::Site;
use crate::quota::Claim;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HEAD_BYTES: usize = 64 * 1024;
/// Also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(5);

/// Each of its requests has it attached.
pub struct Connection {
    pub listener_kind: ListenerKind,
    /// The address of this machine that it was made to.
    pub dialled: IpAddr,
    pub peer: IpAddr,
    pub since: Instant,
    seat: Mutex<Option<Claim>>,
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
            seat: Mutex::default(),
            hangup: Notify::new(),
        }
    }

    /// The other listeners are there to be reached from elsewhere, also through what forwards a port.
    pub fn is_plain_loopback(&self) -> bool {
        self.listener_kind == ListenerKind::Plain && self.dialled.is_loopback() && self.peer.is_loopback()
    }

    /// It has shown no valid token, and is not waiting to have one judged.
    pub fn is_stranger(&self) -> bool {
        self.seat().is_none()
    }

    /// Its place among the connections of the token that it showed last.
    pub fn seat(&self) -> MutexGuard<'_, Option<Claim>> {
        lock(&self.seat)
    }

    /// Ends it, also while its client takes nothing.
    pub fn hang_up(&self) {
        self.hangup.notify_one();
    }

    /// Errors here are the client's own affair, and are not logged: anyone who can connect could fill the log.
    pub(super) async fn serve(self: Arc<Self>, stream: TcpStream, site: Arc<Site>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let talk = async {
            if self.listener_kind != ListenerKind::Tls {
                return self.converse(stream, &site).await;
            }
            let stream = timeout(HANDSHAKE_TIMEOUT, site.certificates.accept(stream)).await??;
            self.converse(stream, &site).await
        };
        tokio::select! {
            biased;
            ended = talk => ended,
            () = self.hangup.notified() => Ok(()),
        }
    }

    async fn converse(
        self: &Arc<Self>,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        site: &Site,
    ) -> io::Result<()> {
        let router = if self.listener_kind == ListenerKind::Challenge { &site.challenges } else { &site.api };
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
                () = site.warden.closed() => {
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
