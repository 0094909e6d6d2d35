//! The MCP server: one set of tools, on stdio and over Streamable HTTP.

mod content;
mod server;
mod sessions;
mod stdio;

pub(crate) use self::sessions::Sessions;
pub use self::stdio::{Connect, serve_stdio};
