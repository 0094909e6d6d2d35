//! The copy that `anima mcp import` keeps of the entries that it removes from a client's file.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use habitat_protocol::home::{Home, make_private_folder};
use serde_json::{Map, Value, json};

/// Saves the entries to a new file. They hold keys, so the file has mode 600 and is in Habitat's home, which no
/// jail can read.
pub fn save(home: &Home, servers: &Map<String, Value>) -> io::Result<PathBuf> {
    let folder = home.path().join("imported");
    make_private_folder(&folder)?;
    let mut file = tempfile::Builder::new().prefix("mcp-").suffix(".json").tempfile_in(&folder)?;
    writeln!(file, "{:#}", json!({ "mcpServers": servers }))?;
    file.as_file().sync_all()?;
    File::open(&folder)?.sync_all()?;
    File::open(home.path())?.sync_all()?;
    Ok(file.keep()?.1)
}
