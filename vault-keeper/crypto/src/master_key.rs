//! The User library's key. Only the owner's clients run this; the service never has the password.

use anyhow::{Context, anyhow, ensure};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use habitat_api::secret::{Secret, random};
use habitat_api::{Bytes, Kdf, MasterLock};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use crate::envelope::ITEM_KEY;
use crate::seal::Key;

const VERIFIER: &[u8] = b"habitat master key 1";

pub struct MasterKey {
    key: Key,
    bytes: Secret,
}

impl MasterKey {
    /// Derives a key with a fresh salt. The service stores only the returned lock.
    pub fn create(password: &Secret) -> anyhow::Result<(Self, MasterLock)> {
        let (salt, kdf) = (Bytes(random::<16>().into()), Kdf::default());
        let master = Self::from_bytes(derive(password, &salt, kdf)?)?;
        let verifier = Bytes(master.key.seal(VERIFIER, VERIFIER));
        Ok((master, MasterLock { salt, verifier, kdf }))
    }

    pub fn unlock(password: &Secret, lock: &MasterLock) -> anyhow::Result<Self> {
        lock.check().map_err(|problem| anyhow!("the master password's settings were changed: {problem}"))?;
        let master = Self::from_bytes(derive(password, &lock.salt, lock.kdf)?)?;
        ensure!(master.key.open(VERIFIER, &lock.verifier.0).is_some(), "the master password is wrong");
        Ok(master)
    }

    pub fn from_bytes(bytes: Secret) -> anyhow::Result<Self> {
        Ok(Self { key: Key::new(&bytes).context("the master key has the wrong length")?, bytes })
    }

    /// The raw key, to be sent to the key-holder process.
    pub fn into_bytes(self) -> Secret {
        self.bytes
    }

    pub fn wrap(&self, item_key: &Secret) -> Bytes {
        Bytes(self.key.seal(ITEM_KEY, item_key.expose()))
    }

    pub fn unwrap(&self, wrapped: &Bytes) -> Option<Secret> {
        self.key.open(ITEM_KEY, &wrapped.0)
    }
}

fn derive(password: &Secret, salt: &Bytes, kdf: Kdf) -> anyhow::Result<Secret> {
    let typed = str::from_utf8(password.expose()).ok().context("the master password is not UTF-8 text")?;
    // Keyboards differ in how they compose an accent. No character grows more than threefold.
    let mut composed = Zeroizing::new(String::with_capacity(typed.len() * 3));
    composed.extend(typed.nfc());
    let failed = |error| anyhow!("cannot derive the master key: {error}");
    let params = Params::new(kdf.memory_kib, kdf.iterations, kdf.parallelism, Some(32)).map_err(failed)?;
    let (mut key, mut memory) = (vec![0; 32], Zeroizing::new(vec![Block::default(); params.block_count()]));
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
        .hash_password_into_with_memory(composed.as_bytes(), &salt.0, &mut key, memory.as_mut_slice())
        .map_err(failed)?;
    Ok(Secret::new(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_password_unlocks_however_its_accents_are_composed() {
        let (master, lock) = MasterKey::create(&Secret::new("caf\u{e9} au lait")).unwrap();
        let (item_key, unlock) = (Secret::random(), |text| MasterKey::unlock(&Secret::new(text), &lock));
        assert_eq!(unlock("cafe\u{301} au lait").unwrap().unwrap(&master.wrap(&item_key)), Some(item_key));
        assert!(unlock("cafe au lait").is_err());
    }

    #[test]
    fn costs_that_are_too_low_or_too_high_are_refused() {
        for memory_kib in [8, u32::MAX] {
            let kdf = Kdf { memory_kib, ..Kdf::default() };
            let lock = MasterLock { salt: Bytes(vec![0; 16]), verifier: Bytes(vec![0; 60]), kdf };
            let problem = MasterKey::unlock(&Secret::new("password"), &lock).err().unwrap();
            assert!(problem.to_string().contains("19 MiB to 2 GiB"));
        }
    }
}
