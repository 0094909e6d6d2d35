//! The jail's ports on the host's loopback. All calls of a profile have its ports, so each holds one only while it listens.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use habitat_api::network::{Network, Published};
use tokio::time::sleep;

use crate::Broker;
use crate::listeners::Destination;
use crate::traffic_log::Refusal;

/// The pauses between looks at the jail's port, while the host's is not held and while it is.
const UNTIL_HELD: Duration = Duration::from_millis(20);
const WHILE_HELD: Duration = Duration::from_millis(250);

pub fn bind_required(network: &Network) -> anyhow::Result<Vec<Option<TcpListener>>> {
    let bind = |Published { host, jail }: &Published| {
        network.must_publish.contains(host).then(|| bind(*host)).transpose().with_context(|| {
            format!("cannot publish on port {host} (choose another with `--publish HOST_PORT:{jail}`)")
        })
    };
    network.publish.iter().map(bind).collect()
}

fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

impl Broker {
    pub(crate) async fn serve_published(
        self: Arc<Self>,
        Published { host, jail }: Published,
        required: Option<TcpListener>,
        is_joined: bool,
    ) {
        let serve = |listener: TcpListener| self.clone().accept(listener.into(), Destination::JailPort(jail));
        if let Some(listener) = required {
            serve(listener).await;
            return;
        }
        let mut was_taken = false;
        while self.wait_until_listening(jail, true, UNTIL_HELD).await.is_some() {
            let bound = bind(host);
            was_taken = bound.is_err();
            let Ok(listener) = bound else { continue };
            // Only the listener is dropped, since a question to pid 1 must not be cancelled.
            let (released, until_released) = tokio::sync::oneshot::channel::<()>();
            let hold = async {
                tokio::select! { _ = serve(listener) => {}, _ = until_released => {} }
            };
            let watch = async {
                self.wait_until_listening(jail, false, WHILE_HELD).await.map(|()| released.send(()))
            };
            tokio::join!(hold, watch);
        }
        // A call that has joined a background process sees that process's server, which holds the port.
        if was_taken && !is_joined {
            let refusal = Refusal::new(
                "the host's port was taken, so it was not published",
                "free it, or change `network.publish`",
            );
            self.traffic_log.deny(&format!("localhost:{host}"), &refusal);
        }
    }

    /// `None` once the jail is empty.
    async fn wait_until_listening(&self, port: u16, wanted: bool, pause: Duration) -> Option<()> {
        loop {
            self.tasks.while_running(sleep(pause)).await?;
            if self.tasks.while_running(self.jail_sockets.has_listener(port)).await?.ok()? == wanted {
                return Some(());
            }
        }
    }
}
