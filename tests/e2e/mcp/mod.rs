//! The MCP server, and setting agents up to use it.

mod agents;
mod install;
pub mod peers;
mod protocol;
pub mod transports;
