//! The owner gives a secret that an agent has asked for. Only the owner decides where it may go.

use std::os::fd::AsFd;

use anyhow::{bail, ensure};
use habitat_api::network::{Endpoint, HTTPS_PORT};
use habitat_api::{Approval, Reference, ShowItem, SuppliedSecret, SupplySecret};
use habitat_protocol::vault::SecretChannel;

use super::show::{escape_to_ascii, proposal};
use crate::keyboard;
use crate::print;
use crate::session::Session;
use crate::vault::add::how_it_is_used;
use crate::vault::details::{Details, Draft};
use crate::vault::value::least_rarity;
use crate::vault::workspaces;

#[derive(Default, PartialEq, clap::Args)]
pub struct Supply {
    /// The item's title, which profiles can then name [default: the agent's, which they cannot]
    #[arg(long)]
    title: Option<String>,
    /// Confirm the hosts that the agent has proposed
    #[arg(long, conflicts_with_all = ["host", "no_hosts"])]
    proposed_hosts: bool,
    /// Give it no hosts, so that commands get the value itself
    #[arg(long, conflicts_with = "host")]
    no_hosts: bool,
    #[command(flatten)]
    details: Details,
}

pub async fn give(session: &Session, approval: &Approval, supply: Supply, json: bool) -> anyhow::Result<()> {
    let Supply { mut title, proposed_hosts, no_hosts, mut details } = supply;
    let ((proposed_title, proposed), can_ask) = (proposal(approval), keyboard::is_interactive() && !json);
    // Checked before the value is typed, and again by the warden.
    while let chosen = title.as_ref().unwrap_or(&proposed_title)
        && session.ask(ShowItem { item: Reference(chosen.clone()) }).await.is_ok()
    {
        let taken = format!("a vault item is already titled \"{}\"", escape_to_ascii(chosen));
        ensure!(can_ask, "{taken}; give another with --title");
        title = Some(keyboard::ask(&format!("{taken}. Another title: ")).await?)
            .filter(|title| !title.is_empty());
    }
    match () {
        () if proposed_hosts => details.host = proposed,
        () if details.settles_hosts() => {}
        () if no_hosts => details.keep_hostless(),
        () if can_ask => details.host = ask_for_hosts(proposed).await?,
        () if proposed.is_empty() => {}
        () => bail!(
            "the agent proposes {}; confirm that with --proposed-hosts, name others with --host, or give --no-hosts",
            proposed.join(", ")
        ),
    }
    if keyboard::is_interactive() {
        keyboard::discard_type_ahead()?;
    }
    let is_owners_title = title.is_some();
    let Draft { details, fields } = details.draft(title.unwrap_or(proposed_title))?;
    let (rarity, secret_channel) = (least_rarity(&fields), SecretChannel::of_items(&[fields])?);
    let supply = SupplySecret { id: approval.id, item: details, is_owners_title };
    let SuppliedSecret { item, obstacle } = session.ask_with(supply, &[secret_channel.as_fd()]).await?;
    if json { print::json(&item) } else { print::line(item.id) }?;
    print::notice(how_it_is_used(&item, rarity));
    workspaces::explain(&item, "it").inspect(|text| print::notice(text));
    if item.has_agents_title {
        print::notice(format_args!(
            "the agent chose its title, so a profile's `allow` and `attach` match only its id, {}",
            item.id
        ));
    }
    obstacle.inspect(|obstacle| print::notice(format_args!("the agent is told that {obstacle}")));
    Ok(())
}

/// Asks which hosts may get the secret. There is no default, so Enter alone cannot confirm the agent's
/// proposal.
async fn ask_for_hosts(proposed: Vec<String>) -> anyhow::Result<Vec<String>> {
    let confirm =
        if proposed.is_empty() { String::new() } else { format!("`y` for {}, ", proposed.join(", ")) };
    loop {
        let question =
            format!("Where may it go? {confirm}`none` to give commands the value itself, or hosts: ");
        let reply = keyboard::ask(&question).await?.to_lowercase();
        let words = reply.split([' ', ',']).filter(|word| !word.is_empty());
        match reply.as_str() {
            "y" | "yes" if !proposed.is_empty() => return Ok(proposed),
            "none" => return Ok(Vec::new()),
            // A word such as `n` or `ok` is a mistaken answer, not a host.
            _ if reply.is_empty() || words.clone().any(|word| !word.contains(['.', ':'])) => {
                print::notice("expected hosts such as api.example.com or intranet:443");
            }
            _ => match words.clone().find_map(|word| Endpoint::to_allow(word, HTTPS_PORT).err()) {
                Some(problem) => print::notice(problem),
                None => return Ok(words.map(str::to_owned).collect()),
            },
        }
    }
}
