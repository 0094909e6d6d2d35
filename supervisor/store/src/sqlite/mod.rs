//! The store on SQLite. A commit reaches the kernel at once, so it survives the death of any process. It reaches
//! the disk at the next [`Sqlite::sync`], which a thread does so that no call waits for it.

pub mod failure;
mod reader;

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc;

use habitat_api::{Code, Fault};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};
use tokio::sync::oneshot;

pub use self::reader::Reader;
use super::batch::Statement;
use super::{Batch, Row, Value, migrations, raced};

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
/// SQLite refuses to read a file that is shorter than its header says, unless `writable_schema` is on.
const FOR_SALVAGE: &str = "PRAGMA writable_schema = ON; PRAGMA query_only = ON;";

pub struct Sqlite {
    path: PathBuf,
    connection: Connection,
    /// For a backup. Opening it takes system calls that the warden then gives up.
    spare: Rc<Connection>,
    syncs: mpsc::Sender<oneshot::Sender<bool>>,
    /// The store and its journal, each with the inode that is open.
    files: [(PathBuf, u64); 2],
    /// Set once writing has stopped, which only damage causes.
    is_read_only: Cell<bool>,
}

impl Sqlite {
    /// Starts a thread. A file that was cut short is opened for reading only, so that a backup can save the rest.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let is_damage = |error: &anyhow::Error| error.downcast_ref().is_some_and(failure::is_corruption);
        match Self::open_as(path, false) {
            Err(error) if is_damage(&error) => {
                Self::open_as(path, true).map_err(|_| failure::unreadable(path).into())
            }
            opened => opened.map_err(|error| match error.downcast_ref() {
                Some(error) => failure::fault(path, error).into(),
                None => error.context(format!("cannot open the store {}", path.display())),
            }),
        }
    }

    fn open_as(path: &Path, is_read_only: bool) -> anyhow::Result<Self> {
        let connect = || {
            let connection = Connection::open(path)?;
            connection.execute_batch(if is_read_only { FOR_SALVAGE } else { "" }).map(|()| connection)
        };
        let connection = connect()?;
        connection.execute_batch(SETTINGS)?;
        connection.set_prepared_statement_cache_capacity(64);
        migrate(&connection)?;
        let spare = Rc::new(connect()?);
        spare.query_row(migrations::APPLIED, [], |_| Ok(()))?;
        let (path, journal_path) = (path.to_owned(), path.with_extension("db-wal"));
        let journal = File::open(&journal_path)?;
        File::open(path.parent().unwrap_or(&path))?.sync_all()?;
        let files = [(path.clone(), fs::metadata(&path)?.ino()), (journal_path, journal.metadata()?.ino())];
        let (syncs, requests) = mpsc::channel();
        let (started, has_started) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let _awaited = started.send(());
            sync_on_request(&journal, &requests);
        })?;
        // A thread that is still starting makes system calls that the filter will not allow.
        has_started.recv()?;
        Ok(Self { path, connection, spare, syncs, files, is_read_only: is_read_only.into() })
    }

    pub fn stop_writing(&self) -> Result<(), Fault> {
        self.is_read_only.set(true);
        self.connection.execute_batch("PRAGMA query_only = ON").map_err(|error| self.failed(&error))
    }

    pub fn query(&self, statement: &str, values: Vec<Value>) -> Result<Vec<Row>, Fault> {
        let read = || {
            let mut statement = self.prepare(statement)?;
            let width = statement.column_count();
            statement
                .query_map(params_from_iter(values), |row| read_row(row, width))?
                .collect::<Result<_, _>>()
        };
        read().map_err(|error| self.failed(&error))
    }

    pub fn commit(&self, batch: Batch) -> Result<(), Fault> {
        self.check_in_place()?;
        let write = || {
            let transaction = self.connection.unchecked_transaction()?;
            for Statement { text, values, is_guard } in batch.0 {
                if self.prepare(text)?.execute(params_from_iter(values))? == 0 && is_guard {
                    return Ok(false);
                }
            }
            transaction.commit().map(|()| true)
        };
        write().map_err(|error| self.failed(&error))?.then_some(()).ok_or_else(raced)
    }

    pub async fn sync(&self) -> Result<(), Fault> {
        let (request, answer) = oneshot::channel();
        if self.syncs.send(request).is_ok() && answer.await == Ok(true) {
            return Ok(());
        }
        Err(Code::Unavailable.because("the store cannot be written to the disk; check its space and health"))
    }

    /// A write to a deleted file succeeds, and is lost all the same. Reading goes on, so a backup still saves it all.
    fn check_in_place(&self) -> Result<(), Fault> {
        let is_gone =
            |(path, inode): &&(PathBuf, u64)| !fs::metadata(path).is_ok_and(|file| file.ino() == *inode);
        match self.files.iter().find(is_gone) {
            Some((gone, _)) => {
                Err(failure::damage(&self.path, format_args!("{} was deleted or replaced", gone.display())))
            }
            None => Ok(()),
        }
    }

    fn failed(&self, error: &rusqlite::Error) -> Fault {
        if self.is_read_only.get() && error.sqlite_error_code() == Some(ErrorCode::ReadOnly) {
            return failure::damage(&self.path, "it is open for reading only");
        }
        failure::fault(&self.path, error)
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
