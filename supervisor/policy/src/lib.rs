//! Who may do what. Nothing here does I/O, reads a clock or waits: the warden looks up the facts and passes them in.
//!
//! Start with [`decision`], which lists every check that a call passes before it is launched.

pub mod decision;
pub mod destructive;
pub mod faults;
pub mod items;
pub mod jail;
pub mod machine;
mod network;
pub mod principal;
pub mod profiles;
pub mod rate;
pub mod references;
pub mod request;
pub mod secrets;
pub mod tokens;
pub mod tool_mask;
