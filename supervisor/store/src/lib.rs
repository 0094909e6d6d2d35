//! The store: the schema, its migrations and every SQL statement. Each module of [`tables`] has the typed functions
//! of one subject, and no other crate can run a statement. What is sealed or signed arrives here as bytes.
//!
//! Statements use only what SQLite and PostgreSQL share: `$n` placeholders, `ON CONFLICT`, `RETURNING`, three column
//! types, and transactions that are sent whole. PostgreSQL infers a parameter's type from where it stands, so
//! `$1 IS NULL` needs a `CAST`, and its `LIKE` is case-sensitive.
//!
//! A commit that fails may have gone through. Any later statement sees its final outcome.

mod batch;
mod faults;
mod inspection;
mod migrations;
mod page;
mod postgres;
pub mod reserve;
mod restore;
mod row;
mod schema;
mod snapshot;
mod sqlite;
pub mod tables;

use std::path::Path;

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::{Code, Fault};
use habitat_protocol::boot::Database;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::batch::{Batch, Stamp};
use self::faults::retryable;
pub use self::faults::{again_if_raced, damaged, has_raced, is_retryable, raced};
pub use self::inspection::Inspection;
pub use self::postgres::Dial;
pub use self::postgres::url::parse as parse_database_url;
use self::postgres::{Postgres, Server};
pub use self::restore::{FoundDatabase, NewStore};
use self::row::{FromRow, Row, Value, values};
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

impl Store {
    /// Starts a thread that syncs the file.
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

    /// Brings the schema up to this release's. SQLite has done so as it opened, before it was confined.
    pub async fn migrate(&self) -> anyhow::Result<()> {
        match &self.kind {
            Kind::Sqlite(_) => Ok(()),
            Kind::Postgres(store) => store.migrate().await,
        }
    }

    async fn query(&self, statement: &str, values: Vec<Value>) -> Result<Vec<Row>, Fault> {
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

    async fn all<T: FromRow>(&self, statement: &str, values: Vec<Value>) -> Result<Vec<T>, Fault> {
        self.query(statement, values).await?.iter_mut().map(T::from_row).collect()
    }

    /// Leaves out a row whose columns have the wrong types, so that it hides no other.
    async fn readable<T: FromRow>(&self, statement: &str, values: Vec<Value>) -> Result<Vec<T>, Fault> {
        Ok(self.query(statement, values).await?.iter_mut().filter_map(|row| T::from_row(row).ok()).collect())
    }

    async fn one<T: FromRow>(&self, statement: &str, values: Vec<Value>) -> Result<Option<T>, Fault> {
        self.query(statement, values).await?.first_mut().map(T::from_row).transpose()
    }

    pub async fn counter(&self, name: &str) -> Result<i64, Fault> {
        Ok(self.one("SELECT latest FROM counters WHERE name = $1", values![name]).await?.unwrap_or(0))
    }

    /// An id that is never given again, also after its row is deleted.
    pub async fn next_id(&self, table: &str) -> Result<i64, Fault> {
        self.next_ids(table, 1).await
    }

    /// The first of `count` such ids.
    pub async fn next_ids(&self, table: &str, count: i64) -> Result<i64, Fault> {
        let statement = "INSERT INTO counters (name, latest) VALUES ($1, $2) \
                         ON CONFLICT (name) DO UPDATE SET latest = counters.latest + $2 RETURNING latest";
        let last: i64 = self.one(statement, values![table, count]).await?.ok_or_else(damaged)?;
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

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Reads a column that [`json`] has written.
pub fn from_json<T: DeserializeOwned>(column: &str) -> Result<T, Fault> {
    serde_json::from_str(column).map_err(|_| damaged())
}
