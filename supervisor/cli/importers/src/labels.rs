//! Makes titles, tags and fields' names that the vault accepts.

use habitat_api::item::{LABEL_CHARS, check_title};

use crate::address::without_credentials;

/// One line of at most `most` characters, which may be empty.
pub fn one_line(text: &str, most: usize) -> String {
    let letters = text.trim().chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    String::from_iter(letters.take(most)).trim().to_owned()
}

/// Shortens a name that many entries copy. A name that was too long for a label stays too long, so it is reported.
pub fn bounded(name: &str) -> &str {
    &name[..name.floor_char_boundary((LABEL_CHARS + 1) * char::MAX.len_utf8())]
}

/// A title, and why it is not the given one.
pub fn title(given: &str, fallback: &str) -> (String, Option<&'static str>) {
    let given = given.trim();
    // Some programs take the address for a title.
    let shown = without_credentials(given).filter(|_| given.contains("://"));
    let line = one_line(shown.as_deref().unwrap_or(given), LABEL_CHARS);
    let (title, reason) = if shown.is_some() {
        (line, Some("its title was an address with credentials, which are left out of the title"))
    } else if line.is_empty() {
        (one_line(fallback, LABEL_CHARS), Some("it had no title"))
    } else {
        let reason = (line != given).then_some("its title was too long, or not one line of text");
        (line, reason)
    };
    if title.is_empty() {
        ("Untitled".to_owned(), reason)
    } else if check_title(&title).is_err() {
        let reason = reason.or(Some("its title would have read as an id or a tag"));
        (one_line(&format!("Item {title}"), LABEL_CHARS), reason)
    } else {
        (title, reason)
    }
}
