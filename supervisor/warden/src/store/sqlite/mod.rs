//! The store on SQLite. A commit reaches the kernel at once, so it survives the death of any process. It reaches
//! the disk at the next [`Sqlite::sync`], which a thread does so that no call waits for it.

mod reader;

use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc;

use anyhow::Context;
use habitat_protocol::api::{Code, Fault};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};
use tokio::sync::oneshot;

pub use self::reader::Reader;
use super::batch::Statement;
use super::{Batch, Row, Value, migrations, passing, raced};

pub const FILE: &str = "habitat.db";
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 33554432;
    PRAGMA secure_delete = FAST;
    PRAGMA temp_store = MEMORY;
    PRAGMA trusted_schema = OFF;
";

pub struct Sqlite {
    connection: Connection,
    /// For a backup. Opening it takes system calls that the warden then gives up.
    spare: Rc<Connection>,
    syncs: mpsc::Sender<oneshot::Sender<bool>>,
}

impl Sqlite {
    /// Starts a thread.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            let connection = Connection::open(path)?;
            connection.execute_batch(SETTINGS)?;
            connection.set_prepared_statement_cache_capacity(64);
            migrate(&connection)?;
            let spare = Connection::open(path)?;
            spare.query_row(migrations::APPLIED, [], |_| Ok(()))?;
            let journal = File::open(path.with_extension("db-wal"))?;
            File::open(path.parent().unwrap_or(path))?.sync_all()?;
            anyhow::Ok((connection, Rc::new(spare), journal))
        };
        let (connection, spare, journal) =
            open().with_context(|| format!("cannot open the store {}", path.display()))?;
        let (syncs, requests) = mpsc::channel();
        let (started, has_started) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let _awaited = started.send(());
            sync_on_request(&journal, &requests);
        })?;
        // A thread that is still starting makes system calls that the filter will not allow.
        has_started.recv()?;
        Ok(Self { connection, spare, syncs })
    }

    pub fn query(&self, statement: &str, values: Vec<Value>) -> Result<Vec<Row>, Fault> {
        let read = || {
            let mut statement = self.prepare(statement)?;
            let width = statement.column_count();
            statement
                .query_map(params_from_iter(values), |row| read_row(row, width))?
                .collect::<Result<_, _>>()
        };
        read().map_err(failed)
    }

    pub fn commit(&self, batch: Batch) -> Result<(), Fault> {
        let write = || {
            let transaction = self.connection.unchecked_transaction()?;
            for Statement { text, values, is_guard } in batch.0 {
                if self.prepare(text)?.execute(params_from_iter(values))? == 0 && is_guard {
                    return Ok(false);
                }
            }
            transaction.commit().map(|()| true)
        };
        write().map_err(failed)?.then_some(()).ok_or_else(raced)
    }

    pub async fn sync(&self) -> Result<(), Fault> {
        let (request, answer) = oneshot::channel();
        if self.syncs.send(request).is_ok() && answer.await == Ok(true) {
            return Ok(());
        }
        Err(Code::Unavailable.because("the store cannot be written to the disk; check its space and health"))
    }

    fn prepare(&self, statement: &str) -> rusqlite::Result<rusqlite::CachedStatement<'_>> {
        // SQLite would take `$2` for a name, and number it by where it first stands.
        self.connection.prepare_cached(&statement.replace('$', "?"))
    }
}

fn migrate(connection: &Connection) -> anyhow::Result<()> {
    connection.execute_batch(migrations::PREPARE)?;
    let applied = connection.query_row(migrations::APPLIED, [], |row| row.get(0))?;
    for step in migrations::steps(applied, migrations::SQLITE)? {
        let transaction = connection.unchecked_transaction()?;
        transaction.execute_batch(&step)?;
        transaction.commit()?;
    }
    Ok(())
}

/// One sync answers all who were waiting when it began.
fn sync_on_request(journal: &File, requests: &mpsc::Receiver<oneshot::Sender<bool>>) {
    // After a failure the kernel drops the unwritten pages, and a later sync would succeed without them.
    let mut is_sound = true;
    while let Ok(first) = requests.recv() {
        let waiting: Vec<_> = [first].into_iter().chain(requests.try_iter()).collect();
        is_sound &= journal.sync_data().is_ok();
        for request in waiting {
            let _gave_up = request.send(is_sound);
        }
    }
}

fn read_row(row: &rusqlite::Row<'_>, width: usize) -> rusqlite::Result<Row> {
    let columns: Result<Vec<_>, _> = (0..width).map(|index| row.get_ref(index).map(column)).collect();
    Ok(Row(columns?.into_iter()))
}

fn column(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Text(number.to_string()),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}

impl ToSql for Value {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}

fn failed(error: rusqlite::Error) -> Fault {
    let problem = format!("the store failed: {error}");
    tracing::error!("{problem}");
    match error.sqlite_error_code() {
        // A quota, or no room for the journal's index, shows as the second.
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            passing(format!("{problem}; make room on the disk that holds Habitat's home"))
        }
        _ => Code::Unavailable.because(problem),
    }
}
