//! Answers the warden's requests.

use std::fs::File;
use std::os::fd::OwnedFd;

use anyhow::{Context, bail, ensure};
use habitat_api::item::Fields;
use habitat_api::{Bound, Bytes, Envelope, Wanted, WrappedKeys};
use habitat_crypto::envelope::{self, ITEM_KEY};
use habitat_crypto::handover::Recipient;
use habitat_protocol::codec::Wait;
use habitat_protocol::home::Home;
use habitat_protocol::message::{FromKeeper, ToKeeper};
use habitat_protocol::vault::{Field, SealedFields, Sealing, SecretChannel, Source};

use crate::keyring::{self, Keyring};
use crate::machine_key::MachineKey;

pub struct Keeper {
    keys: Keyring,
    recipient: Recipient,
}

impl Keeper {
    pub fn open(home: &Home, credential: Option<File>) -> anyhow::Result<Self> {
        let keys =
            credential.map_or_else(|| Keyring::load(home), |file| Keyring::with_credential(home, file))?;
        Ok(Self { keys, recipient: Recipient::generate() })
    }

    pub fn answer(
        &mut self,
        message: ToKeeper,
        secret_channel: Option<OwnedFd>,
    ) -> anyhow::Result<FromKeeper> {
        if let ToKeeper::Unlock { wrapped } = message {
            return self.keys.unlock(wrapped).map(FromKeeper::Unlocked);
        }
        self.keys.current()?;
        let handed_over = |filled: std::io::Result<()>| {
            filled.map(|()| FromKeeper::Done).context("cannot hand over the secrets")
        };
        match (message, secret_channel.map(SecretChannel)) {
            (ToKeeper::Seal(items), secret_channel) => {
                self.keys.check_key_is_stored()?;
                let changes = match secret_channel {
                    Some(secret_channel) => {
                        secret_channel.take_items().context("no values came with the item")?
                    }
                    None => vec![Fields::new(); items.len()],
                };
                ensure!(changes.len() == items.len(), "the secret channel does not match the items");
                let sealed = items.iter().zip(changes).map(|(item, changes)| self.seal(item, changes));
                sealed.collect::<Result<_, _>>().map(FromKeeper::Sealed)
            }
            (ToKeeper::Deliver(sources), Some(secret_channel)) => {
                let fields: Result<Vec<_>, _> =
                    sources.into_iter().map(|source| self.field(source)).collect();
                handed_over(secret_channel.fill(&fields?))
            }
            (ToKeeper::Reveal(items), Some(secret_channel)) => {
                let fields: Result<Vec<_>, _> = items.iter().map(|item| self.fields(item)).collect();
                handed_over(secret_channel.fill_with_items(&fields?))
            }
            (ToKeeper::Rewrap(keys), None) => {
                self.keys.begin_rotation()?;
                Ok(self.rewrap(keys, self.keys.next()?))
            }
            (ToKeeper::Rewrap(keys), Some(secret_channel)) => {
                let key = secret_channel.take(Wait::No).ok().and_then(|mut fields| fields.pop());
                Ok(self.rewrap(
                    keys,
                    &MachineKey::new(&key.context("no key came in the secret channel")?.value)?,
                ))
            }
            (ToKeeper::ShowPublicKey, _) => Ok(FromKeeper::PublicKey(self.recipient.public_key.clone())),
            (ToKeeper::Anchor(head), None) => self.keys.anchor(head).map(|()| FromKeeper::Done),
            _ => bail!("the request lacks its secret channel"),
        }
    }

    fn seal(
        &self,
        Sealing { binding, replaces, restores }: &Sealing,
        changes: Fields,
    ) -> anyhow::Result<SealedFields> {
        let old = replaces.as_ref().map(|old| self.fields(old)).transpose()?.unwrap_or_default();
        let mut new = restores.as_ref().map_or_else(|| Ok(old.clone()), |restored| self.fields(restored))?;
        envelope::change(&mut new, changes);
        let (secrets_enc, item_key) = envelope::seal(binding, &new)?;
        let dek_wrapped = Bytes(self.keys.current()?.seal(ITEM_KEY, item_key.expose()));
        let changed = envelope::differences(&old, &new);
        Ok(SealedFields {
            envelope: Envelope { secrets_enc, dek_wrapped },
            names: new.into_keys().collect(),
            changed,
        })
    }

    fn fields(&self, item: &Bound) -> anyhow::Result<Fields> {
        envelope::open(item, self.keys.open(ITEM_KEY, &item.envelope.dek_wrapped.0))
    }

    fn field(&self, source: Source) -> anyhow::Result<Field> {
        Ok(match source {
            Source::Tag(name) => Field { name, value: Default::default() },
            Source::Agent(Wanted { item, field }) => {
                Field { value: envelope::value(self.fields(&item)?, &field)?, name: field }
            }
            Source::User { field, sealed } => {
                let value = self
                    .recipient
                    .open(&field, &sealed)
                    .context("the unlocked client's answer does not open")?;
                Field { name: field, value }
            }
        })
    }

    fn rewrap(&self, keys: WrappedKeys, under: &MachineKey) -> FromKeeper {
        FromKeeper::Rewrapped(keyring::rewrap(keys, |context, old| self.keys.open(context, old), under))
    }
}
