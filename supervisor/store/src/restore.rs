//! Makes a store from a backup's pages. The owner's command does this, while no service runs.

use std::path::Path;

use anyhow::{Context, ensure};
use habitat_api::Page;
use habitat_protocol::boot::Database;
use rusqlite::{Connection, params_from_iter};

use super::postgres::{Dial, Loader, Server};
use super::schema::{self, Table};
use super::{Value, migrations, sqlite};

/// They describe calls that were open during the backup. A service would take those for cut off just now, and undo
/// what the owner has changed in their workspaces since. No service of that time holds a lease any more.
const NOT_RESTORED: [&str; 2] = ["baselines", "leases"];

/// Nothing counts before [`Self::commit`].
pub struct NewStore {
    target: Target,
    tables: Vec<Table>,
}

enum Target {
    Sqlite(Connection),
    Postgres(Box<Loader>),
}

/// A database that is locked against any service, as it was found.
pub struct FoundDatabase {
    loader: Loader,
    /// Only those that are Habitat's.
    tables: Vec<String>,
    pub has_data: bool,
    wrapped_data_key: Option<Vec<u8>>,
}

impl FoundDatabase {
    pub async fn lock(database: Database, dial: Dial) -> anyhow::Result<Self> {
        let name = format!("restore {}", habitat_api::secret::random_name::<12>());
        let mut loader = Loader::begin(Server::new(database, &name, dial)?).await?;
        let mut tables = loader.tables().await?;
        let applied = match tables.iter().any(|table| table == "migrations") {
            true => loader.query(migrations::APPLIED).await?.pop().context("no format")?.take()?,
            false => 0,
        };
        // Without `migrations`, a table with one of our names is another program's, and stays in the way.
        let ours = schema::tables(applied).context("cannot restore over this database")?;
        tables.retain(|name| name == "migrations" || ours.iter().any(|table| table.name == *name));
        let (mut has_data, mut wrapped_data_key) = (false, None);
        for table in tables.iter().filter(|table| *table != "migrations") {
            has_data |= !loader.query(&format!("SELECT 1 FROM {table} LIMIT 1")).await?.is_empty();
            if table == "keys" {
                let row = loader.query("SELECT wrapped FROM keys WHERE name = 'data'").await?.pop();
                wrapped_data_key = row.map(|mut row| row.take()).transpose()?;
            }
        }
        Ok(Self { loader, tables, has_data, wrapped_data_key })
    }

    /// Gives up the lock, so that a service can start at once.
    pub async fn into_wrapped_data_key(self) -> anyhow::Result<Option<Vec<u8>>> {
        self.loader.script("SELECT pg_advisory_unlock_all(); ROLLBACK").await?;
        Ok(self.wrapped_data_key)
    }

    /// Data that was there moves to a new schema, `aside`.
    pub async fn replace(self, format: i64, aside: &str) -> anyhow::Result<NewStore> {
        let Self { loader, tables, has_data, .. } = self;
        if has_data {
            let moves = String::from_iter(
                tables.iter().map(|table| format!("ALTER TABLE {table} SET SCHEMA {aside};")),
            );
            loader.script(&format!("CREATE SCHEMA {aside}; {moves}")).await?;
        } else if !tables.is_empty() {
            loader.script(&format!("DROP TABLE {}", tables.join(", "))).await?;
        }
        loader.script(&migrations::up_to(format, migrations::POSTGRES)?).await?;
        Ok(NewStore { target: Target::Postgres(loader.into()), tables: schema::tables(format)? })
    }
}

impl NewStore {
    /// In an empty folder. The service brings an older `format` up to date when it starts.
    pub fn sqlite(folder: &Path, format: i64) -> anyhow::Result<Self> {
        let connection = Connection::open(folder.join(sqlite::FILE))?;
        connection.execute_batch(&format!("BEGIN; {}", migrations::up_to(format, migrations::SQLITE)?))?;
        Ok(Self { target: Target::Sqlite(connection), tables: schema::tables(format)? })
    }

    pub async fn add(&mut self, page: Page) -> anyhow::Result<()> {
        let table =
            self.tables.iter().find(|table| table.name == page.table && table.columns == page.columns);
        let table = table.context("the backup has a table that its format does not")?;
        ensure!(
            page.rows.iter().all(|row| row.len() == table.columns.len()),
            "the backup has a malformed row"
        );
        if NOT_RESTORED.contains(&table.name.as_str()) {
            return Ok(());
        }
        let mut rows = page.rows.into_iter().map(|row| row.into_iter().map(Value::from).collect::<Vec<_>>());
        let added = match &mut self.target {
            Target::Sqlite(connection) => {
                let mut insert = connection.prepare_cached(&table.insert())?;
                rows.try_for_each(|row| insert.execute(params_from_iter(row)).map(drop))
                    .map_err(anyhow::Error::from)
            }
            Target::Postgres(loader) => loader.insert(&table.insert(), rows).await.map_err(Into::into),
        };
        added.with_context(|| format!("cannot restore the table {}", table.name))
    }

    pub async fn commit(self) -> anyhow::Result<()> {
        // A queued job may have run since the backup. The next start pauses each that is so marked.
        let has_jobs = self.tables.iter().any(|table| table.name == "jobs");
        let end = if has_jobs {
            "UPDATE jobs SET status = 'restored' WHERE status = 'queued'; COMMIT"
        } else {
            "COMMIT"
        };
        match self.target {
            Target::Sqlite(connection) => Ok(connection.execute_batch(end)?),
            Target::Postgres(loader) => Ok(loader.script(end).await?),
        }
    }
}
