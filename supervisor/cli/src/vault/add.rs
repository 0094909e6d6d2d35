//! `anima vault add`.

use std::os::fd::AsFd;

use habitat_api::classify::Rarity;
use habitat_api::env_name::check_env_name;
use habitat_api::item::{ItemChanges, Preset};
use habitat_api::{AddItem, Delivery, Item, Library, Reference, ShowItem};
use habitat_protocol::vault::SecretChannel;

use super::details::{Details, Draft};
use super::master::Master;
use super::show;
use super::value::least_rarity;
use super::workspaces::{self, Workspaces};
use crate::choice::one_of;
use crate::environment::Environment;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub struct Arguments {
    title: String,
    /// The library to keep it in: under the machine key, or under your master password
    #[arg(long, default_value = "agent", value_parser = one_of::<Library>())]
    library: Library,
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
    let Arguments { title, library, details, workspaces } = arguments;
    let ItemChanges { workspaces, everywhere, .. } = workspaces.of_a_new_item(here, library)?;
    if library == Library::User {
        master.require().await?;
    }
    let namesake = session.ask(ShowItem { item: Reference(title.clone()) }).await.ok();
    let Draft { details, fields } = details.draft(title)?;
    let (details, rarity) = (ItemChanges { workspaces, everywhere, ..details }, least_rarity(&fields));
    let item = match library {
        Library::Agent => {
            session
                .ask_with(
                    AddItem { details, sealed: None, idempotency_key: None },
                    &[SecretChannel::of_items(&[fields])?.as_fd()],
                )
                .await?
        }
        Library::User => {
            let item = Item { library, ..details.clone().applied_to(&Item::default()) };
            let sealed = Some(master.seal_one(&item, &fields).await?);
            session.ask(AddItem { details, sealed, idempotency_key: None }).await?
        }
    };
    if json { print::json(&item) } else { print::line(item.id) }?;
    print::notice(how_it_is_used(&item, rarity));
    workspaces::explain(&item, "it").inspect(|text| print::notice(text));
    if item.delivery != Delivery::SshAgent && check_env_name(&item.variable()).is_err() {
        print::notice(format_args!(
            "no call may set {}, so give it a variable with `anima vault edit {} --env NAME`",
            item.variable(),
            item.id
        ));
    }
    match namesake.map(|other| other.library == item.library && other.workspaces != item.workspaces) {
        Some(true) => {
            print::notice("another workspace's item has this title too; a call gets its own workspace's")
        }
        Some(false) => print::notice(
            "another item has this title, so name either by its id, or remove one with `anima vault rm`",
        ),
        None => {}
    }
    Ok(())
}

pub fn how_it_is_used(item: &Item, rarity: Rarity) -> String {
    let hosts = show::hosts(item).join(", ");
    let how = match item.delivery {
        Delivery::Brokered | Delivery::Postgres | Delivery::Aws => {
            let has_downloads = Preset::of(item).is_some_and(|preset| !preset.download_hosts.is_empty());
            let more = if has_downloads { "; it also opens their download hosts" } else { "" };
            return format!(
                "brokered: a command that uses it gets a placeholder, which works only at {hosts}{more}"
            );
        }
        Delivery::SshAgent => "brokered: a command that uses it gets an agent that signs, never the key",
        _ if item.plain => "injected, and not masked: it is marked plain",
        _ if rarity == Rarity::Common => {
            "injected: it is short or a common word, so it is masked only in a call that has it: alone on a line, in a URL \
             or after a name such as password="
        }
        _ if rarity == Rarity::Uncommon => {
            "injected: it could occur in ordinary text, so it is masked only in a call that has it"
        }
        _ => "injected: a command that uses it gets the real value, and its output is masked",
    };
    if hosts.is_empty() { how.to_owned() } else { format!("{how}; it opens {hosts}") }
}
