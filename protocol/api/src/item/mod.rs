//! A vault item's metadata, and the rules for it.

mod changes;
mod database_url;
mod fields;
mod presets;
mod rules;
mod usage;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::changes::ItemChanges;
pub use self::database_url::{DatabaseUrl, SslMode};
pub use self::fields::{Field, Fields, Secrets, TOTP, check_changed_fields, check_field, check_fields};
pub use self::presets::{PRESETS, Preset, is_aws_key_id};
pub use self::rules::{
    ADDRESS_BYTES, LABEL_CHARS, MOST_ADDRESSES, MOST_TAGS, MOST_WORKSPACES, check_label, check_title,
    is_workspace_path,
};
pub use self::usage::SecretUse;
use crate::Time;
use crate::network::{Endpoint, HTTPS_PORT, SSH_PORT};

/// The field of an AWS item that has a temporary key's token.
pub const SESSION_TOKEN: &str = "session_token";

/// A vault item, without its values.
// Its JSON is also a stored format: a new member needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Item {
    pub id: i64,
    /// Grows by one with each change.
    pub version: i64,
    pub library: Library,
    pub item_type: ItemType,
    pub title: String,
    /// Where it is used.
    pub url: Option<String>,
    /// Further addresses.
    pub uris: Vec<String>,
    pub username: Option<String>,
    pub tags: Vec<String>,
    /// The variable that a call gets when it names none.
    pub env_name: Option<String>,
    /// The names of its secret fields.
    pub fields: Vec<String>,
    /// Its values are not masked.
    pub plain: bool,
    pub created_at: Time,
    pub updated_at: Time,
    /// What a call that uses it may connect to.
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<Endpoint>,
    pub delivery: Delivery,
    /// The header that carries it, besides `Authorization`.
    pub header: Option<String>,
    /// The query parameter that carries it.
    pub query: Option<String>,
    /// A URL's path carries it.
    pub in_path: bool,
    /// The field of a form or a JSON body that carries it. `a.b` is also `b` inside the JSON object `a`.
    pub body_field: Option<String>,
    /// The token whose tool made it, and which may change it until the owner has.
    pub made_by: Option<String>,
    /// An agent chose the title, so a profile's `allow` and `attach` do not match it.
    pub has_agents_title: bool,
    /// An agent chose the tags, so `tag:T` does not match them.
    pub has_agents_tags: bool,
    /// Where agents may use an Agent item unasked, linked worktrees included.
    pub workspaces: Vec<PathBuf>,
    /// They may in every workspace.
    pub everywhere: bool,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Library {
    /// Under the master password.
    User,
    /// Under the machine key.
    #[default]
    Agent,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ItemType {
    #[default]
    Login,
    SecureNote,
    Card,
    Identity,
    Custom,
}

/// How an item's value serves a command.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Delivery {
    /// The command has the value.
    #[default]
    Injected,
    /// The command has a placeholder, which is swapped on the way to the item's hosts.
    Brokered,
    /// The command has a socket that signs.
    SshAgent,
    /// The value is a `postgres://` URL. The command has it with a placeholder, and the broker signs in.
    Postgres,
    /// The value is an AWS secret key. The command signs with a placeholder, and the broker signs again.
    Aws,
}

impl Delivery {
    /// Reads a host of such an item. Databases and object stores often run on this machine.
    pub fn read_host(self, text: &str) -> Result<Endpoint, String> {
        match self {
            Self::SshAgent => Endpoint::to_allow(text, SSH_PORT),
            Self::Postgres | Self::Aws => Endpoint::pasted(text, HTTPS_PORT),
            Self::Injected | Self::Brokered => Endpoint::to_allow(text, HTTPS_PORT),
        }
    }
}

/// The error for an item whose stored row was edited, swapped or damaged.
pub fn does_not_open(id: i64) -> String {
    format!(
        "vault item {id} does not open: its row was changed; restore a backup, or remove it with `anima vault rm {id}`"
    )
}

impl Item {
    /// Puts the item's lists in the canonical order in which they are stored and compared.
    pub fn tidy(&mut self) {
        for names in [&mut self.tags, &mut self.fields] {
            names.sort();
            names.dedup();
        }
        self.hosts.sort();
        self.hosts.dedup();
        self.workspaces.sort();
        self.workspaces.dedup();
        if self.library == Library::User {
            (self.workspaces, self.everywhere) = (Vec::new(), false);
        }
    }

    /// The default variable name: `env_name`, or the title in upper case with `_` for invalid characters.
    pub fn variable(&self) -> String {
        let letter = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        let start = if self.title.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
        self.env_name.clone().unwrap_or_else(|| start.chars().chain(self.title.chars().map(letter)).collect())
    }

    /// The default field.
    pub fn usual_field(&self) -> &str {
        if let [only] = self.fields.as_slice() { only } else { "password" }
    }

    /// The members that the owner sets and that differ in `other`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        macro_rules! compare {
            ($($member:ident),*) => { [$((stringify!($member), self.$member != other.$member)),*] };
        }
        let members = compare![
            item_type, title, url, uris, username, tags, env_name, plain, hosts, delivery, header, query,
            in_path, body_field, workspaces, everywhere
        ];
        members.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.to_owned()).collect()
    }
}
