//! What a variable's name says of its value.

use super::shape::runs;

/// A word that ends in one of these names a secret too, as `PGPASSWORD` and `APIKEY` do.
const SECRET_ENDINGS: &[&str] =
    &["credential", "credentials", "key", "passcode", "passphrase", "passwd", "password", "secret", "token"];
const SECRET_WORDS: &[&str] = &[
    "auth",
    "cvc",
    "cvv",
    "keys",
    "mnemonic",
    "otp",
    "pass",
    "pepper",
    "pin",
    "pw",
    "pwd",
    "salt",
    "secrets",
    "seed",
    "sig",
    "signature",
    "tokens",
    "totp",
];

/// Whether what follows this name, as in `password=` or `--api-key`, is a secret.
pub fn names_a_secret(name: &str) -> bool {
    words(name).last().is_some_and(|word| is_secret_word(word))
}

pub(super) fn is_secret_word(word: &str) -> bool {
    SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

/// Splits a name into lower-case words, without the numbers of `TOKEN_2` and `password1`.
pub(super) fn words(name: &str) -> Vec<String> {
    let runs = name.split(|c: char| !c.is_alphanumeric()).flat_map(runs);
    runs.filter(|run| run.starts_with(char::is_alphabetic)).map(str::to_lowercase).collect()
}
