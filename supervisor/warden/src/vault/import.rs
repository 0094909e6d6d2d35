//! An import arrives in parts, which are sealed and kept in memory, and is then stored in one transaction.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::os::fd::OwnedFd;

use habitat_api::{
    Bytes, Code, DONE, Done, Envelope, Fault, ImportItems, Item, Library, Reference, StageItems, Time,
};
use habitat_policy::items::Sealed;
use habitat_policy::principal::Principal;
use habitat_protocol::vault::Sealing;
use serde_json::json;

use super::writes::check_envelope;
use super::{Keys, Vault, invalid, rows};
use crate::audit::Entry;
use crate::caller::Caller;
use crate::keeper::wrong_answer;

/// By connection.
#[derive(Default)]
pub struct Imports(RefCell<HashMap<u64, Staged>>);

#[derive(Default)]
struct Staged {
    items: Vec<Sealed>,
    /// Which keys they are sealed under.
    rotations: u64,
    salt: Option<Bytes>,
}

impl Imports {
    pub fn forget(&self, connection: u64) {
        self.0.borrow_mut().remove(&connection);
    }
}

impl Vault {
    pub async fn stage_items(
        &self,
        StageItems { items, salt }: StageItems,
        secret_channel: OwnedFd,
        connection: u64,
        caller: &Caller,
    ) -> Result<Done, Fault> {
        let keys = self.lock().await?;
        let whole = self.seal_part(&keys, items, secret_channel).await?;
        if !caller.has_gone() {
            let mut imports = self.imports.0.borrow_mut();
            let staged = imports
                .entry(connection)
                .or_insert(Staged { rotations: keys.rotations, ..Staged::default() });
            staged.salt = staged.salt.take().or(salt);
            staged.items.extend(whole);
        }
        Ok(DONE)
    }

    pub async fn import_items(
        &self,
        owner: &Principal,
        ImportItems { all: StageItems { mut items, salt }, in_own_workspace }: ImportItems,
        secret_channel: OwnedFd,
    ) -> Result<Vec<i64>, Fault> {
        for index in in_own_workspace {
            items
                .get_mut(index)
                .into_iter()
                .for_each(|(item, _)| item.workspaces.extend(owner.context.project()));
        }
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let keys = self.lock().await?;
        let items = self.seal_part(&keys, items, secret_channel).await?;
        self.store_import(&keys, owner, items, salt).await
    }

    async fn seal_part(
        &self,
        _: &Keys,
        mut items: Vec<(Item, Option<Envelope>)>,
        secret_channel: OwnedFd,
    ) -> Result<Vec<Sealed>, Fault> {
        let new_ones = items.iter().filter(|(item, _)| item.id == 0).count();
        let (mut ids, now) = (self.store.next_ids("items", new_ones as i64).await?.., Time::now());
        for (item, envelope) in &mut items {
            let library = if envelope.is_some() { Library::User } else { Library::Agent };
            let [created_at, updated_at] =
                [item.created_at, item.updated_at].map(|time| if time == Time(0) { now } else { time });
            *item = match (Item { library, made_by: None, ..std::mem::take(item) }) {
                new if new.id == 0 => {
                    Item { id: ids.next().unwrap_or(0), version: 1, created_at, updated_at, ..new }
                }
                new => Item { version: new.version.max(1).saturating_add(1), updated_at: now, ..new },
            };
            item.tidy();
            item.check().map_err(invalid)?;
            envelope.as_ref().map(check_envelope).transpose()?;
        }
        let agents = items.iter().filter(|(_, envelope)| envelope.is_none());
        let sealings =
            agents.map(|(item, _)| Sealing { binding: item.into(), replaces: None, restores: None });
        let mut sealed = self.keeper.seal(sealings.collect(), Some(secret_channel)).await?.into_iter();
        let whole = items.into_iter().map(|(item, envelope)| {
            let envelope = envelope.or_else(|| Some(sealed.next()?.envelope)).ok_or_else(wrong_answer)?;
            Ok(Sealed { item, envelope })
        });
        whole.collect()
    }

    pub async fn commit_items(&self, owner: &Principal, connection: u64) -> Result<Vec<i64>, Fault> {
        let keys = self.lock().await?;
        let staged = self.imports.0.borrow_mut().remove(&connection);
        let Staged { items, rotations, salt } = staged.ok_or_else(|| invalid("nothing is staged"))?;
        if rotations != keys.rotations {
            return Err(Code::Conflict
                .because("the machine key was rotated meanwhile, so nothing was imported; try again"));
        }
        self.store_import(&keys, owner, items, salt).await
    }

    async fn store_import(
        &self,
        keys: &Keys,
        owner: &Principal,
        items: Vec<Sealed>,
        salt: Option<Bytes>,
    ) -> Result<Vec<i64>, Fault> {
        if items.iter().any(|sealed| sealed.item.library == Library::User) {
            self.check_master(salt.as_ref()).await?;
        }
        let ids = Vec::from_iter(items.iter().map(|sealed| sealed.item.id));
        let (added, updated): (Vec<_>, Vec<_>) = items.into_iter().partition(|new| new.item.version == 1);
        let mut versions = BTreeMap::new();
        for mut new in updated {
            let (id, old) = (new.item.id, self.find_item(&Reference(new.item.id.to_string())).await?);
            new.item.created_at = old.item.created_at;
            let is_next = (old.item.library, old.item.version + 1) == (new.item.library, new.item.version);
            if !is_next || versions.insert(id, (old, new)).is_some() {
                return Err(Code::Conflict.because(format!(
                    "vault item {id} has changed meanwhile, so nothing was imported; try again"
                )));
            }
        }
        let [first, last] = [added.first(), added.last()].map(|new| Some(new?.item.id));
        let facts = json!({ "count": added.len(), "first": first, "last": last, "items": Vec::from_iter(versions.keys()) });
        let write = self.audit.record(Entry::new("items.imported", owner.origin()).facts(facts), |batch| {
            keys.guard(batch);
            added.into_iter().for_each(|sealed| rows::insert(sealed, &self.audit.key, batch));
            for (old, new) in versions.into_values() {
                let changed = changed_members(&old.item, &new.item);
                self.write_version(old, new, &changed, batch);
            }
        });
        write.await.map(|()| ids)
    }
}

/// The values are not compared here, so of several fields the history can only say `secrets`.
fn changed_members(old: &Item, new: &Item) -> Vec<String> {
    let field = if old.fields == new.fields && new.fields.len() == 1 { new.usual_field() } else { "secrets" };
    old.differences(new).into_iter().chain([field.to_owned()]).collect()
}
