//! The text of an entry: by convention a password, and then lines of any kind.

use habitat_api::item::{ItemType, TOTP};

use crate::draft::{Draft, NOTES, PASSWORD};

const OTP_SCHEME: &str = "otpauth://";

pub fn fill(draft: &mut Draft, text: &str) {
    let rest = take_password(draft, text);
    let (mut notes, mut seed) = (String::new(), None);
    // Other `key: value` lines stay in the notes, because a field's name is not secret.
    for line in rest.split_inclusive('\n') {
        let (key, value) = line.split_once(':').unwrap_or_default();
        let value = value.trim();
        match key.trim_end().to_lowercase().as_str() {
            _ if value.is_empty() => notes.push_str(line),
            "login" | "user" | "username" if draft.username.is_empty() => draft.username = value.to_owned(),
            "url" | "website" => draft.addresses.push(value.to_owned()),
            "otpauth" if seed.is_none() && line.starts_with(OTP_SCHEME) => seed = Some(line.trim_end()),
            "otpauth" | "totp" if seed.is_none() => seed = Some(value),
            _ => notes.push_str(line),
        }
    }
    draft.set(TOTP, seed.unwrap_or_default());
    draft.set(NOTES, notes.trim_matches(['\r', '\n']));
}

/// Returns the lines after it.
fn take_password<'a>(draft: &mut Draft, text: &'a str) -> &'a str {
    if text.starts_with(OTP_SCHEME) {
        return text;
    }
    if text.starts_with("-----BEGIN ") {
        // To the last block's end, with the line end without which ssh refuses a key.
        let end_line = text.rfind("-----END ").and_then(|at| Some(at + text[at..].find('\n')? + 1));
        let (blocks, rest) = text.split_at(end_line.unwrap_or(text.len()));
        draft.item_type = ItemType::Custom;
        draft.set(PASSWORD, blocks);
        return rest;
    }
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    if first.ends_with('\r') {
        draft.remark("its first line ends in CRLF; the CR is not taken as part of the password");
    }
    draft.set(PASSWORD, first.strip_suffix('\r').unwrap_or(first));
    rest
}
