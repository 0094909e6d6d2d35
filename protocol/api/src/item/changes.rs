//! What the owner sets on a new item, or changes on an old one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Delivery, Item, ItemType};
use crate::network::Endpoint;

/// Changes to an item. An absent member is left unchanged, and empty text removes a value.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ItemChanges {
    pub item_type: Option<ItemType>,
    pub title: Option<String>,
    pub url: Option<String>,
    pub uris: Option<Vec<String>>,
    pub username: Option<String>,
    pub tags: Option<Vec<String>>,
    pub env_name: Option<String>,
    pub plain: Option<bool>,
    pub hosts: Option<Vec<Endpoint>>,
    /// If absent, an item is brokered when it gets its first host, and injected when it loses its last.
    pub delivery: Option<Delivery>,
    pub header: Option<String>,
    pub query: Option<String>,
    pub in_path: Option<bool>,
    pub body_field: Option<String>,
    /// Giving these ends `everywhere`, unless that is given too.
    pub workspaces: Option<Vec<PathBuf>>,
    pub everywhere: Option<bool>,
}

impl ItemChanges {
    pub fn says_where(&self) -> bool {
        self.workspaces.is_some() || self.everywhere == Some(true)
    }

    /// Ties a new item to `project`, unless the changes already say where it may be used.
    pub fn added_in(self, project: Option<PathBuf>) -> Self {
        if self.says_where() { self } else { Self { workspaces: Some(Vec::from_iter(project)), ..self } }
    }

    pub fn applied_to(self, old: &Item) -> Item {
        let Self {
            item_type,
            title,
            url,
            uris,
            username,
            tags,
            env_name,
            plain,
            hosts,
            delivery,
            header,
            query,
            in_path,
            body_field,
            workspaces,
            everywhere,
        } = self;
        let old = old.clone();
        let text = |new: Option<String>, old| new.or(old).filter(|text| !text.is_empty());
        let had_hosts = !old.hosts.is_empty();
        let hosts = hosts.unwrap_or(old.hosts);
        let delivery = delivery.unwrap_or(match old.delivery {
            Delivery::Injected if !had_hosts && !hosts.is_empty() => Delivery::Brokered,
            Delivery::Brokered | Delivery::Postgres | Delivery::Aws if hosts.is_empty() => Delivery::Injected,
            same => same,
        });
        let is_swapped = delivery == Delivery::Brokered;
        let place = |new, old: Option<String>| text(new, old.filter(|_| is_swapped));
        let everywhere = everywhere.unwrap_or(old.everywhere && workspaces.is_none());
        let workspaces = workspaces.unwrap_or(old.workspaces).into_iter().filter(|_| !everywhere);
        let mut new = Item {
            // Remove trailing slashes, to match the form of a caller's workspace.
            workspaces: workspaces.map(|folder| folder.components().collect()).collect(),
            everywhere,
            has_agents_title: old.has_agents_title && title.is_none(),
            has_agents_tags: old.has_agents_tags && tags.is_none(),
            item_type: item_type.unwrap_or(old.item_type),
            title: title.unwrap_or(old.title),
            url: text(url, old.url),
            uris: uris.unwrap_or(old.uris),
            username: text(username, old.username),
            tags: tags.unwrap_or(old.tags),
            env_name: text(env_name, old.env_name),
            plain: plain.unwrap_or(old.plain),
            header: place(header, old.header).map(|name| name.to_ascii_lowercase()),
            query: place(query, old.query),
            in_path: in_path.unwrap_or(old.in_path && is_swapped),
            body_field: place(body_field, old.body_field),
            hosts,
            delivery,
            ..old
        };
        new.tidy();
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(names: &[&str]) -> ItemChanges {
        let hosts = names.iter().map(|name| name.to_string().try_into().unwrap());
        ItemChanges { hosts: Some(hosts.collect()), ..ItemChanges::default() }
    }

    #[test]
    fn delivery_follows_the_first_and_the_last_host_unless_it_is_given() {
        let brokered = hosts(&["a.test"]).applied_to(&Item::default());
        assert_eq!(brokered.delivery, Delivery::Brokered);
        assert_eq!(hosts(&[]).applied_to(&brokered).delivery, Delivery::Injected);
        let inject = ItemChanges { delivery: Some(Delivery::Injected), ..ItemChanges::default() };
        let injected = inject.applied_to(&brokered);
        assert_eq!(hosts(&["b.test"]).applied_to(&injected).delivery, Delivery::Injected);
        let key = Item { delivery: Delivery::SshAgent, ..brokered };
        assert_eq!(hosts(&[]).applied_to(&key).delivery, Delivery::SshAgent);
    }

    #[test]
    fn what_is_absent_stays_and_empty_text_removes() {
        let old = Item { url: Some("a".into()), username: Some("b".into()), ..Item::default() };
        let new = ItemChanges { url: Some(String::new()), ..ItemChanges::default() }.applied_to(&old);
        assert_eq!(old.differences(&new), ["url"]);
        assert_eq!(new.url, None);
    }
}
