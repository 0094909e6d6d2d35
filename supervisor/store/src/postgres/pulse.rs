//! Tells a silent server from one that takes long because it has much to send or to take in.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::timeout;

use super::failure::Failure;

/// Seconds of silence after which the server counts as gone.
pub const PATIENCE: u32 = 8;
/// For a change of the schema, which may rewrite a table without a word.
pub const LONG_PATIENCE: u32 = 600;

/// Whether a connection has made progress since the last check.
#[derive(Clone, Default)]
pub struct Pulse(Arc<AtomicBool>);

impl Pulse {
    /// Drives a connection, which is woken only when bytes can move.
    pub async fn follow(self, connection: impl Future) {
        let mut connection = pin!(connection);
        poll_fn(|context| {
            self.0.store(true, Ordering::Relaxed);
            connection.as_mut().poll(context)
        })
        .await;
    }

    /// Counts waits and not the time, so that a pause of this process is not held against the server.
    pub async fn unless_silent<T>(
        self,
        patience: u32,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (mut work, mut silent) = (pin!(work), 0);
        while silent < patience {
            if let Ok(done) = timeout(Duration::from_secs(1), &mut work).await {
                return done;
            }
            silent = if self.0.swap(false, Ordering::Relaxed) { 1 } else { silent + 1 };
        }
        Err(Failure::Silent(patience))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn long_work_goes_on_while_the_connection_stirs() {
        for (gap, is_done) in [(PATIENCE - 2, true), (PATIENCE + 2, false)] {
            let pulse = Pulse::default();
            let connection = tokio::spawn(pulse.clone().follow(async move {
                for _ in 0..10 {
                    sleep(Duration::from_secs(gap.into())).await;
                }
            }));
            let done =
                pulse.unless_silent(PATIENCE, async { connection.await.map_err(|_| Failure::Taken) }).await;
            assert_eq!(done.is_ok(), is_done);
        }
    }
}
