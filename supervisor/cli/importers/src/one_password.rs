//! 1Password's 1PUX export: a ZIP archive, whose `export.data` is JSON. Nearly every member may be absent or null.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use habitat_api::item::{ItemType, TOTP};
use habitat_api::limits::IMPORT_BYTES;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Import;
use crate::draft::{ARCHIVED, Draft, NOTES, PASSWORD, unix_time};
use crate::json::{self, Head, List, text};
use crate::labels::bounded;

/// The built-in fields of a card and of an identity, under the names that other imports give them.
const NAMES: [(ItemType, &str, &str); 8] = [
    (ItemType::Card, "cardholder", "card.cardholder_name"),
    (ItemType::Card, "ccnum", "card.number"),
    (ItemType::Card, "cvv", "card.code"),
    (ItemType::Card, "type", "card.brand"),
    (ItemType::Identity, "firstname", "identity.first_name"),
    (ItemType::Identity, "lastname", "identity.last_name"),
    (ItemType::Identity, "email", "identity.email"),
    (ItemType::Identity, "defphone", "identity.phone"),
];

#[derive(Deserialize)]
struct Export {
    accounts: Vec<Account>,
}

#[derive(Deserialize)]
struct Account {
    vaults: List<Vault>,
}

#[derive(Deserialize)]
struct Vault {
    attrs: Option<Attributes>,
    items: List<Record>,
}

