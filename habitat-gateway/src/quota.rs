//! How much of something each token may hold at once, so that no token can take it all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use habitat_api::secret::Secret;
use habitat_protocol::mutex::lock;
use sha2::{Digest, Sha256};

pub type TokenHash = [u8; 32];

pub fn hash_of(bearer: &Secret) -> TokenHash {
    Sha256::digest(bearer.expose()).into()
}

pub struct Quota {
    pub limit: usize,
    held: Mutex<HashMap<TokenHash, usize>>,
}

/// A share of a quota, which is released on drop.
pub struct Claim {
    pub token: TokenHash,
    amount: usize,
    quota: Arc<Quota>,
}

impl Quota {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, held: Mutex::default() })
    }

    pub fn claim(self: &Arc<Self>, token: TokenHash, amount: usize) -> Option<Claim> {
        let mut held = lock(&self.held);
        let total =
            held.get(&token).unwrap_or(&0).checked_add(amount).filter(|total| *total <= self.limit)?;
        held.insert(token, total);
        Some(Claim { token, amount, quota: self.clone() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut held = lock(&self.quota.held);
        let rest = held.remove(&self.token).map(|total| total - self.amount).filter(|rest| *rest > 0);
        held.extend(rest.map(|rest| (self.token, rest)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_has_the_limit_to_itself_and_leaves_no_entry_behind() {
        let (quota, [one, other]) = (Quota::new(10), [[1; 32], [2; 32]]);
        let (most, rest) = (quota.claim(one, 7).unwrap(), quota.claim(one, 3).unwrap());
        assert!(quota.claim(one, 1).is_none() && quota.claim(other, 10).is_some());
        drop(rest);
        assert!(quota.claim(one, 4).is_none() && quota.claim(one, 3).is_some());
        drop(most);
        assert!(lock(&quota.held).is_empty());
    }
}
