//! The routes that import items, and that supply a secret which an agent has requested.

use std::os::fd::AsFd;

use habitat_api::classify::is_plain_setting;
use habitat_api::*;
use habitat_protocol::vault::SecretChannel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::exchange::Exchange;
use super::vault::{CreatePlain, CreateSealed, no_secret_channel};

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
    /// The Agent items are the variables of a `.env` file. Those that clearly hold settings are marked plain.
    #[serde(default)]
    detect_plain: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Imported {
    /// The new items' ids, those of the Agent items first.
    items: Vec<i64>,
    /// The titles of those that are plain, and so not masked.
    plain: Vec<String>,
}

pub async fn import(
    mut exchange: Exchange,
    Import { agent, user, salt, detect_plain }: Import,
) -> Result<Imported, Fault> {
    exchange.authorize().await?;
    let (mut items, mut values, mut in_own_workspace) = (Vec::new(), Vec::new(), Vec::new());
    for body in agent {
        let (details, mut fields) = body.check()?;
        fields.retain(|_, value| !value.expose().is_empty());
        let item = Item { fields: fields.keys().cloned().collect(), ..Item::default() };
        in_own_workspace.extend((!details.says_where()).then_some(items.len()));
        let mut item = details.applied_to(&item);
        item.plain |= detect_plain
            && item.hosts.is_empty()
            && fields.values().all(|value| is_plain_setting(&item.title, value.expose()));
        items.push((item, None));
        values.push(fields);
    }
    for body in user {
        let AddItem { details, sealed } = body.check()?;
        let (names, envelope) = sealed.map(|sealed| (sealed.names, sealed.envelope)).unzip();
        let fields = names.flatten().unwrap_or_else(|| vec!["password".to_owned()]);
        items.push((details.applied_to(&Item { fields, ..Item::default() }), envelope));
    }
    let plain = items.iter().filter(|(item, _)| item.plain).map(|(item, _)| item.title.clone()).collect();
    let secret_channel = SecretChannel::of_items(&values).map_err(no_secret_channel)?;
    let import = ImportItems { all: StageItems { items, salt }, in_own_workspace };
    Ok(Imported { items: exchange.ask(import, &[secret_channel.as_fd()]).await?, plain })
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
    exchange.authorize().await?;
    let (item, fields) = item.check()?;
    exchange.ask(SupplySecret { id, item, is_owners_title }, &[super::vault::pack(fields)?.as_fd()]).await
}
