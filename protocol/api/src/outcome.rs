//! What a call's result says besides its output.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Something that the jail withheld.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub kind: DenialKind,
    pub target: String,
    pub reason: String,
    /// What the owner can do about it.
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DenialKind {
    Read,
    Write,
    Hidden,
    Network,
    Limit,
}

/// An undone change, as the caller is told of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldBack {
    pub path: PathBuf,
    pub reason: String,
    pub approval_id: i64,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.kind == DenialKind::Limit { "limit" } else { "denied" };
        write!(f, "{what}: {}: {}; fix: {}", self.target, self.reason, self.fix)
    }
}

impl fmt::Display for HeldBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, reason, approval_id } = self;
        let path = path.display();
        write!(
            f,
            "held back: {path} ({reason}); the owner can accept it with `anima approvals allow {approval_id}`"
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JailKind {
    Full,
    /// Landlock and seccomp alone, on a host without user namespaces.
    Reduced,
}
