//! Refs by their values. Git moves them between loose files and `packed-refs` at any time, so a change to those files
//! says little about which ref has moved.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Part, locate};
use crate::node::{Change, Node};
use crate::path::TreePath;
use crate::store::Store;

const LOOSE_BYTES: u64 = 4096;
const PACKED_BYTES: u64 = 256 << 20;
pub const PACKED_REFS: &str = "packed-refs";

/// Each ref's path as a loose file, with the content that this file would have.
type Packed = BTreeMap<TreePath, Node>;

/// The refs as of the last checkpoint.
pub struct Refs<'a> {
    store: &'a Store,
    packed: HashMap<TreePath, Packed>,
}

impl<'a> Refs<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, packed: HashMap::new() }
    }

    pub fn value(&mut self, path: &TreePath) -> Option<Node> {
        let loose = loose(self.store.index.get(path).map(|entry| &entry.node), self.store);
        loose.or_else(|| self.packed_in(&locate(path)?.folder).get(path).cloned())
    }

    pub fn packed_in(&mut self, git_folder: &TreePath) -> &Packed {
        self.packed.entry(git_folder.clone()).or_insert_with(|| {
            let file = self.store.index.get(&git_folder.join(PACKED_REFS));
            packed(git_folder, file.map(|entry| &entry.node), self.store).unwrap_or_default()
        })
    }

    /// The content of `packed-refs` without these refs.
    pub fn packed_without(&self, git_folder: &TreePath, removed: &BTreeSet<TreePath>) -> Option<Vec<u8>> {
        let bytes = self
            .store
            .contents
            .read(&self.store.index.get(&git_folder.join(PACKED_REFS))?.node, PACKED_BYTES)?;
        let mut is_kept = true;
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| {
            // A line with `^` belongs to the tag above it.
            if !line.starts_with(b"^") {
                is_kept =
                    !id_and_name(line).is_some_and(|(_, name)| removed.contains(&git_folder.join(name)));
            }
            is_kept
        });
        Some(lines.flatten().copied().collect())
    }
}

/// Replaces the changes to loose and packed refs with one for each ref that has another value. The index must not have
/// these changes yet.
pub fn by_value(changes: Vec<Change>, store: &Store) -> Vec<Change> {
    let (mut others, mut loose_changes, mut packed_changes) = (Vec::new(), BTreeMap::new(), HashMap::new());
    for change in changes {
        let is_plain =
            |node: &Node| node.is_folder() || matches!(node, Node::File { size: ..=LOOSE_BYTES, .. });
        match locate(&change.path).map(|place| (place.part(), place.folder)) {
            Some((Part::Ref, _)) if change.nodes().all(is_plain) => {
                _ = loose_changes.insert(change.path.clone(), change)
            }
            Some((Part::PackedRefs, folder)) => {
                let [before, after] =
                    [&change.before, &change.after].map(|node| packed(&folder, node.as_ref(), store));
                let (is_mixed, is_readable) = (change.is_mixed, before.is_some() && after.is_some());
                packed_changes.insert(folder, (after.unwrap_or_default(), is_mixed));
                others.extend((!is_readable).then_some(change));
            }
            _ => others.push(change),
        }
    }

    let mut refs = Refs::new(store);
    let mut paths: BTreeSet<_> = loose_changes.keys().cloned().collect();
    for (folder, (after, _)) in &packed_changes {
        let before = refs.packed_in(folder);
        paths.extend(
            before.keys().chain(after.keys()).filter(|path| before.get(path) != after.get(path)).cloned(),
        );
    }
    for path in paths {
        let Some(folder) = locate(&path).map(|place| place.folder) else { continue };
        let (loose_change, packed_change) = (loose_changes.get(&path), packed_changes.get(&folder));
        let file = loose_change
            .map_or(store.index.get(&path).map(|entry| &entry.node), |change| change.after.as_ref());
        let after = loose(file, store).or_else(|| match packed_change {
            Some((after, _)) => after.get(&path).cloned(),
            None => refs.packed_in(&folder).get(&path).cloned(),
        });
        let is_mixed = loose_change.is_some_and(|change| change.is_mixed)
            || packed_change.is_some_and(|(_, is_mixed)| *is_mixed);
        let before = refs.value(&path);
        if before != after {
            others.push(Change { is_mixed, ..Change::new(path, before, after) });
        }
    }
    others
}

fn loose(file: Option<&Node>, store: &Store) -> Option<Node> {
    store.contents.read(file?, LOOSE_BYTES).map(|bytes| Node::Ref(bytes.into()))
}

/// `None` if the file is not a list of refs.
fn packed(git_folder: &TreePath, file: Option<&Node>, store: &Store) -> Option<Packed> {
    let bytes = file.map_or(Some(Vec::new()), |file| store.contents.read(file, PACKED_BYTES))?;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').enumerate();
    let refs = lines.filter(|(number, line)| {
        !(line.starts_with(b"^") || *number == 0 && line.starts_with(b"# pack-refs with:"))
    });
    refs.map(|(_, line)| {
        id_and_name(line).map(|(id, name)| (git_folder.join(name), Node::Ref([id, b"\n"].concat().into())))
    })
    .collect()
}

/// A call may have written the line, and the name becomes a path.
fn id_and_name(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.strip_suffix(b"\n")?;
    let (id, name) = (&line[..memchr::memchr(b' ', line)?], &line[memchr::memchr(b' ', line)? + 1..]);
    let is_name =
        |part: &[u8]| !part.is_empty() && !part.starts_with(b".") && !part.iter().any(u8::is_ascii_control);
    let is_ref = name.starts_with(b"refs/") && name.split(|byte| *byte == b'/').all(is_name);
    (is_ref && matches!(id.len(), 40 | 64) && id.iter().all(u8::is_ascii_hexdigit)).then_some((id, name))
}
