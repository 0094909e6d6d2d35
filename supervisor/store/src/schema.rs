//! The tables of a stored format. They are found by making them, so that no list can forget one, and no name in a
//! statement comes from a backup or from whatever else a database holds.

use habitat_api::{Bytes, Cell};
use rusqlite::Connection;

use super::{Row, Value, migrations};

pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
    /// Each column's declared type, and whether it is `NOT NULL`.
    types: Vec<(String, bool)>,
}

/// In the order of their making, and without `migrations`.
pub fn tables(format: i64) -> anyhow::Result<Vec<Table>> {
    let scratch = Connection::open_in_memory()?;
    scratch.execute_batch(&migrations::up_to(format, migrations::SQLITE)?)?;
    let names = |query: &str| -> rusqlite::Result<Vec<String>> {
        scratch.prepare(query)?.query_map([], |row| row.get(0))?.collect()
    };
    let table = |name: String| {
        let mut describe = scratch.prepare(r#"SELECT name, type, "notnull" FROM pragma_table_info(?1)"#)?;
        let described =
            describe.query_map([&name], |row| Ok((row.get::<_, String>(0)?, (row.get(1)?, row.get(2)?))))?;
        let (columns, types) = described.collect::<rusqlite::Result<(Vec<_>, Vec<(String, bool)>)>>()?;
        Ok(Table { name, columns, types })
    };
    let all =
        names("SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'migrations' ORDER BY rowid");
    all?.into_iter().map(table).collect()
}

impl Table {
    pub(super) fn fits(&self, row: &Row) -> bool {
        row.0.as_slice().iter().zip(&self.types).all(|(value, (declared, is_required))| match value {
            Value::Null => !is_required,
            Value::Integer(_) => declared.contains("INT"),
            Value::Text(_) => declared == "TEXT",
            Value::Bytes(_) => declared == "BLOB",
        })
    }

    pub(super) fn insert(&self) -> String {
        let places: Vec<_> = (1..=self.columns.len()).map(|number| format!("${number}")).collect();
        format!("INSERT INTO {} ({}) VALUES ({})", self.name, self.columns.join(", "), places.join(", "))
    }
}

impl From<Value> for Cell {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(number),
            Value::Text(text) => Self::Text(text),
            Value::Bytes(bytes) => Self::Bytes(Bytes(bytes)),
        }
    }
}

impl From<Cell> for Value {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Integer(number) => Self::Integer(number),
            Cell::Text(text) => Self::Text(text),
            Cell::Bytes(bytes) => Self::Bytes(bytes.0),
        }
    }
}
