//! How often each principal may ask.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use habitat_api::limits::{CALL_BURST, CALLS_PER_MINUTE};
use habitat_api::{Code, Fault};

struct Bucket {
    left: f64,
    filled_at: Instant,
}

/// One bucket for each principal and profile.
#[derive(Default)]
pub struct Rates(RefCell<HashMap<(String, String), Bucket>>);

impl Rates {
    pub fn take(&self, principal: &str, profile: &str, per_minute: u32, now: Instant) -> Result<(), Fault> {
        let burst = f64::from(per_minute.min(CALL_BURST).max(per_minute / (CALLS_PER_MINUTE / CALL_BURST)));
        let per_second = f64::from(per_minute) / 60.0;
        let mut buckets = self.0.borrow_mut();
        let bucket = buckets
            .entry((principal.to_owned(), profile.to_owned()))
            .or_insert(Bucket { left: burst, filled_at: now });
        bucket.left = (bucket.left + (now - bucket.filled_at).as_secs_f64() * per_second).min(burst);
        bucket.filled_at = now;
        if bucket.left >= 1.0 {
            bucket.left -= 1.0;
            return Ok(());
        }
        let seconds = ((1.0 - bucket.left) / per_second).ceil() as u32;
        let fault = Code::RateLimited.because(format!(
            "over the limit of {per_minute} calls a minute; try again in {seconds} s, or raise \
             `limits.calls_per_minute` in profiles.yaml"
        ));
        Err(Fault { retry_after_seconds: Some(seconds), ..fault })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    #[expect(clippy::disallowed_methods, reason = "an `Instant` can only be made from the clock")]
    fn a_burst_is_followed_by_the_steady_rate_for_that_principal_alone() {
        let (rates, start) = (Rates::default(), Instant::now());
        let granted = |who, per_minute, now| {
            (0..5000).take_while(|_| rates.take(who, "p", per_minute, now).is_ok()).count()
        };
        assert_eq!(granted("a", 6000, start), 1000);
        assert_eq!(granted("a", 6000, start + Duration::from_secs(2)), 200);
        assert_eq!(granted("b", 6000, start), 1000);
        assert_eq!(granted("c", 3, start), 3);
        assert_eq!(rates.take("c", "p", 3, start).unwrap_err().retry_after_seconds, Some(20));
    }
}
