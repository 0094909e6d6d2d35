//! Removes the passphrase from a key's secret numbers. Gpg 2 exports them under AES-128, with a key that SHA-1 derives.

use aes::Aes128;
use anyhow::{bail, ensure};
use cfb_mode::Decryptor;
use cfb_mode::cipher::KeyIvInit;
use habitat_api::secret::Secret;
use sha1::{Digest, Sha1};
use zeroize::Zeroizing;

const UNPROTECTED: u8 = 0;
const WITH_A_DIGEST: u8 = 254;
const AES128: u8 = 7;
const ITERATED_AND_SALTED: u8 = 3;
const SHA1: u8 = 2;
/// Gpg's mark for a key that is not in the export.
const ABSENT: u8 = 101;

pub fn remove(
    protected: &[u8],
    ask: impl FnOnce() -> anyhow::Result<Secret>,
) -> anyhow::Result<Zeroizing<Vec<u8>>> {
    let (salt, count, iv, sealed) = match protected {
        [UNPROTECTED, numbers @ ..] => return Ok(numbers.to_vec().into()),
        [WITH_A_DIGEST, AES128, ITERATED_AND_SALTED, SHA1, rest @ ..] if rest.len() > 45 => {
            (&rest[..8], rest[8], &rest[9..25], &rest[25..])
        }
        [_, _, ABSENT, ..] => {
            bail!("the signing key is on a smart card or another machine, so it cannot be put in the vault")
        }
        _ => bail!("the key is protected in a way that cannot be read; export it with gpg 2"),
    };
    let key = derive_key(&Zeroizing::new([salt, ask()?.expose()].concat()), count);
    let mut plain = Zeroizing::new(sealed.to_vec());
    Decryptor::<Aes128>::new_from_slices(&key[..16], iv)?.decrypt(&mut plain);
    let (numbers, digest) = plain.split_at(plain.len() - 20);
    ensure!(Sha1::digest(numbers)[..] == *digest, "the passphrase is wrong");
    Ok(plain)
}

fn derive_key(salted: &[u8], coded_count: u8) -> Zeroizing<[u8; 20]> {
    let count = ((16 + usize::from(coded_count & 15)) << ((coded_count >> 4) + 6)).max(salted.len());
    let mut hash = Sha1::new();
    (0..count / salted.len()).for_each(|_| hash.update(salted));
    hash.update(&salted[..count % salted.len()]);
    Zeroizing::new(hash.finalize().into())
}
