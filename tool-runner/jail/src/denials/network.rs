//! Network denials that the broker cannot see: those in the reduced jail, and addresses with no route.

use std::net::IpAddr;

use habitat_api::{Denial, DenialKind, JailKind};

use super::{Evidence, mentions};

/// The target when no host is named.
const ANY_HOST: &str = "network";
const UNREACHABLE: &[&str] = &[
    "could not resolve host",
    "could not resolve proxy",
    "couldn't resolve host",
    "dial tcp: lookup",
    "eai_again",
    "enetunreach",
    "failed to lookup address",
    "getaddrinfo enotfound",
    "name or service not known",
    "network is unreachable",
    "temporary failure in name resolution",
    "temporary failure resolving",
    "unable to resolve host",
    "unknownhostexception",
];
const NO_ROUTE: &[&str] = &["enetunreach", "network is unreachable"];
const REFUSED: &[&str] =
    &["permission denied", "operation not permitted", "address family not supported", "eperm", "eacces"];
const SOCKET_CALLS: &[&str] = &["socket", "listen e", "listen tcp", "connect e", "connect to", "dial "];
const BEFORE_HOST: &[&str] = &[
    "resolve host: ",
    "resolve host '",
    "resolve hostname ",
    "resolve proxy: ",
    "host address ",
    "resolving ",
    "getaddrinfo eai_again ",
    "getaddrinfo enotfound ",
    "connect enetunreach ",
    "connect to host ",
    "failed to connect to ",
    "dial tcp: lookup ",
    "dial tcp ",
    "unknownhostexception: ",
    "(host=",
];

/// Each item of `lines` is a line and the lines above it.
pub fn denials<'a>(
    lines: impl Iterator<Item = (&'a str, &'a [String])>,
    evidence: &Evidence<'_>,
) -> Vec<Denial> {
    let is_reduced = evidence.jail == JailKind::Reduced;
    let mut hosts = Vec::new();
    let mut has_nameless_failure = false;
    for (line, above) in lines {
        let line = line.to_ascii_lowercase();
        let is_from_curl = line.contains("failed to connect to ") && line.contains(" port ");
        if is_from_curl || mentions(&line, UNREACHABLE) || is_reduced && is_refused_socket(&line, above) {
            match named_host(&line).or_else(|| url_host(&line)) {
                // The full jail has a loopback, so the server is simply not there.
                Some(host) if is_loopback(&host) && !is_reduced => {}
                // The name server has already reported each name that it refused.
                Some(host) if !is_reduced && host.parse::<IpAddr>().is_err() => {}
                Some(host) => hosts.push(host),
                None => has_nameless_failure |= is_reduced || mentions(&line, NO_ROUTE),
            }
        }
    }
    if hosts.is_empty() && has_nameless_failure {
        let host = evidence.argv.iter().find_map(|argument| url_host(argument));
        hosts.push(host.unwrap_or_else(|| ANY_HOST.to_owned()));
    }
    let denial = |target: String| {
        let (reason, fix) = match evidence.jail {
            JailKind::Full => {
                let address = match target.parse() {
                    Ok(IpAddr::V4(address)) => address.to_string(),
                    Ok(IpAddr::V6(address)) => format!("[{address}]"),
                    Err(_) => "ADDRESS".to_owned(),
                };
                (
                    "this address is not allowed on that port",
                    format!("the owner can run `anima allow {address}:PORT`"),
                )
            }
            JailKind::Reduced => (
                "the reduced jail refuses all sockets, loopback included",
                "the full jail has a network; see `anima doctor`".to_owned(),
            ),
        };
        Denial { kind: DenialKind::Network, target, reason: reason.into(), fix }
    };
    hosts.into_iter().map(denial).collect()
}

/// Python names the call only in the traceback above its error.
fn is_refused_socket(line: &str, above: &[String]) -> bool {
    mentions(line, REFUSED)
        && !line.contains('/')
        && (mentions(line, SOCKET_CALLS) || above.iter().any(|line| line.contains("_socket.socket")))
}

fn named_host(line: &str) -> Option<String> {
    BEFORE_HOST
        .iter()
        .find_map(|phrase| leading_host(line.split_once(phrase)?.1.trim_start_matches(['\'', '"', '‘'])))
}

fn url_host(text: &str) -> Option<String> {
    let authority = text.split_once("://")?.1.split(['/', ' ', '?', '#']).next()?;
    // Skip the user name and password before an `@`.
    leading_host(authority.rsplit('@').next()?)
}

fn leading_host(text: &str) -> Option<String> {
    let word = text.strip_prefix('[').unwrap_or(text).split([' ', ']']).next()?;
    if word.parse::<IpAddr>().is_ok() {
        return Some(word.to_owned());
    }
    let name =
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter)).next()?;
    let name = name.trim_end_matches('.');
    (1..=253).contains(&name.len()).then(|| name.to_ascii_lowercase())
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}
