//! `.env` in Habitat's home: variables for a service that no shell starts.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use habitat_protocol::home::Home;

/// This process's variables, and after them the file's.
pub fn environment(home: &Home) -> anyhow::Result<Vec<(String, Secret)>> {
    let own = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Ok(own.chain(read(home)?).map(|(name, value)| (name, Secret::new(value))).collect())
}

pub fn read(home: &Home) -> anyhow::Result<HashMap<String, String>> {
    let path = home.variables();
    let mode = match fs::metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(HashMap::new()),
        found => found.with_context(|| format!("cannot read {}", path.display()))?.mode(),
    };
    let is_in_reach = fs::metadata(home.path())?.mode() & 0o011 != 0;
    ensure!(!is_in_reach || mode & 0o077 == 0, "{} is open to others; run chmod 600 on it", path.display());
    habitat_importers::read_variables(&path)
}
