//! When to start a child again.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A child that has lived this long resets the backoff.
const HEALTHY_UPTIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Backoff {
    pause: Duration,
    not_before: Option<Instant>,
}

impl Backoff {
    /// Records a failure. The first causes no pause, and each further one doubles it.
    pub fn failed(&mut self, lived: Duration, now: Instant) {
        if lived >= HEALTHY_UPTIME {
            self.succeeded();
        }
        self.not_before = Some(now + self.pause);
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }

    pub fn succeeded(&mut self) {
        *self = Self::default();
    }

    pub fn remaining(&self, now: Instant) -> Duration {
        self.not_before.map_or(Duration::ZERO, |time| time.saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_bound_and_a_healthy_life_resets_them() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let mut fail = |lived| {
            backoff.failed(lived, now);
            backoff.remaining(now).as_millis()
        };
        let pauses: Vec<_> = (0..10).map(|_| fail(Duration::ZERO)).collect();
        assert_eq!(pauses, [0, 50, 100, 200, 400, 800, 1600, 3200, 5000, 5000]);
        assert_eq!(fail(HEALTHY_UPTIME), 0);
    }
}
