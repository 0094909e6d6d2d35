//! The store. Its callers use only what SQLite and PostgreSQL share: `$n` placeholders, `ON CONFLICT`,
//! `RETURNING`, three column types, and transactions that are sent whole. PostgreSQL infers a parameter's
//! type from where it stands, so `$1 IS NULL` needs a `CAST`, and its `LIKE` minds case.
//!
//! A commit that fails may have gone through. Whatever is asked afterwards sees how it ended for good.

mod batch;
mod inspection;
mod migrations;
mod postgres;
pub mod reserve;
mod restore;
mod schema;
mod snapshot;
mod sqlite;

use std::fmt;
use std::path::{Path, PathBuf};

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::{Code, Fault, Time};
use habitat_protocol::boot::Database;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::batch::{Batch, Stamp, again_if_raced, has_raced, raced};
pub use self::inspection::Inspection;
pub use self::postgres::Dial;
pub use self::postgres::url::parse as parse_database_url;
use self::postgres::{Postgres, Server};
pub use self::restore::{FoundDatabase, NewStore};
pub use self::snapshot::Snapshot;
use self::sqlite::Sqlite;
pub use self::sqlite::failure::{is_damage, is_disk_full, unreadable};

pub struct Store {
    kind: Kind,
    place: String,
}

enum Kind {
    Sqlite(Box<Sqlite>),
    Postgres(Box<Postgres>),
}

#[derive(Clone)]
pub enum Value {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// The PostgreSQL client can log parameters.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Value(<hidden>)")
    }
}

/// Makes a statement's parameters.
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::Value::from($value)),*] };
}
pub(crate) use values;

impl Store {
    /// Starts a thread.
    pub fn sqlite(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(sqlite::FILE);
        Ok(Self { kind: Kind::Sqlite(Box::new(Sqlite::open(&path)?)), place: path.display().to_string() })
    }

    /// Connects when it is first used. `service` is a name that no other service has.
    pub fn postgres(database: Database, service: &str, dial: Dial) -> anyhow::Result<Self> {
        let place = database.to_string();
        Ok(Self { kind: Kind::Postgres(Postgres::new(Server::new(database, service, dial)?).into()), place })
    }

    /// A path, or a URL without its password.
    pub fn place(&self) -> &str {
        &self.place
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.kind, Kind::Postgres(_))
    }

    /// Brings the schema up to this release's. SQLite has done so as it opened, before it was confined.
    pub async fn migrate(&self) -> anyhow::Result<()> {
        match &self.kind {
            Kind::Sqlite(_) => Ok(()),
            Kind::Postgres(store) => store.migrate().await,
        }
    }

    pub async fn query(&self, statement: &str, values: Vec<Value>) -> Result<Vec<Row>, Fault> {
        match &self.kind {
            Kind::Sqlite(store) => store.query(statement, values),
            // Boxed, or the future of every request would have room for a TLS handshake.
            Kind::Postgres(store) => Box::pin(store.query(statement, values)).await,
        }
    }

    pub async fn commit(&self, batch: Batch) -> Result<(), Fault> {
        match &self.kind {
            Kind::Sqlite(store) => store.commit(batch),
            Kind::Postgres(store) => Box::pin(store.commit(batch)).await,
        }
    }

    /// Commits entries of the audit. `build` is told the newest id that another service may have given.
    pub async fn append(&self, build: impl FnOnce(i64) -> Batch) -> Result<(), Fault> {
        match &self.kind {
            Kind::Sqlite(store) => store.commit(build(0)),
            Kind::Postgres(store) => Box::pin(store.append(build)).await,
        }
    }

    /// Whether other services can use it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.kind, Kind::Postgres(_))
    }

    /// Whether a request would go to a server that has answered the last.
    pub fn is_connected(&self) -> bool {
        matches!(&self.kind, Kind::Postgres(store) if store.is_connected())
    }

    /// Fails if a service with this number is running.
    pub async fn enrol(&self, service: i64) -> Result<(), Fault> {
        let Kind::Postgres(store) = &self.kind else { return Ok(()) };
        store.enrol(service).await
    }

    /// Returns when another service may have added to the audit.
    pub async fn news(&self) {
        let Kind::Postgres(store) = &self.kind else { return std::future::pending().await };
        store.news().await;
    }

    /// Returns when a failure has cost the session on which such news comes. Any request opens another.
    pub async fn session_dropped(&self) {
        let Kind::Postgres(store) = &self.kind else { return std::future::pending().await };
        store.session_dropped().await;
    }

    pub async fn connected_services(&self) -> Result<Vec<i64>, Fault> {
        let Kind::Postgres(store) = &self.kind else { return Ok(Vec::new()) };
        Box::pin(store.connected_services()).await
    }

    /// Has the batch fail as [`raced`] if another service is connected.
    pub fn require_being_alone(&self, batch: &mut Batch) {
        if self.is_shared() {
            batch.guard(postgres::IF_ALONE, values![]);
        }
    }

    /// Returns once all that was committed before is on the disk.
    pub async fn sync(&self) -> Result<(), Fault> {
        match &self.kind {
            Kind::Sqlite(store) => store.sync().await,
            Kind::Postgres(_) => Ok(()),
        }
    }

    /// For a step of the service's start. If it meets damage, the service still starts, so that a backup can save the
    /// rest. Nothing is written from then on, and so no call runs without that step.
    pub fn read_only_if_damaged(&self, step: Result<(), Fault>) -> Result<(), Fault> {
        match (step, &self.kind) {
            (Err(fault), Kind::Sqlite(store)) if is_damage(&fault) => store.stop_writing(),
            (step, _) => step,
        }
    }

    pub async fn one(&self, statement: &str, values: Vec<Value>) -> Result<Option<Row>, Fault> {
        Ok(self.query(statement, values).await?.into_iter().next())
    }

    pub async fn counter(&self, name: &str) -> Result<i64, Fault> {
        self.one("SELECT latest FROM counters WHERE name = $1", values![name])
            .await?
            .map_or(Ok(0), |mut row| row.take())
    }

    /// An id that is never given again, also after its row is deleted.
    pub async fn next_id(&self, table: &str) -> Result<i64, Fault> {
        self.next_ids(table, 1).await
    }

    /// The first of `count` such ids.
    pub async fn next_ids(&self, table: &str, count: i64) -> Result<i64, Fault> {
        let statement = "INSERT INTO counters (name, latest) VALUES ($1, $2) \
                         ON CONFLICT (name) DO UPDATE SET latest = counters.latest + $2 RETURNING latest";
        let last: i64 = self.one(statement, values![table, count]).await?.ok_or_else(damaged)?.take()?;
        Ok(last - count + 1)
    }
}

