//! Finds the entries of an import that the vault already has.
//!
//! The CLI opens the vault's items and compares their values. The console compares only metadata.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use habitat_api::item::{Fields, Item, ItemType, Library};
use sha2::{Digest, Sha256};

/// The vault's items and their revisions, indexed by content.
#[derive(Default)]
pub struct KnownItems {
    ids: HashMap<[u8; 32], BTreeSet<i64>>,
    workspaces: HashMap<i64, Vec<PathBuf>>,
}

impl KnownItems {
    /// Adds the current version of an item.
    pub fn add(&mut self, item: &Item, fields: &Fields) {
        self.workspaces.insert(item.id, item.workspaces.clone());
        self.add_revision(item, fields);
    }

    /// Adds an earlier version, so that an item which was edited after its import is not imported again.
    pub fn add_revision(&mut self, item: &Item, fields: &Fields) {
        self.ids.entry(fingerprint(item, fields)).or_default().insert(item.id);
    }

    /// Returns the id of an item that equals `new`. Each item is returned once, so two equal entries of a file become
    /// two items.
    pub fn take_match(&mut self, new: &Item, fields: &Fields) -> Option<i64> {
        let is_available = |id: &i64| covers(self.workspaces.get(id).map_or(&[], Vec::as_slice), new);
        self.ids.get_mut(&fingerprint(new, fields))?.extract_if(.., is_available).next()
    }
}

/// For each of `new`, whether one of `existing` has the same identity and the same field names.
pub fn match_metadata(existing: &[Item], new: &[Item]) -> Vec<bool> {
    let mut known = HashMap::<_, Vec<_>>::new();
    for item in existing {
        known.entry((identity(item), BTreeSet::from_iter(&item.fields))).or_default().push(item);
    }
    let is_known = |item: &Item| {
        let alike = known.get(&(identity(item), BTreeSet::from_iter(&item.fields)));
        alike.into_iter().flatten().any(|old| covers(&old.workspaces, item))
    };
    new.iter().map(is_known).collect()
}

/// An item that belongs only to other workspaces is no repeat, because agents in those of `new` would not get it.
fn covers(workspaces: &[PathBuf], new: &Item) -> bool {
    workspaces.is_empty() || new.workspaces.iter().all(|folder| workspaces.contains(folder))
}

type Identity<'a> = (Library, ItemType, &'a str, Option<&'a str>, &'a [String], Option<&'a str>);

/// Leaves out hosts and delivery, which the owner sets after an import.
fn identity(item: &Item) -> Identity<'_> {
    let Item { library, item_type, title, url, uris, username, .. } = item;
    (*library, *item_type, title, url.as_deref(), uris, username.as_deref())
}

fn fingerprint(item: &Item, fields: &Fields) -> [u8; 32] {
    let mut digest = Sha256::new_with_prefix(serde_json::json!([identity(item), item.tags]).to_string());
    for part in fields.iter().flat_map(|(name, value)| [name.as_bytes(), value.expose()]) {
        digest.update(part.len().to_be_bytes());
        digest.update(part);
    }
    digest.finalize().into()
}
