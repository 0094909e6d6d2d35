//! A held-back change: how it is shown to the owner, and how it is applied once accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail};
use habitat_api::Digest;
use habitat_protocol::call::Undone;
use serde::{Deserialize, Serialize};

use super::catalogue::Role;
use super::references::Entry;
use crate::diff::{hunks, visible};
use crate::encoding::encode;
use crate::git::config::{Config, Key};
use crate::node::Node;
use crate::secrets::catalogue::SecretKind;
use crate::secrets::redact::Redacted;

/// The store keeps it, so a change to it is a new format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: OsString,
    /// What the real file holds meanwhile.
    pub left: Option<Node>,
    pub wanted: Entry,
    /// The name that the file was moved to, if it was too large to keep.
    pub moved_to: Option<String>,
}

impl Change {
    /// Builds the report for the owner. `diff` is from [`Self::diff`]. `is_missing` says that `left` could not be
    /// written.
    pub fn offer(
        &self,
        reason: &str,
        diff: String,
        digests: Vec<Digest>,
        is_missing: bool,
    ) -> anyhow::Result<Undone> {
        Ok(Undone {
            // The report can only carry text.
            path: self.path.to_string_lossy().into_owned().into(),
            reason: reason.to_owned(),
            diff,
            change: encode(self)?,
            restoration: self.restoration().filter(|_| is_missing).as_ref().map(encode).transpose()?,
            digests,
        })
    }

    /// A diff of everything that accepting would change, with stand-ins for the owner's secrets.
    pub fn diff(&self, workspace: &Path, kind: Option<SecretKind>) -> String {
        let path = Path::new(&self.path);
        let name = visible(path.strip_prefix(workspace).unwrap_or(path).as_os_str().as_encoded_bytes());
        let name = name.replace('\n', "\\n");
        let old = self.left.as_ref().and_then(Node::identity).unwrap_or(("absent", &[]));
        let Some(new) = self.wanted.node.identity() else { return format!("{name} {}\n", self.too_large()) };
        let hunks = match (kind, str::from_utf8(old.1), str::from_utf8(new.1)) {
            (Some(kind), ..) if !kind.is_text() => {
                format!("(your version is not shown)\n{}", hunks(&[], new.1))
            }
            (Some(kind), Ok(old), Ok(new)) => {
                let redacted = Redacted::of(old, kind, |_| false);
                hunks(redacted.text.as_bytes(), redacted.conceal(new).as_bytes())
            }
            _ => hunks(old.1, new.1),
        };
        format!("--- {name}\t({})\n+++ {name}\t({})\n{hunks}", old.0, new.0)
    }

    /// A change that only writes `left` back.
    fn restoration(&self) -> Option<Self> {
        let wanted = Entry { node: self.left.clone()?, ..self.wanted.clone() };
        Some(Self { path: self.path.clone(), left: self.left.clone(), wanted, moved_to: None })
    }

    pub fn is_restoration(&self) -> bool {
        self.left.as_ref().is_some_and(|left| left.is_same(&self.wanted.node))
    }

    fn too_large(&self) -> String {
        match &self.moved_to {
            Some(aside) => {
                format!("was too large to keep for approval; it lies in the same folder as {aside:?}")
            }
            None => "was too large to keep for approval".to_owned(),
        }
    }

    /// The held-back settings, added to a configuration whose other keys have changed since.
    pub fn merged_into(&self, current: &Node) -> Option<Node> {
        if self.wanted.role != Role::GitConfig {
            return None;
        }
        let (now, &Node::File { mode, .. }) = (current.config()?, current) else { return None };
        let left = self.left.as_ref().map_or_else(|| Config::parse(b""), Node::config)?;
        let wanted = self.wanted.node.config()?;
        let [now_values, left, wanted_values] = [&now, &left, &wanted].map(values_by_key);
        let keys: BTreeSet<_> =
            wanted_values.keys().copied().filter(|key| left.get(key) != wanted_values.get(key)).collect();
        let is_free =
            |key| [&left, &wanted_values].iter().any(|values| values.get(key) == now_values.get(key));
        if !keys.iter().all(is_free) {
            return None;
        }
        Some(Node::File { mode, bytes: now.with_keys_from(&wanted, |key| keys.contains(key))? })
    }

    /// What the file must hold once the owner has accepted this, given what it holds now.
    pub fn applied_to(&self, current: Option<&Node>) -> anyhow::Result<Node> {
        let (path, wanted) = (&self.path, &self.wanted.node);
        match wanted {
            Node::TooLarge => bail!("{path:?} {}", self.too_large()),
            Node::Special => {
                bail!("{path:?} was a FIFO or a socket, which cannot be put back; make it by hand")
            }
            Node::File { .. } | Node::Link(_) => {}
        }
        let applied = match (current, &self.left) {
            (Some(current), _) if current.is_same(wanted) => Some(wanted.clone()),
            (Some(current), Some(left)) if current.is_same(left) => Some(wanted.clone()),
            (None, None) => Some(wanted.clone()),
            (Some(current), _) => self.merged_into(current),
            _ => None,
        };
        applied.with_context(|| {
            format!("{path:?} has changed since this was held back, and was left as it is; make the change by hand")
        })
    }
}

fn values_by_key(config: &Config) -> BTreeMap<&Key, Vec<Option<&[u8]>>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    config.meanings().for_each(|(key, value)| values.entry(key).or_default().push(value));
    values
}
