//! Applies new settings to a running service.

use std::io::ErrorKind;

use habitat_protocol::boot::{Boot, Settings};
use habitat_protocol::channel::Channel;
use habitat_protocol::codec::Wait;
use habitat_protocol::message::{FromChild, ToChild};
use habitat_protocol::role::Role;
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use super::Tree;
use crate::child::Child;

impl Tree {
    /// Reads from one `anima service reload` at a time, without blocking.
    pub(super) fn read_reload_request(&mut self) {
        if let Ok((socket, _)) = self.resources.own_listener.accept()
            && getsockopt(&socket, PeerCredentials)
                .is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
        {
            self.reloader = Some(Channel::new(socket.into(), Role::Supervisor, Role::Cli));
        }
        let Some(reloader) = self.reloader.take() else { return };
        match reloader.receive_packet(Wait::No) {
            Ok((packet, _)) => {
                if let ToChild::Boot(boot) = packet.message
                    && let Boot::Supervisor(settings) = *boot
                {
                    self.reload(*settings);
                    let _has_gone = reloader.send(FromChild::Ready, &[]);
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.reloader = Some(reloader),
            Err(_) => {}
        }
    }

    /// The listeners stay open, so a connection waits for the next gateway and is not refused.
    fn reload(&mut self, settings: Settings) {
        tracing::info!("reloading");
        self.settings.http = settings.http;
        self.children.iter_mut().filter(|child| child.role == Role::Gateway).for_each(Child::kill_to_replace);
    }
}
