//! The options that describe an item.

use anyhow::{Error, anyhow, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use habitat_api::item::{Fields, ItemChanges, ItemType, PRESETS, Preset};
use habitat_api::{Delivery, Item};

use super::value::read_field;
use crate::choice::one_of;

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
    /// A query parameter that carries it to those hosts
    #[arg(long, value_name = "NAME")]
    query: Option<String>,
    /// A URL's path carries it to those hosts
    #[arg(long)]
    in_path: bool,
    /// A field of a form or a JSON body that carries it to those hosts
    #[arg(long, value_name = "NAME")]
    body_field: Option<String>,
    /// Set it up for a kind of credential [default: the one that the value is recognized as]
    #[arg(long, value_parser = presets())]
    preset: Option<String>,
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

fn presets() -> PossibleValuesParser {
    PossibleValuesParser::new(PRESETS.iter().map(|preset| PossibleValue::new(preset.name).help(preset.about)))
}

/// A new item, whose value has been read.
pub struct Draft {
    pub details: ItemChanges,
    pub fields: Fields,
}

impl Details {
    /// Whether the owner has said where the value may go.
    pub fn settles_hosts(&self) -> bool {
        !self.host.is_empty() || self.preset().is_some_and(|preset| preset.delivery != Delivery::SshAgent)
    }

    /// The owner wants no hosts, so a value that is recognized gets none either.
    pub fn keep_hostless(&mut self) {
        self.inject |= self.preset.is_none();
    }

    fn preset(&self) -> Option<&'static Preset> {
        Preset::named(self.preset.as_deref()?)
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
        let fields = read_field(&details.clone().applied_to(&Item::default()), field)?;
        let details = details.recognizing(&fields).with_database_host(&Item::default(), &fields);
        Ok(Draft { details: details.map_err(Error::msg)?, fields })
    }

    /// A list that is given replaces the item's.
    pub fn changes(self, old: &Item) -> anyhow::Result<ItemChanges> {
        let preset = self.preset();
        let Self {
            item_type,
            host,
            header,
            query,
            in_path,
            body_field,
            inject,
            plain,
            env,
            url,
            username,
            tag,
            ..
        } = self;
        let kind = preset.map_or(old.delivery, |preset| preset.delivery);
        ensure!(
            !(inject && preset.is_some() && kind == Delivery::SshAgent),
            "this preset keeps the key from commands, so it cannot go with --inject"
        );
        let hosts = given(host).map(|hosts| hosts.iter().map(|text| kind.read_host(text)).collect());
        let urls = given(url);
        let changes = ItemChanges {
            item_type,
            url: urls.as_ref().map(|urls| urls.first().cloned().unwrap_or_default()),
            uris: urls.map(|urls| urls.into_iter().skip(1).collect()),
            username,
            tags: given(tag),
            env_name: env.or(preset.and_then(|preset| preset.variable).map(str::to_owned)),
            plain: plain.then_some(true),
            hosts: hosts.transpose().map_err(|problem: String| anyhow!("--host: {problem}"))?,
            delivery: inject.then_some(Delivery::Injected),
            header,
            query,
            in_path: in_path.then_some(true),
            body_field,
            ..ItemChanges::default()
        };
        Ok(match preset {
            Some(preset) => preset.completing(changes),
            None => changes,
        })
    }
}

/// Drops empty values, so that `--tag ""` clears the list.
fn given(list: Vec<String>) -> Option<Vec<String>> {
    (!list.is_empty()).then(|| list.into_iter().filter(|text| !text.is_empty()).collect())
}
