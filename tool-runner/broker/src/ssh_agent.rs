//! An ssh agent that lists its keys and signs, and does nothing else.

use std::io;
use std::os::fd::OwnedFd;

use anyhow::Context;
use habitat_api::network::TrafficKind;
use habitat_api::secret::Secret;
use habitat_protocol::call::{OPENPGP_COMMENT, OPENPGP_SIGN};
use signature::Signer;
use ssh_key::encoding::{Decode, Decoder, Encode};
use ssh_key::{HashAlg, PrivateKey, Signature};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::Broker;
use crate::openpgp::{self, OpenPgpKey};

const FAILURE: u8 = 5;
const SUCCESS: u8 = 6;
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
const EXTENSION: u8 = 27;
const RSA_SHA2_256: u32 = 2;
const RSA_SHA2_512: u32 = 4;
const USERAUTH_REQUEST: u8 = 50;
/// As in OpenSSH's agent.
const MESSAGE_BYTES: u32 = 256 << 10;

#[derive(Default)]
pub struct SshAgent {
    keys: Vec<Key>,
    /// They are not listed, and make only OpenPGP signatures.
    openpgp_keys: Vec<OpenPgpKey>,
}

struct Key {
    item: i64,
    public: Vec<u8>,
    private: PrivateKey,
}

impl SshAgent {
    pub fn add(&mut self, item: i64, value: &Secret) -> anyhow::Result<()> {
        let private = PrivateKey::from_openssh(value.expose()).ok().filter(|key| !key.is_encrypted());
        let private = private.with_context(|| format!("vault item {item} holds no usable ssh key"))?;
        match private.comment().as_str_lossy().strip_prefix(OPENPGP_COMMENT).map(str::to_owned) {
            Some(names) => self.openpgp_keys.push(OpenPgpKey::new(item, private, &names)?),
            None => self.keys.push(Key { item, public: private.public_key().to_bytes()?, private }),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.has_openpgp_key()
    }

    pub fn has_openpgp_key(&self) -> bool {
        !self.openpgp_keys.is_empty()
    }

    pub fn first_public_key(&self) -> Option<String> {
        self.keys.first()?.private.public_key().to_openssh().ok()
    }

    fn identities(&self) -> Option<Vec<u8>> {
        let mut answer = vec![IDENTITIES_ANSWER];
        self.keys.len().encode(&mut answer).ok()?;
        for key in &self.keys {
            key.public.as_slice().encode(&mut answer).ok()?;
            format!("vault item {}", key.item).encode(&mut answer).ok()?;
        }
        Some(answer)
    }
}

impl Broker {
    pub(crate) async fn serve_agent(&self, client: OwnedFd) -> io::Result<()> {
        let mut client = UnixStream::from_std(client.into())?;
        loop {
            let length = client.read_u32().await?;
            if length > MESSAGE_BYTES {
                return Ok(());
            }
            let mut request = Vec::new();
            (&mut client).take(length.into()).read_to_end(&mut request).await?;
            let answer = match request.as_slice() {
                [REQUEST_IDENTITIES] => self.agent.identities(),
                [SIGN_REQUEST, rest @ ..] => self.sign(rest).await,
                [EXTENSION, rest @ ..] => self.sign_for_gpg(rest).await,
                _ => None,
            };
            client
                .write_all(&answer.unwrap_or(vec![FAILURE]).encode_vec().map_err(io::Error::other)?)
                .await?;
        }
    }

    async fn sign_for_gpg(&self, request: &[u8]) -> Option<Vec<u8>> {
        let mut request = Decoder::from_bytes(request).ok()?;
        String::decode(&mut request).ok().filter(|extension| extension == OPENPGP_SIGN)?;
        let (name, data) = (String::decode(&mut request).ok()?, Vec::<u8>::decode(&mut request).ok()?);
        let key = self.agent.openpgp_keys.iter().find(|key| key.is_named(&name))?;
        let (kind, purpose) = (TrafficKind::Signature, openpgp::purpose(&data));
        let _record = self.traffic_log.open_with(kind, purpose, |used| used.items.push(key.item)).await;
        Some([&[SUCCESS], key.sign(&data)?.as_bytes()].concat())
    }

    async fn sign(&self, request: &[u8]) -> Option<Vec<u8>> {
        let mut request = Decoder::from_bytes(request).ok()?;
        let (public, data) = (Vec::<u8>::decode(&mut request).ok()?, Vec::<u8>::decode(&mut request).ok()?);
        let flags = u32::decode(&mut request).ok()?;
        let key = self.agent.keys.iter().find(|key| key.public == public)?;
        let purpose = purpose(&data).unwrap_or_else(|| "data of no known kind".to_owned());
        let record = self
            .traffic_log
            .open_with(TrafficKind::Signature, purpose, |used| used.items.push(key.item))
            .await;
        let hash = [(RSA_SHA2_512, HashAlg::Sha512), (RSA_SHA2_256, HashAlg::Sha256)]
            .into_iter()
            .find(|(flag, _)| flags & flag != 0);
        let signed: Result<Signature, _> = match key.private.key_data().rsa() {
            Some(rsa) => (rsa, hash.map(|(_, hash)| hash)).try_sign(&data),
            None => key.private.try_sign(&data),
        };
        let Ok(signature) = signed else {
            record.update(|used| {
                used.refused = Some("the key does not sign this way; RSA needs SHA-2".to_owned())
            });
            return None;
        };
        let mut answer = vec![SIGN_RESPONSE];
        signature.encode_prefixed(&mut answer).ok().map(|()| answer)
    }
}

/// Describes the data for the audit. The command wrote it, but a signature is valid only for the purpose that it
/// states.
fn purpose(data: &[u8]) -> Option<String> {
    if let Some(rest) = data.strip_prefix(b"SSHSIG") {
        return Some(format!(
            "a signature for {}",
            String::decode(&mut Decoder::from_bytes(rest).ok()?).ok()?
        ));
    }
    let mut data = Decoder::from_bytes(data).ok()?;
    let _session = data.drain_prefixed().ok()?;
    let (kind, user) = (u8::decode(&mut data).ok()?, String::decode(&mut data).ok()?);
    (kind == USERAUTH_REQUEST).then(|| format!("a login as {user}"))
}
