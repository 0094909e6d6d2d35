//! Why SQLite did not do something, and what the owner can do about it.

use std::fmt::Display;
use std::path::Path;

use habitat_api::{Code, Fault};
use rusqlite::ErrorCode;

use crate::retryable;

const MAKE_ROOM: &str = "make room on the disk that holds Habitat's home";
pub const REPAIR: &str = "run `anima backup FILE` to save what can still be read, then `anima service stop`, and \
                          `anima restore --replace FILE` with that or an earlier backup";
const RESTORE: &str =
    "put a copy of it back, or run `anima service stop` and `anima restore --replace FILE` with a backup";

pub fn fault(path: &Path, error: &rusqlite::Error) -> Fault {
    let problem = format!("the store {} failed: {error}", path.display());
    let fault = match error.sqlite_error_code() {
        // A quota, or no room for the journal's index, shows as the second.
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            retryable(format!("{problem}; {MAKE_ROOM}"))
        }
        _ if is_corruption(error) => damage(path, error),
        _ => Code::Unavailable.because(problem),
    };
    tracing::error!("{fault}");
    fault
}

pub fn is_corruption(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

pub fn damage(path: &Path, cause: impl Display) -> Fault {
    Code::Unavailable.because(format!("the store {} is damaged ({cause}); {REPAIR}", path.display()))
}

/// For damage that leaves nothing to save.
pub fn unreadable(path: &Path) -> Fault {
    Code::Unavailable
        .because(format!("the store {} is damaged, and cannot be opened; {RESTORE}", path.display()))
}

pub fn is_damage(fault: &Fault) -> bool {
    fault.message.ends_with(REPAIR)
}

pub fn is_disk_full(fault: &Fault) -> bool {
    fault.message.contains(MAKE_ROOM)
}
