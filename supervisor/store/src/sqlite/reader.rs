//! A snapshot on SQLite: a transaction that only reads, which keeps no writer waiting. It goes on past a damaged page.

use std::path::PathBuf;
use std::rc::Rc;

use habitat_api::Fault;
use rusqlite::Connection;

use super::failure::{fault, is_corruption};
use super::{Sqlite, migrations, read_row};
use crate::page::Rows;
use crate::schema::Table;

/// After damage each later `rowid` is tried, up to this many in a row. Then the steps double, so that the search ends.
const SINGLE_STEPS: u32 = 1 << 16;

pub struct Reader {
    connection: Rc<Connection>,
    path: PathBuf,
    /// The first `rowid` that is not read yet. Absent past the last that there can be.
    from: Option<i64>,
}

impl Sqlite {
    pub fn reader(&self) -> Result<Reader, Fault> {
        let failed = |error| fault(&self.path, &error);
        self.spare.execute_batch("BEGIN").map_err(failed)?;
        let reader = Reader { connection: self.spare.clone(), path: self.path.clone(), from: Some(i64::MIN) };
        // The snapshot is taken at the first query.
        self.spare.query_row(migrations::APPLIED, [], |_| Ok(reader)).map_err(failed)
    }
}

impl Reader {
    /// Fills the page, unless the table ends first.
    pub(crate) fn read(&mut self, table: &Table, rows: &mut Rows) -> Result<(), Fault> {
        let (columns, name) = (table.columns.join(", "), &table.name);
        let rest = format!("SELECT {columns}, rowid FROM {name} WHERE rowid >= ?1 ORDER BY rowid");
        let mut failures: u32 = 0;
        while let Some(start) = self.from {
            match self.read_from(start, &rest, table, rows) {
                Ok(()) => break,
                Err(error) if is_corruption(&error) => rows.has_gap = true,
                Err(error) => return Err(fault(&self.path, &error)),
            }
            failures = if self.from == Some(start) { failures + 1 } else { 0 };
            let step = 2_i64.checked_pow(failures.saturating_sub(SINGLE_STEPS));
            self.from = self.from.zip(step).and_then(|(from, step)| from.max(-1).checked_add(step));
        }
        if rows.has_room() {
            self.from = Some(i64::MIN);
        }
        Ok(())
    }

    fn read_from(&mut self, start: i64, rest: &str, table: &Table, rows: &mut Rows) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare_cached(rest)?;
        let mut rest = statement.query([start])?;
        while rows.has_room()
            && let Some(row) = rest.next()?
        {
            let (rowid, row): (i64, _) = (row.get(table.columns.len())?, read_row(row, table.columns.len())?);
            // A damaged page can also read as rows that no restore would take.
            if self.from.is_some_and(|from| from <= rowid) && table.fits(&row) {
                self.from = rowid.checked_add(1);
                rows.push(row);
            } else {
                rows.has_gap = true;
            }
        }
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _nothing_was_written = self.connection.execute_batch("ROLLBACK");
    }
}
