//! The options that describe an item.

use anyhow::{anyhow, ensure};
use habitat_api::item::{Fields, ItemChanges, ItemType};
use habitat_api::network::{Endpoint, HTTPS_PORT, SSH_PORT};
use habitat_api::{Delivery, Item};

use super::value::read_field;
use crate::choice::one_of;

const GITHUB_HOSTS: [&str; 3] = ["github.com", "api.github.com", "uploads.github.com"];

/// All of an item but its title and its value.
#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct Details {
    /// The field that the value is: password, notes, totp, card.X, identity.X or a name of your own
    #[arg(long)]
    pub field: Option<String>,
    /// What kind of item it is [default: login, or what --field suggests]
    #[arg(long = "type", value_name = "TYPE", value_parser = one_of::<ItemType>())]
    item_type: Option<ItemType>,
    /// A host that it is for. The command then gets only a placeholder, which works there alone
    #[arg(long, value_name = "HOST[:PORT]")]
    pub host: Vec<String>,
    /// A header that carries it to those hosts, besides Authorization
    #[arg(long, value_name = "NAME")]
    header: Option<String>,
    /// Set it up for a kind of credential
    #[arg(long)]
    preset: Option<Preset>,
    /// Put the real value in a command's environment, as is done for every item without hosts
    #[arg(long)]
    inject: bool,
    /// Do not mask the value in output
    #[arg(long)]
    plain: bool,
    /// The variable that a call gets when it names none [default: the title in upper case]
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// An address where it is used
    #[arg(long)]
    url: Vec<String>,
    /// The account that it belongs to, which is not secret
    #[arg(long)]
    username: Option<String>,
    /// A tag, for profiles and `--secret tag:T`
    #[arg(long)]
    tag: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Preset {
    /// A token for git and gh, at github.com unless --host names another server
    Github,
    /// A private key on stdin, which commands use through an agent that only signs
    Ssh,
    /// The same for what `gpg --export-secret-keys --armor KEY` prints, to sign commits and tags
    Gpg,
}

/// A new item, whose value has been read.
pub struct Draft {
    pub details: ItemChanges,
    pub fields: Fields,
}

impl Details {
    /// Whether the owner has said where the value may go.
    pub fn settles_hosts(&self) -> bool {
        !self.host.is_empty() || self.preset == Some(Preset::Github)
    }

    /// Reads the value from a hidden prompt or from stdin.
    pub fn draft(self, title: String) -> anyhow::Result<Draft> {
        let field = self.field.clone();
        let mut details = ItemChanges { title: Some(title), ..self.changes(&Item::default())? };
        details.item_type = details.item_type.or(match field.as_deref().unwrap_or_default() {
            "notes" => Some(ItemType::SecureNote),
            name if name.starts_with("card.") => Some(ItemType::Card),
            name if name.starts_with("identity.") => Some(ItemType::Identity),
            _ => None,
        });
        let item = details.clone().applied_to(&Item::default());
        Ok(Draft { details, fields: read_field(&item, field)? })
    }

    /// A list that is given replaces the item's.
    pub fn changes(self, old: &Item) -> anyhow::Result<ItemChanges> {
        let Self { item_type, mut host, header, preset, inject, plain, mut env, url, username, tag, .. } =
            self;
        if preset == Some(Preset::Github) {
            env.get_or_insert_with(|| "GH_TOKEN".to_owned());
            if host.is_empty() {
                host = GITHUB_HOSTS.map(String::from).into();
            }
        }
        let is_key = matches!(preset, Some(Preset::Ssh | Preset::Gpg));
        let is_ssh_key = is_key || old.delivery == Delivery::SshAgent;
        ensure!(
            !(inject && is_key),
            "this preset keeps the key from commands, so it cannot go with --inject"
        );
        let port = if is_ssh_key { SSH_PORT } else { HTTPS_PORT };
        let hosts =
            given(host).map(|hosts| hosts.iter().map(|text| Endpoint::to_allow(text, port)).collect());
        let urls = given(url);
        Ok(ItemChanges {
            item_type,
            url: urls.as_ref().map(|urls| urls.first().cloned().unwrap_or_default()),
            uris: urls.map(|urls| urls.into_iter().skip(1).collect()),
            username,
            tags: given(tag),
            env_name: env,
            plain: plain.then_some(true),
            hosts: hosts.transpose().map_err(|problem: String| anyhow!("--host: {problem}"))?,
            delivery: inject.then_some(Delivery::Injected).or(is_ssh_key.then_some(Delivery::SshAgent)),
            header,
            ..ItemChanges::default()
        })
    }
}

/// Drops empty values, so that `--tag ""` clears the list.
fn given(list: Vec<String>) -> Option<Vec<String>> {
    (!list.is_empty()).then(|| list.into_iter().filter(|text| !text.is_empty()).collect())
}
