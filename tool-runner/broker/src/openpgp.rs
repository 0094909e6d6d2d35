//! Detached OpenPGP signatures of version 4, as in RFC 4880. Their type is fixed, so none can certify a key.

use std::time::SystemTime;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256, Sha384, Sha512};
use signature::Signer;
use ssh_key::encoding::{Decode, Decoder};
use ssh_key::{Algorithm, EcdsaCurve, HashAlg, PrivateKey, Signature};

const VERSION: u8 = 4;
const BINARY_DOCUMENT: u8 = 0;
const RSA: u8 = 1;
const ECDSA: u8 = 19;
const EDDSA: u8 = 22;
const SHA256: u8 = 8;
const SHA384: u8 = 9;
const SHA512: u8 = 10;
const CREATION_TIME: u8 = 2;
const ISSUER: u8 = 16;
const ISSUER_FINGERPRINT: u8 = 33;
/// A signature packet with a length of two bytes.
const PACKET_TAG: u8 = 0x89;

pub struct OpenPgpKey {
    pub item: i64,
    private: PrivateKey,
    fingerprint: [u8; 20],
    /// Fingerprints and user ids, in lower case.
    names: Vec<String>,
}

impl OpenPgpKey {
    pub fn new(item: i64, private: PrivateKey, names: &str) -> anyhow::Result<Self> {
        let names = Vec::from_iter(names.lines().map(str::to_lowercase));
        let fingerprint = names.first().and_then(|first| hex::decode(first).ok()?.try_into().ok());
        let fingerprint =
            fingerprint.with_context(|| format!("vault item {item} holds no usable OpenPGP key"))?;
        Ok(Self { item, private, fingerprint, names })
    }

    /// As for gpg, a name is the end of a fingerprint or a part of a user id.
    pub fn is_named(&self, name: &str) -> bool {
        let name = name.trim().to_lowercase();
        let digits = name.trim_start_matches("0x").trim_end_matches('!').replace(' ', "");
        match digits.len() >= 8 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            true => self.names.iter().any(|own| own.ends_with(&digits)),
            false => self.names.iter().any(|own| own.contains(name.trim_start_matches(['=', '*', '@']))),
        }
    }

    pub fn sign(&self, data: &[u8]) -> Option<String> {
        let (algorithm, hash) = match self.private.algorithm() {
            Algorithm::Rsa { .. } => (RSA, SHA512),
            Algorithm::Ed25519 => (EDDSA, SHA512),
            Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 } => (ECDSA, SHA256),
            Algorithm::Ecdsa { curve: EcdsaCurve::NistP384 } => (ECDSA, SHA384),
            Algorithm::Ecdsa { curve: EcdsaCurve::NistP521 } => (ECDSA, SHA512),
            _ => return None,
        };
        let now = u32::try_from(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs()).ok()?.to_be_bytes();
        let subpackets =
            [&[22, ISSUER_FINGERPRINT, VERSION][..], &self.fingerprint, &[5, CREATION_TIME], &now].concat();
        let hashed = [&[VERSION, BINARY_DOCUMENT, algorithm, hash][..], &with_length(&subpackets)].concat();
        let signed = [data, &hashed, &[VERSION, 0xff], &(hashed.len() as u32).to_be_bytes()].concat();
        let digest = match hash {
            SHA256 => Sha256::digest(&signed).to_vec(),
            SHA384 => Sha384::digest(&signed).to_vec(),
            _ => Sha512::digest(&signed).to_vec(),
        };
        let unhashed = with_length(&[&[9, ISSUER][..], &self.fingerprint[12..]].concat());
        let body = [&hashed[..], &unhashed, &digest[..2], &self.numbers(&signed, &digest)?].concat();
        Some(armoured(&[&[PACKET_TAG][..], &with_length(&body)].concat()))
    }

    /// RSA and ECDSA hash the data as they do for ssh. EdDSA signs the digest.
    fn numbers(&self, signed: &[u8], digest: &[u8]) -> Option<Vec<u8>> {
        let key = self.private.key_data();
        if let Some(rsa) = key.rsa() {
            let signature: Signature = (rsa, Some(HashAlg::Sha512)).try_sign(signed).ok()?;
            Some(number(signature.as_bytes()))
        } else if key.is_ed25519() {
            Some(self.private.try_sign(digest).ok()?.as_bytes().chunks(32).flat_map(number).collect())
        } else {
            let signature = self.private.try_sign(signed).ok()?;
            let mut pair = Decoder::from_bytes(signature.as_bytes()).ok()?;
            let (r, s) = (Vec::<u8>::decode(&mut pair).ok()?, Vec::<u8>::decode(&mut pair).ok()?);
            Some([number(&r), number(&s)].concat())
        }
    }
}

/// Describes the data for the audit.
pub fn purpose(data: &[u8]) -> String {
    let kinds = [("tree ", "a git commit"), ("object ", "a git tag"), ("certificate version ", "a git push")];
    let kind = kinds.into_iter().find(|(start, _)| data.starts_with(start.as_bytes()));
    format!("an OpenPGP signature for {}", kind.map_or("data of no known kind", |(_, kind)| kind))
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// A multiprecision integer: its length in bits, and its bytes without leading zeros.
fn number(bytes: &[u8]) -> Vec<u8> {
    let bytes = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
    let bits = bytes.len() as u16 * 8 - bytes.first().map_or(0, |first| first.leading_zeros() as u16);
    [&bits.to_be_bytes(), bytes].concat()
}

fn armoured(packet: &[u8]) -> String {
    let crc24 = packet.iter().fold(0x00b7_04ce_u32, |crc, byte| {
        (0..8).fold(crc ^ u32::from(*byte) << 16, |crc, _| {
            crc << 1 ^ if crc & 1 << 23 == 0 { 0 } else { 0x0186_4cfb }
        })
    });
    let lines = String::from_iter(packet.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
    let checksum = BASE64_STANDARD.encode(&crc24.to_be_bytes()[1..]);
    format!("-----BEGIN PGP SIGNATURE-----\n\n{lines}={checksum}\n-----END PGP SIGNATURE-----\n")
}
