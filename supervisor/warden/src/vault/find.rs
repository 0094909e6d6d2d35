//! Lists, searches and names.

use std::collections::BTreeMap;

use habitat_api::item::{MOST_TAGS, does_not_open};
use habitat_api::limits::SECRETS_PER_CALL;
use habitat_api::{Code, Fault, Item, Library, ListItems, Reference};

use super::rows::{COLUMNS, Sealed, Table, read_unchecked};
use super::{Location, invalid};
use crate::faults::failed;
use crate::profiles::{Profile, SecretRule};
use crate::store::{Value, json, page_size};
use crate::warden::Warden;

const MOST_WORDS: usize = 16;
const QUERY_BYTES: usize = 4096;
const HAS_TAG: &str = "id IN (SELECT item_id FROM item_tags WHERE tag = ?)";
/// An agent's tags are indexed after a tab, which no tag has, so that they crowd no item out of `tag:T`.
const HAS_ANYONES_TAG: &str = "id IN (SELECT item_id FROM item_tags WHERE tag = ? OR tag = '\t' || ?)";

/// All must hold. Each has a `?` if it has a value.
#[derive(Clone, Default)]
struct Conditions(Vec<(&'static str, Option<Value>)>);

impl Conditions {
    fn of(list: &ListItems) -> Result<Self, Fault> {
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
        let mut all = list.library.into_iter().fold(Self::default(), Self::in_library);
        all = list.tags.iter().fold(all, |all, tag| all.and(HAS_ANYONES_TAG, tag.as_str()));
        Ok(query
            .to_lowercase()
            .split_whitespace()
            .fold(all, |all, word| all.and("words LIKE ? ESCAPE '!'", holding(word))))
    }

    /// Together these find the Agent items that do not belong elsewhere, and perhaps a few more.
    fn each_near(self, location: &Location) -> Vec<Self> {
        let agents = self.in_library(Library::Agent);
        // An item that may be used everywhere has no workspaces either.
        let parts = location.folders.iter().map(json).chain([r#""workspaces":[]"#.to_owned()]);
        let by_details = parts.map(|part| agents.clone().and("details LIKE ? ESCAPE '!'", holding(&part)));
        by_details.chain(location.granted.iter().map(|id| agents.clone().and("id = ?", *id))).collect()
    }

    fn and(mut self, condition: &'static str, value: impl Into<Value>) -> Self {
        self.0.push((condition, Some(value.into())));
        self
    }

    /// Spelled out, so that the store sees that the Agent library's index applies.
    fn in_library(mut self, library: Library) -> Self {
        self.0.push((if library == Library::Agent { "library = 'agent'" } else { "library = 'user'" }, None));
        self
    }

    /// `name` is an id, a title or `tag:T`.
    fn and_named(self, name: &Reference) -> Self {
        // No title or tag has a control character, and PostgreSQL takes no NUL.
        let text = name.0.replace(char::is_control, "\n");
        match (name.as_id(), text.strip_prefix("tag:")) {
            (Some(id), _) => self.and("id = ?", id),
            (_, Some(tag)) => self.and(HAS_TAG, tag),
            _ => self.and("title = ?", text),
        }
    }

    fn select(self, columns: &str, limit: i64) -> (String, Vec<Value>) {
        let mut values = Vec::new();
        let numbered = self.0.into_iter().map(|(text, value)| {
            values.extend(value);
            text.replace('?', &format!("${}", values.len()))
        });
        let conditions = Vec::from_iter(numbered).join(" AND ");
        values.push(limit.into());
        (
            format!("SELECT {columns} FROM items WHERE {conditions} ORDER BY id LIMIT ${}", values.len()),
            values,
        )
    }
}

/// The pattern of any text with `part` in it.
fn holding(part: &str) -> String {
    format!("%{}%", part.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

impl Warden {
    pub async fn list_items(&self, list: &ListItems) -> Result<Vec<Item>, Fault> {
        self.page(Conditions::of(list)?, list.after.unwrap_or(0), page_size(list.limit)?).await
    }

    /// Like [`Self::list_items`], of those that an agent with this profile may know of and that are `wanted`.
    pub async fn items_shown(
        &self,
        location: &Location,
        profile: &Profile,
        list: &ListItems,
        wanted: fn(&Item) -> bool,
    ) -> Result<Vec<Item>, Fault> {
        let (all, limit) = (Conditions::of(list)?, page_size(list.limit)?);
        let named = profile.secrets_named().map(|name| all.clone().and_named(&Reference(name.clone())));
        let agents = if profile.has_agent_library() { all.clone().each_near(location) } else { Vec::new() };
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

    /// A rule's title means the Agent item if there is one, so that an import gives away no password by its title.
    pub async fn profiles_rule(&self, profile: &Profile, item: &Item) -> Result<SecretRule, Fault> {
        let rule = profile.secret_rule(item);
        if item.library == Library::User && rule == SecretRule::Allow {
            let namesakes =
                Conditions::default().and("title = ?", item.title.as_str()).in_library(Library::Agent);
            if self
                .page(namesakes, 0, SECRETS_PER_CALL as i64)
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
        let made = Conditions::default()
            .in_library(Library::Agent)
            .and("details LIKE ?", format!(r#"%"made_by":"{maker}"%"#));
        let (statement, values) = made.select("id", i64::MAX);
        Ok(self.store.query(&statement, values).await?.len())
    }

    pub async fn items_with_hosts(&self) -> Result<Vec<Item>, Fault> {
        self.page(Conditions::default().and("details NOT LIKE ?", r#"%"hosts":[]%"#), 0, i64::MAX).await
    }

    async fn page(&self, conditions: Conditions, after: i64, limit: i64) -> Result<Vec<Item>, Fault> {
        let (statement, values) = conditions.and("id > ?", after).select("id, details", limit);
        self.store.query(&statement, values).await?.iter_mut().map(read_unchecked).collect()
    }

    /// The items that an id, a title or `tag:T` names, up to one past the most that a call may have of each library.
    pub async fn items_named(&self, name: &Reference) -> Result<Vec<Sealed>, Fault> {
        self.items_named_near(name, None).await
    }

    /// The same, and however many other workspaces have such items, those of `location` are among them.
    pub async fn items_named_near(
        &self,
        name: &Reference,
        location: Option<&Location>,
    ) -> Result<Vec<Sealed>, Fault> {
        let (named, most) = (Conditions::default().and_named(name), SECRETS_PER_CALL as i64 + 1);
        let mut found = self.checked(named.clone(), most).await?;
        if found.len() as i64 == most {
            found.clear();
            let near = location.into_iter().flat_map(|location| named.clone().each_near(location));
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

    async fn checked(&self, conditions: Conditions, limit: i64) -> Result<Vec<Sealed>, Fault> {
        let (statement, values) = conditions.select(COLUMNS, limit);
        let mut rows = self.store.query(&statement, values).await?;
        rows.iter_mut().map(|row| Sealed::read(row, Table::Items, &self.audit.key)).collect()
    }

    pub async fn find_item(&self, name: &Reference) -> Result<Sealed, Fault> {
        only_one(name, self.items_named(name).await?, |sealed| sealed.item.id)?.ok_or_else(|| missing(name))
    }

    /// Also finds an item whose row was changed, so that it can be removed.
    pub(super) async fn find_unchecked(&self, name: &Reference) -> Result<Item, Fault> {
        if name.0.starts_with("tag:") {
            return Err(invalid("name the item by its id or its title"));
        }
        let found = self.page(Conditions::default().and_named(name), 0, SECRETS_PER_CALL as i64).await?;
        only_one(name, found, |item| item.id)?.ok_or_else(|| missing(name))
    }
}

/// A title that several items share is an error that lists them.
pub fn only_one<T>(name: &Reference, mut found: Vec<T>, id: fn(&T) -> i64) -> Result<Option<T>, Fault> {
    if found.len() > 1 {
        let ids = Vec::from_iter(found.iter().map(|one| id(one).to_string())).join(", ");
        return Err(Code::Conflict.because(format!("{:?} names the vault items {ids}; use an id", name.0)));
    }
    Ok(found.pop())
}

fn missing(name: &Reference) -> Fault {
    Code::NotFound.because(format!("there is no vault item {:.100?}; `anima vault list` shows them", name.0))
}
