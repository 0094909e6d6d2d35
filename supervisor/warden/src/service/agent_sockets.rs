//! The connections from agent programs' jails. Whatever runs in such a jail has the rights of its session, and no others.

use std::io;
use std::rc::Rc;

use habitat_api::secret::Secret;
use habitat_protocol::account::uid_of;
use habitat_protocol::channel::{AsyncChannel, log_end};
use habitat_protocol::role::Role;
use tokio::task::{JoinSet, spawn_local};
use tokio_seqpacket::UnixSeqpacketListener;

use super::connections::{Peer, refuse};
use super::{Features, Service};
use crate::agent_sessions::ServedSession;

impl<F: Features> Service<F> {
    pub(super) async fn serve_agent_sockets(self: Rc<Self>) {
        let Some(mut sessions) = self.warden.agent_sessions.served.take() else { return };
        while let Some(session) = sessions.recv().await {
            let service = self.clone();
            spawn_local(async move {
                let program = session.program.clone();
                tokio::select! {
                    () = program.runner_left() => {}
                    Err(error) = service.accept_from(session) => log_end(Role::Agent, &error),
                }
            });
        }
    }

    /// Dropping it ends the connections, and so gives up their requests.
    async fn accept_from(self: &Rc<Self>, session: ServedSession) -> io::Result<()> {
        let (mut listener, mut connections) =
            (UnixSeqpacketListener::try_from(session.listener)?, JoinSet::new());
        loop {
            let socket = listener.accept().await?;
            while connections.try_join_next().is_some() {}
            let place = match self.warden.admission.connection(Role::Agent) {
                Ok(place) => place,
                Err(fault) => {
                    refuse(&socket, fault);
                    continue;
                }
            };
            let (service, uid) = (self.clone(), uid_of(self.boot.accounts.as_ref(), Role::Agent));
            let peer = Peer {
                session: Some(session.who.clone()),
                conditions: session.conditions.clone(),
                ..Peer::default()
            };
            connections.spawn_local(async move {
                let _place = place;
                let token = Secret::default();
                if let Ok(channel) =
                    AsyncChannel::accept(socket, Role::Warden, Role::Agent, uid, &token).await
                {
                    let channel = Rc::new(channel);
                    let _the_jail_may_send_anything = service.serve(&channel, peer).await;
                    channel.close();
                }
            });
        }
    }
}
