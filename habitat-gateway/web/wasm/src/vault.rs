//! Operations on items and the master key.

use anyhow::{Context, Error, Result, anyhow};
use habitat_api::item::{Delivery, Fields, Item, ItemChanges, Secrets, TOTP};
use habitat_api::network::Endpoint;
use habitat_api::secret::Secret;
use habitat_api::{Binding, Bound, Bytes, Envelope, MasterLock, Opening};
use habitat_crypto::master_key::MasterKey;
use habitat_crypto::{envelope, handover, totp};
use serde::Serialize;

/// Names and values, in the form that JavaScript's `Map` takes and gives.
pub type TextFields = Vec<(String, String)>;
/// Unix time. WebAssembly has no clock, so the caller passes it in.
type Seconds = u64;

pub fn to_text(fields: Fields) -> TextFields {
    fields.into_iter().map(|(name, value)| (name, text(&value))).collect()
}

pub fn from_text(fields: TextFields) -> Fields {
    fields.into_iter().map(|(name, value)| (name, Secret::new(value))).collect()
}

fn text(value: &Secret) -> String {
    String::from_utf8_lossy(value.expose()).into_owned()
}

/// A User item is sealed for its hosts before the service sees them, so they need the service's spelling and order.
pub fn canonical_hosts((hosts, delivery): (Vec<String>, Delivery)) -> Result<Vec<Endpoint>> {
    let hosts = hosts.iter().map(|host| delivery.read_host(host)).collect::<Result<_, _>>();
    let mut item = Item { hosts: hosts.map_err(|problem| anyhow!("hosts: {problem}"))?, ..Item::default() };
    item.tidy();
    Ok(item.hosts)
}

/// An item as it is brokered, if its value is of a known kind.
pub fn recognize((username, fields): (Option<String>, TextFields)) -> Result<Option<Item>> {
    let (fields, new) = (from_text(fields), Item::default());
    let changes = ItemChanges { username, ..ItemChanges::default() }.recognizing(&fields);
    let item = changes.with_database_host(&new, &fields).map_err(Error::msg)?.applied_to(&new);
    Ok(Some(item).filter(|item| item.delivery != Delivery::Injected))
}

pub fn flatten_secrets(Secrets(fields): Secrets) -> Result<TextFields> {
    Ok(to_text(fields))
}

#[derive(Serialize)]
pub struct OneTimeCode {
    code: String,
    period: Seconds,
}

pub fn one_time_code((seed, now): (String, Seconds)) -> Result<OneTimeCode> {
    let code = totp::code_at(&Secret::new(seed.as_str()), now).map_err(Error::msg)?;
    Ok(OneTimeCode { code: text(&code), period: period(&seed) })
}

/// How long a code of a valid seed lasts. Only the page's countdown uses it.
fn period(seed: &str) -> Seconds {
    let query = seed.trim().rsplit_once('?').map_or("", |(_, query)| query);
    let given =
        form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name.eq_ignore_ascii_case("period"));
    given.and_then(|(_, seconds)| seconds.parse().ok()).unwrap_or(30)
}

pub fn field_value((fields, name, now): (TextFields, String, Seconds)) -> Result<String> {
    value_at(from_text(fields), &name, now).map(|value| text(&value))
}

/// As `envelope::value`, which would read the system's clock for a one-time code.
fn value_at(fields: Fields, name: &str, now: Seconds) -> Result<Secret> {
    match fields.get(name) {
        Some(seed) if name == TOTP => totp::code_at(seed, now).map_err(Error::msg),
        _ => envelope::value(fields, name),
    }
}

/// Replaces `password` with a new master key.
pub fn create_key(password: &mut Secret) -> Result<MasterLock> {
    let (master, lock) = MasterKey::create(password)?;
    *password = master.into_bytes();
    Ok(lock)
}

/// Replaces `password` with the master key.
pub fn unlock_key(password: &mut Secret, lock: &MasterLock) -> Result<()> {
    *password = MasterKey::unlock(password, lock)?.into_bytes();
    Ok(())
}

/// Fails for fields that break the vault's rules, which the service cannot check for a User item.
pub fn seal(key: &Secret, items: Vec<(Binding, TextFields)>) -> Result<Vec<Envelope>> {
    let master = MasterKey::from_bytes(key.clone())?;
    let seal = |(binding, fields)| {
        let (secrets_enc, item_key) = envelope::seal(&binding, &from_text(fields))?;
        Ok(Envelope { secrets_enc, dek_wrapped: master.wrap(&item_key) })
    };
    items.into_iter().map(seal).collect()
}

pub fn open(key: &Secret, item: &Bound) -> Result<TextFields> {
    open_fields(key, item).map(to_text)
}

fn open_fields(key: &Secret, item: &Bound) -> Result<Fields> {
    let master = MasterKey::from_bytes(key.clone())?;
    envelope::open(item, Some(unwrap(&master, &item.envelope.dek_wrapped)?))
}

fn unwrap(master: &MasterKey, wrapped: &Bytes) -> Result<Secret> {
    master.unwrap(wrapped).context("the item does not open with this master key; lock, and unlock again")
}

/// Moves item keys from one master key to another. `keys` is the old key followed by the new one.
pub fn rewrap(keys: &Secret, wrapped: Vec<Bytes>) -> Result<Vec<Bytes>> {
    let (old, new) = keys.expose().split_at(keys.expose().len() / 2);
    let (old, new) = (MasterKey::from_bytes(Secret::new(old))?, MasterKey::from_bytes(Secret::new(new))?);
    wrapped.iter().map(|item_key| Ok(new.wrap(&unwrap(&old, item_key)?))).collect()
}

/// Opens the field that a call needs, and encrypts it to the vault-keeper.
pub fn hand_over(key: &Secret, (opening, now): (Opening, Seconds)) -> Result<Bytes> {
    let Opening { wanted, keepers_public_key, .. } = opening;
    let value = value_at(open_fields(key, &wanted.item)?, &wanted.field, now)?;
    handover::seal(&keepers_public_key, &wanted.field, &value)
}
