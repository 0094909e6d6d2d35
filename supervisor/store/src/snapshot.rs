//! Reads the whole store as it was at one moment, on a connection of its own, while it goes on changing.

use habitat_api::{Code, Fault, Page};

use super::page::Rows;
use super::schema::{self, Table};
use super::{Kind, Store, migrations, postgres, sqlite};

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
