//! An owner's store, of either kind.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::types::Value;

use crate::postgres::Database;
use crate::{Cluster, Owner};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreKind {
    Sqlite,
    Postgres,
}

impl StoreKind {
    /// SQLite, unless `HABITAT_TEST_STORE` is `postgres`.
    pub fn of_this_run() -> Self {
        match std::env::var("HABITAT_TEST_STORE").as_deref() {
            Ok("postgres") => Self::Postgres,
            Ok("sqlite") | Err(_) => Self::Sqlite,
            Ok(other) => panic!("HABITAT_TEST_STORE is {other}, and not sqlite or postgres"),
        }
    }
}

/// Turns each `fn name(owner: Owner)` into the tests `name::sqlite` and `name::postgres`.
#[macro_export]
macro_rules! on_both_stores {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name($crate::Owner::on($crate::StoreKind::Sqlite));
            }

            #[test]
            fn postgres() {
                super::$name($crate::Owner::on($crate::StoreKind::Postgres));
            }
        }
    )+};
}

impl Owner {
    /// An owner with the database `habitat` on a server of the test's own, over TCP, with the password in the variable
    /// `DATABASE_PASSWORD`.
    pub fn on_cluster(cluster: &Arc<Cluster>) -> Self {
        let mut owner = Self::on(StoreKind::Sqlite);
        let url = format!("postgres://habitat:env('DATABASE_PASSWORD')@localhost:{}/habitat", cluster.port);
        owner.database = Some(Database::new(cluster, "habitat".to_owned(), url));
        owner.set_env("DATABASE_PASSWORD", Cluster::PASSWORD);
        owner.write(owner.habitat.join("config.yaml"), "");
        owner
    }

    /// Starts both this owner's service and another on its database, in a home of its own but the same workspace.
    /// `setting` is one more line under `database`.
    pub fn further_service(&self, setting: &str) -> Self {
        self.serve();
        let mut other = Self::on(StoreKind::Sqlite);
        other.workspace.clone_from(&self.workspace);
        other.set_env("DATABASE_PASSWORD", Cluster::PASSWORD);
        other.write(
            other.habitat.join("config.yaml"),
            format!("{}  {setting}\n", self.read(self.habitat.join("config.yaml"))),
        );
        other
            .shell(&format!(
                "install -d -m 700 ~/.anima/vault; cp -p {}/vault/agent-machine.key ~/.anima/vault",
                self.habitat.display()
            ))
            .ok();
        other.serve();
        other
    }

    pub(crate) fn keeping_in(mut self, store: StoreKind) -> Self {
        if store == StoreKind::Postgres {
            self.database = Some(Database::shared());
            self.write(self.habitat.join("config.yaml"), "");
        }
        self
    }

    pub fn store_kind(&self) -> StoreKind {
        if self.database.is_some() { StoreKind::Postgres } else { StoreKind::Sqlite }
    }

    /// What to add to a file, so that settings which name no database stay with the owner's.
    pub(crate) fn database_setting(&self, path: &Path, content: &[u8]) -> String {
        let is_wanted = path == self.habitat.join("config.yaml")
            && !String::from_utf8_lossy(content).contains("database:");
        let database = self.database.as_ref().filter(|_| is_wanted);
        database.map(|database| format!("\ndatabase:\n  url: {}\n", database.url)).unwrap_or_default()
    }

    /// Changes the store behind the back of a service that is stopped.
    #[track_caller]
    pub fn sql(&self, statements: &str) {
        match &self.database {
            Some(database) => drop(database.sql(statements)),
            None => self.sqlite().execute_batch(statements).unwrap(),
        }
    }

    /// The answer to a query for one number.
    #[track_caller]
    pub fn sql_number(&self, query: &str) -> i64 {
        match &self.database {
            Some(database) => database.sql(query)[0].parse().unwrap(),
            None => match self.sqlite().query_row(query, [], |row| row.get(0)).unwrap() {
                Value::Integer(number) => number,
                other => panic!("{other:?} is no number"),
            },
        }
    }

    /// All that a thief of the store would get: the files in `store/`, and every column of a PostgreSQL database.
    pub fn dump(&self) -> Vec<u8> {
        let files = fs::read_dir(self.habitat.join("store")).unwrap();
        let mut dump: Vec<u8> =
            files.flat_map(|file| fs::read(file.unwrap().path()).unwrap_or_default()).collect();
        if let Some(database) = &self.database {
            let tables = database
                .sql("SELECT 'TABLE ' || tablename || ';' FROM pg_tables WHERE schemaname = 'public'");
            for column in database.sql(&tables.concat()) {
                let bytes = column.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok());
                dump.extend(bytes.unwrap_or_else(|| column.into_bytes()));
                dump.push(0);
            }
        }
        dump
    }

    fn sqlite(&self) -> Connection {
        Connection::open(self.habitat.join("store/habitat.db")).unwrap()
    }
}
