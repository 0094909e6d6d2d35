//! Tells those who wait for an approval, and those who watch them all, that something has changed.

use tokio::sync::watch;

use crate::caller::Caller;

/// Counts the changes.
#[derive(Default)]
pub struct ApprovalEvents(watch::Sender<u64>);

impl ApprovalEvents {
    pub fn announce(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.0.subscribe()
    }

    /// Waits until the count differs from `since`, and gives it.
    pub async fn watch(&self, since: Option<u64>, mut caller: Caller) -> u64 {
        caller.unless_gone(self.subscribe().wait_for(|count| Some(*count) != since)).await;
        *self.0.borrow()
    }
}

/// The advice for a caller whose request is pending.
pub fn how_to_go_on(id: i64) -> String {
    format!("the owner can answer with `anima approvals allow {id}`; then repeat exactly the same call")
}
