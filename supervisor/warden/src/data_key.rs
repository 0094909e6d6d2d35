//! The warden's key, which seals what it stores and signs the audit's chain.

use anyhow::Context;
use habitat_api::secret::Secret;
use habitat_api::{Digest, Fault};
use habitat_crypto::seal::Key;
use habitat_store::{damaged, json};
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

pub struct DataKey {
    sealing: Key,
    signing: Hmac<Sha256>,
}

impl DataKey {
    pub fn new(data_key: &Secret) -> anyhow::Result<Self> {
        let root = Hmac::<Sha256>::new_from_slice(data_key.expose())?;
        let derive =
            |purpose: &str| Secret::new(root.clone().chain_update(purpose).finalize().into_bytes().to_vec());
        Ok(Self {
            sealing: Key::new(&derive("habitat sealing 1")).context("the data key has the wrong length")?,
            signing: Hmac::new_from_slice(derive("habitat signing 1").expose())?,
        })
    }

    /// `place` names the row, so that a sealed value does not open in another.
    pub fn seal(&self, place: &str, plain: &[u8]) -> Vec<u8> {
        self.sealing.seal(place.as_bytes(), plain)
    }

    pub fn open(&self, place: &str, sealed: &[u8]) -> Result<Secret, Fault> {
        self.sealing.open(place.as_bytes(), sealed).ok_or_else(damaged)
    }

    pub fn seal_json(&self, place: &str, value: &impl Serialize) -> Vec<u8> {
        self.seal(place, json(value).as_bytes())
    }

    pub fn open_json<T: DeserializeOwned>(&self, place: &str, sealed: &[u8]) -> Result<T, Fault> {
        serde_json::from_slice(self.open(place, sealed)?.expose()).map_err(|_| damaged())
    }

    /// HMAC-SHA-256 over each part's length (8 bytes, big-endian) and bytes.
    pub fn sign(&self, parts: &[&[u8]]) -> Digest {
        let mut mac = self.signing.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }
}
