//! Reports the service's state to the service manager, with systemd's notification protocol.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use habitat_protocol::boot::Manager;

pub struct Reporter {
    socket: Option<(UnixDatagram, SocketAddr)>,
    /// A third of the watchdog's timeout, so that one keep-alive may be lost.
    interval: Option<Duration>,
    next_sign: Instant,
}

impl Reporter {
    pub fn new(manager: &Manager) -> io::Result<Self> {
        let open = |name: &String| {
            let address = match name.strip_prefix('@') {
                Some(name) => SocketAddr::from_abstract_name(name),
                None => SocketAddr::from_pathname(name),
            };
            io::Result::Ok((UnixDatagram::unbound()?, address?))
        };
        Ok(Self {
            socket: manager.socket.as_ref().map(open).transpose()?,
            interval: manager.watchdog.map(|limit| limit / 3),
            next_sign: Instant::now(),
        })
    }

    pub fn tell(&self, state: &str) {
        if let Some((socket, address)) = &self.socket
            && let Err(error) = socket.send_to_addr(state.as_bytes(), address)
        {
            tracing::warn!("cannot reach the service manager: {error}");
        }
    }

    /// Sends a keep-alive if one is due, and returns the time until the next.
    pub fn keep_alive(&mut self, now: Instant) -> Option<Duration> {
        let interval = self.interval?;
        if now >= self.next_sign {
            self.tell("WATCHDOG=1");
            self.next_sign = now + interval;
        }
        Some(self.next_sign - now)
    }
}
