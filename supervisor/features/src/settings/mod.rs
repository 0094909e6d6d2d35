//! Runtime settings: three sections of JSON, each stored sealed.

mod masking;
mod program;
mod recipient;
mod resolve;
mod server_changes;
mod shape;
mod usable;

use std::rc::Rc;

use habitat_api::env_name::suggests_a_secret;
use habitat_api::{Code, Delivery, Fault, Item, Json, Reference, Section, StoredSection};
use habitat_policy::principal::Principal;
use habitat_policy::references::{Piece, parse_references};
use habitat_store::{Store, damaged, tables};
use habitat_warden::audit::{Audit, Entry};
use habitat_warden::supervisor::Supervisor;
use habitat_warden::vault::Vault;
use habitat_warden::warden::Warden;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use self::masking::{MASK, masked};
pub use self::program::ProgramSetting;
pub use self::server_changes::ServerChanges;
use self::shape::{Place, Text};

const SECTION_BYTES: usize = 1 << 20;

pub enum SectionWrite {
    Patch(Json),
    Replace(Json),
}

pub struct Settings {
    store: Rc<Store>,
    audit: Rc<Audit>,
    supervisor: Rc<Supervisor>,
    vault: Rc<Vault>,
}

impl Settings {
    pub fn new(warden: &Warden) -> Rc<Self> {
        Rc::new(Self {
            store: warden.store.clone(),
            audit: warden.audit.clone(),
            supervisor: warden.supervisor.clone(),
            vault: warden.vault.clone(),
        })
    }

    /// With its references and its literal secrets as they were written.
    pub async fn read<T: DeserializeOwned>(&self, section: Section) -> Result<T, Fault> {
        serde_json::from_value(self.section(section).await?).map_err(|_| damaged())
    }

    pub async fn settings_naming(&self, item: &Reference) -> Result<Vec<String>, Fault> {
        let (Item { id, title, .. }, mut paths) = (self.vault.find_item(item).await?.item, Vec::new());
        let names_it = |piece: &Piece<'_>| matches!(*piece, Piece::Vault { item, .. } if item == title || Reference(item.into()).as_id() == Some(id));
        for section in Section::iter() {
            let mut value = self.stored_section(section).await?.unwrap_or_default();
            let texts = shape::texts(section, &mut value).unwrap_or_default().into_iter();
            let naming =
                texts.filter(|one| parse_references(one.text).unwrap_or_default().iter().any(names_it));
            paths.extend(naming.map(|one| shape::path(section, &one.pointer)));
        }
        Ok(paths)
    }

    pub async fn show(&self, only: Option<Section>) -> Result<Json, Fault> {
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
        write: SectionWrite,
    ) -> Result<(StoredSection, Option<ServerChanges>), Fault> {
        // The lock serializes writes, and keeps the items that are checked here from being removed meanwhile.
        let keys = self.vault.lock().await?;
        let (old, mut new, given) = match write {
            // A damaged section can be replaced.
            SectionWrite::Replace(Json(new)) => {
                (self.stored_section(section).await?.unwrap_or_default(), new.clone(), new)
            }
            SectionWrite::Patch(Json(patch)) => {
                let old = self.section(section).await?;
                (old.clone(), merge(old, patch.clone()), patch)
            }
        };
        let invalid = |problem| Code::InvalidRequest.because(problem);
        if new.to_string().len() > SECTION_BYTES {
            return Err(invalid(format!("a section may have {SECTION_BYTES} bytes")));
        }
        let (mut warnings, mut kept) = (Vec::new(), Vec::new());
        for Text { pointer, place, text } in shape::texts(section, &mut new).map_err(invalid)? {
            let (path, stored) =
                (shape::path(section, &pointer), old.pointer(&pointer).and_then(Value::as_str));
            match stored.filter(|stored| stored == text || masked(place, stored) == *text || text == MASK) {
                Some(stored) => {
                    let is_entered = stored == text && given.pointer(&pointer).is_some();
                    if !is_entered && self.gives_a_secret(&pointer, place, stored).await {
                        kept.push(pointer.clone());
                    }
                    stored.clone_into(text);
                }
                None if place != Place::Open && text.contains(MASK) => {
                    return Err(invalid(format!(
                        "{path}: {MASK} keeps a stored value only as a read gave it; give the value"
                    )));
                }
                None => {
                    let checked = self.check_references(text).await;
                    checked.map_err(|fault| Fault { message: format!("{path}: {fault}"), ..fault })?;
                    usable::check_text(section, &pointer, text)
                        .map_err(|problem| invalid(format!("{path}: {problem}")))?;
                }
            }
            if pointer.split('/').nth(2) == Some("args") && text.contains("vault(") {
                warnings.push(format!("{path}: unless the item is brokered, `ps` shows its value to every account on this machine; prefer `env`"));
            }
            if may_be_a_secret(&pointer, place, text) {
                warnings.push(format!("{path} holds a literal; if it is a secret, put it in the vault and write vault(\"ITEM\", \"password\")"));
            }
        }
        refuse_moved_secrets(section, &old, &new, &kept).map_err(invalid)?;
        usable::check_folders(section, &old, &new).map_err(invalid)?;
        let servers = (section == Section::McpServers).then(|| ServerChanges::between(&old, &new));
        let (sealed, value) = (self.audit.key.seal_json(&place(section), &new), shown(section, new)?);
        let entry = Entry::new("config.changed", owner.origin())
            .facts(json!({ "section": section }))
            .payload(value.0.to_string());
        self.audit
            .record(entry, |batch| {
                keys.guard(batch);
                tables::settings::put(&section.to_string(), sealed, batch);
                servers.iter().for_each(|servers| servers.forget_removed_tools(batch));
            })
            .await?;
        Ok((StoredSection { section, value, warnings }, servers))
    }

