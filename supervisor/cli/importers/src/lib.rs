//! Reads other password managers' exports, and reads and writes Habitat's own. Nothing here talks to the service.
//!
//! The console runs this crate as WebAssembly, without the modules that need a file system.
//!
//! No error or remark quotes a value, and whatever is left out or changed gets a remark.

mod address;
mod bitwarden;
mod comparison;
mod delivery;
mod detection;
mod draft;
mod env;
#[cfg(unix)]
mod files;
mod habitat;
mod json;
#[cfg(unix)]
mod keepass;
mod known_values;
mod labels;
mod one_password;
#[cfg(unix)]
mod pass;
mod table;
pub mod text;

use anyhow::{Result, bail, ensure};
use habitat_api::item::{Fields, Item};
use serde::Serialize;

pub use self::address::suggested_hosts;
pub use self::comparison::KnownItems;
pub use self::delivery::apply_delivery_rules;
#[cfg(unix)]
pub use self::files::{is_keepass, read, read_keepass, read_variables};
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
    #[strum(serialize = "1pux")]
    OnePassword,
    Kdbx,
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

/// Reads a file that the owner has chosen in the console. `folder` is as the owner gives it, since a browser does not.
pub fn read_upload(name: &str, content: &[u8], folder: Option<String>) -> Result<Import> {
    let import = parse(name, content, None, folder)?;
    // It can set hosts and workspaces, which the console's preview does not show.
    ensure!(
        import.source != habitat::SOURCE,
        "this is Habitat's own export, which `anima vault import` reads"
    );
    import.check_size()
}

/// `folder` becomes a tag of a `.env` file's items.
fn parse(
    name: &str,
    content: impl AsRef<[u8]>,
    format: Option<Format>,
    folder: Option<String>,
) -> Result<Import> {
    match Format::of_binary(content.as_ref()) {
        Some(Format::Kdbx) => {
            bail!("this is a KeePass database, which `anima vault import FILE` opens with its password")
        }
        Some(_) => return one_password::read_archive(content.as_ref()),
        None => {}
    }
    let text = &text::decode(content.as_ref())?;
    drop(content);
    match Format::of_text(format, name, text)? {
        Format::Habitat => habitat::read(text),
        Format::BitwardenJson => bitwarden::read(text),
        Format::OnePassword => one_password::read(text),
        Format::Env => env::read(text, folder),
        Format::Csv | Format::Pass | Format::Kdbx => table::read(text),
    }
}
