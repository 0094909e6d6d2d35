//! The secrets inside a longer value, which a program may print by themselves.

use super::names::names_a_secret;
use super::shape::has_random_part;
use crate::secret::Secret;

/// The most secrets taken from one value. Each becomes several masking patterns.
const MAX_SECRETS: usize = 16;
const LONGEST_NAME: usize = 64;

/// Finds a URL's password, a token used as a URL's user, and values after names such as `password=` in a query,
/// a connection string or a settings file. An escaped secret is returned in both forms.
pub fn embedded_secrets(value: &[u8]) -> Vec<Secret> {
    let text = str::from_utf8(value).unwrap_or_default();
    let found = text.split_whitespace().filter_map(secret_in_address).chain(named_secrets(text));
    let mut secrets = Vec::new();
    for part in found.filter(|part| !part.is_empty() && !is_reference(part)).take(MAX_SECRETS) {
        let decoded = Secret::new(Vec::from_iter(percent_encoding::percent_decode_str(part)));
        secrets.extend((decoded.expose() != part.as_bytes()).then_some(decoded));
        secrets.push(Secret::new(part));
    }
    secrets
}

/// The password, or a token in the user's place. A URL parser would refuse or re-encode a password with a bare `@`, `/` or `#`, and people do write those.
pub fn secret_in_address(word: &str) -> Option<&str> {
    let after_scheme = word.split_once("://").map(|(_, rest)| rest);
    let rest = after_scheme.unwrap_or(word);
    let (account, _) = rest.split('?').next()?.rsplit_once('@').or_else(|| rest.rsplit_once('@'))?;
    match account.split_once(':') {
        Some((user, _)) if user.contains('/') || user == "mailto" => None,
        // A port, and then a path or a query that holds an `@`.
        Some((_, after))
            if after.split_once(['/', '?']).is_some_and(|(port, _)| port.parse::<u16>().is_ok()) =>
        {
            None
        }
        Some((user, "" | "x-oauth-basic")) => Some(user),
        Some((_, password)) => Some(password),
        None => Some(account)
            .filter(|user| after_scheme.is_some() && !user.contains('/') && has_random_part(user)),
    }
}

/// The values after names such as `password=`.
pub fn named_secrets(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(['=', ':']).filter_map(move |(at, sign)| {
        let before = text[text.ceil_char_boundary(at.saturating_sub(LONGEST_NAME))..at]
            .trim_end_matches(['"', '\'', ' ']);
        let name = before.rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next()?;
        let after = &text[at + 1..];
        // A bare colon is also in `secret://` and in the host and port `auth:8080`.
        if sign == ":" && !after.starts_with([' ', '"']) || !names_a_secret(name) {
            return None;
        }
        let after = after.trim_start_matches(' ');
        match after.chars().next()? {
            quote @ ('"' | '\'') => after[1..].split(quote).next(),
            _ => after.split(|c: char| c.is_whitespace() || "&;".contains(c)).next(),
        }
    })
}

/// Such as `${DB_PASSWORD}`, which stands for a value that is kept elsewhere.
fn is_reference(part: &str) -> bool {
    part.starts_with("${") && part.ends_with('}')
}
