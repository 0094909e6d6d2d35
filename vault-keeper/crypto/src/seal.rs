//! XChaCha20-Poly1305 with a random nonce. A sealed value is `nonce ‖ ciphertext ‖ tag`.

use chacha20poly1305::{AeadInOut, KeyInit, Tag, XChaCha20Poly1305, XNonce};
use habitat_api::secret::{Secret, random};

const NONCE_BYTES: usize = 24;
const TAG_BYTES: usize = 16;

/// A key that can seal and open but not be read back, copied or printed. It is wiped when dropped.
pub struct Key(Box<XChaCha20Poly1305>);

impl Key {
    /// `None` unless there are exactly 32 bytes.
    pub fn new(bytes: &Secret) -> Option<Self> {
        XChaCha20Poly1305::new_from_slice(bytes.expose()).ok().map(|cipher| Self(Box::new(cipher)))
    }

    /// Seals `plain` so that it opens only with this key and the same `context`.
    pub fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        let nonce = random::<NONCE_BYTES>();
        let mut sealed = Vec::with_capacity(NONCE_BYTES + plain.len() + TAG_BYTES);
        sealed.extend_from_slice(&nonce);
        sealed.extend_from_slice(plain);
        let tag = self
            .0
            .encrypt_inout_detached(&XNonce::from(nonce), context, (&mut sealed[NONCE_BYTES..]).into())
            .expect("no message comes near the cipher's 256 GiB limit");
        sealed.extend_from_slice(&tag);
        sealed
    }

    /// `None` if the key or the context differs, or a byte was changed.
    pub fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Secret> {
        let (nonce, rest) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let (ciphertext, tag) = rest.split_last_chunk::<TAG_BYTES>()?;
        let mut plain = ciphertext.to_vec();
        let (nonce, tag) = (XNonce::from(*nonce), Tag::from(*tag));
        self.0.decrypt_inout_detached(&nonce, context, plain.as_mut_slice().into(), &tag).ok()?;
        Some(Secret::new(plain))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_whole_with_its_key_and_context() {
        let [key, other] = [(); 2].map(|()| Key::new(&Secret::random()).unwrap());
        let sealed = key.seal(b"item 1", b"value");
        assert_eq!(key.open(b"item 1", &sealed).unwrap().expose(), b"value");
        assert!(other.open(b"item 1", &sealed).is_none());
        assert!(key.open(b"item 2", &sealed).is_none());
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(key.open(b"item 1", &changed).is_none());
            assert!(key.open(b"item 1", &sealed[..at]).is_none());
        }
    }
}
