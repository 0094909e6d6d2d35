//! A host and a port in canonical form, so that what is checked is what is dialled.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

pub const HTTPS_PORT: u16 = 443;
pub const HTTP_PORT: u16 = 80;
pub const SSH_PORT: u16 = 22;

const FORM: &str =
    "expected HOST or HOST:PORT, where HOST is a name in ASCII, `*.` and a name, or an IP address";

/// `host` is an IP address, a name in lower case without a final dot, or in a rule also `*.NAME` or `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// Reads `HOST[:PORT]`. No error quotes the text, which may be a URL with a password.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, String> {
        let (host, port) = match text.rsplit_once(':') {
            Some(split) if !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err() => {
                (split.0, Some(split.1))
            }
            _ => (text, None),
        };
        let host = match host.strip_prefix("*.") {
            _ if host == "*" => Some(host.to_owned()),
            Some(parent) => canonical_name(parent).map(|parent| format!("*.{parent}")),
            None => canonical_host(host),
        };
        let host = host.ok_or(FORM)?;
        let port = port.map_or(Some(default_port), |port| port.parse().ok().filter(|port| *port != 0));
        Ok(Self { host, port: port.ok_or("expected a port from 1 to 65535 after the colon")? })
    }

    /// What the owner would type to allow it.
    pub fn allow_command(&self) -> String {
        format!("anima allow {}", shlex::try_quote(&self.to_string()).unwrap_or_default())
    }

    /// Reads a host that may be pasted with its scheme.
    pub fn pasted(text: &str, default_port: u16) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let (default_port, rest) = match text.split_once("://") {
            None => (default_port, text.as_str()),
            Some(("https" | "wss", rest)) => (HTTPS_PORT, rest),
            Some(("http" | "ws", rest)) => (HTTP_PORT, rest),
            Some(("ssh", rest)) => (SSH_PORT, rest),
            Some(_) => return Err(FORM.to_owned()),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if rest.contains('@') {
            return Err("expected a host without a user name or a password".to_owned());
        }
        if rest.contains('/') {
            return Err("expected a host without a path; only a profile's `paths` can narrow one".to_owned());
        }
        Self::parse(rest, default_port)
    }

    /// Reads what the owner wants to allow.
    pub fn to_allow(text: &str, default_port: u16) -> Result<Self, String> {
        let endpoint = Self::pasted(text, default_port)?;
        if endpoint.is_loopback() {
            return Err("a jail has a loopback of its own; open the host's port with `--host-port`, or \
                        `network.host_ports` in a profile"
                .to_owned());
        }
        Ok(endpoint)
    }

    /// Splits an `http` or `https` URL without a login. Also gives whether it has TLS, and its path.
    pub fn of_url(url: &str) -> Option<(Self, bool, &str)> {
        let (scheme, rest) = url.split_once("://")?;
        let is_tls = scheme.eq_ignore_ascii_case("https");
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let endpoint = Self::parse(authority, if is_tls { HTTPS_PORT } else { HTTP_PORT }).ok()?;
        ((is_tls || scheme.eq_ignore_ascii_case("http")) && !endpoint.is_wildcard())
            .then_some((endpoint, is_tls, path))
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.starts_with('*')
    }

    pub fn is_loopback(&self) -> bool {
        is_localhost(&self.host) || self.address().is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }

    /// A wildcard matches names only, and `*.NAME` does not match `NAME` itself.
    pub fn covers_host(&self, host: &str) -> bool {
        match self.host.strip_prefix('*') {
            Some(ending) => host.ends_with(ending) && host.parse::<IpAddr>().is_err(),
            None => self.host == host,
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.port == other.port && self.covers_host(&other.host)
    }

    /// As it stands in a URL whose scheme implies `implied_port`.
    pub fn authority(&self, implied_port: u16) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        if self.port == implied_port { host } else { format!("{host}:{}", self.port) }
    }
}

pub fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

/// `None` for what is neither a name nor an address in its standard form.
pub fn canonical_host(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    match (bare.unwrap_or(text).parse::<Ipv6Addr>(), text.parse::<Ipv4Addr>()) {
        (Ok(address), _) => Some(address.to_canonical().to_string()),
        (_, Ok(address)) => Some(address.to_string()),
        _ => canonical_name(text),
    }
}

/// Refuses `2130706433`, `0x7f.1` and `127.1`, which programs read as IP addresses.
pub fn canonical_name(text: &str) -> Option<String> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let last = name.rsplit('.').next()?;
    let is_number = match last.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => last.bytes().all(|byte| byte.is_ascii_digit()),
    };
    (name.len() <= 253 && name.split('.').all(is_label) && !is_number).then_some(name)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.authority(HTTPS_PORT))
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text, HTTPS_PORT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(text: &str) -> Result<String, String> {
        Endpoint::to_allow(text, HTTPS_PORT).map(String::from)
    }

    #[test]
    fn every_spelling_of_a_host_becomes_one_that_reads_back_the_same() {
        for (text, canonical) in [
            (" API.Example.Test. ", "api.example.test"),
            ("example.test:443", "example.test"),
            ("https://example.test/", "example.test"),
            ("HTTP://example.test", "example.test:80"),
            ("*.Example.test:8443", "*.example.test:8443"),
            ("*", "*"),
            ("192.0.2.7:5432", "192.0.2.7:5432"),
            ("2001:DB8:0::1", "[2001:db8::1]"),
            ("[::ffff:192.0.2.7]:22", "192.0.2.7:22"),
        ] {
            assert_eq!(allowed(text).unwrap(), canonical);
            assert_eq!(Endpoint::try_from(canonical.to_owned()).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        let numbers = ["2130706433", "0x7f.1", "0x7f000001", "192.0.2", "0300.0.2.7", "192.0.2.7."];
        let shapes =
            ["", "a..b", "a.*.b", "*a.b", "u:p@a.b", "a.b:0", "a.b:65536", "a.b/c", "bücher.test", "a b"];
        for text in numbers.into_iter().chain(shapes) {
            assert!(allowed(text).is_err(), "{text}");
        }
        for text in ["localhost:80", "app.localhost", "127.0.0.2", "[::1]", "0.0.0.0", "::ffff:127.0.0.1"] {
            assert!(allowed(text).unwrap_err().contains("--host-port"), "{text}");
        }
    }

    #[test]
    fn a_wildcard_covers_names_beneath_it_and_nothing_else() {
        let covers = |rule, host| Endpoint::parse(rule, 1).unwrap().covers_host(host);
        assert!(covers("*.example.test", "a.example.test") && covers("*.example.test", "a.b.example.test"));
        for host in ["example.test", "badexample.test", "a.example.test.evil.test"] {
            assert!(!covers("*.example.test", host));
        }
        assert!(covers("*", "example.test") && !covers("*", "192.0.2.7"));
    }
}
