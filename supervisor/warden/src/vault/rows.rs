//! One version of an item as a row. The data key signs it, so that no edit of the store changes what an item is
//! called, who may use it, or whether it is masked.

use habitat_api::item::does_not_open;
use habitat_api::{Envelope, Fault, Item};
use habitat_policy::faults::failed;
use habitat_policy::items::Sealed;
use habitat_store::tables::items::{ItemRow, Table};
use habitat_store::{Batch, json, tables};
use subtle::ConstantTimeEq;

use crate::data_key::DataKey;

pub fn read_checked(
    ItemRow { id, details, envelope, mac }: ItemRow,
    table: Table,
    key: &DataKey,
) -> Result<Sealed, Fault> {
    let is_signed = bool::from(sign(key, table, &details, &envelope).ct_eq(&mac));
    let item = serde_json::from_str(&details).ok().filter(|item: &Item| is_signed && item.id == id);
    item.map(|item| Sealed { item, envelope }).ok_or_else(|| failed(does_not_open(id)))
}

pub fn insert(Sealed { item, envelope }: Sealed, key: &DataKey, batch: &mut Batch) {
    tables::items::insert(&item, signed(&item, envelope, Table::Items, key), batch);
}

/// Keeps the item as the version that `next` has replaced.
pub fn insert_revision(
    Sealed { item, envelope }: Sealed,
    next: &Item,
    changed: &[String],
    key: &DataKey,
    batch: &mut Batch,
) {
    let row = signed(&item, envelope, Table::Revisions, key);
    tables::items::insert_revision(&item, row, next.updated_at, json(&changed), batch);
}

/// Does not check the signature, so that one damaged row hides no other from a list.
pub fn read_unchecked(id: i64, details: &str) -> Item {
    let damaged = |_| Item { title: "(damaged row)".to_owned(), ..Item::default() };
    Item { id, ..serde_json::from_str(details).unwrap_or_else(damaged) }
}

fn signed(item: &Item, envelope: Envelope, table: Table, key: &DataKey) -> ItemRow {
    let details = json(item);
    ItemRow { id: item.id, mac: sign(key, table, &details, &envelope), details, envelope }
}

/// The wrapped key is left out, since it changes with its library's key, and opens nothing else.
fn sign(key: &DataKey, table: Table, details: &str, envelope: &Envelope) -> Vec<u8> {
    key.sign(&[table.to_string().as_bytes(), details.as_bytes(), &envelope.secrets_enc.0]).to_vec()
}
