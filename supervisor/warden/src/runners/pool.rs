//! The runners that wait for a call.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use habitat_api::{Code, Fault};
use habitat_protocol::channel::{AsyncChannel, out_of_turn};
use habitat_protocol::message::{FromRunner, ToRunner};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;

use crate::supervisor::Supervisor;

const TIMEOUT: Duration = Duration::from_secs(30);
const SPARES: u32 = 3;

pub struct Runner {
    pub channel: AsyncChannel<ToRunner>,
    /// Where the vault-keeper writes this runner's secrets.
    pub secret_channel: OwnedFd,
}

type Claim = oneshot::Sender<Runner>;

pub struct Pool {
    claim: mpsc::UnboundedSender<Claim>,
    /// The lock queues the runners, so the oldest goes first.
    claims: Mutex<mpsc::UnboundedReceiver<Claim>>,
    ready: Cell<u32>,
    tickets: RefCell<HashMap<u64, Claim>>,
}

impl Default for Pool {
    fn default() -> Self {
        let (claim, claims) = mpsc::unbounded_channel();
        Self { claim, claims: Mutex::new(claims), ready: Cell::new(0), tickets: RefCell::default() }
    }
}

impl Pool {
    pub fn ready(&self) -> u32 {
        self.ready.get()
    }

    pub fn has_spares(&self) -> bool {
        self.ready() >= SPARES
    }

    /// Holds a runner that has just connected until a call claims it, or it ends.
    pub async fn offer(&self, channel: AsyncChannel<ToRunner>) -> io::Result<()> {
        let (message, mut descriptors) = channel.receive().await?;
        let (FromRunner::Waiting { ticket }, Some(secret_channel)) = (&message, descriptors.pop()) else {
            return Err(out_of_turn(&message));
        };
        let mut runner = Runner { channel, secret_channel };
        if let Some(ticket) = ticket {
            let _no_longer_wanted = self.tickets.borrow_mut().remove(ticket).map(|claim| claim.send(runner));
            return Ok(());
        }
        self.ready.set(self.ready.get() + 1);
        let ended = loop {
            let claim = tokio::select! {
                biased;
                received = runner.channel.receive() => break received.and_then(|(message, _)| Err(out_of_turn(&message))),
                Some(claim) = async { self.claims.lock().await.recv().await } => claim,
            };
            match claim.send(runner) {
                Ok(()) => break Ok(()),
                Err(unclaimed) => runner = unclaimed,
            }
        };
        self.ready.set(self.ready.get() - 1);
        ended
    }

    pub async fn take(&self) -> Result<Runner, Fault> {
        let (claim, runner) = oneshot::channel();
        let _self_holds_the_receiver = self.claim.send(claim);
        wait_for(runner).await
    }

    /// A ready runner has namespaces of its own, and cannot join others.
    pub async fn take_joining(
        &self,
        supervisor: &Supervisor,
        namespaces: &[OwnedFd],
    ) -> Result<Runner, Fault> {
        let (ticket, (claim, runner)) =
            (u64::from_ne_bytes(habitat_api::secret::random()), oneshot::channel());
        self.tickets.borrow_mut().retain(|_, claim| !claim.is_closed());
        self.tickets.borrow_mut().insert(ticket, claim);
        supervisor.spawn_joining(ticket, namespaces).await?;
        wait_for(runner).await
    }
}

async fn wait_for(runner: oneshot::Receiver<Runner>) -> Result<Runner, Fault> {
    let runner = timeout(TIMEOUT, runner).await.ok().and_then(Result::ok);
    runner.ok_or_else(|| Code::Unavailable.because("no runner became ready; the service's log says why"))
}
