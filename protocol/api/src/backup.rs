//! The store as it goes into a backup, a page at a time.

use serde::{Deserialize, Serialize};

use super::Bytes;
use crate::{Head, WrappedKeys};

/// Takes a snapshot, which lasts until it is read or the connection ends.
#[derive(Serialize, Deserialize)]
pub struct BeginBackup {}

/// Comes with a secret channel that holds the backup's key. The last answer has no page.
#[derive(Serialize, Deserialize)]
pub struct ContinueBackup {}

#[derive(Serialize, Deserialize)]
pub struct BackupBegun {
    /// The stored format version.
    pub format: i64,
    pub head: Head,
    /// The store's path, or its URL without the password.
    pub store: String,
}

/// Some rows of one table.
#[derive(Serialize, Deserialize)]
pub struct Page {
    pub table: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// The store was damaged here, and rows are missing.
    #[serde(default)]
    pub has_gap: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Bytes),
}

impl Page {
    /// The keys in this page that are wrapped under the machine key, if any.
    pub fn wrapped_keys(&mut self) -> Option<WrappedKeys> {
        let mut item_keys: Vec<_> = self.keys().map(|key| key.clone()).collect();
        let data_key = item_keys.pop_if(|_| self.has_the_data_key());
        (data_key.is_some() || !item_keys.is_empty()).then_some(WrappedKeys { data_key, item_keys })
    }

    /// Writes back the keys from [`Self::wrapped_keys`] after rewrapping. A key that did not open is unchanged.
    /// That is accepted for an item, which was already damaged, but not for the data key, which the whole store
    /// needs.
    pub fn replace_keys(&mut self, new: WrappedKeys) -> Result<(), &'static str> {
        let is_vital = self.has_the_data_key();
        for (old, new) in self.keys().zip(new.item_keys.into_iter().chain(new.data_key)) {
            if is_vital && *old == new {
                return Err("the store's data key does not open");
            }
            *old = new;
        }
        Ok(())
    }

    fn has_the_data_key(&self) -> bool {
        self.table == "keys"
    }

    fn keys(&mut self) -> impl Iterator<Item = &mut Bytes> {
        let find = |name| self.columns.iter().position(|column| column == name);
        let (key, library) =
            (find(if self.has_the_data_key() { "wrapped" } else { "dek_wrapped" }), find("library"));
        self.rows.iter_mut().filter_map(move |row| {
            let is_agents = |at| matches!(row.get(at), Some(Cell::Text(library)) if library == "agent");
            match library.is_none_or(is_agents).then_some(row)?.get_mut(key?)? {
                Cell::Bytes(key) => Some(key),
                _ => None,
            }
        })
    }
}
