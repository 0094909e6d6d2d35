//! Compares an import with the vault: an entry repeats an item, changes one, or is new.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;

use habitat_api::item::{Delivery, Fields, Item, SESSION_TOKEN};
use habitat_crypto::envelope::check_delivery;
use sha2::{Digest, Sha256};

use crate::{Entry, Import, Remark, env};

/// The vault's items that share a title with an entry, and their revisions.
#[derive(Default)]
pub struct KnownItems {
    /// By id.
    current: BTreeMap<i64, Item>,
    /// By fingerprint, the items that have it or had it.
    ids: HashMap<[u8; 32], BTreeSet<i64>>,
    /// Only for a `.env` file: by title, each version of an item, and by id, its current values.
    versions: HashMap<String, Vec<Item>>,
    values: HashMap<i64, Fields>,
    is_for_variables: bool,
}

impl KnownItems {
    pub fn new(import: &Import) -> Self {
        Self { is_for_variables: import.source == env::SOURCE, ..Self::default() }
    }

    /// Adds the current version of an item.
    pub fn add(&mut self, item: Item, fields: Fields) {
        self.ids.entry(fingerprint(&item, &fields)).or_default().insert(item.id);
        if self.is_for_variables {
            self.versions.entry(item.title.clone()).or_default().push(item.clone());
            self.values.insert(item.id, fields);
        }
        self.current.insert(item.id, item);
    }

    /// Adds an earlier version, so that an item which was edited after its import is still found.
    pub fn add_revision(&mut self, item: Item, fields: &Fields) {
        // A variable that goes back to an earlier value has changed.
        if self.is_for_variables {
            self.versions.entry(item.title.clone()).or_default().push(item);
        } else {
            self.ids.entry(fingerprint(&item, fields)).or_default().insert(item.id);
        }
    }

    /// Each item is returned once, so two equal entries of a file become two items.
    fn take_equal(&mut self, Entry { item, fields, .. }: &Entry) -> Option<i64> {
        let is_available = |id: &i64| self.current.get(id).is_none_or(|old| covers(old, item));
        self.ids.get_mut(&fingerprint(item, fields))?.extract_if(.., is_available).next()
    }

    /// The item that an earlier import of the same file has made for this variable. Of several, it is one that has
    /// the value, or else the newest.
    fn item_of_variable(&self, Entry { item: new, fields, .. }: &Entry) -> Option<(&Item, &Fields)> {
        let versions = self.versions.get(&new.title)?.iter().filter(|old| is_from_the_same_file(old, new));
        let found = versions.filter_map(|old| self.current.get(&old.id).zip(self.values.get(&old.id)));
        // An agent has chosen where the value of its own item goes.
        let is_owners = |old: &Item| old.made_by.is_none() && !old.has_agents_title && !old.has_agents_tags;
        found.filter(|(old, _)| is_owners(old) && covers(old, new)).max_by_key(|(old, values)| {
            (fields.iter().all(|(name, new)| values.get(name) == Some(new)), old.id)
        })
    }
}

impl Import {
    /// Skips the entries that repeat an item. One that changes an item becomes that item, with its id and version.
    /// Returns the number of repeats.
    pub fn compare_with(&mut self, known: &mut KnownItems) -> usize {
        let mut repeats = 0;
        for mut entry in take(&mut self.entries) {
            let mut already = |id| {
                repeats += 1;
                format!("it is in the vault already, as item {id}")
            };
            let reason = match known.item_of_variable(&entry) {
                None => known.take_equal(&entry).map(already),
                Some((old, values)) => {
                    entry.change(old, values);
                    if entry.fields == *values
                        && (&entry.item.username, &entry.item.hosts) == (&old.username, &old.hosts)
                    {
                        Some(already(old.id))
                    } else {
                        let refusal = check_delivery(&(&entry.item).into(), &entry.fields).err();
                        refusal.map(|cause| format!("item {} cannot take its new value: {cause}", old.id))
                    }
                }
            };
            match reason {
                Some(reason) => {
                    self.skipped.push(Remark { place: entry.place, title: Some(entry.item.title), reason });
                }
                None => self.entries.push(entry),
            }
        }
        let places = BTreeSet::from_iter(self.entries.iter().map(|entry| &entry.place));
        self.adjusted.retain(|remark| places.contains(&remark.place));
        repeats
    }
}

impl Entry {
    /// Whether it is a new version of an item of the vault.
    pub fn is_update(&self) -> bool {
        self.item.id != 0
    }

    /// Keeps all that the owner has set on the item, apart from what follows from its value.
    fn change(&mut self, old: &Item, values: &Fields) {
        let (new, mut fields) = (std::mem::replace(&mut self.item, old.clone()), values.clone());
        self.item.plain &= new.plain;
        match (old.delivery, new.delivery) {
            (Delivery::Postgres, Delivery::Postgres) => self.item.hosts = new.hosts,
            (Delivery::Aws, Delivery::Aws) => {
                self.item.username = new.username;
                fields.remove(SESSION_TOKEN);
            }
            _ => {}
        }
        fields.append(&mut self.fields);
        self.item.fields = fields.keys().cloned().collect();
        self.fields = fields;
    }
}

/// The tags name the file's folder, and the workspaces its project.
fn is_from_the_same_file(old: &Item, new: &Item) -> bool {
    let has_same_place = match (old.workspaces.is_empty(), new.workspaces.is_empty()) {
        (false, true) => false,
        (true, false) => !new.tags.is_empty(),
        _ => covers(old, new),
    };
    has_same_place
        && (old.library, &old.env_name, &old.tags, old.everywhere)
            == (new.library, &new.env_name, &new.tags, new.everywhere)
}

/// An item that belongs only to other workspaces is no repeat, because agents in those of `new` would not get it.
fn covers(old: &Item, new: &Item) -> bool {
    old.workspaces.is_empty() || new.workspaces.iter().all(|folder| old.workspaces.contains(folder))
}

/// Leaves out hosts and delivery, which the owner sets after an import.
fn fingerprint(item: &Item, fields: &Fields) -> [u8; 32] {
    let Item { library, item_type, title, url, uris, username, tags, .. } = item;
    let metadata = serde_json::json!([library, item_type, title, url, uris, username, tags]);
    let mut digest = Sha256::new_with_prefix(metadata.to_string());
    for part in fields.iter().flat_map(|(name, value)| [name.as_bytes(), value.expose()]) {
        digest.update(part.len().to_be_bytes());
        digest.update(part);
    }
    digest.finalize().into()
}
