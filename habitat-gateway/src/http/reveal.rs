//! The vault routes that give values.

use std::os::fd::AsFd;

use habitat_api::item::Secrets;
use habitat_api::*;
use habitat_protocol::vault::SecretChannel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::exchange::Exchange;
use super::vault::no_secret_channel;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    id: Reference,
    /// Default: true.
    include_secrets: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct WholeItem {
    #[serde(flatten)]
    item: Item,
    /// Of an Agent item.
    #[serde(skip_serializing_if = "Option::is_none")]
    secrets: Option<Secrets>,
    /// Of a User item.
    #[serde(flatten)]
    envelope: Option<Envelope>,
}

pub async fn get(mut exchange: Exchange, Get { id, include_secrets }: Get) -> Result<WholeItem, Fault> {
    let item = exchange.ask(ShowItem { item: id }, &[]).await?;
    if include_secrets == Some(false) {
        return Ok(WholeItem { item, secrets: None, envelope: None });
    }
    check_listener(&exchange, item.library)?;
    let (secret_channel, other_end) = SecretChannel::pair().map_err(no_secret_channel)?;
    let reveal = RevealItem { item: Reference(item.id.to_string()), field: None };
    let revealed = exchange.ask(reveal, &[other_end.as_fd()]).await?;
    Ok(with_values(vec![revealed], &secret_channel)?.remove(0))
}

pub async fn page(mut exchange: Exchange, page: RevealItems) -> Result<List<WholeItem>, Fault> {
    exchange.authorize().await?;
    check_listener(&exchange, page.library)?;
    let (secret_channel, other_end) = SecretChannel::pair().map_err(no_secret_channel)?;
    let revealed = exchange.ask(page, &[other_end.as_fd()]).await?.items;
    Ok(List { items: with_values(revealed, &secret_channel)? })
}

fn check_listener(exchange: &Exchange, library: Library) -> Result<(), Fault> {
    if library == Library::Agent && !exchange.is_local() {
        return Err(Code::LoopbackOnly.because(
            "an Agent item's values are given only on the plain loopback port, and through no proxy; send include_secrets: false for the rest",
        ));
    }
    Ok(())
}

/// The items are all of one library.
fn with_values(revealed: Vec<Revealed>, secret_channel: &SecretChannel) -> Result<Vec<WholeItem>, Fault> {
    let has_plaintext = revealed.iter().any(|one| one.envelope.is_none());
    let values = has_plaintext.then(|| secret_channel.take_items()).transpose().map_err(no_secret_channel)?;
    let mut values = values.into_iter().flatten().map(Secrets);
    let whole = |Revealed { item, envelope }| WholeItem { item, secrets: values.next(), envelope };
    Ok(revealed.into_iter().map(whole).collect())
}
