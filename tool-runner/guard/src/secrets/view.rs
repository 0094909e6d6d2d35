//! Decides what a jail sees of a file.

use std::collections::{HashSet, VecDeque};
use std::path::Path;

use habitat_api::Digest;
use serde::{Deserialize, Serialize};

use super::catalogue::{SecretKind, has_private_key};
use super::redact::Redacted;
use crate::encoding::digest;
use crate::git::index::Indexes;
use crate::node::Node;

const MAX_OPEN: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum View {
    /// It has no secret.
    Whole,
    StandIns,
    /// Git tracks it, and the jail gets what the index has. It then sees no change that it could commit.
    Committed,
    Unreadable,
    /// For a FIFO, through which a password manager may serve the real content.
    Empty,
}

impl View {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Whole => "the jail has a copy of it",
            Self::StandIns => "it holds secrets, so the jail has a copy with a stand-in for each",
            Self::Committed => "your changes to it hold secrets, so the jail has the content that git tracks",
            Self::Unreadable => "it holds a private key or other secrets that cannot be taken out",
            Self::Empty => "it may serve secrets, so it reads as empty in the jail",
        }
    }
}

/// The lines and keys that calls have written themselves, and that later calls may therefore read. The oldest are
/// forgotten first, and then count as the owner's.
#[derive(Default, Serialize, Deserialize)]
pub struct OpenContent(VecDeque<Digest>);

impl OpenContent {
    pub fn add(&mut self, node: &Node, kind: SecretKind) {
        let parts = match node.text().filter(|_| kind.is_text()) {
            Some(text) => {
                let redacted = self.redact(text, kind);
                Vec::from_iter(redacted.secret_lines().map(|line| key(line.as_bytes())))
            }
            None => Vec::from_iter(node.bytes().filter(|bytes| !self.has(bytes)).map(key)),
        };
        self.0.extend(parts);
        self.0.drain(..self.0.len().saturating_sub(MAX_OPEN));
    }

    pub fn redact(&self, text: &str, kind: SecretKind) -> Redacted {
        Redacted::of(text, kind, |line| self.has(line.as_bytes()))
    }

    fn has(&self, content: &[u8]) -> bool {
        self.0.contains(&key(content))
    }
}

fn key(content: &[u8]) -> Digest {
    digest("open", Path::new(""), &[content])
}

/// The view, and what the jail's copy holds with it.
pub fn of(
    path: &Path,
    real: &Node,
    kind: Option<SecretKind>,
    open: &OpenContent,
    git: &Indexes<'_>,
) -> (View, Node) {
    let (whole, nothing) = (|| (View::Whole, real.clone()), |view| (view, real.with_bytes([])));
    let (kind, bytes) = match (kind, real) {
        (Some(kind), Node::File { bytes, .. }) => (kind, bytes),
        (None | Some(SecretKind::MaybeKey), _) => return whole(),
        (Some(_), Node::TooLarge) => return nothing(View::Unreadable),
        (Some(_), _) => return nothing(View::Empty),
    };
    let redacted =
        real.text().filter(|text| kind.is_text() && !text.contains('\0')).map(|text| open.redact(text, kind));
    let has_secrets = match &redacted {
        Some(redacted) => redacted.has_secrets(),
        None => {
            !bytes.is_empty() && (kind != SecretKind::MaybeKey || has_private_key(bytes)) && !open.has(bytes)
        }
    };
    if !has_secrets || git.has_content(path, bytes) {
        return whole();
    }
    if !git.may_track(path) {
        return redacted.map_or_else(
            || nothing(View::Unreadable),
            |redacted| (View::StandIns, real.with_bytes(redacted.text)),
        );
    }
    let Some(committed) = git.content(path) else { return nothing(View::Unreadable) };
    let history = String::from_utf8_lossy(&committed);
    let history = Redacted::of(&history, kind, |_| false);
    let history: HashSet<_> = history.secret_lines().collect();
    match redacted {
        Some(redacted) if redacted.secret_lines().all(|line| history.contains(line)) => whole(),
        _ => (View::Committed, real.with_bytes(committed)),
    }
}
