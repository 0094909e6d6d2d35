//! Adding, changing and removing an item. Each needs the vault's lock, and is on the disk before it returns.

use std::os::fd::OwnedFd;

use habitat_api::item::does_not_open;
use habitat_api::limits::{FIELDS_PER_ITEM, ITEM_BYTES, check_idempotency_key};
use habitat_api::{
    AddItem, Binding, ClientSealed, Code, EditItem, Envelope, Fault, Item, Library, Reference, Time,
};
use habitat_policy::items::Sealed;
use habitat_policy::principal::{Origin, Principal};
use habitat_protocol::vault::{SealedFields, Sealing};
use habitat_store::{Batch, tables};
use serde_json::json;

use super::{Keys, Vault, check_label, invalid, rows};
use crate::audit::Entry;
use crate::keeper::wrong_answer;

/// Room for the most that an item's JSON can grow to, with its names.
const SEALED_BYTES: usize = 7 * ITEM_BYTES;
pub(super) const WRAPPED_KEY_BYTES: usize = 1024;

impl Vault {
    pub async fn add_item(
        &self,
        owner: &Principal,
        add: AddItem,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Item, Fault> {
        let keys = self.lock().await?;
        let item = add.details.added_in(owner.context.project()).applied_to(&Item::default());
        check_idempotency_key(add.idempotency_key.as_ref())?;
        let request = add.idempotency_key.map(|key| self.audit.request_digest(owner, &key));
        if let Some(earlier) = self.added_by(request.as_deref()).await? {
            let is_same = item
                .differences(&Item {
                    workspaces: item.workspaces.clone(),
                    everywhere: item.everywhere,
                    ..earlier.clone()
                })
                .is_empty();
            let problem = format!(
                "vault item {} has this idempotency key and other details; use a new key",
                earlier.id
            );
            return if is_same { Ok(earlier) } else { Err(Code::Conflict.because(problem)) };
        }
        let new = self.seal_new(&keys, item, add.sealed, secret_channel).await?;
        self.store_added(&keys, new, owner.origin(), request, None, |_| {}).await
    }

    /// The item that the request with this digest has added, unless it has been removed since.
    async fn added_by(&self, request: Option<&str>) -> Result<Option<Item>, Fault> {
        let Some(request) = request else { return Ok(None) };
        let Some(id) = self.audit.facts_of_request(request).await?["item"].as_i64() else { return Ok(None) };
        Ok(self.items_named(&Reference(id.to_string())).await?.pop().map(|found| found.item))
    }

    /// It is a User item if `sealed` is there.
    pub async fn seal_new(
        &self,
        _: &Keys,
        item: Item,
        sealed: Option<ClientSealed>,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Sealed, Fault> {
        item.check().map_err(invalid)?;
        let sealed = match sealed {
            Some(sealed) => Some(self.accept(sealed, &["password".to_owned()]).await?),
            None => None,
        };
        let (id, now) = (self.store.next_id("items").await?, Time::now());
        let library = if sealed.is_some() { Library::User } else { Library::Agent };
        let mut item = Item { id, version: 1, library, created_at: now, updated_at: now, ..item };
        let sealed = match sealed {
            Some(sealed) => sealed,
            None => {
                self.seal_one(
                    Sealing { binding: (&item).into(), replaces: None, restores: None },
                    secret_channel,
                )
                .await?
            }
        };
        item.fields = sealed.names;
        item.tidy();
        Ok(Sealed { item, envelope: sealed.envelope })
    }

    /// `cause` and `also` are committed with it, for an item that answers a request.
    pub async fn store_new(
        &self,
        keys: &Keys,
        new: Sealed,
        origin: Origin,
        cause: Option<Entry>,
        also: impl FnOnce(&mut Batch),
    ) -> Result<Item, Fault> {
        self.store_added(keys, new, origin, None, cause, also).await
    }

    async fn store_added(
        &self,
        keys: &Keys,
        new: Sealed,
        origin: Origin,
        request: Option<String>,
        cause: Option<Entry>,
        also: impl FnOnce(&mut Batch),
    ) -> Result<Item, Fault> {
        new.check_size()?;
        let item = new.item.clone();
        let mut entry = Entry::new("item.added", origin).facts(json!({ "item": item.id }));
        if let Some(request) = request {
            entry.facts["request"] = json!(request);
        }
        let write = |_, batch: &mut _| {
            keys.guard(batch);
            rows::insert(new, &self.audit.key, batch);
            also(batch);
        };
        self.audit.append(cause.into_iter().chain([entry]).collect(), write).await?;
        self.store.sync().await.map(|()| item)
    }

    pub async fn edit_item(
        &self,
        owner: &Principal,
        edit: EditItem,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Item, Fault> {
        let keys = self.lock().await?;
        let old = self.find_item(&edit.item).await?;
        let Item { id, library, version, .. } = old.item;
        if edit.library.is_some_and(|expected| expected != library)
            || edit.sealed.is_some() && library == Library::Agent
        {
            let method = if library == Library::Agent { "vault.patchPlain" } else { "vault/patch" };
            return Err(
                Code::Conflict.because(format!("vault item {id} is in the {library} library; use {method}"))
            );
        }
        if edit.version.is_some_and(|expected| expected != version) {
            return Err(Code::Conflict
                .because(format!("vault item {id} has changed meanwhile; read it and try again")));
        }
        // After the owner's edit it may hold the owner's secret, so no tool may change it any more.
        let new = Item { made_by: None, ..edit.changes.applied_to(&old.item) };
        self.change_item(&keys, old, new, edit.sealed, secret_channel, owner.origin()).await
    }

    pub async fn change_item(
        &self,
        keys: &Keys,
        old: Sealed,
        new: Item,
        sealed: Option<ClientSealed>,
        secret_channel: Option<OwnedFd>,
        origin: Origin,
    ) -> Result<Item, Fault> {
        new.check().map_err(invalid)?;
        let binding = Binding::from(&new);
        let fields = match sealed.filter(|sealed| sealed.envelope != old.envelope) {
            Some(sealed) => self.accept(sealed, &old.item.fields).await?,
            None if new.library == Library::Agent => {
                self.seal_one(
                    Sealing { binding, replaces: Some(old.bound()), restores: None },
                    secret_channel,
                )
                .await?
            }
            None if binding == Binding::from(&old.item) => SealedFields {
                envelope: old.envelope.clone(),
                names: old.item.fields.clone(),
                changed: Vec::new(),
            },
            None => {
                return Err(invalid(
                    "a User item is sealed for its hosts, delivery, header and other places; seal it anew with them",
                ));
            }
        };
        self.store_version(keys, old, new, fields, Entry::new("item.changed", origin)).await
    }

    pub async fn remove_item(&self, owner: &Principal, name: &Reference) -> Result<Item, Fault> {
        let keys = self.lock().await?;
        let item = self.find_unchecked(name).await?;
        self.delete_item(&keys, item.id, owner.origin()).await.map(|()| item)
    }

    pub async fn delete_item(&self, keys: &Keys, id: i64, origin: Origin) -> Result<(), Fault> {
        let entry = Entry::new("item.removed", origin).facts(json!({ "item": id }));
        let write = self.audit.record(entry, |batch| {
            keys.guard(batch);
            tables::items::delete(id, batch);
        });
        write.await
    }

    pub(super) async fn seal_one(
        &self,
        item: Sealing,
        secret_channel: Option<OwnedFd>,
    ) -> Result<SealedFields, Fault> {
        let damaged_row = does_not_open(item.binding.item_id);
        let mut sealed = self.keeper.seal(vec![item], secret_channel).await.map_err(|fault| {
            // Any other refusal by the vault-keeper is about the values that the caller gave.
            if fault.code == Code::Conflict && fault.message != damaged_row {
                invalid(fault.message)
            } else {
                fault
            }
        })?;
        sealed.pop().ok_or_else(wrong_answer)
    }

    /// Accepts an envelope that a client has sealed. The service cannot open it, so only sizes and names are checked.
    async fn accept(
        &self,
        ClientSealed { envelope, names, changed, salt }: ClientSealed,
        old_names: &[String],
    ) -> Result<SealedFields, Fault> {
        self.check_master(salt.as_ref()).await?;
        check_envelope(&envelope)?;
        let names = names.unwrap_or_else(|| old_names.to_vec());
        let changed = changed.filter(|names| !names.is_empty()).unwrap_or_else(|| vec!["secrets".to_owned()]);
        if names.len() > FIELDS_PER_ITEM || changed.len() > 2 * FIELDS_PER_ITEM {
            return Err(invalid(format!("an item may have {FIELDS_PER_ITEM} fields")));
        }
        names.iter().chain(&changed).try_for_each(|name| check_label("a field's name", name))?;
        Ok(SealedFields { envelope, names, changed })
    }
}

pub(super) fn check_envelope(Envelope { secrets_enc, dek_wrapped }: &Envelope) -> Result<(), Fault> {
    if !(1..=SEALED_BYTES).contains(&secrets_enc.0.len())
        || !(1..=WRAPPED_KEY_BYTES).contains(&dek_wrapped.0.len())
    {
        return Err(invalid(format!(
            "secrets_enc must have 1 to {SEALED_BYTES} bytes, and dek_wrapped 1 to {WRAPPED_KEY_BYTES}"
        )));
    }
    Ok(())
}
