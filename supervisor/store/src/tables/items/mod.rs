//! Vault items and their earlier versions.

mod filter;

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::{Bytes, Envelope, Fault, Item, ItemKey, Library, RevealItems, Time};

pub use self::filter::ItemFilter;
use crate::row::{FromRow, Row, Value, row, values};
use crate::{Batch, Store};

const COLUMNS: &str = "id, details, secrets_enc, dek_wrapped, mac";

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Table {
    Items,
    Revisions,
}

impl Table {
    pub const BOTH: [Self; 2] = [Self::Items, Self::Revisions];
}

pub struct ItemRow {
    pub id: i64,
    /// The item as JSON. It is empty if the column has another type.
    pub details: String,
    pub envelope: Envelope,
    pub mac: Vec<u8>,
}

impl FromRow for ItemRow {
    fn from_row(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            id: row.take()?,
            details: row.take().unwrap_or_default(),
            envelope: Envelope { secrets_enc: Bytes(row.take()?), dek_wrapped: Bytes(row.take()?) },
            mac: row.take()?,
        })
    }
}

row! {
    pub struct RevisionRow {
        pub details: String,
        pub captured_at: Time,
        /// The names of what the next version changed, as JSON.
        pub changed: String,
    }
}

pub async fn find(store: &Store, filter: ItemFilter, limit: i64) -> Result<Vec<ItemRow>, Fault> {
    let (statement, values) = filter.select(COLUMNS, limit);
    store.all(&statement, values).await
}

/// Only each item's id and details.
pub async fn list(store: &Store, filter: ItemFilter, limit: i64) -> Result<Vec<(i64, String)>, Fault> {
    let (statement, values) = filter.select("id, details", limit);
    let mut rows = store.query(&statement, values).await?;
    rows.iter_mut().map(|row| Ok((row.take()?, row.take().unwrap_or_default()))).collect()
}

pub async fn count(store: &Store, filter: ItemFilter) -> Result<usize, Fault> {
    let (statement, values) = filter.select("id", i64::MAX);
    Ok(store.query(&statement, values).await?.len())
}

/// A page of whole items or revisions. It ends with the one that brings it past `most_bytes`.
pub async fn page_to_reveal(
    store: &Store,
    table: Table,
    page: RevealItems,
    most_bytes: i64,
) -> Result<Vec<ItemRow>, Fault> {
    let RevealItems { library, titles, after: (id, version), .. } = page;
    let mut values = values![library.to_string(), id, version];
    let mut rows = format!("FROM {table} WHERE library = $1 AND id >= $2 AND (id > $2 OR version > $3)");
    let mut order = "id, version";
    if !titles.is_empty() {
        values.extend([titles.iter().min(), titles.iter().max()].map(|title| Value::from(title.cloned())));
        // Always as many, so that the store prepares one statement and not one for each count.
        values.extend(titles.into_iter().cycle().take(RevealItems::MOST_TITLES).map(Value::from));
        let places = Vec::from_iter((6..=values.len()).map(|number| format!("${number}"))).join(", ");
        // Written so that only the index of titles applies. PostgreSQL has no statistics just after an import, and
        // without the range would read the whole table for each page.
        rows = format!(
            "FROM {table} WHERE library || '' = $1 AND (id + 0 > $2 OR id + 0 = $2 AND version > $3) \
             AND title >= $4 AND title <= $5 AND title IN ({places})"
        );
        order = "id + 0, version";
    }
    let sizes = format!(
        "SELECT CAST(length(secrets_enc) + length(details) AS BIGINT) {rows} ORDER BY {order} LIMIT {PAGE_ITEMS}"
    );
    let (mut count, mut bytes) = (0, 0);
    for size in store.all::<i64>(&sizes, values.clone()).await? {
        count += i64::from(bytes < most_bytes);
        bytes += size;
    }
    values.push(count.into());
    store.all(&format!("SELECT {COLUMNS} {rows} ORDER BY {order} LIMIT ${}", values.len()), values).await
}

/// The newest first.
pub async fn revisions(store: &Store, id: i64) -> Result<Vec<RevisionRow>, Fault> {
    store
        .all(
            "SELECT details, captured_at, changed FROM revisions WHERE id = $1 ORDER BY version DESC",
            values![id],
        )
        .await
}

