//! `database.url`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use habitat_api::yaml::Node;
use habitat_protocol::boot::Database;
use nix::unistd::{User, geteuid};

use super::network::{pem_path, read_certificates, system_roots};
use super::substitution::{VariableLookup, expand};

/// Replaces every variable, to find out what is written in the file itself.
const VARIABLE: &str = "\0";

/// Something that works but is unwise, and what to do instead.
#[derive(PartialEq)]
pub struct Warning {
    pub problem: &'static str,
    pub fix: &'static str,
}

pub const WRITTEN_PASSWORD: Warning = Warning {
    problem: "config.yaml holds the database's password",
    fix: "put env(\"KEY\") in its place, and set that variable in .env in Habitat's home",
};
const NO_TLS: Warning = Warning {
    problem: "with sslmode=disable, the store's rows cross the network without TLS",
    fix: "remove sslmode from `database.url`",
};

pub fn read(node: &Node, environment: VariableLookup<'_>) -> Result<(Database, Vec<Warning>), String> {
    let written = node.text("a URL that starts with postgres://")?.trim();
    let roots = |file: Option<&str>| {
        let named = file.filter(|file| *file != "system").map(|file| read_certificates(file, environment));
        let named = named.transpose().map_err(|problem| format!("sslrootcert: {problem}"))?;
        Ok(named.unwrap_or_default() + &system_roots())
    };
    let file = |parameter: &str, path: &str| read_file(&pem_path(path, environment)?, parameter == "sslkey");
    let account = User::from_uid(geteuid()).ok().flatten().map(|user| user.name);
    let database = expand(written, environment)
        .and_then(|url| habitat_store::parse_database_url(url.trim(), account, roots, file))
        .map_err(|problem| node.error(problem))?;
    let is_exposed = database.tls.is_none() && !database.address.is_local();
    let warnings = [has_password(written).then_some(WRITTEN_PASSWORD), is_exposed.then_some(NO_TLS)];
    Ok((database, warnings.into_iter().flatten().collect()))
}

fn read_file(path: &Path, is_key: bool) -> Result<Vec<u8>, String> {
    let unreadable = |error| format!("cannot read this file: {error}");
    let metadata = fs::metadata(path).map_err(unreadable)?;
    // As with libpq, a key of root's may be readable by its group.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    if !metadata.is_file() {
        return Err("expected a regular file".to_owned());
    }
    if is_key && metadata.mode() & forbidden != 0 {
        return Err("the key is open to other users; run chmod 600 on it".to_owned());
    }
    fs::read(path).map_err(unreadable)
}

fn has_password(written: &str) -> bool {
    let url = expand(written, &|_| Ok(VARIABLE.to_owned())).unwrap_or_default();
    let login = url.split_once('@').and_then(|(login, _)| login.split_once("//")?.1.split_once(':'));
    let parameters = url.split(['?', '&']).filter_map(|parameter| parameter.strip_prefix("password="));
    parameters.chain(login.map(|(_, password)| password)).any(|password| !["", VARIABLE].contains(&password))
}
