//! What Habitat's processes share: the messages, who may send which, the sockets that carry them, and the
//! confinement that each process applies to itself.

pub mod account;
pub mod boot;
pub mod call;
pub mod channel;
pub mod checkpoints;
pub mod client;
pub mod codec;
pub mod conditions;
pub mod confine;
pub mod guard;
pub mod home;
pub mod listen;
pub mod message;
pub mod mutex;
pub mod permit;
pub mod processes;
pub mod role;
pub mod socket;
pub mod startup;
pub mod sys;
pub mod vault;

/// The release that this binary is.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
