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

const MOST_CONNECTIONS: u64 = 2048;
const SPARE_DESCRIPTORS: u64 = 32;
/// How long a connection has to show a token, before it can be made to give way to a new one.
const GRACE: Duration = Duration::from_secs(2);
const LAST_ANSWERS: Duration = Duration::from_millis(250);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What the connections lead to.
pub struct Site {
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
        Ok(Self { sockets, capacity: make_room()? })
    }

    /// Of 2,048, that is more than the calls that may run and wait.
    pub fn share_of_a_token(&self) -> usize {
        self.capacity - self.capacity / 4
    }

    /// Serves until the warden has gone. Connections not yet accepted wait for the next gateway.
    pub async fn serve(mut self, site: Site) {
        let (site, mut tasks) = (Arc::new(site), JoinSet::new());
        let mut open = HashMap::new();
        let mut warden_gone = pin!(site.warden.closed());
        loop {
            let is_full = tasks.len() >= self.capacity;
            tokio::select! {
                biased;
                () = &mut warden_gone => break,
                Some(ended) = tasks.join_next_with_id() => {
                    open.remove(&ended.map_or_else(|error| error.id(), |(id, _)| id));
                }
                () = evict_a_stranger(&open), if is_full => {}
                (listener_kind, accepted) = self.accept(), if !is_full => match accepted {
                    Ok((stream, peer)) => {
                        let Ok(dialled) = stream.local_addr() else { continue };
                        let connection = Arc::new(Connection::new(listener_kind, dialled.ip(), peer.ip()));
                        open.insert(tasks.spawn(connection.clone().serve(stream, site.clone())).id(), connection);
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        // Requests in flight have their 503 at once. Event streams and idle peers would never finish.
        let _cut_short = timeout(LAST_ANSWERS, tasks.join_all()).await;
    }

    /// Takes the listeners in turn, so that a crowd at one does not hold up the others.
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

/// Ends the oldest connection that has shown no valid token, so that strangers cannot keep everyone else out.
async fn evict_a_stranger(open: &HashMap<Id, Arc<Connection>>) {
    let strangers = open.values().filter(|open| open.is_stranger() && open.since.elapsed() >= GRACE);
    strangers.min_by_key(|stranger| stranger.since).inspect(|oldest| oldest.hang_up());
    sleep(ACCEPT_PAUSE).await;
}

/// Returns how many connections fit. Each may need two more descriptors, for a secret channel or a long message.
fn make_room() -> io::Result<usize> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let descriptors = hard.min(3 * MOST_CONNECTIONS + SPARE_DESCRIPTORS);
    setrlimit(Resource::RLIMIT_NOFILE, descriptors, hard)?;
    Ok((descriptors.saturating_sub(SPARE_DESCRIPTORS) / 3).max(1) as usize)
}
