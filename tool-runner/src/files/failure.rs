//! Why a file tool did nothing, and what to do about it.

use std::io::{self, ErrorKind};
use std::path::Path;

/// Something else wrote the file between the reading and the saving.
pub const CHANGED: &str = "changed";

pub struct Failure {
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn blocked(path: &Path, why: &str) -> Self {
        Self::new("blocked", format!("blocked: {} {why}", path.display()))
    }

    /// Keeps the whole path and the system's own words, since denials are worked out from them.
    pub fn os(verb: &str, path: &Path, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let (code, fix) = match error.kind() {
            ErrorKind::NotFound => ("not_found", "; check the path, or look for it with file_search"),
            ErrorKind::PermissionDenied => ("denied", "; check its mode, or use a path in the workspace"),
            ErrorKind::ReadOnlyFilesystem => ("denied", "; use a path in the workspace or in /tmp"),
            ErrorKind::NotADirectory => ("not_found", "; a part of this path is a file, not a folder"),
            ErrorKind::DirectoryNotEmpty => ("not_empty", "; delete what is in it first"),
            ErrorKind::ResourceBusy => ("denied", "; the jail keeps it in place"),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => ("full", "; free some space"),
            ErrorKind::AlreadyExists => (CHANGED, "; try again when that program has finished"),
            ErrorKind::WouldBlock => ("locked", "; try again when that program has finished"),
            _ => ("failed", ""),
        };
        let error = error.to_string();
        let wording = error.split(" (os error").next().unwrap_or_default();
        Self::new(code, format!("cannot {verb} {}: {wording}{fix}", path.display()))
    }
}
