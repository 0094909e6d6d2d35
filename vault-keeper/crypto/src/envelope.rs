//! Envelope encryption. An item's fields are sealed as JSON under a fresh key, which is wrapped under the library's key.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};
use habitat_api::item::{DatabaseUrl, Delivery, Fields, Library, TOTP, check_fields};
use habitat_api::secret::Secret;
use habitat_api::{Binding, Bound, Bytes};
use serde_json::json;
use zeroize::Zeroizing;

use crate::seal::Key;
use crate::totp;

/// The associated data with which an item's key is wrapped.
pub const ITEM_KEY: &[u8] = b"habitat item key 1";
/// The longest JSON escape of one byte, as in `\u0001`.
const ESCAPED: usize = 6;
/// How an OpenSSH key starts in Base64: `openssh-key-v1`, and then the name of its cipher, which may be `none`.
const SSH_KEY: &str = "b3BlbnNzaC1rZXktdjEA";
const SSH_KEY_WITHOUT_CIPHER: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU";

/// Returns the sealed fields and the fresh key that opens them.
pub fn seal(binding: &Binding, fields: &Fields) -> anyhow::Result<(Bytes, Secret)> {
    check_fields(fields).map_err(anyhow::Error::msg)?;
    fields.get(TOTP).map(totp::check).transpose().map_err(anyhow::Error::msg)?;
    check_delivery(binding, fields)?;
    let object: BTreeMap<_, _> =
        fields.iter().map(|(name, value)| (name, String::from_utf8_lossy(value.expose()))).collect();
    // Allocate once, because a buffer that grows leaves unwiped copies in memory.
    let room = object.iter().map(|(name, text)| (name.len() + text.len() + 1) * ESCAPED).sum::<usize>() + 2;
    let mut plain = Zeroizing::new(Vec::with_capacity(room));
    serde_json::to_writer(&mut *plain, &object)?;
    let item_key = Secret::random();
    Ok((Bytes(Key::new(&item_key).context("no item key")?.seal(&context(binding), &plain)), item_key))
}

/// Checks that the default field, which a call gets when it names none, can be delivered in this way.
pub fn check_delivery(binding: &Binding, fields: &Fields) -> anyhow::Result<()> {
    let usual = fields.iter().find(|(name, _)| *name == "password" || fields.len() == 1 && *name != TOTP);
    let Some(text) = usual.map(|(_, value)| String::from_utf8_lossy(value.expose())) else { return Ok(()) };
    match binding.delivery {
        Delivery::Injected => {}
        Delivery::SshAgent => {
            let encoded =
                text.strip_prefix("-----BEGIN OPENSSH PRIVATE KEY-----").unwrap_or_default().trim_start();
            ensure!(encoded.starts_with(SSH_KEY), "the value is no private key in OpenSSH's format");
            ensure!(
                encoded.starts_with(SSH_KEY_WITHOUT_CIPHER),
                "the key has a passphrase, which no call can give; `anima vault add TITLE --preset ssh` asks for it once"
            );
        }
        Delivery::Postgres => {
            let server = DatabaseUrl::parse(&text).map_err(anyhow::Error::msg)?.server;
            ensure!(
                binding.hosts == [server.clone()],
                "a database's only host is the one in its URL; give {server}, or change the URL"
            );
        }
        Delivery::Brokered | Delivery::Aws => {
            ensure!(
                text.chars().count() >= 6,
                "a value under six characters cannot be masked in replies; add --inject"
            );
            ensure!(
                !text.chars().any(|letter| letter.is_ascii_control()),
                "the value has a line end or another control character, so no header can carry it; add --inject"
            );
        }
    }
    Ok(())
}

/// Pass `None` for an item key that could not be unwrapped, so that both failures give the same error.
pub fn open(Bound { binding, envelope }: &Bound, item_key: Option<Secret>) -> anyhow::Result<Fields> {
    let object: BTreeMap<String, String> = item_key
        .and_then(|item_key| Key::new(&item_key)?.open(&context(binding), &envelope.secrets_enc.0))
        .and_then(|plain| serde_json::from_slice(plain.expose()).ok())
        .with_context(|| habitat_api::item::does_not_open(binding.item_id))?;
    Ok(object.into_iter().map(|(name, value)| (name, Secret::new(value))).collect())
}

