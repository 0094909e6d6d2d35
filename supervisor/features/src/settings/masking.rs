//! What a read shows of a setting: its references, and no literal that may be a secret.

use habitat_api::env_name::is_auth_scheme;
use habitat_policy::references::{Piece, parse_references};

use super::shape::Place;

pub const MASK: &str = "***";
/// Text that may stand beside a reference and still be shown.
const SCHEMES: [&str; 4] = ["", "bearer", "basic", "token"];

/// Stands for a reference while the literals around it are looked at. No setting holds it.
const REFERENCE: char = '\0';

pub fn masked(place: Place, text: &str) -> String {
    let Ok(pieces) = parse_references(text) else { return MASK.to_owned() };
    let (mut outline, mut references) = (String::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Text(text) => outline += text,
            Piece::Env(name) => references.push(format!("env(\"{name}\")")),
            Piece::Vault { item, field } => references.push(format!("vault({item:?}, {field:?})")),
        }
        outline.extend((!matches!(piece, Piece::Text(_))).then_some(REFERENCE));
    }
    let shown = match place {
        Place::Open => return text.to_owned(),
        Place::Address => address(&outline),
        Place::Secret => literals(&outline),
    };
    if shown == outline {
        return text.to_owned();
    }
    let references = references.iter().map(String::as_str).chain([""]);
    shown.split(REFERENCE).zip(references).flat_map(|(text, reference)| [text, reference]).collect()
}

/// Masks all but the references, and the short signs and schemes that join them.
fn literals(outline: &str) -> String {
    let shown = outline.split(REFERENCE).enumerate().map(|(index, text)| {
        let word = text.trim_matches(|letter: char| !letter.is_alphanumeric()).to_lowercase();
        let joins = text.len() <= 8 && SCHEMES.contains(&word.as_str())
            || index == 0 && text.strip_suffix(' ').is_some_and(is_auth_scheme);
        if joins && outline.contains(REFERENCE) || text.is_empty() { text } else { MASK }
    });
    Vec::from_iter(shown).join("\0")
}

/// Masks the account, and the values in the query.
fn address(outline: &str) -> String {
    let (scheme, rest) = outline.split_at(outline.find("://").map_or(0, |at| at + 3));
    let (account, rest) = match rest.rsplit_once('@') {
        // A password may hold any sign. Without one, an `@` after a slash is part of the path.
        Some((account, rest)) if account.contains(':') || !account.contains('/') => {
            (literals(account) + "@", rest)
        }
        _ => (String::new(), rest),
    };
    let Some((path, query)) = rest.split_once('?') else { return format!("{scheme}{account}{rest}") };
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some((name, value)) => format!("{name}={}", literals(value)),
        None => literals(pair),
    });
    format!("{scheme}{account}{path}?{}", Vec::from_iter(pairs).join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_show_and_literals_do_not() {
        let cases = [
            (Place::Secret, "sk-123", "***"),
            (Place::Secret, "Bearer sk-123", "***"),
            (Place::Secret, "token", "***"),
            (Place::Secret, "Bearer vault('12')", "Bearer vault('12')"),
            (Place::Secret, "env(\"A\"):env(\"B\")", "env(\"A\"):env(\"B\")"),
            (Place::Secret, "sk-123:env(\"B\")", "***env(\"B\")"),
            (Place::Secret, "Api-Key vault('12')", "Api-Key vault('12')"),
            (Place::Secret, "sk-123 env(\"B\")", "***env(\"B\")"),
            (Place::Open, "sk-123", "sk-123"),
            (Place::Address, "https://me:pw-env(\"A\")@a.test/", "https://***env(\"A\")@a.test/"),
            (Place::Address, "https://me:p?w@a.test/v1?sk-123", "https://***@a.test/v1?***"),
            (Place::Address, "https://a.test/@scope/name", "https://a.test/@scope/name"),
            (Place::Address, "https://a.test/v1", "https://a.test/v1"),
            (Place::Address, "https://me:pw@a.test/v1?key=sk-123", "https://***@a.test/v1?key=***"),
            (Place::Address, "https://a.test?a=env(\"A\")&b=sk-123", "https://a.test?a=env(\"A\")&b=***"),
        ];
        for (place, text, shown) in cases {
            assert_eq!(masked(place, text), shown);
        }
    }
}
