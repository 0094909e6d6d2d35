//! The `vault_*` tools. They see metadata only, and change only what their own token has made.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use habitat_api::item::ItemChanges;
use habitat_api::tools::{VaultCreate, VaultDelete, VaultGetMeta, VaultList, VaultSearch, VaultUpdate};
use habitat_api::{Code, Fault, Item, Json, ListItems, Reference, ToolResult};
use habitat_policy::items::{Sealed, check_tool_may_change, only_one};
use habitat_warden::grants::Grants;
use habitat_warden::pipeline::{Call, Recorder};
use habitat_warden::vault::Vault;
use habitat_warden::warden::Warden;
use serde_json::{Value, json};

const ITEMS_PER_TOKEN: usize = 256;

/// No value is in it: those are in the secret channel.
pub enum VaultRequest {
    List(ListItems),
    Show(Reference),
    Create(ItemChanges),
    Update(Reference, ItemChanges),
    Delete(Reference),
}

impl From<VaultList> for VaultRequest {
    fn from(VaultList { tags, limit, after }: VaultList) -> Self {
        Self::List(ListItems { tags, limit, after, ..ListItems::default() })
    }
}

impl From<VaultSearch> for VaultRequest {
    fn from(VaultSearch { query, tags, limit, after }: VaultSearch) -> Self {
        Self::List(ListItems { query: Some(query), tags, limit, after, library: None })
    }
}

impl From<VaultGetMeta> for VaultRequest {
    fn from(get: VaultGetMeta) -> Self {
        Self::Show(get.id)
    }
}

impl From<VaultCreate> for VaultRequest {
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

impl From<VaultUpdate> for VaultRequest {
    fn from(VaultUpdate { id, title, item_type, url, username, tags, .. }: VaultUpdate) -> Self {
        Self::Update(id, ItemChanges { title, item_type, url, username, tags, ..ItemChanges::default() })
    }
}

impl From<VaultDelete> for VaultRequest {
    fn from(delete: VaultDelete) -> Self {
        Self::Delete(delete.id)
    }
}

pub struct VaultTools {
    vault: Rc<Vault>,
    grants: Rc<Grants>,
    recorder: Rc<Recorder>,
}

impl VaultTools {
    pub fn new(warden: &Warden) -> Rc<Self> {
        Rc::new(Self {
            vault: warden.vault.clone(),
            grants: warden.grants.clone(),
            recorder: warden.recorder.clone(),
        })
    }

    pub async fn call(
        &self,
        call: &mut Call<'_>,
        request: VaultRequest,
        secret_channel: Option<OwnedFd>,
    ) -> Result<ToolResult, Fault> {
        // First, so that nothing is changed by a call that then cannot be recorded.
        self.recorder.mask_input(call).await?;
        let result =
            self.carry_out(call, request, secret_channel).await.map_err(|fault| match fault.code {
                Code::InvalidRequest => {
                    Code::InvalidArguments.because(format!("{}: {fault}", call.info.tool))
                }
                _ => fault,
            })?;
        let call_id = self.recorder.finished(&call.info, "succeeded", result.clone()).await?;
        Ok(ToolResult { call_id, is_error: false, text: result.to_string(), result: Json(result) })
    }

    async fn carry_out(
        &self,
        call: &Call<'_>,
        request: VaultRequest,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Value, Fault> {
        let origin = call.info.origin.clone();
        let by_the_agent = |item| Item {
            made_by: Some(call.who.name.clone()),
            has_agents_title: true,
            has_agents_tags: true,
            ..item
        };
        Ok(match request {
            VaultRequest::List(list) => {
                let location = self.grants.location(&call.who.context).await?;
                let items = self.vault.items_shown(&location, call.profile, &list, |_| true).await?;
                json!({ "items": Vec::from_iter(items.iter().map(metadata)) })
            }
            VaultRequest::Show(name) => metadata(&self.known_item(call, &name).await?.item),
            VaultRequest::Create(changes) => {
                let item = changes.added_in(call.who.context.project()).applied_to(&Item::default());
                let (keys, item) = (self.vault.lock().await?, by_the_agent(item));
                self.check_new_title(&item).await?;
                if self.vault.count_items_made_by(&call.who.name).await? >= ITEMS_PER_TOKEN {
                    return Err(Code::Conflict.because(format!(
                        "blocked: a token may have made {ITEMS_PER_TOKEN} items; delete one first"
                    )));
                }
                let new = self.vault.seal_new(&keys, item, None, secret_channel).await?;
                metadata(&self.vault.store_new(&keys, new, origin, None, |_| {}).await?)
            }
            VaultRequest::Update(name, changes) => {
                let keys = self.vault.lock().await?;
                let old = self.own_item(call, &name).await?;
                let new = by_the_agent(changes.applied_to(&old.item));
                if new.title != old.item.title {
                    self.check_new_title(&new).await?;
                }
                metadata(&self.vault.change_item(&keys, old, new, None, secret_channel, origin).await?)
            }
            VaultRequest::Delete(name) => {
                let keys = self.vault.lock().await?;
                let id = self.own_item(call, &name).await?.item.id;
                self.vault.delete_item(&keys, id, origin).await?;
                json!({ "id": id, "deleted": true })
            }
        })
    }

    /// An item that the profile does not show is reported as missing, unless this caller made it.
    async fn known_item(&self, call: &Call<'_>, name: &Reference) -> Result<Sealed, Fault> {
        let (mut found, location) = (Vec::new(), self.grants.location(&call.who.context).await?);
        for sealed in self.vault.items_named_near(name, Some(&location)).await? {
            let is_own = sealed.item.made_by.as_ref() == Some(&call.who.name);
            let is_known =
                is_own || self.vault.rule_for(&location, call.profile, &sealed.item).await?.is_listed();
            found.extend(is_known.then_some(sealed));
        }
        only_one(name, found, |sealed| sealed.item.id)?.ok_or_else(|| {
            Code::NotFound.because(format!(
                "there is no vault item {:.100?} for this caller; vault_list names those there are",
                name.0
            ))
        })
    }

    async fn own_item(&self, call: &Call<'_>, name: &Reference) -> Result<Sealed, Fault> {
        let sealed = self.known_item(call, name).await?;
        check_tool_may_change(call.who, &sealed.item).map(|()| sealed)
    }

    async fn check_new_title(&self, item: &Item) -> Result<(), Fault> {
        item.check().map_err(|problem| Code::InvalidRequest.because(problem))?;
        if item.title.trim() != item.title {
            return Err(Code::InvalidRequest.because("the title must not start or end with a space"));
        }
        if !self.vault.items_named(&Reference(item.title.clone())).await?.is_empty() {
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
