//! Normalizes hosts and origins to the form in which a client sends them. The input is in lower case.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub fn listen_address(text: &str) -> Option<IpAddr> {
    match text {
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => text.parse().ok().or_else(|| bracketed(text).map(IpAddr::V6)),
    }
}

pub fn allowed_host(text: &str) -> Option<String> {
    match text.parse::<Ipv6Addr>() {
        Ok(address) => Some(format!("[{address}]")),
        Err(_) => authority(text, None),
    }
}

pub fn origin(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    let implied_port = match scheme {
        "http" => Some(80),
        "https" => Some(443),
        _ => None,
    };
    // An origin copied from a browser's address bar has a trailing slash.
    let authority = authority(rest.strip_suffix('/').unwrap_or(rest), implied_port)?;
    is_scheme.then(|| format!("{scheme}://{authority}"))
}

/// A domain name that an ACME authority can validate over HTTP. IP addresses are refused.
pub fn domain(text: &str) -> Option<String> {
    let (_, last_label) = text.rsplit_once('.')?;
    let is_name = last_label.starts_with(|first: char| first.is_ascii_alphabetic()) && text.len() <= 253;
    host(text).filter(|_| is_name && !text.contains('_'))
}

/// The host and port that an `https` URL leads to.
pub fn https_server(url: &str) -> Option<(String, u16)> {
    let written = url.strip_prefix("https://")?.split('/').next()?;
    let server = authority(written, None).filter(|_| url.bytes().all(|byte| byte.is_ascii_graphic()))?;
    let (name, port) = server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((&server, "443"));
    Some((name.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
}

fn authority(text: &str, implied_port: Option<u16>) -> Option<String> {
    let Some((name, port)) = text.rsplit_once(':').filter(|_| !text.ends_with(']')) else {
        return host(text);
    };
    let port = port.parse::<u16>().ok().filter(|&port| port != 0)?;
    let host = host(name)?;
    Some(if Some(port) == implied_port { host } else { format!("{host}:{port}") })
}

fn host(text: &str) -> Option<String> {
    if let Some(address) = bracketed(text) {
        return Some(format!("[{address}]"));
    }
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    text.split('.').all(is_label).then(|| text.to_owned())
}

fn bracketed(text: &str) -> Option<Ipv6Addr> {
    text.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
}
