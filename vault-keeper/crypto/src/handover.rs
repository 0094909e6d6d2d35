//! Encrypts one value from an unlocked client to the vault-keeper, so that no process in between can read it. The
//! format is HPKE (RFC 9180) in base mode: the encapsulated key, then the ciphertext.

use anyhow::Context;
use habitat_api::Bytes;
use habitat_api::secret::Secret;
use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};

const INFO: &[u8] = b"habitat handover 1";
const ENCAPSULATED_BYTES: usize = 32;

pub fn seal(public_key: &Bytes, field: &str, value: &Secret) -> anyhow::Result<Bytes> {
    let seal = || {
        let public_key = <X25519 as Kem>::PublicKey::from_bytes(&public_key.0)?;
        let (plain, context) = (value.expose(), field.as_bytes());
        hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, X25519>(
            &OpModeS::Base,
            &public_key,
            INFO,
            plain,
            context,
        )
    };
    let (encapsulated, sealed) = seal().ok().context("the vault-keeper's public key is not one")?;
    Ok(Bytes([&encapsulated.to_bytes()[..], &sealed].concat()))
}

/// The vault-keeper's key pair, which lasts as long as its process.
pub struct Recipient {
    private_key: <X25519 as Kem>::PrivateKey,
    pub public_key: Bytes,
}

impl Recipient {
    pub fn generate() -> Self {
        let (private_key, public_key) = X25519::gen_keypair();
        Self { private_key, public_key: Bytes(public_key.to_bytes().to_vec()) }
    }

    pub fn open(&self, field: &str, sealed: &Bytes) -> Option<Secret> {
        let (encapsulated, sealed) = sealed.0.split_at_checked(ENCAPSULATED_BYTES)?;
        let encapsulated = <X25519 as Kem>::EncappedKey::from_bytes(encapsulated).ok()?;
        let (mode, key) = (&OpModeR::Base, &self.private_key);
        hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519>(
            mode,
            key,
            &encapsulated,
            INFO,
            sealed,
            field.as_bytes(),
        )
        .ok()
        .map(Secret::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_for_its_recipient_and_its_field() {
        let (recipient, value) = (Recipient::generate(), Secret::new("value"));
        let sealed = seal(&recipient.public_key, "password", &value).unwrap();
        assert_eq!(recipient.open("password", &sealed), Some(value));
        assert_eq!(recipient.open("notes", &sealed), None);
        assert_eq!(recipient.open("password", &Bytes(sealed.0[..20].to_vec())), None);
        assert_eq!(Recipient::generate().open("password", &sealed), None);
    }
}
