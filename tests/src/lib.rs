//! What the end-to-end tests and the benchmark share. They drive the real binary in throw-away homes.

mod command;
mod http;
pub mod network;
mod postgres;
mod service;
mod toolchains;

use std::time::{Duration, Instant};

pub use self::command::{Ran, is_alive};
pub use self::http::{Http, Response};
pub use self::postgres::Cluster;
pub use self::service::{Owner, Process, StoreKind, binary};

/// How long anything may take before it counts as a hang. It is no measure of speed.
pub const HANG: Duration = Duration::from_secs(60);

/// Waits until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < HANG, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Asserts that a text holds another, and shows both if not.
#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{:.3000}", text.as_ref());
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "{part:?} is in:\n{:.3000}", text.as_ref());
}
