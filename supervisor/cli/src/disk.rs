//! How much room the home's disk has.

use std::path::PathBuf;

use habitat_protocol::home::Home;

/// With less free than this, the service may not start or record a call.
pub const FULL_BYTES: u64 = 256 << 10;

/// The store's folder, or the home before the first start.
pub fn store_folder(home: &Home) -> PathBuf {
    if home.store().exists() { home.store() } else { home.path().to_owned() }
}

/// What an account other than root can still use. `None` if the file system does not tell.
pub fn free_bytes(home: &Home) -> Option<u64> {
    let disk = rustix::fs::statvfs(store_folder(home)).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}