/// The size of a page that a caller asked for.
pub fn page_size(limit: Option<u32>) -> Result<i64, Fault> {
    match limit.unwrap_or(100) {
        limit @ 1..=PAGE_ITEMS => Ok(limit.into()),
        _ => Err(Code::InvalidRequest.because(format!("limit must be from 1 to {PAGE_ITEMS}"))),
    }
}

/// Its columns are taken in order.
pub struct Row(std::vec::IntoIter<Value>);

impl Row {
    pub fn take<T: Column>(&mut self) -> Result<T, Fault> {
        self.0.next().and_then(T::read).ok_or_else(damaged)
    }

    pub fn into_values(self) -> Vec<Value> {
        self.0.collect()
    }

    pub fn take_json<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        serde_json::from_str(&self.take::<String>()?).map_err(|_| damaged())
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub fn damaged() -> Fault {
    Code::Unavailable.because("a row of the store is damaged; run `anima audit verify`")
}

/// For a failure that ends without a change to the request: a server that is away, or a disk that is full.
fn retryable(problem: String) -> Fault {
    Fault { retry_after_seconds: Some(1), ..Code::Unavailable.because(problem) }
}

pub fn is_retryable(fault: &Fault) -> bool {
    fault.retry_after_seconds.is_some()
}

pub trait Column: Sized {
    fn read(value: Value) -> Option<Self>;
}

impl<T: Column> Column for Option<T> {
    fn read(value: Value) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::read(value).map(Some) }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! columns {
    ($($type:ty: $variant:ident, $read:expr;)*) => {$(
        impl Column for $type {
            fn read(value: Value) -> Option<Self> {
                if let Value::$variant(value) = value { Some($read(value)) } else { None }
            }
        }
    )*};
}

columns! {
    i64: Integer, i64::from;
    bool: Integer, |value| value != 0;
    Time: Integer, Time;
    String: Text, String::from;
    PathBuf: Text, PathBuf::from;
    Vec<u8>: Bytes, Vec::from;
}

macro_rules! parameters {
    ($($type:ty: $variant:ident, $write:expr;)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant($write(value))
            }
        }
    )*};
}

parameters! {
    i64: Integer, i64::from;
    bool: Integer, i64::from;
    Time: Integer, |time: Time| time.0;
    String: Text, String::from;
    &str: Text, String::from;
    &Path: Text, |path: &Path| path.to_string_lossy().into_owned();
    Vec<u8>: Bytes, Vec::from;
}
