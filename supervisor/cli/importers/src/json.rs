//! What the JSON formats share.

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::error::Category;

use crate::Format;

/// The `format` member of Habitat's own export.
pub const HABITAT_FORMAT: &str = "habitat-vault";

/// The members that tell how to read the rest.
#[derive(Deserialize)]
pub struct Head {
    pub format: Option<Value>,
    pub version: Option<Value>,
    pub encrypted: Option<bool>,
    items: Option<IgnoredAny>,
}

impl Head {
    /// Every format starts here, so the whole text is checked here.
    pub fn of(text: &str) -> Result<Self> {
        habitat_api::json::check(text.as_bytes()).map_err(|error| unquoted(&error, "an export"))?;
        parse(text, "an export")
    }

    pub fn format(&self) -> Result<Format> {
        match &self.format {
            Some(name) if name == HABITAT_FORMAT => Ok(Format::Habitat),
            None if self.encrypted.is_some() || self.items.is_some() => Ok(Format::BitwardenJson),
            _ => {
                bail!("this JSON is an export of neither Habitat nor Bitwarden; try the program's CSV export")
            }
        }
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
