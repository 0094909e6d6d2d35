//! Bitwarden's unencrypted JSON export. Nearly every member may be absent or null.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use habitat_api::item::{ItemType, TOTP};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::draft::{ARCHIVED, Draft, NOTES, PASSWORD, time};
use crate::json::{self, Head, List, text};
use crate::labels::bounded;
use crate::{Format, Import};

type Parts = Option<BTreeMap<String, Value>>;

#[derive(Deserialize)]
struct Export {
    folders: List<Option<Folder>>,
    collections: List<Option<Folder>>,
    items: Vec<Cipher>,
}

#[derive(Deserialize)]
struct Folder {
    id: Option<String>,
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cipher {
    r#type: u32,
    name: Option<String>,
    notes: Option<String>,
    folder_id: Option<String>,
    collection_ids: List<Option<String>>,
    fields: List<Option<CustomField>>,
    login: Option<Login>,
    card: Parts,
    identity: Parts,
    ssh_key: Parts,
    bank_account: Parts,
    drivers_license: Parts,
    passport: Parts,
    attachments: List<IgnoredAny>,
    password_history: List<IgnoredAny>,
    creation_date: Option<String>,
    revision_date: Option<String>,
    archived_date: Option<String>,
    deleted_date: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    uris: List<Option<Address>>,
    username: Option<String>,
    password: Option<String>,
    totp: Option<String>,
    fido2_credentials: List<IgnoredAny>,
}

#[derive(Deserialize)]
struct Address {
    uri: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CustomField {
    name: Option<String>,
    value: Option<Value>,
    linked_id: Option<IgnoredAny>,
}

pub fn read(text: &str) -> Result<Import> {
    let head = Head::of(text)?;
    ensure!(head.format()? == Format::BitwardenJson, "this is not Bitwarden's export; leave out --format");
    ensure!(
        head.encrypted != Some(true),
        "this Bitwarden export is encrypted; export again, and choose \".json\" instead of \".json (Encrypted)\""
    );
    let Export { folders, collections, items } = json::parse(text, "Bitwarden's export")?;
    let folders = folders.into_iter().chain(collections).flatten().flatten();
    let folders = HashMap::from_iter(folders.filter_map(|folder| folder.id.zip(folder.name)));
    let mut import = Import::new("Bitwarden JSON");
    for (cipher, number) in items.into_iter().zip(1..) {
        import.add(cipher.draft(format!("item {number}"), &folders));
    }
    Ok(import)
}

impl Cipher {
    fn draft(self, place: String, folders: &HashMap<String, String>) -> Draft {
        let login = self.login.unwrap_or_default();
        let folder_ids = self.folder_id.iter().chain(self.collection_ids.iter().flatten().flatten());
        let mut draft = Draft {
            place,
            title: Some(self.name.unwrap_or_default()),
            username: login.username.unwrap_or_default(),
            addresses: login.uris.into_iter().flatten().filter_map(|address| address?.uri).collect(),
            tags: folder_ids.filter_map(|id| folders.get(id)).map(|name| bounded(name).to_owned()).collect(),
            created_at: time(&self.creation_date.unwrap_or_default()),
            updated_at: time(&self.revision_date.unwrap_or_default()),
            skip: self.deleted_date.map(|_| "it is in the trash"),
            ..Draft::default()
        };
        draft.tags.extend(self.archived_date.map(|_| ARCHIVED.to_owned()));
        for (name, value) in [(PASSWORD, login.password), (TOTP, login.totp), (NOTES, self.notes)] {
            draft.set(name, value.unwrap_or_default());
        }
        let (item_type, prefix, parts) = match self.r#type {
            1 => (ItemType::Login, "", None),
            2 => (ItemType::SecureNote, "", None),
            3 => (ItemType::Card, "card.", self.card),
            4 => (ItemType::Identity, "identity.", self.identity),
            5 => (ItemType::Custom, "", self.ssh_key),
            6..=8 => (ItemType::Custom, "", self.bank_account.or(self.drivers_license).or(self.passport)),
            _ => return Draft { skip: Some("its type is one that Habitat does not know"), ..draft },
        };
        draft.item_type = item_type;
        for (name, value) in parts.into_iter().flatten() {
            // A call gets `password` when it names no field.
            if name == "privateKey" && !draft.has(PASSWORD) {
                draft.set(PASSWORD, text(value));
            } else {
                draft.custom.push((format!("{prefix}{}", snake_case(&name)), text(value)));
            }
        }
        let fields = Vec::from_iter(self.fields.into_iter().flatten().flatten());
        let left_behind = [
            ("passkeys", is_filled(&login.fido2_credentials)),
            ("attachments", is_filled(&self.attachments)),
            ("earlier passwords", is_filled(&self.password_history)),
            ("linked fields", fields.iter().any(|field| field.linked_id.is_some())),
        ];
        for (what, _) in left_behind.into_iter().filter(|(_, is_there)| *is_there) {
            draft.remark(format!("its {what} cannot come along"));
        }
        let pair =
            |field: CustomField| (field.name.unwrap_or_default(), text(field.value.unwrap_or_default()));
        draft.custom.extend(fields.into_iter().map(pair));
        draft
    }
}

fn is_filled(list: &List<IgnoredAny>) -> bool {
    list.as_ref().is_some_and(|list| !list.is_empty())
}

fn snake_case(camel_case: &str) -> String {
    let letters = camel_case.chars().flat_map(|letter| {
        letter.is_ascii_uppercase().then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
    });
    letters.collect()
}
