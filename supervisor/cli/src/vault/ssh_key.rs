//! Converts a private key to the form that the vault keeps: OpenSSH's, without a passphrase.

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use ssh_key::{Algorithm, LineEnding, PrivateKey};

use super::openpgp_key;

pub fn normalize(text: &Secret) -> anyhow::Result<Secret> {
    let text = text.expose().trim_ascii();
    if text.starts_with(b"-----BEGIN PGP") {
        return Ok(Secret::new(openpgp_key::convert(text)?.to_openssh(LineEnding::LF)?.as_bytes()));
    }
    ensure!(!text.is_empty(), "stdin is empty; give the private key there");
    ensure!(text[0].is_ascii(), "this is not text; export a key of gpg's with `--armor`");
    ensure!(
        !text.starts_with(b"ssh-") && !text.starts_with(b"ecdsa-"),
        "this is a public key; give the private one, which is the file without `.pub`"
    );
    // The library's errors may quote the input.
    let mut key = PrivateKey::from_openssh(text).ok().context(
        "this is no private key in OpenSSH's format; `ssh-keygen -p -f FILE` rewrites a PEM key in it",
    )?;
    ensure!(
        matches!(key.algorithm(), Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. }),
        "only Ed25519, ECDSA and RSA keys can be used, and none that lives on a security key"
    );
    if key.is_encrypted() {
        let passphrase = rpassword::prompt_password("Passphrase of the key: ")
            .map(Secret::new)
            .context("the key has a passphrase, and there is no terminal to ask for it on")?;
        key = key.decrypt(passphrase.expose()).ok().context("the passphrase is wrong")?;
    }
    Ok(Secret::new(key.to_openssh(LineEnding::LF)?.as_bytes()))
}
