//! Reads a git push, so that the broker can hold it to a rule's refs and tell whether it drops commits.

pub mod commands;
pub mod pack;
