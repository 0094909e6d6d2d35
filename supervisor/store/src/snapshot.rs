//! Reads the whole store as it was at one moment, on a connection of its own, while it goes on changing.

use habitat_api::{Cell, Code, Fault, Page};

use super::schema::{self, Table};
use super::{Kind, Row, Store, Value, migrations, postgres, sqlite};

/// A page ends with the row that passes this. Calls are served between two pages.
const PAGE_BYTES: usize = 256 << 10;

pub struct Snapshot {
    pub format: i64,
    /// Those yet to be read, the next one last.
    tables: Vec<Table>,
    reader: Reader,
}

enum Reader {
    Sqlite(sqlite::Reader),
    Postgres(Box<postgres::Reader>),
}

/// The rows of a page.
#[derive(Default)]
pub(super) struct Rows {
    rows: Vec<Vec<Cell>>,
    bytes: usize,
    /// Damage has cost rows.
    pub has_gap: bool,
}

impl Rows {
    pub fn has_room(&self) -> bool {
        self.bytes < PAGE_BYTES
    }

    pub fn push(&mut self, row: Row) {
        let size = |value: &Value| match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        self.bytes += row.0.as_slice().iter().map(|value| size_of::<Value>() + size(value)).sum::<usize>();
        self.rows.push(row.0.map(Cell::from).collect());
    }
}

impl Store {
    /// Only one at a time.
    pub async fn snapshot(&self) -> Result<Snapshot, Fault> {
        let format = migrations::FORMAT;
        let mut tables =
            schema::tables(format).map_err(|error| Code::Unavailable.because(error.to_string()))?;
        // Read last: if the data key can still be rewrapped then, so could the items' keys before it.
        tables.sort_by_key(|table| table.name == "keys");
        tables.reverse();
        let reader = match &self.kind {
            Kind::Sqlite(store) => Reader::Sqlite(store.reader()?),
            Kind::Postgres(store) => Reader::Postgres(Box::pin(store.reader()).await?.into()),
        };
        Ok(Snapshot { format, tables, reader })
    }
}

impl Snapshot {
    pub async fn next_page(&mut self) -> Result<Option<Page>, Fault> {
        while let Some(table) = self.tables.last() {
            let mut rows = Rows::default();
            match &mut self.reader {
                Reader::Sqlite(reader) => reader.read(table, &mut rows)?,
                Reader::Postgres(reader) => reader.read(table, &mut rows).await?,
            }
            let (is_read, table, columns) = (rows.has_room(), table.name.clone(), table.columns.clone());
            self.tables.pop_if(|_| is_read);
            if !rows.rows.is_empty() || rows.has_gap {
                return Ok(Some(Page { table, columns, rows: rows.rows, has_gap: rows.has_gap }));
            }
        }
        Ok(None)
    }
}