    /// A brokered item gives only a placeholder, which is swapped for the item's own hosts alone.
    async fn gives_a_secret(&self, pointer: &str, place: Place, text: &str) -> bool {
        let has_literal = match place {
            Place::Open if !pointer.contains("/args/") => return false,
            Place::Open => may_be_a_secret(pointer, place, text),
            Place::Address | Place::Secret => masked(place, text) != text,
        };
        for piece in parse_references(text).unwrap_or_default() {
            let is_safe = match piece {
                Piece::Text(_) => true,
                Piece::Env(_) => false,
                Piece::Vault { item, .. } => self
                    .vault
                    .item_of_setting(item)
                    .await
                    .is_ok_and(|found| found.item.delivery != Delivery::Injected),
            };
            if !is_safe {
                return true;
            }
        }
        has_literal
    }

    async fn check_references(&self, text: &str) -> Result<(), Fault> {
        let invalid = |problem: &str| Code::InvalidRequest.because(problem);
        for piece in parse_references(text).map_err(invalid)? {
            let Piece::Vault { item, field } = piece else { continue };
            let found = self.vault.item_of_setting(item).await.and_then(|sealed| {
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
        let Some(sealed) = tables::settings::get(&self.store, &section.to_string()).await? else {
            return Ok(Some(json!({})));
        };
        Ok(self.audit.key.open_json(&place(section), &sealed).ok())
    }
}

/// `kept` has the pointers of the secrets that the write takes over from `old`.
fn refuse_moved_secrets(section: Section, old: &Value, new: &Value, kept: &[String]) -> Result<(), String> {
    let entry_of = |pointer| recipient::entry_of(section, pointer);
    for entry in kept.iter().map(|pointer| entry_of(pointer)) {
        let changed = old.pointer(entry).zip(new.pointer(entry));
        if let Some(key) = changed.and_then(|(old, new)| recipient::changed_key(old, new)) {
            let secrets = kept.iter().filter(|pointer| entry_of(pointer) == entry);
            return Err(format!(
                "nothing was changed: a stored secret stays with the host or program that it was entered for, and \
                 {}.{key} would name another; in the same change, enter again or remove {}",
                shape::path(section, entry),
                Vec::from_iter(secrets.map(|pointer| shape::path(section, pointer))).join(", ")
            ));
        }
    }
    Ok(())
}

fn may_be_a_secret(pointer: &str, place: Place, text: &str) -> bool {
    let has_literal = |place, text: &str| masked(place, text) != text;
    match (place, text.split_once('=')) {
        _ if text.contains("://") && has_literal(Place::Address, text) => true,
        (Place::Open, Some((option, value))) => {
            suggests_a_secret(option) && has_literal(Place::Secret, value)
        }
        (Place::Secret, _) => {
            suggests_a_secret(pointer.rsplit('/').next().unwrap_or_default()) && has_literal(place, text)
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
