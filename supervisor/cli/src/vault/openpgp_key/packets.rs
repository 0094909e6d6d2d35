//! Finds the secret keys in an export. The formats are those of RFC 4880 and RFC 6637.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};
use zeroize::Zeroizing;

use super::{ECDSA, EDDSA, RSA};

const SECRET_KEY: u8 = 5;
const SECRET_SUBKEY: u8 = 7;
const VERSION: u8 = 4;

pub struct SecretKey<'a> {
    pub fingerprint: String,
    pub algorithm: u8,
    pub public: &'a [u8],
    /// How the secret numbers are protected, and then those.
    pub protected: &'a [u8],
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn length(&mut self, bytes: usize) -> Option<usize> {
        Some(self.take(bytes)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))
    }

    /// A multiprecision integer, without leading zeros.
    pub fn number(&mut self) -> Option<&'a [u8]> {
        let bits = self.length(2)?;
        let bytes = self.take(bits.div_ceil(8))?;
        Some(&bytes[bytes.iter().take_while(|byte| **byte == 0).count()..])
    }

    pub fn identifier(&mut self) -> Option<&'a [u8]> {
        let length = self.length(1)?;
        self.take(length)
    }

    /// Its tag and its body.
    fn packet(&mut self) -> Option<(u8, &'a [u8])> {
        let first = self.byte()?;
        let (tag, length) = match first {
            0xc0.. => match self.length(1)? {
                short @ ..192 => (first & 0x3f, short),
                high @ ..224 => (first & 0x3f, ((high - 192) << 8) + self.length(1)? + 192),
                _ => (first & 0x3f, self.length(4)?),
            },
            _ => (first >> 2 & 0xf, self.length(1 << (first & 3))?),
        };
        Some((tag, self.take(length)?))
    }
}

pub fn dearmour(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).skip_while(|line| !line.is_empty());
    let data = Vec::from_iter(lines.take_while(|line| !line.starts_with(b"=") && !line.starts_with(b"-")));
    BASE64_STANDARD.decode(Zeroizing::new(data.concat())).ok().map(Zeroizing::new)
}

/// Leaves out keys of other versions and algorithms.
pub fn secret_keys(bytes: &[u8]) -> Option<Vec<SecretKey<'_>>> {
    let (mut packets, mut keys) = (Reader(bytes), Vec::new());
    while !packets.0.is_empty() {
        if let (SECRET_KEY | SECRET_SUBKEY, body) = packets.packet()? {
            keys.extend(secret_key(body));
        }
    }
    Some(keys)
}

fn secret_key(body: &[u8]) -> Option<SecretKey<'_>> {
    let [VERSION, _, _, _, _, algorithm, numbers @ ..] = body else { return None };
    let mut rest = Reader(numbers);
    match *algorithm {
        ECDSA | EDDSA => rest.identifier()?,
        _ => rest.number().filter(|_| RSA.contains(algorithm))?,
    };
    rest.number()?;
    let public_packet = &body[..body.len() - rest.0.len()];
    let digest =
        Sha1::digest([&[0x99][..], &(public_packet.len() as u16).to_be_bytes(), public_packet].concat());
    let public = &numbers[..numbers.len() - rest.0.len()];
    Some(SecretKey { fingerprint: hex::encode(digest), algorithm: *algorithm, public, protected: rest.0 })
}
