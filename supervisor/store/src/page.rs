//! Gathers one page of a snapshot.

use habitat_api::Cell;

use crate::row::{Row, Value};

/// A page ends with the row that passes this. Calls are served between two pages.
const PAGE_BYTES: usize = 256 << 10;

/// The rows of a page.
#[derive(Default)]
pub(super) struct Rows {
    pub rows: Vec<Vec<Cell>>,
    bytes: usize,
    /// Damage has cost rows.
    pub has_gap: bool,
}

impl Rows {
    pub fn has_room(&self) -> bool {
        self.bytes < PAGE_BYTES
    }

    pub fn push(&mut self, row: Row) {
        let size = |value: &Value| match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        self.bytes += row.0.as_slice().iter().map(|value| size_of::<Value>() + size(value)).sum::<usize>();
        self.rows.push(row.0.map(Cell::from).collect());
    }
}
