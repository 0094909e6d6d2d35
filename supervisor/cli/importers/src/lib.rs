//! Reads other password managers' exports, and reads and writes Habitat's own. Nothing here talks to the service.
//!
//! The console runs this crate as WebAssembly, without the modules that need a file system.
//!
//! No error or remark quotes a value, and whatever is left out or changed gets a remark.

mod address;
mod bitwarden;
mod delivery;
mod draft;
mod env;
#[cfg(unix)]
mod files;
mod habitat;
mod json;
mod known_values;
mod labels;
#[cfg(unix)]
mod pass;
pub mod repeats;
mod table;
pub mod text;

use anyhow::{Result, bail, ensure};
use habitat_api::item::{Fields, Item};
use serde::Serialize;

pub use self::address::suggested_hosts;
pub use self::delivery::apply_delivery_rules;
#[cfg(unix)]
pub use self::files::{read, read_variables};
pub use self::habitat::Exporter;

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Valid under the vault's rules. Its library is a default, which the owner may override.
    pub item: Item,
    pub fields: Fields,
    /// Such as `line 7`, `item 3`, or a path in a `pass` store.
    pub place: String,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Remark {
    pub place: String,
    pub title: Option<String>,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    Habitat,
    BitwardenJson,
    Csv,
    Env,
    Pass,
}

#[derive(Debug, PartialEq)]
pub struct Import {
    /// Such as `KeePassXC CSV`.
    pub source: &'static str,
    pub entries: Vec<Entry>,
    /// Entries that are left out.
    pub skipped: Vec<Remark>,
    /// What was changed in an entry, was not imported, or should be checked.
    pub adjusted: Vec<Remark>,
}

impl Import {
    fn new(source: &'static str) -> Self {
        Self { source, entries: Vec::new(), skipped: Vec::new(), adjusted: Vec::new() }
    }

    fn check_size(self) -> Result<Self> {
        ensure!(!self.is_over_the_limit(), "it has more than {MOST_ENTRIES} entries; import it in parts");
        Ok(self)
    }
}

const MOST_ENTRIES: usize = 250_000;

/// Reads a file that the owner has chosen in the console.
pub fn read_upload(name: &str, content: &[u8]) -> Result<Import> {
    let text = text::decode(content)?;
    let format = choose_format(None, name, &text)?;
    // It can set hosts and workspaces, which the console's preview does not show.
    ensure!(format != Format::Habitat, "this is Habitat's own export, which `anima vault import` reads");
    parse(&text, format, None)?.check_size()
}

/// `folder` becomes the tag of a `.env` file's items.
fn parse(text: &str, format: Format, folder: Option<String>) -> Result<Import> {
    match format {
        Format::Habitat => habitat::read(text),
        Format::BitwardenJson => bitwarden::read(text),
        Format::Env => env::read(text, folder),
        _ => table::read(text),
    }
}

/// The `given` format, or else the one that the file's name and content suggest.
fn choose_format(given: Option<Format>, name: &str, text: &str) -> Result<Format> {
    ensure!(!text.trim().is_empty(), "it is empty");
    if let Some(format) = given {
        return Ok(format);
    }
    let name = name.to_lowercase();
    Ok(if text.trim_start().starts_with('{') {
        json::Head::of(text)?.format()?
    } else if name.ends_with(".csv") || name.ends_with(".tsv") {
        Format::Csv
    } else if name.starts_with(".env") || name.ends_with(".env") {
        Format::Env
    } else if table::has_header(text) {
        Format::Csv
    } else if env::starts_with_variable(text) {
        Format::Env
    } else {
        bail!("expected a JSON export of Habitat or Bitwarden, a CSV export with its header, or a .env file")
    })
}
