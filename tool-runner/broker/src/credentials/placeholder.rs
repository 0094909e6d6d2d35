//! Placeholders. Each has the shape of its value, because clients check a key before they send it.

use habitat_api::item::PRESETS;
use habitat_api::secret::random;
use sha2::{Digest, Sha256};

/// Public beginnings of tokens, besides those in [`PRESETS`].
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "AIza", "SG.", "cio", "dckr_pat_", "dop_v1_", "ghr_", "glcbt-", "gldt-", "gloas-", "glptt-", "glrt-", "hf_", "hvs.",
    "key-", "lin_api_", "npm_", "ntn_", "pplx-", "pypi-AgEIcHlwaS5vcmc", "pypi-", "r8_", "re_", "rk_live_", "rk_test_", "sb_secret_",
    "sbp_", "secret_", "shpat_", "sk-", "sk-admin-", "sk-ant-", "sk-ant-admin01-", "sk_", "sk_live_", "sk_test_", "sntrys_", "sntryu_",
    "tvly-", "xapp-", "xoxb-", "xoxp-", "ya29.",
];
/// From the narrowest to the widest. Each has the digits, in which the checksum is written.
const ALPHABETS: [&str; 6] = [
    "0123456789",
    "0123456789abcdef",
    "0123456789ABCDEF",
    "0123456789abcdefghijklmnopqrstuvwxyz",
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
];
pub const CHECK_DIGITS: usize = 6;
/// A shorter one could be guessed, or turn up by chance. Such a value is a password, whose length no client checks.
const LEAST_RANDOM: usize = 16;
const USUAL_LENGTH: usize = 32;

/// It shows the value's known prefix, its length, which of [`ALPHABETS`] it uses, and where it has separators.
pub fn shaped_like(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(value);
    let (prefix, rest) = text.split_at(public_length(&text));
    let core = rest.trim_end_matches('=');
    let padding = "=".repeat((rest.len() - core.len()).min(2));
    let core = &rest[..rest.len() - padding.len()];
    let letters = core.chars().filter(char::is_ascii_alphanumeric);
    if letters.clone().count() < LEAST_RANDOM {
        return with_checksum(prefix.to_owned() + &random_text(USUAL_LENGTH - CHECK_DIGITS, ALPHABETS[5]));
    }
    let fitting =
        ALPHABETS.iter().position(|alphabet| letters.clone().all(|letter| alphabet.contains(letter)));
    let (alphabet, is_hex) = (ALPHABETS[fitting.unwrap_or(5)], fitting.is_some_and(|index| index < 3));
    // Among hex digits a dash is structure, as in a UUID. Elsewhere it may be one of the secret characters.
    let is_separator = |byte: u8| b".:".contains(&byte) || byte == b'-' && is_hex;
    let filler = random_text(core.len() - CHECK_DIGITS, alphabet);
    let body =
        filler.chars().zip(core.bytes()).map(|(new, old)| if is_separator(old) { old.into() } else { new });
    with_checksum(prefix.chars().chain(body).collect()) + &padding
}

/// For a token inside a reply, whose length must not change. `spelled` has [`LEAST_RANDOM`] bytes or more.
pub fn as_long_as(spelled: &str) -> String {
    let is_plain = |text: &String| text.len() == spelled.len() && !text.contains(['\\', '%', '&']);
    let shaped = Some(shaped_like(spelled.as_bytes())).filter(is_plain);
    shaped.unwrap_or_else(|| {
        with_checksum(random_text(spelled.len().saturating_sub(CHECK_DIGITS), ALPHABETS[5]))
    })
}

/// For a value whose shape does not matter.
pub fn shapeless() -> String {
    shaped_like(b"")
}

/// Whether any call may have made it. The checksum tells, so calls need share nothing.
pub fn is_placeholder(text: &str) -> bool {
    let text = text.trim_end_matches('=');
    let start = text.len().checked_sub(CHECK_DIGITS).and_then(|end| text.get(..end));
    start.is_some_and(|start| with_checksum(start.to_owned()) == text)
}

/// Clients read the claims of a JSON Web Token, and only its signature is secret.
fn public_length(text: &str) -> usize {
    if let [header, claims, signature] = Vec::from_iter(text.splitn(4, '.'))[..]
        && header.starts_with("eyJ")
        && claims.starts_with("eyJ")
        && signature.len() >= USUAL_LENGTH
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte))
    {
        return text.len() - signature.len();
    }
    let known = PRESETS.iter().flat_map(|preset| preset.prefixes).chain(PREFIXES);
    let fitting =
        known.filter(|prefix| text.starts_with(**prefix) && text.len() >= prefix.len() + LEAST_RANDOM);
    fitting.map(|prefix| prefix.len()).max().unwrap_or(0)
}

fn random_text(length: usize, alphabet: &str) -> String {
    let bytes = std::iter::repeat_with(random::<64>).flatten().take(length);
    bytes.map(|byte| char::from(alphabet.as_bytes()[usize::from(byte) % alphabet.len()])).collect()
}

fn with_checksum(mut text: String) -> String {
    let digest = Sha256::new_with_prefix("habitat placeholder").chain_update(&text).finalize();
    text.extend(digest[..CHECK_DIGITS].iter().map(|byte| char::from(b'0' + byte % 10)));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_keeps_what_clients_check_and_nothing_else() {
        let (mixed, hex) = ("aZ3-_9Qx".repeat(5), "09af".repeat(8));
        let jwt = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.";
        for (prefix, rest, alphabet) in [
            ("ghp_", mixed.as_str(), ALPHABETS[5]),
            ("sk-ant-api03-", &mixed, ALPHABETS[5]),
            (jwt, &mixed, ALPHABETS[5]),
            ("sk-or-v1-", &hex, ALPHABETS[1]),
            ("", "0123456789012345", ALPHABETS[0]),
            ("", "correct-horse-battery-staple!", ALPHABETS[3]),
        ] {
            let placeholder = shaped_like(format!("{prefix}{rest}").as_bytes());
            let new = placeholder.strip_prefix(prefix).unwrap();
            assert!(new.len() == rest.len() && new.chars().all(|letter| alphabet.contains(letter)), "{new}");
            assert!(new != rest && is_placeholder(&placeholder) && !is_placeholder(rest));
        }
        let separators = |text: &str| text.replace(|letter: char| letter.is_ascii_alphanumeric(), "x");
        for value in
            ["123e4567-e89b-12d3-a456-426614174000", "1234567:AAbbCCddEEffGGhh", "YWJjZGVmZ2hpamtsbW5vcA=="]
        {
            let placeholder = shaped_like(value.as_bytes());
            assert!(separators(&placeholder) == separators(value) && is_placeholder(&placeholder));
        }
    }

    #[test]
    fn a_short_value_shows_nothing_of_itself() {
        for value in ["hunter2", "sk-hunter2", "пароль-пароль-пароль", "......::::::======"]
        {
            let placeholder = shaped_like(value.as_bytes());
            assert!(placeholder.len() == 32 && placeholder.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        }
    }
}
