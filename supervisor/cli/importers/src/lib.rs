//! Reads other password managers' exports, and reads and writes Habitat's own. Nothing here talks to the service.
//!
//! No error or remark quotes a value, and whatever is left out or changed gets a remark.

mod address;
mod bitwarden;
mod draft;
mod env;
mod habitat;
mod json;
mod labels;
mod pass;
mod table;
mod text;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use habitat_api::item::{Fields, Item};
use serde::Serialize;

pub use self::address::suggested_hosts;
pub use self::habitat::Exporter;

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// It keeps to the vault's rules. Its library is the one to use unless the owner names another.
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
    /// What was changed in an entry, could not come along, or should be checked.
    pub adjusted: Vec<Remark>,
}

impl Import {
    fn new(source: &'static str) -> Self {
        Self { source, entries: Vec::new(), skipped: Vec::new(), adjusted: Vec::new() }
    }
}

const MOST_ENTRIES: usize = 250_000;

/// Reads a file, or a folder that is a `pass` store. Only a store is slow enough to report `progress(done, total)`.
pub fn read(path: &Path, format: Option<Format>, progress: &mut dyn FnMut(usize, usize)) -> Result<Import> {
    let import = match format {
        Some(Format::Pass) => pass::read(path, progress),
        None if path.is_dir() => check_store(path).and_then(|()| pass::read(path, progress)),
        _ => read_file(path, format),
    };
    let within_the_limit = |import: Import| {
        ensure!(!import.is_over_the_limit(), "it has more than {MOST_ENTRIES} entries; import it in parts");
        Ok(import)
    };
    import.and_then(within_the_limit).with_context(|| path.display().to_string())
}

/// The variables of a `.env` file that have a value. The vault's rules for items do not apply.
pub fn read_variables(path: &Path) -> Result<HashMap<String, String>> {
    text::read(path).and_then(|text| env::values(&text)).with_context(|| path.display().to_string())
}

fn check_store(folder: &Path) -> Result<()> {
    ensure!(
        folder.canonicalize()?.ancestors().any(|folder| folder.join(".gpg-id").exists()),
        "this folder has no .gpg-id, so it is no `pass` store; name a store or an exported file"
    );
    Ok(())
}

fn read_file(path: &Path, format: Option<Format>) -> Result<Import> {
    let text = text::read(path)?;
    ensure!(!text.trim().is_empty(), "it is empty");
    match format.map_or_else(|| recognise(path, &text), Ok)? {
        Format::Habitat => habitat::read(&text),
        Format::BitwardenJson => bitwarden::read(&text),
        Format::Env => env::read(&text, path),
        _ => table::read(&text),
    }
}

fn recognise(path: &Path, text: &str) -> Result<Format> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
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
