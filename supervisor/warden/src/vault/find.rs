//! Lists and searches items, and finds them by name.

use std::collections::BTreeMap;
use std::path::Path;

use habitat_api::item::{MOST_TAGS, does_not_open};
use habitat_api::limits::SECRETS_PER_CALL;
use habitat_api::{Code, Fault, Item, Library, ListItems, Reference};
use habitat_policy::faults::failed;
use habitat_policy::items::{Location, Sealed, only_one};
use habitat_policy::profiles::{Profile, SecretRule};
use habitat_store::tables::items::{ItemFilter, Table};
use habitat_store::{page_size, tables};

use super::rows::{read_checked, read_unchecked};
use super::{Vault, invalid};

const MOST_WORDS: usize = 16;
const QUERY_BYTES: usize = 4096;

fn filter_of(list: &ListItems) -> Result<ItemFilter, Fault> {
    let query = list.query.as_deref().unwrap_or_default();
    if query.len() > QUERY_BYTES
        || query.split_whitespace().count() > MOST_WORDS
        || list.tags.len() > MOST_TAGS
    {
        return Err(invalid(format!(
            "a search may have {MOST_WORDS} words in {QUERY_BYTES} bytes, and {MOST_TAGS} tags"
        )));
    }
    if query.contains('\0') || list.tags.iter().any(|tag| tag.contains('\0')) {
        return Err(invalid("a search cannot hold a NUL character"));
    }

    let mut filter = list.library.into_iter().fold(ItemFilter::default(), ItemFilter::in_library);
    filter = list.tags.iter().fold(filter, |filter, tag| filter.tagged(tag));
    Ok(query.to_lowercase().split_whitespace().fold(filter, ItemFilter::containing))
}

/// Together these find the Agent items that do not belong to another workspace, and perhaps a few more.
fn filters_near(filter: ItemFilter, location: &Location) -> Vec<ItemFilter> {
    let agents = filter.in_library(Library::Agent);
    let own = location.folders.iter().map(|folder| agents.clone().in_workspace(folder));
    let granted = location.granted.iter().map(|id| agents.clone().with_id(*id));
    // An item that may be used everywhere has no workspaces either.
    own.chain([agents.clone().without_workspaces()]).chain(granted).collect()
}

impl Vault {
    pub async fn list_items(&self, list: &ListItems) -> Result<Vec<Item>, Fault> {
        self.page(filter_of(list)?, list.after.unwrap_or(0), page_size(list.limit)?).await
    }

    /// Like [`Self::list_items`], of those that an agent with this profile may know of and that are `wanted`.
    pub async fn items_shown(
        &self,
        location: &Location,
        profile: &Profile,
        list: &ListItems,
        wanted: fn(&Item) -> bool,
    ) -> Result<Vec<Item>, Fault> {
        let (all, limit) = (filter_of(list)?, page_size(list.limit)?);
        let named = profile.secrets_named().map(|name| all.clone().named(&Reference(name.clone())));
        let agents =
            if profile.has_agent_library() { filters_near(all.clone(), location) } else { Vec::new() };
        let mut shown = BTreeMap::new();
        for source in named.chain(agents) {
            let (mut after, mut found) = (list.after.unwrap_or(0), 0);
            while found < limit {
                let page = self.page(source.clone(), after, limit).await?;
                let is_last = (page.len() as i64) < limit;
                after = page.last().map_or(after, |item| item.id);
                for item in page.into_iter().filter(wanted) {
                    if self.rule_for(location, profile, &item).await?.is_listed() {
                        shown.insert(item.id, item);
                        found += 1;
                    }
                }
                if is_last {
                    break;
                }
            }
        }
        Ok(shown.into_values().take(limit as usize).collect())
    }

    /// Whether an agent that works there with this profile may use it.
    pub async fn rule_for(
        &self,
        location: &Location,
        profile: &Profile,
        item: &Item,
    ) -> Result<SecretRule, Fault> {
        match item.library {
            Library::Agent => Ok(location.rule(profile, item)),
            Library::User => self.profiles_rule(profile, item).await,
        }
    }

    /// A title in a rule means the Agent item if there is one, so an imported password is not allowed by sharing a title.
    pub async fn profiles_rule(&self, profile: &Profile, item: &Item) -> Result<SecretRule, Fault> {
        let rule = profile.secret_rule(item);
        if item.library == Library::User && rule == SecretRule::Allow {
            let same_title = ItemFilter::default().titled(&item.title).in_library(Library::Agent);
            if self
                .page(same_title, 0, SECRETS_PER_CALL as i64)
                .await?
                .iter()
                .any(|other| !other.has_agents_title)
            {
                return Ok(profile.secret_rule(&Item { title: String::new(), ..item.clone() }));
            }
        }
        Ok(rule)
    }

