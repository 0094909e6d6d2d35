//! One version of an item as a row. The data key signs it, so that no edit of the store changes what an item is
//! called, who may use it, or whether it is masked.

use habitat_api::item::does_not_open;
use habitat_api::{Bound, Bytes, Code, Envelope, Fault, Item, Wanted};
use subtle::ConstantTimeEq;

use crate::data_key::DataKey;
use crate::faults::failed;
use crate::store::{Batch, Row, json, values};

const TOOL_ITEM_BYTES: usize = 16 << 10;
const TOOL_ITEM_NAMES: usize = 16;
/// What [`Sealed::read`] takes.
pub const COLUMNS: &str = "id, details, secrets_enc, dek_wrapped, mac";

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Table {
    Items,
    Revisions,
}

impl Table {
    pub const BOTH: [Self; 2] = [Self::Items, Self::Revisions];

    /// Takes the key, the id and the version.
    pub fn set_key(self) -> &'static str {
        match self {
            Self::Items => "UPDATE items SET dek_wrapped = $1 WHERE id = $2 AND version = $3",
            Self::Revisions => "UPDATE revisions SET dek_wrapped = $1 WHERE id = $2 AND version = $3",
        }
    }
}

/// An item with its sealed fields.
#[derive(Clone)]
pub struct Sealed {
    pub item: Item,
    pub envelope: Envelope,
}

impl Sealed {
    pub fn read(row: &mut Row, table: Table, key: &DataKey) -> Result<Self, Fault> {
        let id: i64 = row.take()?;
        let mut read = || {
            let details: String = row.take().ok()?;
            let envelope =
                Envelope { secrets_enc: Bytes(row.take().ok()?), dek_wrapped: Bytes(row.take().ok()?) };
            let is_signed = sign(key, table, &details, &envelope).ct_eq(&row.take::<Vec<u8>>().ok()?);
            let item = serde_json::from_str(&details).ok().filter(|item: &Item| item.id == id)?;
            bool::from(is_signed).then_some(Self { item, envelope })
        };
        read().ok_or_else(|| failed(does_not_open(id)))
    }

    pub fn bound(&self) -> Bound {
        Bound { binding: (&self.item).into(), envelope: self.envelope.clone() }
    }

    pub fn has_field(&self, field: &str) -> bool {
        self.item.fields.iter().any(|name| name == field)
    }

    pub fn want(&self, field: &str) -> Result<Wanted, Fault> {
        if !self.has_field(field) {
            let (title, fields) = (&self.item.title, self.item.fields.join(", "));
            let fields = if fields.is_empty() { "none" } else { &fields };
            let problem = format!("the vault item {title:?} has no field {field:.100?}; it has {fields}");
            return Err(Code::NotFound.because(problem));
        }
        Ok(Wanted { item: self.bound(), field: field.to_owned() })
    }

    /// What a tool has made is masked in, and listed to, others' calls, so it is kept small.
    pub fn check_size(&self) -> Result<(), Fault> {
        let Item { made_by, fields, tags, .. } = &self.item;
        if made_by.is_some()
            && (self.envelope.secrets_enc.0.len() > TOOL_ITEM_BYTES
                || fields.len().max(tags.len()) > TOOL_ITEM_NAMES)
        {
            return Err(super::invalid(format!(
                "an item that a tool makes may have {TOOL_ITEM_NAMES} fields with 16 KiB in all, and {TOOL_ITEM_NAMES} tags"
            )));
        }
        Ok(())
    }

    pub fn insert(self, key: &DataKey, batch: &mut Batch) {
        let (details, words) = (json(&self.item), words(&self.item));
        let mac = sign(key, Table::Items, &details, &self.envelope);
        let (
            Item { id, version, library, title, tags, has_agents_tags, .. },
            Envelope { secrets_enc, dek_wrapped },
        ) = (self.item, self.envelope);
        batch.add(
            "INSERT INTO items (id, version, library, title, details, secrets_enc, dek_wrapped, mac, words) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            values![
                id,
                version,
                library.to_string(),
                title,
                details,
                secrets_enc.0,
                dek_wrapped.0,
                mac,
                words
            ],
        );
        for tag in tags {
            let tag = if has_agents_tags { format!("\t{tag}") } else { tag };
            batch.add("INSERT INTO item_tags (tag, item_id) VALUES ($1, $2)", values![tag, id]);
        }
    }

    /// Keeps it as the version that `next` has replaced.
    pub fn insert_as_revision(self, next: &Item, changed: &[String], key: &DataKey, batch: &mut Batch) {
        let details = json(&self.item);
        let mac = sign(key, Table::Revisions, &details, &self.envelope);
        let (Item { id, version, library, title, .. }, Envelope { secrets_enc, dek_wrapped }) =
            (self.item, self.envelope);
        let mut row =
            values![id, version, library.to_string(), title, details, secrets_enc.0, dek_wrapped.0, mac];
        row.extend(values![next.updated_at, json(&changed)]);
        batch.add(
            "INSERT INTO revisions (id, version, library, title, details, secrets_enc, dek_wrapped, mac, \
             captured_at, changed) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            row,
        );
    }
}

/// Reads the id and the details without checking them, so that one damaged row hides no other from a list.
pub fn read_unchecked(row: &mut Row) -> Result<Item, Fault> {
    let id = row.take()?;
    let damaged = |_| Item { title: "(damaged row)".to_owned(), ..Item::default() };
    Ok(Item { id, ..row.take_json().unwrap_or_else(damaged) })
}

pub fn delete(id: i64, batch: &mut Batch) {
    batch.add("DELETE FROM items WHERE id = $1", values![id]);
    batch.add("DELETE FROM item_tags WHERE item_id = $1", values![id]);
}

/// The wrapped key is left out, since it changes with its library's key, and opens nothing else.
fn sign(key: &DataKey, table: Table, details: &str, envelope: &Envelope) -> Vec<u8> {
    key.sign(&[table.to_string().as_bytes(), details.as_bytes(), &envelope.secrets_enc.0]).to_vec()
}

/// What a search looks through. It is folded here, since the two stores fold differently.
fn words(item: &Item) -> String {
    let texts = [&item.title].into_iter().chain(&item.url).chain(&item.uris).chain(&item.username);
    Vec::from_iter(texts.chain(&item.tags).chain(&item.fields).map(|text| text.to_lowercase())).join("\n")
}
