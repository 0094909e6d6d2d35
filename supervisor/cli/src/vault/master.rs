//! The master key for one command: with the key-holder if the User library is unlocked, or else from a prompt.

use anyhow::{bail, ensure};
use habitat_api::item::Fields;
use habitat_api::{Bound, Bytes, ClientSealed, Envelope, GetMaster, Item};
use habitat_crypto::envelope;
use habitat_crypto::master_key::MasterKey;
use habitat_protocol::client::Client;
use habitat_protocol::home::Home;
use habitat_protocol::message::{FromHolder, ToHolder};

use super::password::Passwords;
use super::unlock;
use crate::key_holder;
use crate::session::Session;

const LOCKED: &str = "user vault locked; run `anima vault unlock`, and try again";

/// Lazy access to the master key. It prompts only when a User item needs the key.
pub struct Master<'a> {
    session: &'a Session,
    home: &'a Home,
    found: Option<(Key, Bytes)>,
}

enum Key {
    Here(MasterKey),
    Held(Client<ToHolder>),
}

impl<'a> Master<'a> {
    pub fn new(session: &'a Session, home: &'a Home) -> Self {
        Self { session, home, found: None }
    }

    /// Finds the key now, and gives its salt.
    pub async fn require(&mut self) -> anyhow::Result<Bytes> {
        Ok(self.key().await?.1.clone())
    }

    pub async fn seal_one(&mut self, item: &Item, fields: &Fields) -> anyhow::Result<ClientSealed> {
        let envelope = self.seal([(item, fields)]).await?.remove(0);
        let (names, salt) = (Some(fields.keys().cloned().collect()), Some(self.require().await?));
        Ok(ClientSealed { envelope, names, changed: None, salt })
    }

    pub async fn seal<'i>(
        &mut self,
        items: impl IntoIterator<Item = (&'i Item, &'i Fields)>,
    ) -> anyhow::Result<Vec<Envelope>> {
        let sealed = items.into_iter().map(|(item, fields)| envelope::seal(&item.into(), fields));
        let (sealed, item_keys): (Vec<_>, Vec<_>) = sealed.collect::<Result<_, _>>()?;
        if sealed.is_empty() {
            return Ok(Vec::new());
        }
        let wrapped = match &self.key().await?.0 {
            Key::Here(master) => item_keys.iter().map(|key| master.wrap(key)).collect(),
            Key::Held(holder) => match holder.ask(ToHolder::Wrap(item_keys), &[]).await {
                Ok((FromHolder::Wrapped(wrapped), _)) if wrapped.len() == sealed.len() => wrapped,
                _ => bail!(LOCKED),
            },
        };
        Ok(sealed
            .into_iter()
            .zip(wrapped)
            .map(|(secrets_enc, dek_wrapped)| Envelope { secrets_enc, dek_wrapped })
            .collect())
    }

    pub async fn open(&mut self, items: &[Bound]) -> anyhow::Result<Vec<Fields>> {
        let wrapped = Vec::from_iter(items.iter().map(|item| item.envelope.dek_wrapped.clone()));
        let item_keys = match &self.key().await?.0 {
            Key::Here(master) => wrapped.iter().map(|key| master.unwrap(key)).collect(),
            Key::Held(holder) => match holder.ask(ToHolder::Unwrap(wrapped), &[]).await {
                Ok((FromHolder::Unwrapped(item_keys), _)) => item_keys,
                _ => bail!(LOCKED),
            },
        };
        items.iter().zip(item_keys).map(|(item, key)| envelope::open(item, key)).collect()
    }

    async fn key(&mut self) -> anyhow::Result<&(Key, Bytes)> {
        let found = match self.found.take() {
            Some(found) => found,
            None => self.find().await?,
        };
        Ok(self.found.insert(found))
    }

    async fn find(&self) -> anyhow::Result<(Key, Bytes)> {
        let lock = self.session.ask(GetMaster::default()).await?.config;
        if let Some(lock) = &lock
            && let Some(holder) = key_holder::connect(self.home, &lock.salt).await
        {
            return Ok((Key::Held(holder), lock.salt.clone()));
        }
        // Prompt only at a terminal. Stdin may carry a value, and a script must fail rather than wait.
        let passwords = Passwords::at_the_terminal();
        ensure!(
            passwords.is_some() || lock.is_some(),
            "the User library has no master password yet; `anima vault unlock` sets one"
        );
        let Some(mut passwords) = passwords else { bail!(LOCKED) };
        let (master, salt) = unlock::ask_for_the_key(self.session, lock, &mut passwords).await?;
        Ok((Key::Here(master), salt))
    }
}
