//! Looks at a store for `anima doctor`, from outside the service, and changes nothing.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Context;
use habitat_protocol::boot::Database;
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::postgres::Dial;
use super::sqlite::{self, failure};
use super::tables::{audit, keys};
use super::{Store, migrations, values};

/// What a store that can be read has. The default is that of an empty one.
#[derive(Default)]
pub struct Inspection {
    pub place: String,
    pub wrapped_data_key: Option<Vec<u8>>,
    pub newest_entry: i64,
}

impl Inspection {
    /// Reads every page, and fails if one is damaged.
    pub fn of_sqlite(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(sqlite::FILE);
        let empty = Self { place: path.display().to_string(), ..Self::default() };
        let size = match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            found => found.with_context(|| format!("cannot read {}", path.display()))?.len(),
        };
        if size == 0 {
            return Ok(empty);
        }
        let read = || {
            let connection = open_read_only(&path)?;
            let verdict: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                return Err(failure::damage(&path, verdict.lines().last().unwrap_or_default()).into());
            }
            if !connection.table_exists(None::<&str>, "keys")? {
                return Ok(empty);
            }
            migrations::check(connection.query_row(migrations::APPLIED, [], |row| row.get(0))?)?;
            anyhow::Ok(Self {
                wrapped_data_key: connection.query_row(keys::DATA_KEY, [], |row| row.get(0)).optional()?,
                newest_entry: connection.query_row(audit::NEWEST_ID, [], |row| row.get(0))?,
                ..empty
            })
        };
        read().map_err(|error| match error.downcast_ref() {
            Some(error) => failure::fault(&path, error).into(),
            None => error,
        })
    }

    pub async fn of_postgres(database: Database, dial: Dial) -> anyhow::Result<Self> {
        let store =
            Store::postgres(database, &format!("doctor {}", habitat_api::secret::random_name::<12>()), dial)?;
        let mut found = Self { place: store.place().to_owned(), ..Self::default() };
        if store.one::<i64>("SELECT 1 WHERE to_regclass('keys') IS NOT NULL", values![]).await?.is_some() {
            found.wrapped_data_key = keys::data_key(&store).await?;
            found.newest_entry = audit::newest_id(&store).await?;
        }
        Ok(found)
    }
}

/// Without a journal nobody has the store open. It is then read as `immutable`, since SQLite would otherwise make
/// files beside it, which fails on a full disk.
fn open_read_only(path: &Path) -> rusqlite::Result<Connection> {
    if path.with_extension("db-wal").exists() {
        return Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
    }
    let escaped = path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)
}
