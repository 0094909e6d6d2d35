//! What the JSON formats share.

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::error::Category;

use crate::Format;

/// The `format` member of Habitat's own export.
pub const HABITAT_FORMAT: &str = "habitat-vault";

pub type List<T> = Option<Vec<T>>;

/// The members that tell how to read the rest.
#[derive(Deserialize)]
pub struct Head {
    pub format: Option<Value>,
    pub version: Option<Value>,
    pub encrypted: Option<bool>,
    items: Option<IgnoredAny>,
    accounts: Option<IgnoredAny>,
    vaults: Option<IgnoredAny>,
    records: Option<IgnoredAny>,
    #[serde(rename = "AUTHENTIFIANT")]
    dashlane_logins: Option<IgnoredAny>,
    #[serde(skip)]
    is_enpass: bool,
}

#[derive(Deserialize)]
struct Items {
    items: Vec<ItemHead>,
}

#[derive(Deserialize)]
struct ItemHead {
    category: Option<IgnoredAny>,
    r#type: Option<IgnoredAny>,
}

impl Head {
    /// Every format starts here, so the whole text is checked here.
    pub fn of(text: &str) -> Result<Self> {
        habitat_api::json::check(text.as_bytes()).map_err(|error| unquoted(&error, "an export"))?;
        let head: Self = parse(text, "an export")?;
        // Enpass's export has `folders` and `items`, as Bitwarden's has.
        let is_enpass = |item: &ItemHead| item.category.is_some() && item.r#type.is_none();
        let may_be = head.format.is_none() && head.encrypted.is_none();
        let is_enpass =
            may_be && serde_json::from_str(text).is_ok_and(|all: Items| all.items.iter().any(is_enpass));
        Ok(Self { is_enpass, ..head })
    }

    pub fn format(&self) -> Result<Format> {
        let program = match &self.format {
            Some(name) if name == HABITAT_FORMAT => return Ok(Format::Habitat),
            None if self.accounts.is_some() => return Ok(Format::OnePassword),
            None if self.is_enpass => "Enpass",
            None if self.vaults.is_some() => "Proton Pass",
            None if self.dashlane_logins.is_some() => "Dashlane",
            None if self.records.is_some() => bail!(
                "this is Keeper's JSON export, which is not read; export as CSV, and add the header \
                 `folder,title,username,password,url,notes`"
            ),
            None if self.encrypted.is_some() || self.items.is_some() => return Ok(Format::BitwardenJson),
            _ => {
                bail!("this JSON is an export of neither Habitat nor Bitwarden; try the program's CSV export")
            }
        };
        bail!("this is {program}'s JSON export, which is not read; export from {program} as CSV")
    }
}

/// A value as a field keeps it.
pub fn text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

pub fn parse<T: DeserializeOwned>(text: &str, expected: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| unquoted(&error, expected))
}

/// The library's own errors quote values, so only their kind and place are passed on.
fn unquoted(error: &serde_json::Error, expected: &str) -> anyhow::Error {
    let problem = match error.classify() {
        Category::Eof => "the JSON is cut short",
        Category::Data => &format!("a member is missing, repeated, or not as in {expected}"),
        Category::Syntax | Category::Io => "this is not valid JSON",
    };
    anyhow!("line {}, column {}: {problem}; export it again", error.line(), error.column())
}
