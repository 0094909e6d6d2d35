//! Limits failed authentication, and the connections and memory that one token may use.
//!
//! No address is ever blocked, because behind a proxy an attacker and the owner share one. Once an address is
//! over the limit, its tokens are checked slowly, one at a time, and a wrong one gets 429. A token that was
//! valid before does not wait.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use habitat_api::secret::Secret;
use habitat_api::{Code, Fault};
use habitat_protocol::mutex::lock;
use tokio::time::sleep;

use crate::connections::Connection;
use crate::quota::{Claim, Quota, TokenHash, hash_of};

const BURST: u32 = 100;
const FAILURE_EXPIRY: Duration = Duration::from_secs(1);
const THROTTLE_DELAY: Duration = Duration::from_millis(10);
/// The number of failure counters. Addresses are hashed onto them, which bounds the memory.
const SOURCES: usize = 1024;
const KNOWN_TOKENS: usize = 4096;
const LOG_INTERVAL: Duration = Duration::from_mins(10);
const BODY_BYTES_PER_TOKEN: usize = 256 << 20;

pub struct Throttle {
    sources: Vec<Source>,
    hasher: RandomState,
    /// Hashes of the tokens that passed their last check. They skip the delay, but are still checked.
    known: Mutex<HashSet<TokenHash>>,
    connections: Arc<Quota>,
    body_bytes: Arc<Quota>,
}

#[derive(Default)]
struct Source {
    failures: Mutex<Failures>,
    queue: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Failures {
    all_forgiven_at: Option<Instant>,
    logged_at: Option<Instant>,
}

impl Throttle {
    pub fn new(connections_per_token: usize) -> Self {
        Self {
            sources: (0..SOURCES).map(|_| Source::default()).collect(),
            hasher: RandomState::new(),
            known: Mutex::default(),
            connections: Quota::new(connections_per_token),
            body_bytes: Quota::new(BODY_BYTES_PER_TOKEN),
        }
    }

    /// Sends `question`, which checks `bearer`, after any delay that the limit requires.
    pub async fn pass<T>(
        &self,
        connection: &Connection,
        bearer: &Secret,
        question: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let token = hash_of(bearer);
        let index =
            self.hasher.hash_one((connection.listener_kind, network_of(connection.peer))) as usize % SOURCES;
        let source = &self.sources[index];
        if lock(&source.failures).is_over_limit(Instant::now()) && !lock(&self.known).contains(&token) {
            let _turn = source.queue.lock().await;
            sleep(THROTTLE_DELAY).await;
        }
        // Take the slot now: a call may run for minutes before its reply shows that the token is valid.
        self.slot(connection, token)?;
        let answer = question.await;
        match answer.as_ref().err() {
            Some(fault) if fault.code == Code::Unauthorized => {
                *connection.slot() = None;
                lock(&self.known).remove(&token);
                lock(&source.failures)
                    .count(connection.peer, Instant::now())
                    .map_err(|()| too_many(fault))?;
            }
            // These errors can occur before the token is checked, so they say nothing about it.
            Some(Fault { code: Code::Unavailable | Code::InvalidRequest, .. }) => {
                *connection.slot() = None;
            }
            _ => self.remember(token),
        }
        answer
    }

    pub fn claim_body_memory(&self, bearer: &Secret, bytes: usize) -> Result<Claim, Fault> {
        self.body_bytes.claim(hash_of(bearer), bytes).ok_or_else(|| {
            Code::TooManyCalls.because(format!(
                "this token is at the limit of {} MiB of request bodies at once; wait for an answer",
                self.body_bytes.limit >> 20
            ))
        })
    }

    fn slot(&self, connection: &Connection, token: TokenHash) -> Result<(), Fault> {
        let mut slot = connection.slot();
        *slot = slot.take().filter(|slot| slot.token == token).or_else(|| self.connections.claim(token, 1));
        slot.as_ref().map(drop).ok_or_else(|| {
            let limit = self.connections.limit;
            Code::TooManyCalls
                .because(format!("this token is at the limit of {limit} connections; close one"))
        })
    }

    fn remember(&self, token: TokenHash) {
        let mut known = lock(&self.known);
        if known.len() >= KNOWN_TOKENS {
            known.clear();
        }
        known.insert(token);
    }
}

impl Failures {
    fn is_over_limit(&self, now: Instant) -> bool {
        self.all_forgiven_at.is_some_and(|then| then > now + FAILURE_EXPIRY * (BURST - 1))
    }

    /// Counts a failed authentication. Returns an error if the address is over the limit.
    fn count(&mut self, peer: IpAddr, now: Instant) -> Result<(), ()> {
        let was_over_limit = self.is_over_limit(now);
        let later = self.all_forgiven_at.unwrap_or(now).max(now) + FAILURE_EXPIRY;
        self.all_forgiven_at = Some(later.min(now + FAILURE_EXPIRY * BURST));
        if was_over_limit && self.logged_at.is_none_or(|then| now - then >= LOG_INTERVAL) {
            self.logged_at = Some(now);
            tracing::warn!("too many failed authentications from {peer}");
        }
        if was_over_limit { Err(()) } else { Ok(()) }
    }
}

fn too_many(cause: &Fault) -> Fault {
    let fault = Code::RateLimited.because(format!(
        "this address is over the limit of {BURST} failed authentications, and {}",
        cause.message
    ));
    Fault { retry_after_seconds: Some(FAILURE_EXPIRY.as_secs() as u32), ..fault }
}

/// Groups IPv6 addresses by /64, because one client usually controls the whole prefix.
fn network_of(peer: IpAddr) -> IpAddr {
    match peer {
        IpAddr::V4(_) => peer,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use habitat_protocol::listen::ListenerKind;

    use super::*;

    #[test]
    fn a_burst_of_failures_is_followed_by_one_for_each_quiet_second() {
        let (mut failures, start) = (Failures::default(), Instant::now());
        let mut granted = |seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..1000).filter(|_| failures.count([192, 0, 2, 1].into(), now).is_ok()).count()
        };
        assert_eq!([0, 0, 3, 1000].map(&mut granted), [100, 0, 3, 100]);
    }

    #[test]
    fn an_ipv6_network_counts_as_one_address() {
        let [one, same, other] = ["2001:db8::1", "2001:db8::f:0:0:2", "2001:db8:0:1::1"]
            .map(|text| network_of(text.parse().unwrap()));
        assert!(one == same && one != other);
    }

    #[tokio::test]
    async fn past_the_limit_only_a_token_that_has_passed_skips_the_queue() {
        let throttle = Throttle::new(1);
        let connection = Connection::new(ListenerKind::Tls, [192, 0, 2, 1].into(), [192, 0, 2, 2].into());
        let [known, new, wrong] = ["known", "new", "wrong"].map(Secret::new);
        let waits = |token| {
            let question = pin!(throttle.pass(&connection, token, async { Ok(()) }));
            question.poll(&mut Context::from_waker(Waker::noop())).is_pending()
        };
        let fail =
            |token| throttle.pass::<()>(&connection, token, async { Err(Code::Unauthorized.because("")) });
        while fail(&wrong).await.unwrap_err().code != Code::RateLimited {}
        assert!(connection.is_unauthenticated() && waits(&known));
        throttle.pass(&connection, &known, async { Ok(()) }).await.unwrap();
        assert!(!connection.is_unauthenticated() && !waits(&known) && waits(&new));
        fail(&known).await.unwrap_err();
        assert!(waits(&known));
    }
}
