//! The `vault_*` tools. They see metadata only, and change only what their own token has made.

use std::os::fd::OwnedFd;

use habitat_api::item::ItemChanges;
use habitat_api::tools::{VaultCreate, VaultDelete, VaultGetMeta, VaultList, VaultSearch, VaultUpdate};
use habitat_api::{Code, Fault, Item, Json, ListItems, Reference, ToolResult};
use serde_json::{Value, json};

use super::Asked;
use super::consent::Calling;
use crate::vault::{Sealed, only_one};
use crate::warden::Warden;

const ITEMS_PER_TOKEN: usize = 256;

/// No value is in it: those are in the secret channel.
pub enum VaultWish {
    List(ListItems),
    Show(Reference),
    Create(ItemChanges),
    Update(Reference, ItemChanges),
    Delete(Reference),
}

impl From<VaultList> for VaultWish {
    fn from(VaultList { tags, limit, after }: VaultList) -> Self {
        Self::List(ListItems { tags, limit, after, ..ListItems::default() })
    }
}

impl From<VaultSearch> for VaultWish {
    fn from(VaultSearch { query, tags, limit, after }: VaultSearch) -> Self {
        Self::List(ListItems { query: Some(query), tags, limit, after, library: None })
    }
}

impl From<VaultGetMeta> for VaultWish {
    fn from(get: VaultGetMeta) -> Self {
        Self::Show(get.id)
    }
}

impl From<VaultCreate> for VaultWish {
    fn from(VaultCreate { title, item_type, url, username, tags, .. }: VaultCreate) -> Self {
        Self::Create(ItemChanges {
            title: Some(title),
            item_type,
            url,
            username,
            tags,
            ..ItemChanges::default()
        })
    }
}

impl From<VaultUpdate> for VaultWish {
    fn from(VaultUpdate { id, title, item_type, url, username, tags, .. }: VaultUpdate) -> Self {
        Self::Update(id, ItemChanges { title, item_type, url, username, tags, ..ItemChanges::default() })
    }
}

impl From<VaultDelete> for VaultWish {
    fn from(delete: VaultDelete) -> Self {
        Self::Delete(delete.id)
    }
}

impl Warden {
    pub(super) async fn use_vault(
        &self,
        calling: &Calling<'_>,
        asked: &mut Asked,
        wish: VaultWish,
        secret_channel: Option<OwnedFd>,
    ) -> Result<ToolResult, Fault> {
        // First, so that nothing is changed by a call that then cannot be recorded.
        asked.input = self.mask(calling.who, calling.profile, asked, asked.input.clone()).await?;
        let result =
            self.grant_wish(calling, asked, wish, secret_channel).await.map_err(|fault| {
                match fault.code {
                    Code::InvalidRequest => {
                        Code::InvalidArguments.because(format!("{}: {fault}", asked.tool))
                    }
                    _ => fault,
                }
            })?;
        let call_id = self.record_whole(asked, "succeeded", result.clone()).await?;
        Ok(ToolResult { call_id, is_error: false, text: result.to_string(), result: Json(result) })
    }

    async fn grant_wish(
        &self,
        calling: &Calling<'_>,
        asked: &Asked,
        wish: VaultWish,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Value, Fault> {
        let origin = asked.origin.clone();
        let by_the_agent = |item| Item {
            made_by: Some(calling.who.name.clone()),
            has_agents_title: true,
            has_agents_tags: true,
            ..item
        };
        Ok(match wish {
            VaultWish::List(list) => {
                let location = self.location(&calling.who.context).await?;
                let items = self.items_shown(&location, calling.profile, &list, |_| true).await?;
                json!({ "items": Vec::from_iter(items.iter().map(metadata)) })
            }
            VaultWish::Show(name) => metadata(&self.known_item(calling, &name).await?.item),
            VaultWish::Create(changes) => {
                let item = changes.added_in(calling.who.context.project()).applied_to(&Item::default());
                let (keys, item) = (self.lock_vault().await?, by_the_agent(item));
                self.refuse_a_namesake(&item).await?;
                if self.count_items_made_by(&calling.who.name).await? >= ITEMS_PER_TOKEN {
                    return Err(Code::Conflict.because(format!(
                        "blocked: a token may have made {ITEMS_PER_TOKEN} items; delete one first"
                    )));
                }
                let new = self.seal_new(&keys, item, None, secret_channel).await?;
                metadata(&self.store_new(&keys, new, origin, None, |_| {}).await?)
            }
            VaultWish::Update(name, changes) => {
                let keys = self.lock_vault().await?;
                let old = self.own_item(calling, &name).await?;
                let new = by_the_agent(changes.applied_to(&old.item));
                if new.title != old.item.title {
                    self.refuse_a_namesake(&new).await?;
                }
                metadata(&self.change_item(&keys, old, new, None, secret_channel, origin).await?)
            }
            VaultWish::Delete(name) => {
                let keys = self.lock_vault().await?;
                let id = self.own_item(calling, &name).await?.item.id;
                self.delete_item(&keys, id, origin).await?;
                json!({ "id": id, "deleted": true })
            }
        })
    }

    /// An item that the profile does not show is as absent as one that is not there, unless this caller made it.
    async fn known_item(&self, calling: &Calling<'_>, name: &Reference) -> Result<Sealed, Fault> {
        let (mut found, location) = (Vec::new(), self.location(&calling.who.context).await?);
        for sealed in self.items_named_near(name, Some(&location)).await? {
            let is_own = sealed.item.made_by.as_ref() == Some(&calling.who.name);
            let is_known =
                is_own || self.rule_for(&location, calling.profile, &sealed.item).await?.is_listed();
            found.extend(is_known.then_some(sealed));
        }
        only_one(name, found, |sealed| sealed.item.id)?.ok_or_else(|| {
            Code::NotFound.because(format!(
                "there is no vault item {:.100?} for this caller; vault_list names those there are",
                name.0
            ))
        })
    }

    async fn own_item(&self, calling: &Calling<'_>, name: &Reference) -> Result<Sealed, Fault> {
        let sealed = self.known_item(calling, name).await?;
        if sealed.item.made_by.as_ref() != Some(&calling.who.name) || !sealed.item.hosts.is_empty() {
            return Err(Code::Conflict.because(format!(
                "blocked: only the owner can change vault item {}; a tool changes only what its own token made and \
                 the owner has not changed since",
                sealed.item.id
            )));
        }
        Ok(sealed)
    }

    async fn refuse_a_namesake(&self, item: &Item) -> Result<(), Fault> {
        item.check().map_err(|problem| Code::InvalidRequest.because(problem))?;
        if item.title.trim() != item.title {
            return Err(Code::InvalidRequest.because("the title must not start or end with a space"));
        }
        if !self.items_named(&Reference(item.title.clone())).await?.is_empty() {
            return Err(Code::Conflict
                .because(format!("blocked: the title {:?} is taken; choose another", item.title)));
        }
        Ok(())
    }
}

/// Without the version, which would tell of history, and without the token that made it.
fn metadata(item: &Item) -> Value {
    let Item {
        id,
        library,
        item_type,
        title,
        url,
        uris,
        username,
        tags,
        env_name,
        fields,
        hosts,
        delivery,
        created_at,
        updated_at,
        ..
    } = item;
    json!({
        "id": id, "library": library, "item_type": item_type, "title": title, "url": url, "uris": uris,
        "username": username, "tags": tags, "env_name": env_name, "fields": fields, "hosts": hosts,
        "delivery": delivery, "created_at": created_at, "updated_at": updated_at,
    })
}
