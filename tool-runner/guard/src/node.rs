//! What a guarded path holds. Held-back changes store this type, so a change to it is a new format.

use std::path::Path;

use habitat_api::Digest;
use serde::{Deserialize, Serialize};

use crate::encoding::digest;
use crate::git::config::Config;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    File {
        mode: u32,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Link(Vec<u8>),
    /// A FIFO, a socket or a device.
    Special,
    TooLarge,
}

impl Node {
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::File { bytes, .. } = self { Some(bytes) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes().is_some_and(<[u8]>::is_empty)
    }

    /// A file of the same mode with other content.
    pub fn with_bytes(&self, bytes: impl Into<Vec<u8>>) -> Self {
        Self::File {
            mode: if let Self::File { mode, .. } = self { *mode } else { 0o600 },
            bytes: bytes.into(),
        }
    }

    pub fn config(&self) -> Option<Config> {
        Config::parse(self.bytes()?)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.identity().is_some() && self.identity() == other.identity()
    }

    pub fn digest(&self, path: &Path) -> Option<Digest> {
        self.identity().map(|(kind, bytes)| digest(kind, path, &[bytes]))
    }

    /// Differs whenever the content or the mode does.
    pub fn fingerprint(&self) -> Digest {
        let mode = if let Self::File { mode, .. } = self { *mode } else { 0 };
        let (kind, bytes) = self.identity().unwrap_or_default();
        digest(kind, Path::new(""), &[&mode.to_le_bytes(), bytes])
    }

    /// The kind and the content, which decide how the file runs. Of its mode, only the executable bit counts.
    pub fn identity(&self) -> Option<(&'static str, &[u8])> {
        match self {
            Self::File { mode, bytes } => {
                Some((if mode & 0o100 == 0 { "file" } else { "executable" }, bytes))
            }
            Self::Link(target) => Some(("link", target)),
            Self::Special => Some(("special file", &[])),
            Self::TooLarge => None,
        }
    }
}
