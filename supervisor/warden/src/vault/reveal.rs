//! Whole items for the owner. Each reading is in the audit before any value leaves.

use std::os::fd::OwnedFd;

use habitat_api::{Fault, Library, RevealItem, RevealItems, Revealed};
use habitat_policy::items::Sealed;
use habitat_policy::principal::Principal;
use habitat_store::tables;
use habitat_store::tables::items::Table;
use serde_json::json;

use super::rows::read_checked;
use super::{Vault, invalid};
use crate::audit::Entry;
use crate::keeper::wrong_answer;

/// A page ends with the item that brings it past this.
const PAGE_BYTES: i64 = 16 << 20;

impl Vault {
    pub async fn reveal_item(
        &self,
        owner: &Principal,
        reveal: RevealItem,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Revealed, Fault> {
        let sealed = self.find_item(&reveal.item).await?;
        reveal.field.as_deref().map(|field| sealed.want(field)).transpose()?;
        let entry = Entry::new("item.revealed", owner.origin())
            .facts(json!({ "item": sealed.item.id, "field": reveal.field }));
        self.audit.record(entry, |_| {}).await?;
        self.hand_over(vec![sealed], secret_channel).await?.pop().ok_or_else(wrong_answer)
    }

    pub async fn reveal_items(
        &self,
        owner: &Principal,
        page: RevealItems,
        secret_channel: OwnedFd,
    ) -> Result<Vec<Revealed>, Fault> {
        if page.titles.len() > RevealItems::MOST_TITLES {
            return Err(invalid("too many titles for one page"));
        }
        let table = if page.revisions { Table::Revisions } else { Table::Items };
        let found = tables::items::page_to_reveal(&self.store, table, page, PAGE_BYTES).await?.into_iter();
        let found: Vec<_> =
            found.map(|row| read_checked(row, table, &self.audit.key)).collect::<Result<_, _>>()?;
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let ids = Vec::from_iter(found.iter().map(|sealed| sealed.item.id));
        let entry = Entry::new("items.revealed", owner.origin()).facts(json!({ "count": ids.len() }));
        self.audit.append(vec![entry.payload(json!({ "items": ids }).to_string())], |_, _| {}).await?;
        self.hand_over(found, Some(secret_channel)).await
    }

    async fn hand_over(
        &self,
        items: Vec<Sealed>,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Vec<Revealed>, Fault> {
        let is_agents = |sealed: &Sealed| sealed.item.library == Library::Agent;
        let agents = Vec::from_iter(items.iter().filter(|sealed| is_agents(sealed)).map(Sealed::bound));
        if !agents.is_empty() {
            self.keeper.reveal(agents, secret_channel).await?;
        }
        let revealed = |sealed: Sealed| Revealed {
            envelope: (!is_agents(&sealed)).then_some(sealed.envelope),
            item: sealed.item,
        };
        Ok(items.into_iter().map(revealed).collect())
    }
}
