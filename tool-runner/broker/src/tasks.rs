//! The broker's tasks, which all end with the call.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long the last bytes of an exited command may take to be sent.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Tasks {
    all: TaskTracker,
    awaited: TaskTracker,
    ending: CancellationToken,
    over: CancellationToken,
}

impl Tasks {
    /// Spawns a task that [`Self::finish`] waits for. It should end by itself soon after the jail is empty.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) {
        self.spawn_helper(self.awaited.track_future(work));
    }

    fn spawn_helper<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) {
        self.all.spawn(self.over.clone().run_until_cancelled_owned(work));
    }

    /// Runs `work`, but returns `None` instead of waiting once the jail is empty.
    pub async fn while_running<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.ending.cancelled() => None,
        }
    }

    pub async fn finish(&self) {
        self.ending.cancel();
        self.awaited.close();
        let _rest_is_cancelled = tokio::time::timeout(DRAIN_TIMEOUT, self.awaited.wait()).await;
        self.over.cancel();
        self.all.close();
        self.all.wait().await;
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, work: F) {
        self.spawn_helper(work);
    }
}
