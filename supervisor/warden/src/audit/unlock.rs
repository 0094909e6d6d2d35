//! Gets the store's data key from the vault-keeper, and makes sure that it is the store whose audit this home has
//! followed. Going on with another would look like lost data, and would move the head away from the right one.

use std::fs;

use anyhow::{Context, bail, ensure};
use habitat_api::{Code, Head};
use habitat_protocol::home::Home;
use habitat_protocol::vault::Unlocked;
use habitat_store::{Store, is_damage, tables, unreadable};

use super::membership;
use crate::data_key::DataKey;
use crate::keeper::Keeper;

/// Gives the head that the vault-keeper has, too. A home with nothing but the machine key becomes a further service.
pub async fn unlock(store: &Store, keeper: &Keeper, home: &Home) -> anyhow::Result<(DataKey, Option<Head>)> {
    let wrapped = tables::keys::data_key(store).await;
    let wrapped = wrapped
        .map_err(|fault| if is_damage(&fault) { unreadable(store.place().as_ref()) } else { fault })?;
    let is_new = wrapped.is_none();
    if is_new {
        ensure!(
            !tables::keys::has_sealed_data(store).await?,
            "the store holds sealed data but has lost its data key; restore it from a copy"
        );
    }
    let path = home.last_store_note();
    let note = fs::read_to_string(&path).unwrap_or_default();
    let (last_fingerprint, last_place) = note.split_once(' ').unzip();
    let elsewhere = last_place.filter(|place| *place != store.place());

    // The vault-keeper settles on the machine key that this row is wrapped under.
    store.sync().await?;
    let Unlocked { data_key, wrapped, mut head, .. } = match (keeper.unlock(wrapped).await, elsewhere) {
        (Ok(unlocked), _) => unlocked,
        (Err(fault), _) if fault.code == Code::Unavailable => bail!("cannot unlock the store: {fault}"),
        (Err(fault), Some(place)) => bail!("{fault}. Until now this home used {place}"),
        (Err(fault), None) => bail!(fault.message),
    };
    let key = DataKey::new(&data_key)?;
    let fingerprint = hex::encode(key.sign(&[b"store"]));
    let is_another = is_new || last_fingerprint.is_some_and(|last| last != fingerprint);
    if is_another && head.is_some_and(|head| head.id > 0) {
        bail!(wrong_store(store.place(), is_new, elsewhere, home));
    }
    if is_new {
        tables::keys::insert_data_key(store, wrapped).await?;
    }
    if head.is_none() && note.is_empty() && store.is_shared() {
        membership::join(store, home).await?;
        keeper
            .anchor(*head.insert(Head::default()))
            .await
            .context("the vault-keeper cannot keep the audit's head")?;
    }
    let current = format!("{fingerprint} {}", store.place());
    if note != current {
        fs::write(&path, current).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok((key, head))
}

fn wrong_store(place: &str, is_new: bool, earlier: Option<&str>, home: &Home) -> String {
    let state = if is_new { "is empty" } else { "is not this home's" };
    let remedy = match earlier {
        Some(earlier) => format!(
            "This home's data is still in {earlier}, since a change of `database.url` moves nothing. To move it, \
             undo the change, run `anima backup FILE`, make the change again, and run `anima restore --replace FILE`"
        ),
        None => "This home has had data: put its store back, check `database.url`, or run \
                 `anima restore --replace FILE` with a backup"
            .to_owned(),
    };
    format!(
        "the store {place} {state}. {remedy}. To start empty instead, move {} away",
        home.vault().display()
    )
}
