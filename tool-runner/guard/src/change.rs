//! A held-back change: how it is shown to the owner, and how it is applied once accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use habitat_api::Digest;
use habitat_api::path::tidy;
use habitat_protocol::call::Undone;
use serde::{Deserialize, Serialize};

use crate::diff::{hunks, visible};
use crate::restore::{self, read_node, write_node};
use crate::settings::{Config, Key};
use crate::watched::{Entry, Node, Role};
use crate::{Guard, decode, encode};

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub path: OsString,
    /// What the sweep left at the path.
    pub left: Option<Node>,
    pub wanted: Entry,
    /// The name that the file was moved to, if it was too large to offer.
    pub moved_to: Option<String>,
}

impl Change {
    /// Builds the report for the owner. `diff` is from [`Self::diff`]. `is_missing` says that `left` could not be
    /// written.
    pub fn offer(&self, diff: String, digests: Vec<Digest>, is_missing: bool) -> anyhow::Result<Undone> {
        Ok(Undone {
            // The report can only carry text.
            path: self.path.to_string_lossy().into_owned().into(),
            reason: self.wanted.role.reason().to_owned(),
            diff,
            change: encode(self)?,
            restoration: self.restoration().filter(|_| is_missing).as_ref().map(encode).transpose()?,
            digests,
        })
    }

    /// A diff of everything that accepting would change.
    pub fn diff(&self, workspace: &Path) -> String {
        let path = Path::new(&self.path);
        let name = visible(path.strip_prefix(workspace).unwrap_or(path).as_os_str().as_encoded_bytes());
        let name = name.replace('\n', "\\n");
        let old = self.left.as_ref().and_then(Node::identity).unwrap_or(("absent", &[]));
        let Some(new) = self.wanted.node.identity() else { return format!("{name} {}\n", self.too_large()) };
        format!("--- {name}\t({})\n+++ {name}\t({})\n{}", old.0, new.0, hunks(old.1, new.1))
    }

    /// A change that only writes `left` back.
    fn restoration(&self) -> Option<Self> {
        let wanted = Entry { role: self.wanted.role, node: self.left.clone()? };
        Some(Self { path: self.path.clone(), left: self.left.clone(), wanted, moved_to: None })
    }

    fn is_restoration(&self) -> bool {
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
    fn merged_into(&self, current: &Node) -> Option<Node> {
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
}

pub fn accept(guard: &Guard<'_>, change: &[u8]) -> anyhow::Result<()> {
    let change: Change = decode(change).context("the held-back change is damaged; make it by hand")?;
    let (disk, path, wanted) = (guard.disk(), Path::new(&change.path), &change.wanted.node);
    ensure!(disk.contains(&tidy(path)), "{path:?} is not in this workspace");
    if change.is_restoration() {
        return restore::bring_back(disk, path, wanted).with_context(|| {
            format!("this still waits, since it holds your only copy of {path:?}; make room and answer again")
        });
    }
    match wanted {
        Node::TooLarge => bail!("{path:?} {}", change.too_large()),
        Node::Special => bail!("{path:?} was a FIFO or a socket, which cannot be put back; make it by hand"),
        Node::File { .. } | Node::Link(_) => {}
    }
    let current = read_node(disk, path).with_context(|| format!("cannot read {path:?}"))?;
    let merged = match (&current, &change.left) {
        (Some(current), _) if current.is_same(wanted) => return Ok(()),
        (Some(current), Some(left)) if current.is_same(left) => Some(wanted.clone()),
        (None, None) => Some(wanted.clone()),
        (Some(current), _) if change.wanted.role == Role::GitConfig => change.merged_into(current),
        _ => None,
    };
    let Some(node) = merged else {
        bail!(
            "{path:?} has changed since this was held back, and was left as it is; make the change by hand"
        );
    };
    disk.make_parents(path)
        .and_then(|()| write_node(disk, path, &node))
        .with_context(|| format!("cannot write {path:?}"))
}

fn values_by_key(config: &Config) -> BTreeMap<&Key, Vec<Option<&[u8]>>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    config.meanings().for_each(|(key, value)| values.entry(key).or_default().push(value));
    values
}
