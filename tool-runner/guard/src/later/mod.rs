//! Files that run later: those that the owner's tools run unasked, such as git hooks.

pub mod catalogue;
pub mod change;
mod content;
pub mod format3;
pub mod judge;
pub mod references;
pub mod scan;
pub mod sweep;
