//! Reads and writes git's files. Git itself never runs here, since a call can configure it.

pub mod config;
pub mod harmless;
pub mod index;
