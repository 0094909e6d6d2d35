//! A snapshot on PostgreSQL. The server sends a table only as fast as its rows are taken.

use std::pin::Pin;

use futures_util::TryStreamExt;
use habitat_api::Fault;
use habitat_protocol::boot::Database;
use tokio_postgres::RowStream;

use super::Postgres;
use super::columns::read_row;
use super::failure::Failure;
use super::pulse::PATIENCE;
use super::session::Session;
use crate::page::Rows;
use crate::schema::Table;

/// The snapshot is taken at the first query.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET statement_timeout = 0; SELECT 1";

pub struct Reader {
    database: Database,
    session: Session,
    rest_of_table: Option<Pin<Box<RowStream>>>,
}

impl Postgres {
    pub async fn reader(&self) -> Result<Reader, Fault> {
        let database = self.server.database.clone();
        let session = self
            .server
            .session(BEGIN, Default::default())
            .await
            .map_err(|failure| failure.fault(&database))?;
        Ok(Reader { database, session, rest_of_table: None })
    }
}

impl Reader {
    /// Fills the page, unless the table ends first.
    pub(crate) async fn read(&mut self, table: &Table, rows: &mut Rows) -> Result<(), Fault> {
        let pulse = self.session.pulse();
        let read = async {
            let mut rest = match self.rest_of_table.take() {
                Some(rest) => rest,
                None => {
                    let all = format!("SELECT {} FROM {}", table.columns.join(", "), table.name);
                    Box::pin(self.session.stream(&all, Vec::new()).await?)
                }
            };
            while rows.has_room() {
                let Some(row) = rest.try_next().await? else { return Ok(()) };
                rows.push(read_row(&row)?);
            }
            self.rest_of_table = Some(rest);
            Ok(())
        };
        pulse.unless_silent(PATIENCE, read).await.map_err(|failure: Failure| failure.fault(&self.database))
    }
}
