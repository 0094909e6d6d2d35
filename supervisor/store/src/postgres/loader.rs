//! Fills a database from a backup, in one transaction.

use habitat_api::Fault;
use habitat_protocol::boot::Database;

use super::pulse::LONG_PATIENCE;
use super::server::Server;
use super::session::Session;
use super::sharing::ALONE_FOR_THE_SESSION;
use crate::batch::Statement;
use crate::{Row, Value, values};

const TABLES: &str = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()";

/// Unlike the service's session it is never opened again, which would go on outside the transaction.
pub struct Loader {
    database: Database,
    session: Session,
}

impl Loader {
    pub async fn begin(server: Server) -> Result<Self, Fault> {
        let session = server
            .session(ALONE_FOR_THE_SESSION, Default::default())
            .await
            .map_err(|failure| failure.fault(&server.database))?;
        let loader = Self { database: server.database, session };
        loader.script("BEGIN").await.map(|()| loader)
    }

    pub async fn tables(&mut self) -> Result<Vec<String>, Fault> {
        self.query(TABLES).await?.into_iter().map(|mut row| row.take()).collect()
    }

    pub async fn query(&mut self, statement: &str) -> Result<Vec<Row>, Fault> {
        let done =
            self.session.pulse().unless_silent(LONG_PATIENCE, self.session.query(statement, values![]));
        done.await.map_err(|failure| failure.fault(&self.database))
    }

    pub async fn script(&self, statements: &str) -> Result<(), Fault> {
        let done = self.session.pulse().unless_silent(LONG_PATIENCE, self.session.script(statements));
        done.await.map_err(|failure| failure.fault(&self.database))
    }

    pub async fn insert(
        &mut self,
        statement: &str,
        rows: impl Iterator<Item = Vec<Value>>,
    ) -> Result<(), Fault> {
        let statements = rows.map(|values| Statement { text: statement, values, is_guard: false });
        let done = self.session.pulse().unless_silent(LONG_PATIENCE, self.session.pipeline(statements));
        done.await.map(drop).map_err(|failure| failure.fault(&self.database))
    }
}
