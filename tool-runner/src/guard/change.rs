//! A change that was held back: how it is shown to the owner, and how it is made after all.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use habitat_protocol::call::{Digest, Undone};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::disk::{Disk, tidy};
use super::settings::{Config, Key};
use super::survey::FILE_BYTES;
use super::watched::{Entry, Node, Role};
use super::{Guard, decode, encode};

pub const DIFF_BYTES: usize = 16 * 1024;
/// After this the diff is still right, but may be longer than it need be.
const DIFF_EFFORT: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub path: OsString,
    /// What the sweep put in its place.
    pub left: Option<Node>,
    pub wanted: Entry,
    /// The name that content too large to carry was given on disk.
    pub moved_to: Option<String>,
}

impl Change {
    pub fn offer(&self, workspace: &Path, digests: Vec<Digest>) -> anyhow::Result<Undone> {
        let path = Path::new(&self.path);
        let name = visible(path.strip_prefix(workspace).unwrap_or(path).as_os_str().as_encoded_bytes());
        Ok(Undone {
            // The report can only carry text.
            path: path.to_string_lossy().into_owned().into(),
            reason: self.wanted.role.reason().to_owned(),
            diff: self.diff(&name.replace('\n', "\\n")),
            change: encode(self)?,
            digests,
        })
    }

    fn diff(&self, name: &str) -> String {
        let old = self.left.as_ref().and_then(Node::identity).unwrap_or(("absent", &[]));
        let Some(new) = self.wanted.node.identity() else { return format!("{name} {}\n", self.too_large()) };
        let (old_text, new_text) = (visible(old.1), visible(new.1));
        let lines = TextDiff::configure().timeout(DIFF_EFFORT).diff_lines(&old_text, &new_text);
        let mut diff = format!("--- {name}\t({})\n+++ {name}\t({})\n{}", old.0, new.0, lines.unified_diff());
        if diff.len() > DIFF_BYTES {
            // Whole lines only: half a secret would not be masked.
            let kept = memchr::memrchr(b'\n', &diff.as_bytes()[..DIFF_BYTES]).map_or(0, |end| end + 1);
            let dropped = diff.len() - kept;
            diff.truncate(kept);
            diff += &format!("[{dropped} more bytes of this change are not shown]\n");
        }
        diff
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
    fn merged_into(&self, present: &Node) -> Option<Node> {
        let (now, &Node::File { mode, .. }) = (present.config()?, present) else { return None };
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
    match wanted {
        Node::TooLarge => bail!("{path:?} {}", change.too_large()),
        Node::Special => bail!("{path:?} was a FIFO or a socket, which cannot be put back; make it by hand"),
        Node::File { .. } | Node::Link(_) => {}
    }
    let present = present(disk, path).with_context(|| format!("cannot read {path:?}"))?;
    let merged = match (&present, &change.left) {
        (Some(present), _) if present.is_same(wanted) => return Ok(()),
        (Some(present), Some(left)) if present.is_same(left) => Some(wanted.clone()),
        (None, None) => Some(wanted.clone()),
        (Some(present), _) if change.wanted.role == Role::GitConfig => change.merged_into(present),
        _ => None,
    };
    let Some(node) = merged else {
        bail!(
            "{path:?} has changed since this was held back, and was left as it is; make the change by hand"
        );
    };
    disk.make_parents(path)
        .and_then(|()| put(disk, path, &node))
        .with_context(|| format!("cannot write {path:?}"))
}

pub fn put(disk: Disk<'_>, path: &Path, node: &Node) -> io::Result<()> {
    match node {
        Node::File { mode, bytes } => disk.write(path, bytes, *mode),
        Node::Link(target) => disk.link(path, target),
        Node::Special | Node::TooLarge => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn present(disk: Disk<'_>, path: &Path) -> io::Result<Option<Node>> {
    let Some(status) = disk.status(path)? else { return Ok(None) };
    Ok(Some(match status.kind {
        FileType::Symlink => Node::Link(disk.link_target(path)?),
        FileType::RegularFile => disk
            .read(path, FILE_BYTES)?
            .map_or(Node::Special, |bytes| Node::File { mode: status.mode, bytes }),
        _ => Node::Special,
    }))
}

fn values_by_key(config: &Config) -> BTreeMap<&Key, Vec<Option<&[u8]>>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    config.meanings().for_each(|(key, value)| values.entry(key).or_default().push(value));
    values
}

/// The owner decides by this text, so nothing in it may move the cursor or reorder a line.
fn visible(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for c in String::from_utf8_lossy(bytes).chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || c.is_control() && c != '\n' && c != '\t' {
            text.extend(c.escape_default());
        } else {
            text.push(c);
        }
    }
    text
}