#[derive(Deserialize)]
struct Attributes {
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    /// Early versions of the format put each record within another.
    item: Option<Box<Record>>,
    category_uuid: Option<String>,
    state: Option<String>,
    trashed: Option<bool>,
    created_at: Option<i64>,
    updated_at: Option<i64>,
    overview: Option<Overview>,
    details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Overview {
    title: Option<String>,
    url: Option<String>,
    urls: List<Address>,
    tags: List<String>,
}

#[derive(Deserialize)]
struct Address {
    url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    login_fields: List<LoginField>,
    password: Option<String>,
    notes_plain: Option<String>,
    sections: List<Section>,
    password_history: List<IgnoredAny>,
    document_attributes: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct LoginField {
    name: Option<String>,
    value: Option<String>,
    designation: Option<String>,
}

#[derive(Deserialize)]
struct Section {
    fields: List<Field>,
}

#[derive(Deserialize)]
struct Field {
    id: Option<String>,
    title: Option<String>,
    /// One member, whose name is the value's type.
    value: Option<BTreeMap<String, Value>>,
    file: Option<IgnoredAny>,
}

pub fn read_archive(content: &[u8]) -> Result<Import> {
    const DAMAGED: &str = "the archive is damaged, or has a password; export it again";
    let mut archive = zip::ZipArchive::new(Cursor::new(content)).ok().context(DAMAGED)?;
    let index = archive.index_for_name("export.data").context(
        "this is a ZIP archive or a workbook, and no 1PUX export; import the CSV file within it, or save it as CSV",
    )?;
    let (file, mut data) = (archive.by_index(index).ok().context(DAMAGED)?, Vec::new());
    file.take(IMPORT_BYTES as u64 + 1).read_to_end(&mut data).ok().context(DAMAGED)?;
    ensure!(
        data.len() <= IMPORT_BYTES,
        "unpacked, it is over the limit of {} MiB; export it in parts",
        IMPORT_BYTES >> 20
    );
    read(&crate::text::decode(&data)?)
}

pub fn read(text: &str) -> Result<Import> {
    Head::of(text)?;
    let Export { accounts } = json::parse(text, "1Password's export")?;
    let (mut import, mut number) = (Import::new("1Password 1PUX"), 0);
    for Vault { attrs, items } in accounts.into_iter().filter_map(|account| account.vaults).flatten() {
        let name = attrs.and_then(|attributes| attributes.name).unwrap_or_default();
        for mut record in items.into_iter().flatten() {
            number += 1;
            let mut draft = record.item.take().map_or(record, |inner| *inner).draft(format!("item {number}"));
            draft.tags.push(bounded(&name).to_owned());
            import.add(draft);
        }
    }
    Ok(import)
}

impl Record {
    fn draft(self, place: String) -> Draft {
        let (overview, details) = (self.overview.unwrap_or_default(), self.details.unwrap_or_default());
        let others = overview.urls.into_iter().flatten().filter_map(|address| address.url);
        let others = Vec::from_iter(others.filter(|url| Some(url) != overview.url.as_ref()));
        let is_trashed = self.trashed == Some(true) || self.state.as_deref() == Some("trashed");
        let mut draft = Draft {
            place,
            title: Some(overview.title.unwrap_or_default()),
            item_type: match self.category_uuid.as_deref() {
                Some("001" | "005") => ItemType::Login,
                Some("002") => ItemType::Card,
                Some("003") => ItemType::SecureNote,
                Some("004") => ItemType::Identity,
                _ => ItemType::Custom,
            },
            addresses: overview.url.into_iter().chain(others).collect(),
            tags: overview.tags.unwrap_or_default(),
            created_at: unix_time(self.created_at.unwrap_or(0)),
            updated_at: unix_time(self.updated_at.unwrap_or(0)),
            skip: is_trashed.then_some("it is in the trash"),
            ..Draft::default()
        };
        draft.tags.extend(self.state.filter(|state| state == ARCHIVED));
        draft.set(PASSWORD, details.password.unwrap_or_default());
        draft.set(NOTES, details.notes_plain.unwrap_or_default());
        for LoginField { name, value, designation } in details.login_fields.into_iter().flatten() {
            place_value(&mut draft, &designation.unwrap_or_default(), name, value.unwrap_or_default());
        }
        let sections = details.sections.into_iter().flatten();
        sections.filter_map(|section| section.fields).flatten().for_each(|field| field.place(&mut draft));
        if details.password_history.is_some_and(|list| !list.is_empty()) {
            draft.remark("its earlier passwords cannot come along");
        }
        if details.document_attributes.is_some() {
            draft.skip = draft.skip.or(Some("it is a document, and files cannot come along"));
        }
        draft
    }
}

impl Field {
    fn place(self, draft: &mut Draft) {
        let (id, (kind, mut value)) =
            (self.id.unwrap_or_default(), self.value.into_iter().flatten().next().unwrap_or_default());
        let known = NAMES.iter().find(|(item_type, own, _)| *item_type == draft.item_type && *own == id);
        let name = known.map(|(.., name)| (*name).to_owned());
        let name = name.or(self.title.filter(|title| !title.is_empty())).unwrap_or_else(|| id.clone());
        let (role, value) = match (kind.as_str(), value.as_i64()) {
            _ if self.file.is_some() || kind == "file" => {
                return draft.remark("an attachment cannot come along");
            }
            ("reference", _) => return draft.remark("a link to another item cannot come along"),
            ("totp", _) => (TOTP, text(value)),
            ("sshKey", _) => {
                let member = |pointer| value.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
                draft.custom.extend(member("/metadata/publicKey").map(|key| ("public_key".to_owned(), key)));
                // The first is in OpenSSH's format, and the second in PKCS #8.
                (
                    PASSWORD,
                    member("/metadata/privateKey").or_else(|| member("/privateKey")).unwrap_or_default(),
                )
            }
            ("email", _) if value.is_object() => ("", text(value["email_address"].take())),
            ("date", Some(seconds)) => {
                let day = chrono::DateTime::from_timestamp(seconds, 0).map(|time| time.date_naive());
                ("", day.map_or_else(|| seconds.to_string(), |day| day.to_string()))
            }
            ("monthYear", Some(both)) if draft.item_type == ItemType::Card && id == "expiry" => {
                draft.custom.push(("card.exp_month".to_owned(), (both % 100).to_string()));
                return draft.custom.push(("card.exp_year".to_owned(), (both / 100).to_string()));
            }
            ("monthYear", Some(both)) => ("", format!("{}-{:02}", both / 100, both % 100)),
            _ => match value {
                Value::Object(parts) => {
                    let part = |(part, value)| (format!("{}.{part}", bounded(&name)), text(value));
                    return draft.custom.extend(parts.into_iter().map(part));
                }
                value if draft.item_type == ItemType::Identity => ("", text(value)),
                value => (if id == "credential" { PASSWORD } else { id.as_str() }, text(value)),
            },
        };
        place_value(draft, role, Some(name), value);
    }
}

/// The first value in the role of the user name, the password or the seed is the item's own. Others keep their names.
fn place_value(draft: &mut Draft, role: &str, name: Option<String>, value: String) {
    match role {
        "username" if draft.username.is_empty() => draft.username = value,
        PASSWORD | TOTP if !draft.has(role) => draft.set(role, value),
        _ => draft.custom.push((name.unwrap_or_default(), value)),
    }
}
