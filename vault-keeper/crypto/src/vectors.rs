//! Known-answer tests. The console's tests read the same vectors.

use std::collections::BTreeMap;

use habitat_api::secret::Secret;
use habitat_api::{Bound, MasterLock};
use serde_json::{Value, from_value};

use crate::master_key::MasterKey;
use crate::{envelope, totp};

fn vectors() -> Value {
    include_str!("../../../tests/fixtures/vault-vectors.json").parse().unwrap()
}

fn secret(text: &Value) -> Secret {
    Secret::new(text.as_str().unwrap())
}

#[test]
fn what_the_cli_and_the_console_have_sealed_opens() {
    let vectors = vectors();
    let lock: MasterLock = from_value(vectors["lock"].clone()).unwrap();
    let master = MasterKey::unlock(&secret(&vectors["password"]), &lock).unwrap();
    let items = vectors["items"].as_array().unwrap();
    assert!(["cli", "console"].iter().all(|by| items.iter().any(|item| item["sealed_by"] == *by)));
    for item in items {
        let bound: Bound = from_value(item.clone()).unwrap();
        let expected =
            item["fields"].as_object().unwrap().iter().map(|(name, value)| (name.clone(), secret(value)));
        let opened = envelope::open(&bound, master.unwrap(&bound.envelope.dek_wrapped)).unwrap();
        assert_eq!(opened, BTreeMap::from_iter(expected));
    }
}

#[test]
fn each_seed_gives_its_code_or_none() {
    for case in vectors()["totp"].as_array().unwrap() {
        let code = totp::code_at(&secret(&case["seed"]), case["at"].as_u64().unwrap());
        assert_eq!(code.ok(), case["code"].as_str().map(Secret::new), "{case}");
    }
}