    pub async fn count_items_made_by(&self, maker: &str) -> Result<usize, Fault> {
        tables::items::count(&self.store, ItemFilter::default().in_library(Library::Agent).made_by(maker))
            .await
    }

    pub async fn items_with_hosts(&self) -> Result<Vec<Item>, Fault> {
        self.page(ItemFilter::default().with_hosts(), 0, i64::MAX).await
    }

    async fn page(&self, filter: ItemFilter, after: i64, limit: i64) -> Result<Vec<Item>, Fault> {
        let rows = tables::items::list(&self.store, filter.after(after), limit).await?;
        Ok(rows.iter().map(|(id, details)| read_unchecked(*id, details)).collect())
    }

    /// The items that an id, a title or `tag:T` names, up to one past the most that a call may have of each library.
    pub async fn items_named(&self, name: &Reference) -> Result<Vec<Sealed>, Fault> {
        self.items_named_near(name, None).await
    }

    /// As [`Self::items_named`], but always includes the items of `location`, however many others have that name.
    pub async fn items_named_near(
        &self,
        name: &Reference,
        location: Option<&Location>,
    ) -> Result<Vec<Sealed>, Fault> {
        let (named, most) = (ItemFilter::default().named(name), SECRETS_PER_CALL as i64 + 1);
        let mut found = self.checked(named.clone(), most).await?;
        if found.len() as i64 == most {
            found.clear();
            let near = location.into_iter().flat_map(|location| filters_near(named.clone(), location));
            for source in
                [Library::Agent, Library::User].map(|it| named.clone().in_library(it)).into_iter().chain(near)
            {
                found.extend(self.checked(source, most).await?);
            }
            found.sort_by_key(|sealed| sealed.item.id);
            found.dedup_by_key(|sealed| sealed.item.id);
        }
        // The columns that found them are not signed.
        let is_named = |item: &Item| match name.0.strip_prefix("tag:") {
            Some(tag) => item.tags.iter().any(|own| own == tag),
            None => name.as_id().is_some() || item.title == name.0,
        };
        match found.iter().find(|sealed| !is_named(&sealed.item)) {
            Some(edited) => Err(failed(does_not_open(edited.item.id))),
            None => Ok(found),
        }
    }

    /// By their ids.
    pub(crate) async fn items_injected_near(&self, workspace: &Path) -> Result<BTreeMap<i64, Sealed>, Fault> {
        let found = self.checked(ItemFilter::default().injected_near(workspace), i64::MAX).await?;
        Ok(found.into_iter().map(|sealed| (sealed.item.id, sealed)).collect())
    }

    async fn checked(&self, filter: ItemFilter, limit: i64) -> Result<Vec<Sealed>, Fault> {
        let rows = tables::items::find(&self.store, filter, limit).await?;
        rows.into_iter().map(|row| read_checked(row, Table::Items, &self.audit.key)).collect()
    }

    /// The item that a `vault()` in a setting names.
    pub async fn item_of_setting(&self, name: &str) -> Result<Sealed, Fault> {
        let sealed = self.find_item(&Reference(name.to_owned())).await?;
        let Item { id, title, has_agents_title, .. } = &sealed.item;
        if *has_agents_title && title == name {
            return Err(
                Code::Conflict.because(format!("an agent chose that title; name the item by its id, {id}"))
            );
        }
        Ok(sealed)
    }

    pub async fn find_item(&self, name: &Reference) -> Result<Sealed, Fault> {
        only_one(name, self.items_named(name).await?, |sealed| sealed.item.id)?.ok_or_else(|| missing(name))
    }

    /// Also finds an item whose row was changed, so that it can be removed.
    pub(super) async fn find_unchecked(&self, name: &Reference) -> Result<Item, Fault> {
        if name.0.starts_with("tag:") {
            return Err(invalid("name the item by its id or its title"));
        }
        let found = self.page(ItemFilter::default().named(name), 0, SECRETS_PER_CALL as i64).await?;
        only_one(name, found, |item| item.id)?.ok_or_else(|| missing(name))
    }
}

fn missing(name: &Reference) -> Fault {
    Code::NotFound.because(format!("there is no vault item {:.100?}; `anima vault list` shows them", name.0))
}
