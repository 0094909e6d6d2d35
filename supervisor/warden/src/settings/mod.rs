//! Runtime settings: three sections of JSON, each stored sealed.

mod masking;
mod references;
mod shape;

use habitat_protocol::api::{Code, Fault, Json, Reference, Section, StoredSection};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use self::masking::{MASK, masked};
use self::references::Piece;
use self::shape::{Place, Text};
use crate::audit::Entry;
use crate::principal::Principal;
use crate::store::{damaged, values};
use crate::warden::Warden;

const SECTION_BYTES: usize = 1 << 20;
/// A variable or a header with one of these in its name most likely holds a secret.
const SECRET_WORDS: [&str; 7] = ["auth", "cookie", "credential", "key", "pass", "secret", "token"];

pub enum Write {
    Patch(Json),
    Replace(Json),
}

impl Warden {
    pub async fn get_settings(&self, only: Option<Section>) -> Result<Json, Fault> {
        if let Some(section) = only {
            return shown(section, self.section(section).await?);
        }
        let mut all = json!({});
        for section in Section::iter() {
            all[section.to_string()] = shown(section, self.section(section).await?)?.0;
        }
        Ok(Json(all))
    }

    pub async fn write_section(
        &self,
        owner: &Principal,
        section: Section,
        write: Write,
    ) -> Result<StoredSection, Fault> {
        // It keeps two writes apart, and keeps the items that are checked here from going meanwhile.
        let keys = self.lock_vault().await?;
        let (old, mut new) = match write {
            // A damaged section can be replaced.
            Write::Replace(Json(new)) => (self.stored_section(section).await?.unwrap_or_default(), new),
            Write::Patch(Json(patch)) => {
                let old = self.section(section).await?;
                (old.clone(), merge(old, patch))
            }
        };
        let invalid = |problem| Code::InvalidRequest.because(problem);
        if new.to_string().len() > SECTION_BYTES {
            return Err(invalid(format!("a section may have {SECTION_BYTES} bytes")));
        }
        let mut warnings = Vec::new();
        for Text { pointer, place, text } in shape::texts(section, &mut new).map_err(invalid)? {
            let (path, stored) =
                (shape::path(section, &pointer), old.pointer(&pointer).and_then(Value::as_str));
            match stored.filter(|stored| stored == text || masked(place, stored) == *text || text == MASK) {
                Some(stored) => stored.clone_into(text),
                None if place != Place::Open && text.contains(MASK) => {
                    return Err(invalid(format!(
                        "{path}: {MASK} keeps a stored value only as a read gave it; give the value"
                    )));
                }
                None => self
                    .check_references(text)
                    .await
                    .map_err(|fault| Fault { message: format!("{path}: {fault}"), ..fault })?,
            }
            if may_be_a_secret(&pointer, place, text) {
                warnings.push(format!("{path} holds a literal; if it is a secret, put it in the vault and write vault(\"ITEM\", \"password\")"));
            }
        }
        let (row, value) = (
            values![section.to_string(), self.audit.key.seal_json(&place(section), &new)],
            shown(section, new)?,
        );
        let entry = Entry::new("config.changed", owner.origin())
            .facts(json!({ "section": section }))
            .payload(value.0.to_string());
        let statement = "INSERT INTO settings (section, sealed) VALUES ($1, $2) ON CONFLICT (section) DO UPDATE SET sealed = $2";
        self.audit
            .record(entry, |batch| {
                keys.guard(batch);
                batch.add(statement, row);
            })
            .await?;
        Ok(StoredSection { section, value, warnings })
    }

    async fn check_references(&self, text: &str) -> Result<(), Fault> {
        let invalid = |problem: &str| Code::InvalidRequest.because(problem);
        for piece in references::parse(text).map_err(invalid)? {
            let Piece::Vault { item, field } = piece else { continue };
            let found = self.find_item(&Reference(item.to_owned())).await.and_then(|sealed| {
                if sealed.item.has_agents_title && sealed.item.title == item {
                    return Err(invalid(&format!(
                        "an agent chose that title; name the item by its id, {}",
                        sealed.item.id
                    )));
                }
                if field == "username" && sealed.item.username.is_some() {
                    Ok(())
                } else {
                    sealed.want(field).map(drop)
                }
            });
            found.map_err(
                |fault| if fault.code == Code::Unavailable { fault } else { invalid(&fault.message) },
            )?;
        }
        Ok(())
    }

    async fn section(&self, section: Section) -> Result<Value, Fault> {
        self.stored_section(section).await?.ok_or_else(|| {
            Code::Unavailable.because(format!(
                "the stored section {section} was changed; write it anew with `anima config set {section}`"
            ))
        })
    }

    /// `None` if its row does not open.
    async fn stored_section(&self, section: Section) -> Result<Option<Value>, Fault> {
        let row = self
            .store
            .one("SELECT sealed FROM settings WHERE section = $1", values![section.to_string()])
            .await?;
        let Some(mut row) = row else { return Ok(Some(json!({}))) };
        Ok(row.take::<Vec<u8>>().and_then(|sealed| self.audit.key.open_json(&place(section), &sealed)).ok())
    }
}

fn may_be_a_secret(pointer: &str, place: Place, text: &str) -> bool {
    let is_telling = |name: &str| SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
    let has_literal = |place, text: &str| masked(place, text) != text;
    match (place, text.split_once('=')) {
        _ if text.contains("://") && has_literal(Place::Address, text) => true,
        (Place::Open, Some((option, value))) => is_telling(option) && has_literal(Place::Secret, value),
        (Place::Secret, _) => {
            is_telling(pointer.rsplit('/').next().unwrap_or_default()) && has_literal(place, text)
        }
        _ => false,
    }
}

fn place(section: Section) -> String {
    format!("settings {section}")
}

fn shown(section: Section, mut value: Value) -> Result<Json, Fault> {
    for Text { place, text, .. } in shape::texts(section, &mut value).map_err(|_| damaged())? {
        *text = masked(place, text);
    }
    Ok(Json(value))
}

/// RFC 7386. The nulls that it leaves are dropped when the shape is checked.
fn merge(old: Value, patch: Value) -> Value {
    let (Value::Object(mut members), Value::Object(changes)) = (old, &patch) else { return patch };
    for (key, change) in changes {
        let member = members.entry(key).or_insert(Value::Null);
        *member = merge(member.take(), change.clone());
    }
    members.into()
}
