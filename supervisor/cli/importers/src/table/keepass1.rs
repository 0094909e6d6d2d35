//! KeePass 1.x quotes every cell, and within one writes `\"` and `\\`.

use anyhow::{Result, bail};

use crate::text::line_ends;

/// Rewrites the table as ordinary CSV. Any other use of a backslash shows that another program has written the file.
pub fn without_escapes(table: &str, first_line: usize) -> Result<String> {
    let (mut plain, mut is_quoted) = (String::with_capacity(table.len()), false);
    let mut letters = table.chars().peekable();
    while let Some(letter) = letters.next() {
        match (letter, is_quoted, letters.peek()) {
            ('\\', true, Some('"')) => plain.extend(letters.next().into_iter().chain(['"'])),
            ('\\', true, Some('\\')) => plain.extend(letters.next()),
            ('\\', ..) | ('"', true, Some('"')) => bail!(
                "line {}: the header is KeePass 1.x's, but a backslash or a quote is not written as KeePass writes \
                 it, so the values are in doubt; import the database itself, or export again with line ends unchanged",
                first_line + line_ends(&plain)
            ),
            _ => {
                is_quoted ^= letter == '"';
                plain.push(letter);
            }
        }
    }
    Ok(plain)
}
