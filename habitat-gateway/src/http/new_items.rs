//! New items that come otherwise than one by one: an import, and the answer to an agent's request.

use std::os::fd::AsFd;

use habitat_protocol::api::*;
use habitat_protocol::vault::Parcel;
use schemars::JsonSchema;
use serde::Deserialize;

use super::exchange::Exchange;
use super::vault::{CreatePlain, CreateSealed, no_parcel};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// Each as vault.createPlain takes it.
    #[serde(default)]
    agent: Vec<CreatePlain>,
    /// Each as vault.create takes it.
    #[serde(default)]
    user: Vec<CreateSealed>,
    /// Of the master key.
    salt: Option<Bytes>,
}

pub async fn import(
    mut exchange: Exchange,
    Import { agent, user, salt }: Import,
) -> Result<List<i64>, Fault> {
    exchange.vet().await?;
    let (mut items, mut plain) = (Vec::new(), Vec::new());
    for body in agent {
        let (details, mut fields) = body.check()?;
        fields.retain(|_, value| !value.expose().is_empty());
        let item = Item { fields: fields.keys().cloned().collect(), ..Item::default() };
        items.push((details.applied_to(&item), None));
        plain.push(fields);
    }
    for body in user {
        let AddItem { details, sealed } = body.check()?;
        let (names, envelope) = sealed.map(|sealed| (sealed.names, sealed.envelope)).unzip();
        let fields = names.flatten().unwrap_or_else(|| vec!["password".to_owned()]);
        items.push((details.applied_to(&Item { fields, ..Item::default() }), envelope));
    }
    let parcel = Parcel::of_items(&plain).map_err(no_parcel)?;
    Ok(List { items: exchange.ask(ImportItems(StageItems { items, salt }), &[parcel.as_fd()]).await? })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Supply {
    /// The approval's.
    id: i64,
    /// As vault.createPlain takes it.
    item: CreatePlain,
    /// The owner has chosen the title, so that a profile's `allow` and `attach` may match it.
    #[serde(default)]
    is_owners_title: bool,
}

pub async fn supply(
    mut exchange: Exchange,
    Supply { id, item, is_owners_title }: Supply,
) -> Result<SuppliedSecret, Fault> {
    exchange.vet().await?;
    let (item, fields) = item.check()?;
    exchange.ask(SupplySecret { id, item, is_owners_title }, &[super::vault::pack(fields)?.as_fd()]).await
}
