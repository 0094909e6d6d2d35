//! A backup's passphrase, as age takes it.

use age::secrecy::SecretString;
use anyhow::{Context, ensure};
use habitat_api::secret::Secret;

use crate::vault::password::Passwords;

pub fn choose() -> anyhow::Result<SecretString> {
    as_text(&source()?.new_one("passphrase", "Passphrase for the backup: ")?)
}

pub fn ask() -> anyhow::Result<SecretString> {
    as_text(&source()?.existing("passphrase", "The backup's passphrase: ")?)
}

fn source() -> anyhow::Result<Passwords> {
    let passwords = Passwords::from_stdin()?;
    if let Passwords::Lines(lines) = &passwords {
        let is_one = lines.iter().all(|line| *line == lines[0]);
        ensure!(is_one, "stdin has more lines than the passphrase; give only that");
    }
    Ok(passwords)
}

fn as_text(passphrase: &Secret) -> anyhow::Result<SecretString> {
    Ok(str::from_utf8(passphrase.expose()).ok().context("the passphrase is not UTF-8 text")?.into())
}
