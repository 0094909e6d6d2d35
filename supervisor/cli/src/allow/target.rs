//! Decides whether an argument is a path or a host. A command can create a file of any name, so a file must
//! never be mistaken for a host.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use habitat_api::network::{Endpoint, HTTPS_PORT};

use crate::files::real;

#[derive(Debug, PartialEq)]
pub enum Reading {
    Path,
    Host,
    /// It is written like a host, and a file has that name.
    Either,
    /// A single label, and no file has that name. It is more likely a typo than a host.
    Neither,
}

pub fn reading(word: &Path) -> Reading {
    let file = word.symlink_metadata().ok();
    read(&word.to_string_lossy(), file.is_some(), file.is_some_and(|file| file.is_symlink()))
}

fn read(word: &str, exists: bool, is_link: bool) -> Reading {
    let is_name = Endpoint::parse(word, HTTPS_PORT).is_ok();
    let is_marked = word.contains(':') || word.starts_with('*');
    match word {
        _ if word.starts_with(['/', '.']) => Reading::Path,
        _ if word.contains("://") || is_marked && is_name => Reading::Host,
        _ if word.contains('/') || exists && !is_name => Reading::Path,
        _ if exists && (word.contains('.') || is_link) => Reading::Either,
        _ if exists => Reading::Path,
        _ if is_marked || word.contains('.') || word == "localhost" => Reading::Host,
        _ if is_name => Reading::Neither,
        _ => Reading::Path,
    }
}

/// `None` for a path.
pub fn host_to_allow(word: &Path) -> anyhow::Result<Option<Endpoint>> {
    let text = word.to_string_lossy();
    match reading(word) {
        Reading::Path => Ok(None),
        Reading::Host => Endpoint::to_allow(&text, HTTPS_PORT)
            .map(Some)
            .map_err(|problem| anyhow!("this is neither a file here nor a host to allow: {problem}")),
        Reading::Either => {
            bail!(
                "{text} is both a file here and a host; write ./{text} for the file, or {text}:443 for the host"
            )
        }
        Reading::Neither => {
            bail!("there is no file {text} here; for the host of that name, write {text}:443")
        }
    }
}

/// Parses a host for `anima why`. It also accepts a URL, and loopback addresses, which `anima allow` refuses.
pub fn host_to_explain(text: &str) -> anyhow::Result<Endpoint> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let authority = rest.split(['/', '?', '#']).next().and_then(|start| start.rsplit('@').next());
    let port = Endpoint::to_allow(&format!("{scheme}://*"), HTTPS_PORT).map(|any| any.port);
    port.and_then(|port| Endpoint::parse(authority.unwrap_or_default(), port))
        .map_err(|problem| anyhow!("this is no host: {problem}; a path starts with ./"))
}

/// Resolves the links in the part of the path that exists.
pub fn canonicalize_existing(path: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&path);
    Ok(real(existing)?.iter().chain(path.strip_prefix(existing)?).collect())
}

#[cfg(test)]
mod tests {
    use super::Reading::*;
    use super::*;

    #[test]
    fn no_file_turns_a_host_into_a_path() {
        for (word, missing, file, link) in [
            ("a.test", Host, Either, Either),
            ("a.test:443", Host, Host, Host),
            ("*.a.test", Host, Host, Host),
            ("https://a.test", Host, Host, Host),
            ("192.0.2.7", Host, Either, Either),
            ("intranet", Neither, Path, Either),
            ("./a.test", Path, Path, Path),
            ("data/a.test", Path, Path, Path),
            (".env", Path, Path, Path),
            ("my data", Path, Path, Path),
        ] {
            let readings = [read(word, false, false), read(word, true, false), read(word, true, true)];
            assert_eq!(readings, [missing, file, link], "{word}");
        }
    }
}
