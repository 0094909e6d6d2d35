//! Checks of the code's structure. The rules are in `tests/rules.rs`.
//!
//! Each check returns one message for each violation.

pub mod crates;
pub mod cycles;
pub mod source;
pub mod sql;
