//! Whoever waits for a request's answer.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::progress::{Begun, Progress};
use habitat_protocol::call::CallControl;
use habitat_protocol::channel::AsyncChannel;
use habitat_protocol::conditions::Conditions;
use habitat_protocol::message::{Packet, ToClient};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

/// A shorter wait is not worth a notice.
const NOTICEABLE: Duration = Duration::from_secs(1);

pub struct Caller {
    controls: mpsc::UnboundedReceiver<CallControl>,
    /// Absent where the warden itself is the caller.
    reply: Option<ReplyTo>,
    /// The resource limits of the process that asks, unless it has come through the gateway.
    pub conditions: Option<Rc<Conditions>>,
    begun: Cell<Option<Begun>>,
}

/// A connection, and a question on it.
#[derive(Clone)]
pub struct ReplyTo {
    pub channel: Rc<AsyncChannel<ToClient>>,
    pub id: u64,
}

impl ReplyTo {
    pub async fn send(&self, message: ToClient) -> std::io::Result<()> {
        self.channel.send_packet(Packet { id: self.id, message }, &[]).await
    }
}

impl Caller {
    /// A caller inside the warden. It counts as gone once the sender is dropped.
    pub fn pair() -> (mpsc::UnboundedSender<CallControl>, Self) {
        let (sender, controls) = mpsc::unbounded_channel();
        (sender, Self { controls, reply: None, conditions: None, begun: Cell::new(None) })
    }

    pub(crate) fn connected(
        reply: ReplyTo,
        conditions: Option<Rc<Conditions>>,
    ) -> (mpsc::UnboundedSender<CallControl>, Self) {
        let (sender, caller) = Self::pair();
        (sender, Self { reply: Some(reply), conditions, ..caller })
    }

    /// `None` once the caller has cancelled or gone.
    pub async fn next(&mut self) -> Option<CallControl> {
        self.controls.recv().await
    }

    /// Unlike [`Self::next`], it does not use up a control message.
    pub fn has_gone(&self) -> bool {
        self.controls.is_closed()
    }

    /// Waits for `work`, unless the caller goes first or gives up with a signal.
    pub async fn unless_gone<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let gone =
            async { while let Some(CallControl::Resize(_) | CallControl::Pause(_)) = self.next().await {} };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = gone => None,
        }
    }

    /// As [`Self::unless_gone`], and tells the caller the `reason` for a wait that lasts.
    pub async fn queue<T>(
        &mut self,
        work: impl Future<Output = T>,
        reason: impl FnOnce() -> String,
    ) -> Option<T> {
        let reply = self.reply.clone();
        let notice = async {
            sleep(NOTICEABLE).await;
            if let Some(reply) = reply {
                let _gone = reply.send(ToClient::Progress(Progress::Queued(reason()))).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            done = self.unless_gone(work) => done,
            never = notice => never,
        }
    }

    /// As [`Self::unless_gone`], and passes on each report of `progress`.
    pub async fn with_progress<T>(
        &mut self,
        work: impl Future<Output = T>,
        mut progress: watch::Receiver<Progress>,
    ) -> Option<T> {
        let reply = self.reply.clone();
        let pass_on = async {
            while let Some(reply) = &reply
                && progress.changed().await.is_ok()
            {
                // Only the warden may say that a request has begun.
                let reached = progress.borrow_and_update().clone();
                if let Progress::Checkpoint(_) = reached {
                    let _gone = reply.send(ToClient::Progress(reached)).await;
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            done = self.unless_gone(work) => done,
            never = pass_on => never,
        }
    }

    /// Says whether the notice was sent. A caller that has not got it assumes that nothing was done, so the request must
    /// then stop.
    pub async fn tell_begun(&self, begun: Begun) -> bool {
        self.begun.set(Some(begun));
        match &self.reply {
            Some(reply) => reply.send(ToClient::Progress(Progress::Begun(begun))).await.is_ok(),
            None => true,
        }
    }

    pub async fn tell_suspended(&self) {
        if let Some((reply, begun)) = self.reply.as_ref().zip(self.begun.get()) {
            let _gone = reply.send(ToClient::Progress(Progress::Suspended(begun))).await;
        }
    }
}
