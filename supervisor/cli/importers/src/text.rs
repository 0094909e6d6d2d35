//! A file as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use habitat_api::limits::IMPORT_BYTES;

/// UTF-8, or UTF-16 with a byte order mark. To guess at a code page would be to guess at passwords.
pub fn read(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let too_large = format!("it is over the limit of {} MiB; export it in parts", IMPORT_BYTES >> 20);
    ensure!(file.metadata()?.len() <= IMPORT_BYTES as u64, too_large);
    // A pipe has no length.
    let mut bytes = Vec::new();
    file.take(IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= IMPORT_BYTES, too_large);

    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let line_of = |letter| line_ends(text.split(letter).next().unwrap_or_default()) + 1;
    if text.contains('\0') {
        bail!(
            "line {} holds a zero byte, so this is a database, an archive, a workbook, or UTF-16 without a byte \
             order mark; export it as CSV or JSON in UTF-8",
            line_of('\0')
        );
    }
    ensure!(
        !is_malformed,
        "line {} is not {}; if the file was saved in a legacy code page, save it as UTF-8 (\"CSV UTF-8\" in Excel)",
        line_of(char::REPLACEMENT_CHARACTER),
        encoding.name()
    );
    Ok(text.into_owned())
}

/// Counts LF, CRLF and a lone CR alike.
pub fn line_ends(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
