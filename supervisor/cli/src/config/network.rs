//! Settings for outgoing connections: extra trusted roots, and proxies.

use std::path::PathBuf;

use habitat_api::network::Proxies;
use habitat_api::secret::Secret;
use habitat_api::yaml::Node;

use super::substitution::{VariableLookup, expand};

pub const PEM_FILE: &str = "the path of a PEM file, starting with / or ~/";

pub fn read_roots(node: &Node, environment: VariableLookup<'_>) -> Result<String, String> {
    let path = expand(node.text(PEM_FILE)?, environment);
    path.and_then(|path| read_certificates(&path, environment)).map_err(|problem| node.error(problem))
}

pub fn system_roots() -> String {
    let bundle = habitat_tool_runner::system_roots().and_then(|path| std::fs::read(path).ok());
    String::from_utf8_lossy(&bundle.unwrap_or_default()).into_owned()
}

pub fn pem_path(path: &str, environment: VariableLookup<'_>) -> Result<PathBuf, String> {
    let path = match path.strip_prefix("~/") {
        Some(rest) => PathBuf::from(environment("HOME").unwrap_or_default()).join(rest),
        None => PathBuf::from(path),
    };
    if path.is_absolute() { Ok(path) } else { Err(format!("expected {PEM_FILE}")) }
}

/// Reads only the certificates. Jails see the result, and the file may also hold a private key.
pub fn read_certificates(path: &str, environment: VariableLookup<'_>) -> Result<String, String> {
    let bytes = std::fs::read(pem_path(path, environment)?)
        .map_err(|error| format!("cannot read this file: {error}"))?;
    Ok(habitat_tool_runner::certificates_in(&bytes)?)
}

/// As with curl, the name in lower case wins.
pub fn proxies(environment: VariableLookup<'_>) -> Proxies {
    let read = |name: &str| {
        let values = [name, &name.to_uppercase()].map(|name| environment(name).unwrap_or_default());
        values.into_iter().find(|value| !value.is_empty()).unwrap_or_default()
    };
    let [all, http, https] = ["all_proxy", "http_proxy", "https_proxy"].map(|name| Secret::new(read(name)));
    Proxies { all, http, https, exceptions: read("no_proxy") }
}
