//! Which host an ssh login is for. A login names its session, and the host has signed that name in the key exchange.
//!
//! The broker sees that signature pass on a connection that it has dialled. Behind a jump host it cannot, and relies on
//! OpenSSH's session binding and the owner's `known_hosts`.

use habitat_api::network::{Endpoint, SSH_PORT};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use signature::Verifier;
use ssh_key::encoding::{Decode, Decoder};
use ssh_key::known_hosts::{HostPatterns, KnownHosts};
use ssh_key::public::KeyData;
use ssh_key::{Certificate, PublicKey, Signature};

/// A server's part of a key exchange is never this long.
pub const EXCHANGE_BYTES: usize = 64 << 10;
const NEW_KEYS: u8 = 21;
const KEX_REPLY: u8 = 31;
const GROUP_EXCHANGE_REPLY: u8 = 33;

/// A host's key, and its signature of a session's id.
pub struct HostProof {
    key: KeyData,
    signature: Signature,
}

pub enum Exchange {
    Incomplete,
    Without,
    Proved(Box<HostProof>),
}

impl HostProof {
    fn new(key: &[u8], signature: &[u8]) -> Option<Self> {
        let key = match Certificate::from_bytes(key) {
            Ok(certificate) => certificate.public_key().clone(),
            Err(_) => PublicKey::from_bytes(key).ok()?.key_data().clone(),
        };
        Some(Self { key, signature: signature.try_into().ok()? })
    }

    /// Reads what follows the name of the extension `session-bind@openssh.com`.
    pub fn of_binding(binding: &[u8]) -> Option<Self> {
        let [key, _session, signature] = three_strings(binding)?;
        Self::new(&key, &signature)
    }

    pub fn is_of_session(&self, session: &[u8]) -> bool {
        self.key.verify(session, &self.signature).is_ok()
    }

    /// Whether the text of a `known_hosts` file has this key for one of `hosts`.
    pub fn is_known_as(&self, hosts: &[Endpoint], known_hosts: &str) -> bool {
        let entries = KnownHosts::new(known_hosts).flatten();
        let mut own =
            entries.filter(|entry| entry.marker().is_none() && *entry.public_key().key_data() == self.key);
        own.any(|entry| hosts.iter().any(|host| names(entry.host_patterns(), host)))
    }
}

fn names(patterns: &HostPatterns, host: &Endpoint) -> bool {
    let name =
        if host.port == SSH_PORT { host.host.clone() } else { format!("[{}]:{}", host.host, host.port) };
    match patterns {
        HostPatterns::HashedName { salt, hash } => Hmac::<Sha1>::new_from_slice(salt)
            .is_ok_and(|mac| mac.chain_update(&name).verify_slice(hash).is_ok()),
        HostPatterns::Patterns(patterns) => patterns.iter().any(|pattern| {
            let listed = Endpoint::parse(&pattern.replace(['[', ']'], ""), SSH_PORT);
            crate::requests::matches(pattern.to_ascii_lowercase().as_bytes(), name.as_bytes())
                || listed.is_ok_and(|listed| host.covers(&listed))
        }),
    }
}

impl Exchange {
    /// Reads all that a server has sent so far, which is not encrypted until `NEW_KEYS`.
    pub fn read(sent: &[u8]) -> Self {
        let more = if sent.len() > EXCHANGE_BYTES { Self::Without } else { Self::Incomplete };
        let mut lines = sent.split_inclusive(|byte| *byte == b'\n');
        let Some(version) = lines.find(|line| line.starts_with(b"SSH-") && line.ends_with(b"\n")) else {
            return more;
        };
        let mut rest = &sent[version.as_ptr().addr() - sent.as_ptr().addr() + version.len()..];
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((packet, after)) = after.split_at_checked(u32::from_be_bytes(*length) as usize)
        {
            match packet {
                [_, NEW_KEYS, ..] => return Self::Without,
                // A group exchange uses the first number for its parameters, which do not read as a key.
                [_, KEX_REPLY | GROUP_EXCHANGE_REPLY, reply @ ..]
                    if let Some(proof) = three_strings(reply)
                        .and_then(|[key, _, signature]| HostProof::new(&key, &signature)) =>
                {
                    return Self::Proved(Box::new(proof));
                }
                _ => rest = after,
            }
        }
        more
    }
}

fn three_strings(bytes: &[u8]) -> Option<[Vec<u8>; 3]> {
    let mut bytes = Decoder::from_bytes(bytes).ok()?;
    let mut next = || Vec::<u8>::decode(&mut bytes).ok();
    Some([next()?, next()?, next()?])
}
