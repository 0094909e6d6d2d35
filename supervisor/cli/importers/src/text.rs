//! Decodes an exported file.

use anyhow::{Result, bail, ensure};

/// Accepts UTF-8, or UTF-16 with a byte order mark. A wrong guess at a legacy code page would corrupt passwords.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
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
