//! The ways in which the store fails.

use habitat_api::{Code, Fault};

const RACED: &str = "something else has changed this meanwhile; try again";

pub fn damaged() -> Fault {
    Code::Unavailable.because("a row of the store is damaged; run `anima audit verify`")
}

/// For a failure that ends without a change to the request: a server that is away, or a disk that is full.
pub(crate) fn retryable(problem: String) -> Fault {
    Fault { retry_after_seconds: Some(1), ..Code::Unavailable.because(problem) }
}

pub fn is_retryable(fault: &Fault) -> bool {
    fault.retry_after_seconds.is_some()
}

/// Another request has changed what this one had read. Nothing was written.
pub fn raced() -> Fault {
    retryable(RACED.into())
}

pub fn has_raced(fault: &Fault) -> bool {
    fault.message == RACED
}

/// For work that reads anew each time.
pub async fn again_if_raced<T>(mut work: impl AsyncFnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    let mut tries_left = 5;
    loop {
        match work().await {
            Err(fault) if has_raced(&fault) && tries_left > 0 => tries_left -= 1,
            done => return done,
        }
    }
}
