//! The routes that import items, and that supply a secret which an agent has requested.

use std::num::NonZeroU32;
use std::os::fd::AsFd;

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
    /// For each entry, those of `agent` first: null, or the item that it replaces whole.
    #[serde(default)]
    replaces: Vec<Option<Replaced>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replaced {
    id: NonZeroU32,
    /// The item must still have it.
    version: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct Imported {
    /// The items' ids, those of the Agent items first.
    items: Vec<i64>,
}

pub async fn import(
    mut exchange: Exchange,
    Import { agent, user, salt, replaces }: Import,
) -> Result<Imported, Fault> {
    exchange.authorize().await?;
    let (mut items, mut values, mut in_own_workspace) = (Vec::new(), Vec::new(), Vec::new());
    for body in agent {
        let (details, mut fields) = body.check()?;
        fields.retain(|_, value| !value.expose().is_empty());
        let item = Item { fields: fields.keys().cloned().collect(), ..Item::default() };
        in_own_workspace.extend((!details.says_where()).then_some(items.len()));
        items.push((details.applied_to(&item), None));
        values.push(fields);
    }
    for body in user {
        let (details, ClientSealed { names, envelope, .. }) = body.check()?;
        let fields = names.unwrap_or_else(|| vec!["password".to_owned()]);
        items.push((details.applied_to(&Item { fields, ..Item::default() }), Some(envelope)));
    }
    if !replaces.is_empty() && replaces.len() != items.len() {
        return Err(Code::InvalidRequest.because("`replaces` must have one member for each entry"));
    }
    for ((item, _), old) in items.iter_mut().zip(replaces) {
        (item.id, item.version) = old.map_or((0, 0), |old| (old.id.get().into(), old.version));
    }
    let secret_channel = SecretChannel::of_items(&values).map_err(no_secret_channel)?;
    let import = ImportItems { all: StageItems { items, salt }, in_own_workspace };
    Ok(Imported { items: exchange.ask(import, &[secret_channel.as_fd()]).await? })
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
