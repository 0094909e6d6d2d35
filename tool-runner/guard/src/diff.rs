//! Shows the owner all that a change to a file does.

use std::fmt::Write;
use std::time::Duration;

use similar::TextDiff;

/// After this long the diff is still correct, but may not be minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);

/// The hunks of a unified diff. Bytes are compared, since two different lines can look alike once escaped.
pub fn hunks(old: &[u8], new: &[u8]) -> String {
    // Map each byte to a character with that low byte. CR is moved to U+010D, so that it does not count as a line
    // end.
    let widen = |bytes: &[u8]| {
        String::from_iter(bytes.iter().map(|&byte| if byte == b'\r' { '\u{10d}' } else { byte.into() }))
    };
    let (old, new) = (widen(old), widen(new));
    let hunks = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &new).unified_diff().to_string();
    visible(&Vec::from_iter(hunks.chars().map(|c| c as u8)))
}

/// Escapes control and invisible characters. The owner approves a change by this text, so it must not be able to
/// deceive.
pub fn visible(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            let is_unseen = matches!(
                c,
                '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
                    | '\u{e0000}'..='\u{e007f}'
            );
            if is_unseen || c.is_control() && c != '\n' && c != '\t' {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        let _cannot_fail = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}
