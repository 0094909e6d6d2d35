//! The listening sockets, and how many connections they may have.

mod connection;

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use habitat_protocol::client::Client;
use habitat_protocol::listen::{BoundAddresses, ListenerKind};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{Id, JoinSet};
use tokio::time::{sleep, timeout};

pub use self::connection::Connection;
use crate::tls::Certificates;

const MAX_CONNECTIONS: u64 = 2048;
const SPARE_DESCRIPTORS: u64 = 32;
/// How long a new connection has to show a token before it can be evicted.
const GRACE: Duration = Duration::from_secs(2);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(250);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The routers and the shared state that serve every connection.
pub struct Services {
    pub api: Router,
    pub challenges: Router,
    pub certificates: Arc<Certificates>,
    pub warden: Client,
}

pub struct Listeners {
    sockets: Vec<(ListenerKind, TcpListener)>,
    capacity: usize,
}

impl Listeners {
    /// Needs a running runtime, and a process that is not yet confined.
    pub fn new(bound_addresses: &BoundAddresses, sockets: Vec<OwnedFd>) -> io::Result<Self> {
        let adopt = |(&(listener_kind, _), socket)| {
            let socket = std::net::TcpListener::from(socket);
            socket.set_nonblocking(true)?;
            Ok((listener_kind, socket.try_into()?))
        };
        let sockets = bound_addresses.0.iter().zip(sockets).map(adopt).collect::<io::Result<_>>()?;
        Ok(Self { sockets, capacity: connection_capacity()? })
    }

    /// The most connections that one token may hold. With 2,048 in all, this exceeds the number of calls that
    /// may run or wait.
    pub fn connections_per_token(&self) -> usize {
        self.capacity - self.capacity / 4
    }

    /// Serves until the warden has gone. Connections not yet accepted wait for the next gateway.
    pub async fn serve(mut self, services: Services) {
        let (services, mut tasks) = (Arc::new(services), JoinSet::new());
        let mut open = HashMap::new();
        let mut warden_gone = pin!(services.warden.closed());
        loop {
            let is_full = tasks.len() >= self.capacity;
            tokio::select! {
                biased;
                () = &mut warden_gone => break,
                Some(ended) = tasks.join_next_with_id() => {
                    open.remove(&ended.map_or_else(|error| error.id(), |(id, _)| id));
                }
                () = evict_unauthenticated(&open), if is_full => {}
                (listener_kind, accepted) = self.accept(), if !is_full => match accepted {
                    Ok((stream, peer)) => {
                        let Ok(dialled) = stream.local_addr() else { continue };
                        let connection = Arc::new(Connection::new(listener_kind, dialled.ip(), peer.ip()));
                        open.insert(tasks.spawn(connection.clone().serve(stream, services.clone())).id(), connection);
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        // Requests in flight get a 503 at once. The timeout is for event streams and idle peers, which never
        // finish.
        let _cut_short = timeout(SHUTDOWN_TIMEOUT, tasks.join_all()).await;
    }

    /// Polls the listeners in turn, so that a busy one does not starve the others.
    async fn accept(&mut self) -> (ListenerKind, io::Result<(TcpStream, SocketAddr)>) {
        poll_fn(|context| {
            for _ in 0..self.sockets.len() {
                self.sockets.rotate_left(1);
                let (listener_kind, socket) = &self.sockets[0];
                if let Poll::Ready(accepted) = socket.poll_accept(context) {
                    return Poll::Ready((*listener_kind, accepted));
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// Closes the oldest connection without a valid token, so that unauthenticated clients cannot take every slot.
async fn evict_unauthenticated(open: &HashMap<Id, Arc<Connection>>) {
    let evictable = open.values().filter(|open| open.is_unauthenticated() && open.since.elapsed() >= GRACE);
    evictable.min_by_key(|open| open.since).inspect(|oldest| oldest.hang_up());
    sleep(ACCEPT_PAUSE).await;
}

/// Returns how many connections fit in the descriptor limit. Each may need two more descriptors, for a secret
/// channel or a long message.
fn connection_capacity() -> io::Result<usize> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let descriptors = hard.min(3 * MAX_CONNECTIONS + SPARE_DESCRIPTORS);
    setrlimit(Resource::RLIMIT_NOFILE, descriptors, hard)?;
    Ok((descriptors.saturating_sub(SPARE_DESCRIPTORS) / 3).max(1) as usize)
}