/// Applies `changes`. An empty value removes its field.
pub fn change(fields: &mut Fields, changes: Fields) {
    fields.extend(changes);
    fields.retain(|_, value| !value.expose().is_empty());
}

/// The names of the fields that differ.
pub fn differences(old: &Fields, new: &Fields) -> Vec<String> {
    let names = old.keys().chain(new.keys().filter(|name| !old.contains_key(*name)));
    names.filter(|name| old.get(*name) != new.get(*name)).cloned().collect()
}

/// The value to use for a field. For `totp` that is the current code, never the seed.
pub fn value(mut fields: Fields, name: &str) -> anyhow::Result<Secret> {
    let names = Vec::from_iter(fields.keys().cloned()).join(", ");
    let value =
        fields.remove(name).ok_or_else(|| anyhow!("the item has no field {name:.100?}; it has {names}"))?;
    if name == TOTP { totp::current_code(&value).map_err(anyhow::Error::msg) } else { Ok(value) }
}

fn context(binding: &Binding) -> Vec<u8> {
    let Binding { library, item_id, hosts, delivery, header, query, in_path, body_field } = binding;
    let id = (*library == Library::Agent).then_some(item_id);
    let context = match query.is_some() || *in_path || body_field.is_some() {
        true => json!(["habitat item 1", id, hosts, delivery, header, query, in_path, body_field]),
        false => json!(["habitat item 1", id, hosts, delivery, header]),
    };
    context.to_string().into_bytes()
}

#[cfg(test)]
mod tests {
    use habitat_api::{Envelope, Item};

    use super::*;

    fn binding(item_id: i64, hosts: &[&str]) -> Binding {
        let hosts = hosts.iter().map(|host| host.to_string().try_into().unwrap()).collect();
        (&Item { id: item_id, hosts, delivery: Delivery::Brokered, ..Item::default() }).into()
    }

    fn fields<const N: usize>(fields: [(&str, &str); N]) -> Fields {
        fields.map(|(name, value)| (name.to_owned(), Secret::new(value))).into()
    }

    #[test]
    fn an_envelope_opens_only_for_its_item_its_hosts_and_its_key() {
        let (ours, plain) =
            (binding(1, &["a.test"]), fields([("password", "a-token"), ("notes", "pa\"ss\n\u{1}é")]));
        let (secrets_enc, key) = seal(&ours, &plain).unwrap();
        let envelope = Envelope { secrets_enc, dek_wrapped: Bytes::default() };
        let try_open =
            |binding, key: &Secret| open(&Bound { binding, envelope: envelope.clone() }, Some(key.clone()));
        assert_eq!(try_open(ours.clone(), &key).unwrap(), plain);
        assert!(try_open(ours.clone(), &Secret::random()).is_err());
        let others = [
            binding(2, &["a.test"]),
            binding(1, &[]),
            Binding { delivery: Delivery::Injected, ..ours.clone() },
            Binding { header: Some("user-agent".into()), ..ours.clone() },
            Binding { query: Some("q".into()), ..ours.clone() },
            Binding { in_path: true, ..ours.clone() },
            Binding { body_field: Some("text".into()), ..ours.clone() },
            Binding { library: Library::User, ..ours },
        ];
        assert!(others.into_iter().all(|other| try_open(other, &key).is_err()));
    }

    #[test]
    fn a_change_sets_adds_and_removes() {
        let old = fields([("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")]);
        let mut new = old.clone();
        change(&mut new, fields([("a", "1"), ("b", "5"), ("c", ""), ("e", "6"), ("f", "")]));
        assert_eq!(new, fields([("a", "1"), ("b", "5"), ("d", "4"), ("e", "6")]));
        assert_eq!(differences(&old, &new), ["b", "c", "e"]);
    }

    #[test]
    fn a_seed_is_checked_when_sealed_and_gives_only_a_code() {
        assert!(seal(&binding(1, &[]), &fields([(TOTP, "not a seed!")])).is_err());
        let seed = fields([(TOTP, "JBSWY3DPEHPK3PXP")]);
        assert!(seal(&binding(1, &[]), &seed).is_ok());
        assert_eq!(
            value(seed, TOTP).unwrap().expose().iter().filter(|byte| byte.is_ascii_digit()).count(),
            6
        );
    }
}