pub async fn revision(store: &Store, id: i64, version: i64) -> Result<Option<ItemRow>, Fault> {
    store
        .one(&format!("SELECT {COLUMNS} FROM revisions WHERE id = $1 AND version = $2"), values![id, version])
        .await
}

pub async fn wrapped_keys(store: &Store, table: Table, library: Library) -> Result<Vec<ItemKey>, Fault> {
    let statement = format!("SELECT id, version, dek_wrapped FROM {table} WHERE library = $1");
    let read = |row: &mut Row| {
        Ok(ItemKey { id: row.take()?, version: row.take()?, dek_wrapped: Bytes(row.take()?) })
    };
    store.query(&statement, values![library.to_string()]).await?.iter_mut().map(read).collect()
}

pub fn update_wrapped_key(table: Table, ItemKey { id, version, dek_wrapped }: ItemKey, batch: &mut Batch) {
    let statement = match table {
        Table::Items => "UPDATE items SET dek_wrapped = $1 WHERE id = $2 AND version = $3",
        Table::Revisions => "UPDATE revisions SET dek_wrapped = $1 WHERE id = $2 AND version = $3",
    };
    batch.add(statement, values![dek_wrapped.0, id, version]);
}

pub fn insert(item: &Item, row: ItemRow, batch: &mut Batch) {
    let mut values = columns(item, row);
    values.push(search_text(item).into());
    batch.add(
        "INSERT INTO items (id, version, library, title, details, secrets_enc, dek_wrapped, mac, words) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        values,
    );
    for tag in &item.tags {
        // No tag has a tab, so an agent's tags cannot crowd the owner's items out of `tag:T`.
        let tag = if item.has_agents_tags { format!("\t{tag}") } else { tag.clone() };
        batch.add("INSERT INTO item_tags (tag, item_id) VALUES ($1, $2)", values![tag, item.id]);
    }
}

pub fn insert_revision(item: &Item, row: ItemRow, captured_at: Time, changed: String, batch: &mut Batch) {
    let mut values = columns(item, row);
    values.extend(values![captured_at, changed]);
    batch.add(
        "INSERT INTO revisions (id, version, library, title, details, secrets_enc, dek_wrapped, mac, captured_at, \
         changed) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        values,
    );
}

/// Makes room for the next version, and leaves the item's history.
pub fn delete_current(id: i64, batch: &mut Batch) {
    batch.add("DELETE FROM items WHERE id = $1", values![id]);
    batch.add("DELETE FROM item_tags WHERE item_id = $1", values![id]);
}

pub fn delete_revisions(id: i64, up_to: i64, batch: &mut Batch) {
    batch.add("DELETE FROM revisions WHERE id = $1 AND version <= $2", values![id, up_to]);
}

/// With its history, and all that refers to it.
pub fn delete(id: i64, batch: &mut Batch) {
    delete_current(id, batch);
    batch.add("DELETE FROM revisions WHERE id = $1", values![id]);
    batch.add("DELETE FROM injections WHERE item_id = $1", values![id]);
    batch.add("DELETE FROM grants WHERE kind = 'item' AND target = $1", values![id.to_string()]);
}

pub fn delete_user_library(batch: &mut Batch) {
    for statement in [
        "DELETE FROM grants WHERE kind = 'item' \
         AND target IN (SELECT CAST(id AS TEXT) FROM items WHERE library = 'user')",
        "DELETE FROM item_tags WHERE item_id IN (SELECT id FROM items WHERE library = 'user')",
        "DELETE FROM items WHERE library = 'user'",
        "DELETE FROM revisions WHERE library = 'user'",
    ] {
        batch.add(statement, values![]);
    }
}

/// The columns that items and revisions share.
fn columns(item: &Item, ItemRow { id, details, envelope, mac }: ItemRow) -> Vec<Value> {
    let (library, title) = (item.library.to_string(), item.title.as_str());
    values![id, item.version, library, title, details, envelope.secrets_enc.0, envelope.dek_wrapped.0, mac]
}

/// It is put in lower case here, since the two stores would do that differently.
fn search_text(item: &Item) -> String {
    let texts = [&item.title].into_iter().chain(&item.url).chain(&item.uris).chain(&item.username);
    Vec::from_iter(texts.chain(&item.tags).chain(&item.fields).map(|text| text.to_lowercase())).join("\n")
}
