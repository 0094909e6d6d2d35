//! What Habitat's processes share: the messages, who may send which, the sockets that carry them, and the
//! confinement that each process applies to itself.

pub mod account;
pub mod api;
pub mod boot;
pub mod call;
pub mod channel;
pub mod classify;
pub mod client;
pub mod conditions;
pub mod confine;
pub mod env_name;
pub mod home;
pub mod item;
pub mod json;
pub mod limits;
pub mod listen;
pub mod message;
pub mod mutex;
pub mod network;
pub mod path;
pub mod permit;
pub mod processes;
pub mod progress;
pub mod seal;
pub mod secret;
pub mod socket;
pub mod sys;
pub mod tools;
pub mod vault;
pub mod wire;
#[cfg(feature = "yaml")]
pub mod yaml;

/// The release that this binary is.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
