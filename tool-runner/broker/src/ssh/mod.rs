//! An ssh agent that lists its keys and signs, and does nothing else. A key signs a login only at its own hosts.

pub mod hosts;

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use anyhow::Context;
use habitat_api::limits::CONNECTIONS_PER_CALL;
use habitat_api::network::{Endpoint, TrafficKind};
use habitat_api::secret::Secret;
use habitat_protocol::call::{Brokering, OPENPGP_COMMENT, OPENPGP_SIGN};
use habitat_protocol::mutex::lock;
use signature::Signer;
use ssh_key::encoding::{Decode, Decoder, Encode};
use ssh_key::{HashAlg, PrivateKey, Signature};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use self::hosts::{Exchange, HostProof};
use crate::Broker;
use crate::dial::Dialled;
use crate::openpgp::{self, OpenPgpKey};
use crate::traffic_log::{Record, Refusal};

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
const SESSION_BIND: &[u8] = b"\0\0\0\x18session-bind@openssh.com";
/// As in OpenSSH's agent.
const MESSAGE_BYTES: u32 = 256 << 10;

#[derive(Default)]
pub struct SshAgent {
    keys: Vec<Key>,
    /// They are not listed, and make only OpenPGP signatures.
    openpgp_keys: Vec<OpenPgpKey>,
    /// The newest key exchanges on connections to the keys' hosts.
    exchanges: Mutex<VecDeque<(Endpoint, Box<HostProof>)>>,
}

struct Key {
    item: i64,
    hosts: Vec<Endpoint>,
    public: Vec<u8>,
    private: PrivateKey,
}

impl SshAgent {
    pub fn add(&mut self, Brokering { item, hosts, .. }: Brokering, value: &Secret) -> anyhow::Result<()> {
        let private = PrivateKey::from_openssh(value.expose()).ok().filter(|key| !key.is_encrypted());
        let private = private.with_context(|| format!("vault item {item} holds no usable ssh key"))?;
        match private.comment().as_str_lossy().strip_prefix(OPENPGP_COMMENT).map(str::to_owned) {
            Some(names) => self.openpgp_keys.push(OpenPgpKey::new(item, private, &names)?),
            None => self.keys.push(Key { item, hosts, public: private.public_key().to_bytes()?, private }),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.has_openpgp_key()
    }

    pub fn has_key_for(&self, target: &Endpoint) -> bool {
        self.keys.iter().any(|key| key.is_for(target))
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

impl Key {
    fn is_for(&self, target: &Endpoint) -> bool {
        self.hosts.iter().any(|host| host.covers(target))
    }
}

impl Broker {
    /// Carries a connection until the server has signed the session's id, and notes that signature.
    pub(crate) async fn watch_key_exchange(
        &self,
        client: &mut TcpStream,
        server: &mut Dialled,
        target: Endpoint,
        record: &Record,
    ) -> io::Result<()> {
        let (mut sent, mut inward, mut outward) = (server.early.to_vec(), [0; 4096], [0; 4096]);
        let proof = loop {
            match Exchange::read(&sent) {
                Exchange::Incomplete => {}
                Exchange::Without => return Ok(()),
                Exchange::Proved(proof) => break proof,
            }
            // The relay that follows meets any end or error again.
            tokio::select! {
                read = server.stream.read(&mut inward) => {
                    let Ok(length @ 1..) = read else { return Ok(()) };
                    record.received(length);
                    sent.extend_from_slice(&inward[..length]);
                    client.write_all(&inward[..length]).await?;
                }
                read = client.read(&mut outward) => {
                    let Ok(length @ 1..) = read else { return Ok(()) };
                    record.sent(length);
                    server.stream.write_all(&outward[..length]).await?;
                }
            }
        };
        let mut exchanges = lock(&self.agent.exchanges);
        exchanges.truncate(CONNECTIONS_PER_CALL - 1);
        exchanges.push_front((target, proof));
        Ok(())
    }

    /// `binding` is what the client has said of its host.
    fn may_log_in(&self, key: &Key, session: &[u8], binding: Option<&HostProof>) -> bool {
        let exchanges = lock(&self.agent.exchanges);
        exchanges.iter().any(|(host, proof)| key.is_for(host) && proof.is_of_session(session))
            || binding.is_some_and(|proof| {
                proof.is_of_session(session) && proof.is_known_as(&key.hosts, &self.dialer.known_hosts())
            })
    }

    pub(crate) async fn serve_agent(&self, client: OwnedFd) -> io::Result<()> {
        let (mut client, mut binding) = (UnixStream::from_std(client.into())?, None);
        loop {
            let length = client.read_u32().await?;
            if length > MESSAGE_BYTES {
                return Ok(());
            }
            let mut request = Vec::new();
            (&mut client).take(length.into()).read_to_end(&mut request).await?;
            let answer = match request.as_slice() {
                [REQUEST_IDENTITIES] => self.agent.identities(),
                [SIGN_REQUEST, rest @ ..] => self.sign(rest, binding.as_ref()).await,
                [EXTENSION, rest @ ..] if let Some(rest) = rest.strip_prefix(SESSION_BIND) => {
                    binding = HostProof::of_binding(rest);
                    binding.as_ref().map(|_| vec![SUCCESS])
                }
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

    async fn sign(&self, request: &[u8], binding: Option<&HostProof>) -> Option<Vec<u8>> {
        let mut request = Decoder::from_bytes(request).ok()?;
        let (public, data) = (Vec::<u8>::decode(&mut request).ok()?, Vec::<u8>::decode(&mut request).ok()?);
        let flags = u32::decode(&mut request).ok()?;
        let key = self.agent.keys.iter().find(|key| key.public == public)?;
        let purpose = purpose(&data).unwrap_or_else(|| "data of no known kind".to_owned());
        let record = self
            .traffic_log
            .open_with(TrafficKind::Signature, purpose, |used| used.items.push(key.item))
            .await;
        if login_session(&data).is_some_and(|session| !self.may_log_in(key, session, binding)) {
            let reason =
                format!("the ssh key of vault item {} signs a login only at its own hosts", key.item);
            let fix = format!(
                "the owner can run `anima vault edit {} --host HOST[:PORT]` with each of them; one behind a jump host must be in ~/.ssh/known_hosts",
                key.item
            );
            self.traffic_log.refuse(&record, &Refusal::new(reason, fix));
            return None;
        }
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

/// The session's id, if any server could take the data for a login.
fn login_session(data: &[u8]) -> Option<&[u8]> {
    let (length, rest) = data.split_first_chunk()?;
    let (session, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    (rest.first() == Some(&USERAUTH_REQUEST)).then_some(session)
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
