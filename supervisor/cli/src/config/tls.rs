//! `http.tls`.

use std::path::PathBuf;

use habitat_api::yaml::Node;
use habitat_protocol::listen::{Acme, CertificateSource};

use super::network::{PEM_FILE, pem_path, system_roots};
use super::substitution::expand;
use super::{Values, addresses, section};

const DEFAULT_PORT: u16 = 2659;
const DEFAULT_CHALLENGE_PORT: u16 = 80;
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
const LETS_ENCRYPT_STAGING: &str = "https://acme-staging-v02.api.letsencrypt.org/directory";
const DIRECTORY: &str = "a URL that starts with https://";

enum Mode {
    Local,
    Manual,
    Acme,
}

/// Returns the port and the certificate's source. Keys that belong to other modes are ignored.
pub fn read(
    node: Option<&Node>,
    values: &Values<'_>,
    more_roots: &str,
) -> Result<Option<(u16, CertificateSource)>, String> {
    let Some(node) = node else { return Ok(None) };
    let keys = node.fields(["enabled", "port", "mode", "cert", "key", "acme"])?;
    let [enabled, port, mode, cert, key, acme] = keys;
    let acme_keys = section(acme, ["email", "domains", "challenge_port", "staging", "directory"])?;
    match values.switch(enabled)? {
        Some(true) => {}
        None if keys.iter().any(Option::is_some) => {
            return Err(node.error("say whether TLS is on, with `enabled: true` or `enabled: false`"));
        }
        _ => return Ok(None),
    }
    let mode = values.optional(mode, "`local`, `manual` or `acme`", |text| match text {
        "local" | "mkcert" => Some(Mode::Local),
        "manual" => Some(Mode::Manual),
        "acme" => Some(Mode::Acme),
        _ => None,
    })?;
    let mode = match (mode, cert.or(key), acme) {
        (Some(mode), _, _) => mode,
        (None, None, None) => Mode::Local,
        (None, Some(_), None) => Mode::Manual,
        (None, None, Some(_)) => Mode::Acme,
        (None, Some(_), Some(_)) => return Err(node.error("choose `mode: manual` or `mode: acme`")),
    };
    let source = match (mode, cert, key) {
        (Mode::Local, _, _) => CertificateSource::Local,
        (Mode::Manual, Some(cert), Some(key)) => {
            CertificateSource::Manual { cert: path(cert, values)?, key: path(key, values)? }
        }
        (Mode::Manual, _, _) => return Err(node.error("the mode `manual` needs both `cert` and `key`")),
        (Mode::Acme, _, _) => {
            CertificateSource::Acme(read_acme(acme.unwrap_or(node), acme_keys, values, more_roots)?)
        }
    };
    Ok(Some((values.port(port)?.unwrap_or(DEFAULT_PORT), source)))
}

fn read_acme(
    node: &Node,
    [email, domains, challenge_port, staging, directory]: [Option<&Node>; 5],
    values: &Values<'_>,
    more_roots: &str,
) -> Result<Acme, String> {
    let mut domains = values.list(domains, "a domain name", addresses::domain)?;
    domains.sort();
    domains.dedup();
    if domains.is_empty() {
        return Err(node.error("the mode `acme` needs `acme.domains`, such as [desk.example.test]"));
    }
    let url = match (directory, values.switch(staging)?) {
        (Some(node), Some(true)) => return Err(node.error("choose `directory` or `staging: true`")),
        (Some(node), _) => as_written(node, DIRECTORY, values)?,
        (None, Some(true)) => LETS_ENCRYPT_STAGING.to_owned(),
        (None, _) => LETS_ENCRYPT.to_owned(),
    };
    Ok(Acme {
        server: addresses::https_server(&url.to_ascii_lowercase())
            .ok_or_else(|| directory.unwrap_or(node).expected(DIRECTORY))?,
        directory: url,
        roots: more_roots.to_owned() + &system_roots(),
        email: values.optional(email, "an e-mail address", |text| {
            let (name, domain) = text.split_once('@')?;
            let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
            addresses::domain(domain).filter(|_| is_name).map(|_| text.to_owned())
        })?,
        domains,
        challenge_port: values.port(challenge_port)?.unwrap_or(DEFAULT_CHALLENGE_PORT),
    })
}

fn path(node: &Node, values: &Values<'_>) -> Result<PathBuf, String> {
    pem_path(&as_written(node, PEM_FILE, values)?, values.0).map_err(|problem| node.error(problem))
}

/// Reads a value without changing its case.
fn as_written(node: &Node, form: &str, values: &Values<'_>) -> Result<String, String> {
    let text = expand(node.text(form)?, values.0).map_err(|problem| node.error(problem))?;
    Ok(text.trim().to_owned())
}
