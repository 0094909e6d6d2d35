//! Tells what a file is, and for a known format that is not read, which export to make instead.

use anyhow::{Result, bail, ensure};

use crate::{Format, env, json, table};

/// The start of every KeePass database, of version 1 or 2.
pub const KEEPASS_SIGNATURE: [u8; 4] = [0x03, 0xd9, 0xa2, 0x9a];
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The line between two entries of a 1PIF file.
const PIF_SEPARATOR: &str = "***5642bee8-a5ff-11dc-8314-0800200c9a66***";
pub const PIF: &str = "this is 1Password's older 1PIF format; export as 1PUX from 1Password 8, or as CSV";

impl Format {
    pub(crate) fn of_binary(content: &[u8]) -> Option<Self> {
        let signatures = [(&KEEPASS_SIGNATURE[..], Self::Kdbx), (ZIP_SIGNATURE, Self::OnePassword)];
        signatures.into_iter().find(|(start, _)| content.starts_with(start)).map(|(_, format)| format)
    }

    /// The `given` format, or else the one that the file's name and content suggest.
    pub(crate) fn of_text(given: Option<Self>, name: &str, text: &str) -> Result<Self> {
        let (name, start) = (name.to_lowercase(), text.trim_start());
        ensure!(!start.is_empty(), "it is empty");
        if let Some(format) = given {
            return Ok(format);
        }
        Ok(if start.starts_with('{') {
            ensure!(!name.ends_with(".1pif") && !text.lines().any(|line| line == PIF_SEPARATOR), PIF);
            json::Head::of(text)?.format()?
        } else if start.starts_with('<') && text.contains("<KeePassFile") {
            bail!("this is KeePass's XML export; import the .kdbx file itself, and delete this one")
        } else if start.starts_with("-----BEGIN PGP MESSAGE") {
            bail!("this export is encrypted with OpenPGP; export as CSV, without encryption")
        } else if name.ends_with(".csv") || name.ends_with(".tsv") {
            Self::Csv
        } else if name.starts_with(".env") || name.ends_with(".env") {
            Self::Env
        } else if table::has_header(text) {
            Self::Csv
        } else if env::starts_with_variable(text) {
            Self::Env
        } else {
            bail!(
                "expected a JSON export of Habitat or Bitwarden, a 1PUX or KDBX file, a CSV export with its header, \
                 or a .env file"
            )
        })
    }
}
