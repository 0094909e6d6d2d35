//! Whole items, opened by the vault-keeper or with the master key.

use std::os::fd::AsFd;

use anyhow::{Context, ensure};
use habitat_api::item::Fields;
use habitat_api::{Bound, Item, Reference, RevealItem, RevealItems, Revealed};
use habitat_protocol::vault::SecretChannel;

use super::master::Master;
use crate::session::Session;

pub async fn one(
    session: &Session,
    master: &mut Master<'_>,
    item: Reference,
    field: Option<&str>,
) -> anyhow::Result<(Item, Fields)> {
    let (secret_channel, other_end) = SecretChannel::pair()?;
    let revealed =
        session.ask_with(RevealItem { item, field: field.map(str::to_owned) }, &[other_end.as_fd()]).await?;
    open(master, vec![revealed], &secret_channel).await?.pop().context("no value came")
}

/// Calls `each` for every item of the page `first` and of the following pages.
pub async fn every(
    session: &Session,
    master: &mut Master<'_>,
    mut page: RevealItems,
    mut each: impl FnMut(Item, Fields) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    loop {
        let (secret_channel, other_end) = SecretChannel::pair()?;
        let revealed = session.ask_with(page.clone(), &[other_end.as_fd()]).await?.items;
        let Some(last) = revealed.last() else { return Ok(()) };
        page.after = (last.item.id, last.item.version);
        open(master, revealed, &secret_channel)
            .await?
            .into_iter()
            .try_for_each(|(item, fields)| each(item, fields))?;
    }
}

/// Opens items, which must all belong to one library.
async fn open(
    master: &mut Master<'_>,
    revealed: Vec<Revealed>,
    secret_channel: &SecretChannel,
) -> anyhow::Result<Vec<(Item, Fields)>> {
    let (items, sealed): (Vec<_>, Vec<_>) = (revealed.into_iter())
        .map(|Revealed { item, envelope }| {
            let bound = envelope.map(|envelope| Bound { binding: (&item).into(), envelope });
            (item, bound)
        })
        .unzip();
    let fields = match Option::<Vec<Bound>>::from_iter(sealed) {
        Some(sealed) => master.open(&sealed).await?,
        None => secret_channel.take_items().context("the vault-keeper sent no values")?,
    };
    ensure!(fields.len() == items.len(), "the values do not match the items");
    Ok(items.into_iter().zip(fields).collect())
}
