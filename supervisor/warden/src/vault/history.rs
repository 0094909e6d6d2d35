//! An item's last ten revisions. No tool reaches them.

use habitat_api::limits::REVISIONS_PER_ITEM;
use habitat_api::{Code, Fault, Item, Library, Reference, RestoreRevision, Revision, Time};
use habitat_policy::items::Sealed;
use habitat_policy::principal::Principal;
use habitat_protocol::vault::{SealedFields, Sealing};
use habitat_store::tables::items::{RevisionRow, Table};
use habitat_store::{Batch, from_json, tables};
use serde_json::json;

use super::rows::{read_checked, read_unchecked};
use super::{Keys, Vault, rows};
use crate::audit::Entry;

impl Vault {
    /// Puts `new` in the place of `old`, which becomes a revision. Nothing is written unless something differs.
    pub(super) async fn store_version(
        &self,
        keys: &Keys,
        old: Sealed,
        new: Item,
        fields: SealedFields,
        mut entry: Entry,
    ) -> Result<Item, Fault> {
        let (id, version) = (old.item.id, old.item.version + 1);
        let mut new = Item { version, updated_at: Time::now(), fields: fields.names, ..new };
        new.tidy();
        let mut changed = old.item.differences(&new);
        // The owner can make an agent's title or tags their own by giving them again.
        changed.extend((old.item.has_agents_title != new.has_agents_title).then(|| "title".to_owned()));
        changed.extend((old.item.has_agents_tags != new.has_agents_tags).then(|| "tags".to_owned()));
        changed.extend((old.item.made_by != new.made_by).then(|| "made_by".to_owned()));
        changed.extend(fields.changed);
        changed.sort();
        changed.dedup();
        if changed.is_empty() {
            return Ok(old.item);
        }
        let sealed = Sealed { item: new.clone(), envelope: fields.envelope };
        sealed.check_size()?;
        entry.facts["item"] = json!(id);
        let write =
            self.audit.record(entry.payload(json!({ "changed_fields": changed }).to_string()), |batch| {
                keys.guard(batch);
                self.write_version(old, sealed, &changed, batch);
            });
        write.await.map(|()| new)
    }

    pub(super) fn write_version(&self, old: Sealed, new: Sealed, changed: &[String], batch: &mut Batch) {
        let (id, key, last_dropped) = (old.item.id, &self.audit.key, old.item.version - REVISIONS_PER_ITEM);
        let next = new.item.clone();
        tables::items::delete_current(id, batch);
        rows::insert(new, key, batch);
        rows::insert_revision(old, &next, changed, key, batch);
        tables::items::delete_revisions(id, last_dropped, batch);
        tables::injections::delete_versions(id, last_dropped, batch);
    }

    pub async fn list_revisions(&self, name: &Reference) -> Result<Vec<Revision>, Fault> {
        let id = self.find_unchecked(name).await?.id;
        let read = |(revision_index, RevisionRow { details, captured_at, changed })| {
            let item = read_unchecked(id, &details);
            Ok(Revision { revision_index, item, captured_at, changed_fields: from_json(&changed)? })
        };
        (0..).zip(tables::items::revisions(&self.store, id).await?).map(read).collect()
    }

    pub async fn revision(&self, id: i64, version: i64) -> Result<Option<Sealed>, Fault> {
        let row = tables::items::revision(&self.store, id, version).await?;
        row.map(|row| read_checked(row, Table::Revisions, &self.audit.key)).transpose()
    }

    /// It needs no master key: a User item's envelope is put back as it was.
    pub async fn restore_revision(&self, owner: &Principal, restore: RestoreRevision) -> Result<Item, Fault> {
        let keys = self.lock().await?;
        let (old, index) = (self.find_item(&restore.id).await?, restore.revision_index);
        let id = old.item.id;
        let earlier = self.revision(id, old.item.version - 1 - i64::from(index)).await?.ok_or_else(|| {
            Code::NotFound.because(format!(
                "vault item {id} has no revision {index}; `anima vault history {id}` lists them"
            ))
        })?;
        let fields = match old.item.library {
            Library::Agent => {
                let sealing = Sealing {
                    binding: (&earlier.item).into(),
                    replaces: Some(old.bound()),
                    restores: Some(earlier.bound()),
                };
                self.seal_one(sealing, None).await?
            }
            Library::User => {
                let is_same = earlier.envelope.secrets_enc == old.envelope.secrets_enc;
                let since = self.list_revisions(&restore.id).await?.into_iter().take(index as usize + 1);
                // The service cannot compare the values, so any that has changed since may differ.
                let changed = since.flat_map(|revision| revision.changed_fields).filter(|name| {
                    !is_same && (name == "secrets" || old.has_field(name) || earlier.has_field(name))
                });
                let mut changed = Vec::from_iter(changed);
                changed.extend((!is_same && changed.is_empty()).then(|| "secrets".to_owned()));
                SealedFields { changed, names: earlier.item.fields.clone(), envelope: earlier.envelope }
            }
        };
        let entry = Entry::new("item.restored", owner.origin()).facts(json!({ "revision_index": index }));
        // Getting a value back must not give it to a workspace that has lost it since.
        let (workspaces, everywhere) = (old.item.workspaces.clone(), old.item.everywhere);
        let new = Item { made_by: None, workspaces, everywhere, ..earlier.item };
        self.store_version(&keys, old, new, fields, entry).await
    }
}
