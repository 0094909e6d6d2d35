//! Whether the service is in use, which decides when one that was started on demand leaves.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

const IDLE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Default)]
struct Counts {
    clients: usize,
    /// The clients that a restart would disturb. The key-holder is not one, since it connects again.
    users: usize,
    /// Requests that are not answered, and calls that have not ended.
    work: usize,
    /// The connection of the `service start` that waits to take over.
    retiring_for: Option<u64>,
    is_leaving: bool,
}

#[derive(Default)]
pub struct Activity(watch::Sender<Counts>);

/// Counts for as long as it is held.
pub struct Presence {
    counts: watch::Sender<Counts>,
    count: fn(&mut Counts) -> &mut usize,
}

impl Activity {
    pub fn client(&self) -> Presence {
        self.enter(|counts| &mut counts.clients)
    }

    pub fn user(&self) -> Presence {
        self.enter(|counts| &mut counts.users)
    }

    /// Makes way for another service, unless that would disturb someone.
    pub fn leave_if_unused(&self) {
        self.0.send_modify(|counts| counts.is_leaving |= counts.users == 0 && counts.work == 0);
    }

    pub fn is_leaving(&self) -> bool {
        self.0.borrow().is_leaving
    }

    pub fn work(&self) -> Presence {
        self.enter(|counts| &mut counts.work)
    }

    pub fn retire(&self, connection: u64) {
        self.0.send_modify(|counts| counts.retiring_for = Some(connection));
    }

    /// Says whether this connection had asked it to retire.
    pub fn cancel_retirement(&self, connection: u64) -> bool {
        self.0.send_if_modified(|counts| counts.retiring_for.take_if(|asker| *asker == connection).is_some())
    }

    pub fn is_retiring(&self) -> bool {
        self.0.borrow().retiring_for.is_some()
    }

    pub async fn no_work(&self) {
        self.until(|counts| counts.work == 0).await;
    }

    /// Ends when a service that was started on demand has been idle for long, or is free to make way.
    pub async fn not_needed(&self, is_on_demand: bool) {
        if !is_on_demand {
            return std::future::pending().await;
        }
        let is_idle = |counts: &Counts| counts.clients == 0 && counts.work == 0;
        let idle_for_long = async {
            loop {
                self.until(is_idle).await;
                // Any change at all is a use, also one that is over before this task runs.
                if timeout(IDLE, self.0.subscribe().changed()).await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = idle_for_long => {}
            () = self.until(|counts| counts.is_leaving || counts.retiring_for.is_some() && counts.work == 0) => {}
        }
    }

    async fn until(&self, reached: impl FnMut(&Counts) -> bool) {
        let _self_holds_the_sender = self.0.subscribe().wait_for(reached).await.is_ok();
    }

    fn enter(&self, count: fn(&mut Counts) -> &mut usize) -> Presence {
        self.0.send_modify(|counts| *count(counts) += 1);
        Presence { counts: self.0.clone(), count }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.counts.send_modify(|counts| *(self.count)(counts) -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn leaves_within(activity: &Activity, is_on_demand: bool, time: Duration) -> bool {
        timeout(time, activity.not_needed(is_on_demand)).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_idle_service_that_was_started_on_demand_leaves() {
        let (activity, second) = (Activity::default(), Duration::from_secs(1));
        assert!(!leaves_within(&activity, false, IDLE * 3).await);
        assert!(!leaves_within(&activity, true, IDLE - second).await);
        assert!(leaves_within(&activity, true, IDLE + second).await);
        for present in [Activity::client, Activity::work] {
            let _present = present(&activity);
            assert!(!leaves_within(&activity, true, IDLE * 3).await);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_retiring_service_waits_for_work_but_not_for_clients() {
        let activity = Activity::default();
        let (_client, work) = (activity.client(), activity.work());
        activity.retire(1);
        assert!(!leaves_within(&activity, true, IDLE * 3).await);
        drop(work);
        assert!(!activity.cancel_retirement(2) && activity.cancel_retirement(1));
        assert!(!leaves_within(&activity, true, IDLE * 3).await);
        activity.retire(1);
        assert!(leaves_within(&activity, true, Duration::from_millis(1)).await);
    }
}
