//! A KeePass database. It is decrypted in memory, so no file holds its passwords in the clear.

use anyhow::{Context, Result, anyhow};
use habitat_api::Time;
use habitat_api::item::{ItemType, TOTP};
use habitat_api::secret::Secret;
use keepass::db::{DatabaseOpenError, EntryRef};
use keepass::{Database, DatabaseKey};

use crate::Import;
use crate::draft::{Draft, NOTES, PASSWORD, unix_time};
use crate::labels::bounded;

/// KeePass 2 keeps a one-time code's settings in several fields, with these parameters of an `otpauth` address.
const TOTP_FIELDS: [(&str, &str); 4] = [
    ("TimeOtp-Secret-Base32", "secret"),
    ("TimeOtp-Length", "digits"),
    ("TimeOtp-Period", "period"),
    ("TimeOtp-Algorithm", "algorithm"),
];

pub fn read(content: &[u8], password: Option<&Secret>, key_file: Option<&[u8]>) -> Result<Import> {
    let mut key = DatabaseKey::new();
    if let Some(password) = password {
        key = key.with_password(str::from_utf8(password.expose()).ok().context("the password is not UTF-8")?);
    }
    if let Some(mut key_file) = key_file {
        key = key.with_keyfile(&mut key_file)?;
    }
    // The library's errors may quote what it has decrypted.
    let database = Database::parse(content, key).map_err(|error| match error {
        DatabaseOpenError::Key(_) | DatabaseOpenError::Cryptography(_) => anyhow!(
            "the password is wrong, or the database also needs its key file (--key-file) or a hardware key"
        ),
        _ => anyhow!("it is damaged, or no KeePass database; open it in KeePass, and save it again"),
    })?;
    let (mut import, bin) = (Import::new("KeePass database"), database.recycle_bin().map(|bin| bin.id()));
    let (mut groups, mut number) = (vec![(database.root().id(), String::new(), false)], 0);
    while let Some((id, path, is_in_bin)) = groups.pop() {
        let Some(group) = database.group(id) else { continue };
        for entry in group.entries() {
            number += 1;
            let mut draft = draft(&entry, format!("entry {number}"));
            draft.tags.push(path.clone());
            draft.skip = is_in_bin.then_some("it is in the recycle bin");
            import.add(draft);
        }
        let below = group.groups().map(|child| {
            let path = if path.is_empty() { child.name.clone() } else { format!("{path}/{}", child.name) };
            (child.id(), bounded(&path).to_owned(), is_in_bin || Some(child.id()) == bin)
        });
        groups.extend(Vec::from_iter(below).into_iter().rev());
    }
    Ok(import)
}

fn draft(entry: &EntryRef<'_>, place: String) -> Draft {
    let time =
        |time: Option<chrono::NaiveDateTime>| time.map_or(Time(0), |at| unix_time(at.and_utc().timestamp()));
    let mut draft = Draft {
        place,
        title: Some(entry.get_title().unwrap_or_default().to_owned()),
        username: entry.get_username().unwrap_or_default().to_owned(),
        addresses: Vec::from_iter(entry.get_url().map(str::to_owned)),
        tags: entry.tags.clone(),
        created_at: time(entry.times.creation),
        updated_at: time(entry.times.last_modification),
        ..Draft::default()
    };
    let seed = entry.get_raw_otp_value().map(str::to_owned).or_else(|| seed_of_fields(entry));
    draft.set(TOTP, seed.unwrap_or_default());
    let mut fields = Vec::from_iter(entry.fields.iter().map(|(name, value)| (name.as_str(), value.get())));
    fields.sort();
    for (name, value) in fields {
        match name {
            "Title" | "UserName" | "URL" | "otp" => {}
            "Password" => draft.set(PASSWORD, value),
            "Notes" => draft.set(NOTES, value),
            _ if name.starts_with("KP2A_URL") => draft.addresses.push(value.clone()),
            _ => draft.custom.push((name.to_owned(), value.clone())),
        }
    }
    let is_empty = |name| entry.get(name).is_none_or(str::is_empty);
    if ["UserName", "Password", "URL"].into_iter().all(is_empty) && !is_empty("Notes") {
        draft.item_type = ItemType::SecureNote;
    }
    if ["UserName", "Password"].iter().filter_map(|name| entry.get(name)).any(|text| text.contains("{REF:")) {
        draft.remark("its user name or password is a reference to another entry, and is kept as written");
    }
    if entry.attachments().next().is_some() {
        draft.remark("its attachments cannot come along");
    }
    let earlier = entry.history.iter().flat_map(|history| history.get_entries());
    if earlier.filter_map(|old| old.get_password()).any(|old| Some(old) != entry.get_password()) {
        draft.remark("its earlier passwords cannot come along");
    }
    draft
}

fn seed_of_fields(entry: &EntryRef<'_>) -> Option<String> {
    entry.get(TOTP_FIELDS[0].0)?;
    let given = TOTP_FIELDS.iter().filter_map(|(field, parameter)| {
        // KeePass writes an algorithm as `HMAC-SHA-256`.
        let value = entry.get(field)?.trim_start_matches("HMAC-").replace(['-', ' '], "");
        Some((parameter, value))
    });
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    Some(format!("otpauth://totp/KeePass?{query}"))
}
