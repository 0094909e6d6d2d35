//! The User library's master key, of which the service knows only how to derive it and how to recognise it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Bytes;
use crate::Wanted;

/// The costs of Argon2id.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kdf {
    pub memory_kib: u32,
    pub iterations: u32,
    pub parallelism: u32,
}

impl Default for Kdf {
    /// RFC 9106's second recommendation.
    fn default() -> Self {
        Self { memory_kib: 64 << 10, iterations: 3, parallelism: 4 }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MasterLock {
    /// 16 to 64 random bytes, new with each password.
    pub salt: Bytes,
    /// A fixed text, sealed under the master key.
    pub verifier: Bytes,
    #[serde(default)]
    pub kdf: Kdf,
}

impl MasterLock {
    /// Checks that the costs are high enough to resist guessing, and low enough to finish.
    pub fn check(&self) -> Result<(), &'static str> {
        let Kdf { memory_kib, iterations, parallelism } = self.kdf;
        if !(16..=64).contains(&self.salt.0.len()) || !(1..=1024).contains(&self.verifier.0.len()) {
            return Err("the salt must have 16 to 64 bytes, and the verifier 1 to 1024");
        }
        let is_sane = (19 << 10..=2 << 20).contains(&memory_kib)
            && (2..=16).contains(&iterations)
            && (1..=16).contains(&parallelism);
        is_sane.then_some(()).ok_or("Argon2id must use 19 MiB to 2 GiB, 2 to 16 iterations and 1 to 16 lanes")
    }
}

/// The key of one version of a User item.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ItemKey {
    pub id: i64,
    pub version: i64,
    pub dek_wrapped: Bytes,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetMaster {
    /// Also give the wrapped key of every User item and revision, as a password change needs.
    #[serde(default)]
    pub include_keys: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MasterState {
    /// Absent until a master password is set.
    pub config: Option<MasterLock>,
    /// Whether a client answers calls that need a User item.
    pub unlocked: bool,
    pub keys: Vec<ItemKey>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct InitMaster(pub MasterLock);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeMaster {
    /// The salt that the keys were read with. With it, a change that another has overtaken is refused.
    pub old_salt: Option<Bytes>,
    pub salt: Bytes,
    pub verifier: Bytes,
    #[serde(default)]
    pub kdf: Kdf,
    /// Every key of vault.crypto.get, under the new master key.
    pub rewrapped: Vec<ItemKey>,
}

/// Removes the master password and every User item. The reply is the number of items removed.
#[derive(Serialize, Deserialize)]
pub struct ForgetMaster {}

/// The User library is unlocked for as long as this connection lasts.
#[derive(Serialize, Deserialize)]
pub struct OfferToOpen {
    pub salt: Bytes,
}

/// Returns the results of the last openings, and waits for more. It fails with `Conflict` once this client
/// should stop.
#[derive(Serialize, Deserialize)]
pub struct AwaitOpenings {
    /// By ticket: the value sealed to the vault-keeper, or why there is none.
    pub answers: Vec<(u64, Result<Bytes, String>)>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Opening {
    pub ticket: u64,
    pub wanted: Wanted,
    pub keepers_public_key: Bytes,
}

/// As `OfferToOpen`, for a client without a connection of its own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfferPage {
    /// Of the master key.
    pub salt: Bytes,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    /// It holds for as long as its token keeps asking for openings.
    pub lease: String,
}

/// Answers the last openings, and waits up to 20 s for more. Ask again at once, also after an empty list.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerOpenings {
    pub lease: String,
    #[serde(default)]
    pub answers: Vec<OpeningAnswer>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpeningAnswer {
    pub ticket: u64,
    /// The value, sealed to the vault-keeper.
    pub sealed: Option<Bytes>,
    /// Why there is none.
    pub problem: Option<String>,
}

/// Tells the key-holder and every console to forget the master key.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LockLibrary {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Locked {
    pub was_unlocked: bool,
}
