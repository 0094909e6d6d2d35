//! A file that holds space on the home's disk, and gives it up so that a token can be revoked when the disk is full.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use habitat_api::secret::random;
use habitat_protocol::home::Home;

const BYTES: u64 = 1 << 20;
/// Enough for one small commit. Giving up no more at a time leaves some for a second try, if another program takes it.
const STEP_BYTES: usize = 64 << 10;
const REFILL_PAUSE: Duration = Duration::from_mins(1);

/// Frees one step of it. Says whether there was any left.
pub fn release(home: &Home) -> bool {
    let shrink = || {
        let file = File::options().write(true).open(home.reserve())?;
        let size = file.metadata()?.len();
        file.set_len(size.saturating_sub(STEP_BYTES as u64))?;
        io::Result::Ok(size > 0)
    };
    shrink().unwrap_or(false)
}

/// With random bytes, which no file system compresses.
pub fn fill(home: &Home) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(home.reserve())?;
    while file.metadata()?.len() < BYTES {
        file.write_all(&random::<STEP_BYTES>())?;
    }
    Ok(())
}

/// Returns once the disk has had room for it again.
pub async fn refill(home: Home) {
    loop {
        tokio::time::sleep(REFILL_PAUSE).await;
        if fill(&home).is_ok() {
            return;
        }
    }
}
