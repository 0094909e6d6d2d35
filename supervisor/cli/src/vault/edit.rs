//! `anima vault edit`.

use std::os::fd::AsFd;

use anyhow::{Error, ensure};
use habitat_api::item::{Fields, ItemChanges, Preset};
use habitat_api::secret::Secret;
use habitat_api::{Binding, ClientSealed, Delivery, EditItem, Item, Library, Reference, ShowItem};
use habitat_crypto::envelope;
use habitat_protocol::vault::SecretChannel;

use super::add::how_it_is_used;
use super::details::Details;
use super::master::Master;
use super::value::{least_rarity, read_field};
use super::workspaces::{self, Workspaces};
use super::{Named, reading, show};
use crate::environment::Environment;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
#[command(
    after_help = "--tag, --host, --url and --workspace replace the item's list. An empty value, as in --tag '', removes."
)]
pub struct Arguments {
    #[command(flatten)]
    pub(super) item: Named,
    /// A new title
    #[arg(long)]
    title: Option<String>,
    /// A field to remove
    #[arg(long, value_name = "FIELD")]
    remove_field: Vec<String>,
    /// Undo --inject. A value of a known kind needs no --host
    #[arg(long, conflicts_with = "inject")]
    broker: bool,
    /// Undo --in-path
    #[arg(long, conflicts_with = "in_path")]
    not_in_path: bool,
    /// Undo --plain
    #[arg(long, conflicts_with = "plain")]
    masked: bool,
    #[command(flatten)]
    details: Details,
    #[command(flatten)]
    workspaces: Workspaces,
}

pub async fn run(
    here: &Environment,
    session: &Session,
    master: &mut Master<'_>,
    arguments: Arguments,
    json: bool,
) -> anyhow::Result<()> {
    let Arguments { item, title, remove_field, broker, not_in_path, masked, details, workspaces } = arguments;
    let old = session.ask(ShowItem { item: item.into() }).await?;
    let is_bare = details == Details::default()
        && title.is_none()
        && remove_field.is_empty()
        && !broker
        && !not_in_path
        && !masked
        && !workspaces.is_given();
    let has_password = old.fields.is_empty() || old.fields.iter().any(|field| field == "password");
    ensure!(
        !is_bare || has_password,
        "the item has no password; name one of {} with --field",
        old.fields.join(", ")
    );
    let field = details.field.clone().or(is_bare.then(|| "password".to_owned()));
    let mut changes = ItemChanges { title, ..details.changes(&old)? };
    changes.in_path = changes.in_path.or(not_in_path.then_some(false));
    changes.plain = changes.plain.or(masked.then_some(false));
    workspaces.apply(here, old.library, &mut changes)?;

    let name = Reference(old.id.to_string());
    // How a database or a known token is brokered depends on the value.
    let is_converted = changes.delivery.map_or(broker, |new| new == Delivery::Postgres)
        && old.delivery != changes.delivery.unwrap_or(Delivery::Brokered);
    let draft = changes.clone().applied_to(&old);
    let reseals = field.is_some() || !remove_field.is_empty() || Binding::from(&draft) != Binding::from(&old);
    let stored = match is_converted || old.library == Library::User && reseals {
        true => Some(reading::one(session, master, name.clone(), None).await?.1),
        false => None,
    };
    let mut values = field.map_or(Ok(Fields::new()), |field| read_field(&draft, Some(field)))?;
    let mut known = stored.clone().unwrap_or_default();
    envelope::change(&mut known, values.clone());
    if broker && changes.delivery.is_none() {
        changes = brokered(changes, &draft, &known);
    }
    let changes = changes.with_database_host(&old, &known).map_err(Error::msg)?;
    let (new, before) = (changes.clone().applied_to(&old), stored.filter(|_| old.library == Library::User));
    for field in remove_field {
        ensure!(
            old.fields.contains(&field),
            "the item has no field {field:?}; it has {}",
            old.fields.join(", ")
        );
        values.insert(field, Secret::default());
    }
    let (rarity, keeps_values) = (least_rarity(&values), values.is_empty());
    let mut edit = EditItem { item: name, library: None, version: Some(old.version), changes, sealed: None };
    let item = match before {
        None if old.library == Library::Agent => {
            session.ask_with(edit, &[SecretChannel::of_items(&[values])?.as_fd()]).await?
        }
        None => session.ask(edit).await?,
        Some(before) => {
            let mut after = before.clone();
            envelope::change(&mut after, values);
            let mut changed = envelope::differences(&before, &after);
            if !changed.is_empty() || Binding::from(&new) != Binding::from(&old) {
                changed.extend(old.differences(&new));
                edit.sealed =
                    Some(ClientSealed { changed: Some(changed), ..master.seal_one(&new, &after).await? });
            }
            session.ask(edit).await?
        }
    };
    if item.version == old.version {
        return show::outcome("nothing differs in", &item, json);
    }
    print::notice(how_it_is_used(&item, rarity));
    workspaces::explain(&item, "it").filter(|_| workspaces.is_given()).inspect(|text| print::notice(text));
    show::outcome(if keeps_values { "kept the values of" } else { "changed" }, &item, json)
}

/// For `--broker`. `draft` is the item with the other changes, whose own hosts stay.
fn brokered(changes: ItemChanges, draft: &Item, fields: &Fields) -> ItemChanges {
    let hosts = (!draft.hosts.is_empty()).then(|| draft.hosts.clone());
    match Preset::recognize(draft.username.as_deref(), fields) {
        _ if matches!(draft.delivery, Delivery::Postgres | Delivery::Aws) => changes,
        Some(preset) if preset.delivery != Delivery::Brokered || hosts.is_none() => {
            preset.completing(ItemChanges { hosts, ..changes })
        }
        _ => ItemChanges { delivery: Some(Delivery::Brokered), ..changes },
    }
}
