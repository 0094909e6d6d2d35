//! Compares an import with the vault: an entry repeats an item, changes one, or is new.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;

use habitat_api::item::{Delivery, Fields, Item, ItemChanges, SESSION_TOKEN, is_aws_key_id};
use habitat_crypto::envelope::check_delivery;
use sha2::{Digest, Sha256};

use crate::draft::PASSWORD;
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

    /// The items that earlier imports of the same file have made for this variable. If one has the value, only that.
    fn items_of_variable(&self, Entry { item: new, fields, .. }: &Entry) -> Vec<(&Item, &Fields)> {
        let versions = self.versions.get(&new.title).into_iter().flatten();
        let ids =
            BTreeSet::from_iter(versions.filter(|old| is_from_the_same_file(old, new)).map(|old| old.id));
        let found = ids.iter().filter_map(|id| self.current.get(id).zip(self.values.get(id)));
        // An agent has chosen where the value of its own item goes.
        let is_owners = |old: &Item| old.made_by.is_none() && !old.has_agents_title && !old.has_agents_tags;
        let found = Vec::from_iter(found.filter(|(old, _)| is_owners(old) && covers(old, new)));
        let equal = found.iter().copied().find(|(_, values)| values.get(PASSWORD) == fields.get(PASSWORD));
        equal.map_or(found, |one| vec![one])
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
            let reason = match known.items_of_variable(&entry)[..] {
                [] => known.take_equal(&entry).map(already),
                [(one, _), (other, _), ..] => Some(format!(
                    "its new value could be that of item {} or of item {}; edit the right one, or remove the other",
                    one.id, other.id
                )),
                [(old, values)] => {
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
                // The hosts of a key of AWS itself are not in the file, and the owner may have narrowed them.
                if ![&old.username, &new.username].into_iter().flatten().all(|id| is_aws_key_id(id)) {
                    self.item.hosts = new.hosts;
                }
                self.item.username = new.username;
                fields.remove(SESSION_TOKEN);
            }
            // A real token has taken the place of a value such as `changeme`.
            (Delivery::Injected, delivery)
                if delivery != Delivery::Injected
                    && old.hosts.is_empty()
                    && values.get(PASSWORD) != self.fields.get(PASSWORD)
                    && ItemChanges::default().recognizing(values) == ItemChanges::default() =>
            {
                let Item { hosts, header, username, .. } = new;
                self.item = Item { delivery, hosts, header, username, ..take(&mut self.item) };
            }
            _ => {}
        }
        fields.append(&mut self.fields);
        self.item.fields = fields.keys().cloned().collect();
        self.fields = fields;
    }
}

/// The tags name the file, and the workspaces its project. What has come through a pipe has no tags.
fn is_from_the_same_file(old: &Item, new: &Item) -> bool {
    !new.tags.is_empty()
        && covers(old, new)
        && (old.library, &old.env_name, &old.tags, old.everywhere, old.workspaces.is_empty())
            == (new.library, &new.env_name, &new.tags, new.everywhere, new.workspaces.is_empty())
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
