//! The one call in this crate that has no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::unix::AsyncFd;

/// Registers `descriptor` with the running tokio runtime. The runner uses this for its pipes too.
pub fn register(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open and the same for as long as it is held, and nothing here replaces it.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}
