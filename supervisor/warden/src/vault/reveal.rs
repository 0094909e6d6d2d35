//! Whole items for the owner. Each reading is in the audit before any value leaves.

use std::os::fd::{AsFd, OwnedFd};

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::{Fault, Library, RevealItem, RevealItems, Revealed};
use habitat_protocol::message::Message;
use serde_json::json;

use super::invalid;
use super::rows::{COLUMNS, Sealed, Table};
use crate::audit::Entry;
use crate::principal::Principal;
use crate::store::{Value, values};
use crate::warden::Warden;

/// A page ends with the item that brings it past this.
const PAGE_BYTES: i64 = 16 << 20;

impl Warden {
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
        self.hand_over(vec![sealed], secret_channel).await?.pop().ok_or_else(super::wrong_answer)
    }

    pub async fn reveal_items(
        &self,
        owner: &Principal,
        page: RevealItems,
        secret_channel: OwnedFd,
    ) -> Result<Vec<Revealed>, Fault> {
        let RevealItems { library, titles, revisions, after: (id, version) } = page;
        let table = if revisions { Table::Revisions } else { Table::Items };
        let mut values = values![library.to_string(), id, version];
        let mut rows = format!("FROM {table} WHERE library = $1 AND id >= $2 AND (id > $2 OR version > $3)");
        if titles.len() > RevealItems::MOST_TITLES {
            return Err(invalid("too many titles for one page"));
        } else if !titles.is_empty() {
            values
                .extend([titles.iter().min(), titles.iter().max()].map(|title| Value::from(title.cloned())));
            // Always as many, so that the store prepares one statement and not one for each count.
            values.extend(titles.into_iter().cycle().take(RevealItems::MOST_TITLES).map(Value::from));
            let places = Vec::from_iter((6..=values.len()).map(|number| format!("${number}"))).join(", ");
            // Spelled so that only the titles' index serves. PostgreSQL has no statistics just after an import, and
            // without the range would read the whole table for each page.
            rows = format!(
                "FROM {table} WHERE library || '' = $1 AND (id + 0 > $2 OR id + 0 = $2 AND version > $3) \
                 AND title >= $4 AND title <= $5 AND title IN ({places})"
            );
        }
        let order = if values.len() > 3 { "id + 0, version" } else { "id, version" };
        let sizes = format!(
            "SELECT CAST(length(secrets_enc) + length(details) AS BIGINT) {rows} ORDER BY {order} LIMIT {PAGE_ITEMS}"
        );
        let (mut count, mut bytes) = (0, 0);
        for mut row in self.store.query(&sizes, values.clone()).await? {
            count += i64::from(bytes < PAGE_BYTES);
            bytes += row.take::<i64>()?;
        }
        if count == 0 {
            return Ok(Vec::new());
        }
        values.push(count.into());
        let statement = format!("SELECT {COLUMNS} {rows} ORDER BY {order} LIMIT ${}", values.len());
        let found = self.store.query(&statement, values).await?.into_iter();
        let found: Vec<_> =
            found.map(|mut row| Sealed::read(&mut row, table, &self.audit.key)).collect::<Result<_, _>>()?;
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
            self.ask_keeper(Message::Reveal(agents), secret_channel.as_ref().map(AsFd::as_fd)).await?;
        }
        let revealed = |sealed: Sealed| Revealed {
            envelope: (!is_agents(&sealed)).then_some(sealed.envelope),
            item: sealed.item,
        };
        Ok(items.into_iter().map(revealed).collect())
    }
}
