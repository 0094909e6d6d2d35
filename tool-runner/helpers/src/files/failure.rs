//! Why a file tool did nothing, and what to do about it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use habitat_api::Denial;
use habitat_api::limits::REQUEST_BODY_BYTES;
use habitat_jail::denials;

/// The error code for a file that something else wrote between reading and saving.
pub const CHANGED: &str = "changed";

/// The largest file that can be edited, which is the most that `file_write` could write.
pub const FILE_BYTES: usize = REQUEST_BODY_BYTES;

pub struct Failure {
    pub code: &'static str,
    pub message: String,
    pub blocked: Option<(PathBuf, Block)>,
}

/// Why a file tool may not use a path.
#[derive(Clone, Copy)]
pub enum Block {
    Hidden,
    Key,
    HabitatHome,
    SystemFolder,
    Device,
    Workspace,
}

impl Block {
    fn reason(self) -> &'static str {
        match self {
            Self::Hidden => "is hidden from agents",
            Self::Key => "is or may be an ssh private key",
            Self::HabitatHome => "is in Habitat's own home, which no tool may use",
            Self::SystemFolder => "is in a system folder, which file tools never use",
            Self::Device => "is a device, which file tools never use",
            Self::Workspace => "is or holds the workspace",
        }
    }

    pub fn denial(self, path: &Path, writes: bool) -> Denial {
        let fix = match self {
            Self::Hidden => return denials::hidden(path),
            Self::Key => {
                "the owner can run `anima vault add NAME --preset ssh --host HOST` with it, and a call then \
                          names that secret"
            }
            Self::HabitatHome => "nothing grants this",
            Self::Workspace => "name something inside it",
            Self::SystemFolder | Self::Device => "work in the workspace or in /tmp, or use terminal_run",
        };
        denials::of_path(path, writes, &format!("it {}", self.reason()), fix)
    }
}

impl Failure {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), blocked: None }
    }

    pub fn blocked(path: &Path, block: Block) -> Self {
        let message = format!("blocked: {} {}", path.display(), block.reason());
        Self { code: "blocked", message, blocked: Some((path.to_owned(), block)) }
    }

    /// Keeps the full path and the system's error text, because denials are derived from them.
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

pub fn too_large(path: &Path) -> Failure {
    let (path, limit) = (path.display(), FILE_BYTES >> 20);
    Failure::new("too_large", format!("{path} is or would be over {limit} MiB; change it with terminal_run"))
}
