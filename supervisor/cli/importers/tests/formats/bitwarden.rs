//! Bitwarden's JSON.

use habitat_api::item::ItemType;
use habitat_importers::Import;
use serde_json::{Value, json};

use crate::{assert_refused, assert_remarks, fields, import};

pub fn items(items: Value) -> Import {
    import("export.json", json!({ "encrypted": false, "items": items }).to_string())
}

#[test]
fn each_type_keeps_its_parts() {
    let found = items(json!([
        { "type": 3, "name": "c", "card": { "cardholderName": "T", "expMonth": "1", "expYear": 2030, "code": null } },
        { "type": 4, "name": "i", "identity": { "firstName": "A", "address1": "B", "username": "C" } },
        { "type": 5, "name": "k", "sshKey": { "privateKey": "P\n", "publicKey": "Q", "keyFingerprint": "F" } },
        { "type": 6, "name": "b", "bankAccount": { "accountNumber": "01" } },
        { "type": 2, "name": "n", "notes": "text", "login": null, "fields": null },
    ]));
    let expected = [
        (
            ItemType::Card,
            vec![("card.cardholder_name", "T"), ("card.exp_month", "1"), ("card.exp_year", "2030")],
        ),
        (
            ItemType::Identity,
            vec![("identity.address1", "B"), ("identity.first_name", "A"), ("identity.username", "C")],
        ),
        (ItemType::Custom, vec![("key_fingerprint", "F"), ("password", "P\n"), ("public_key", "Q")]),
        (ItemType::Custom, vec![("account_number", "01")]),
        (ItemType::SecureNote, vec![("notes", "text")]),
    ];
    assert_eq!(
        Vec::from_iter(found.entries.iter().map(|entry| (entry.item.item_type, fields(entry)))),
        expected
    );
    assert_remarks(&found.adjusted, &[]);
}

#[test]
fn a_login_keeps_its_addresses_collections_and_times() {
    let export = json!({
        "collections": [{ "id": "1", "name": "Team/Ops" }, { "id": "2", "name": "Other" }],
        "items": [{
            "type": 1, "name": "a", "collectionIds": ["1", "gone"], "archivedDate": "2026-01-03T00:00:00Z",
            "creationDate": "2026-01-02T03:04:05.678Z", "revisionDate": "yesterday",
            "login": { "uris": [{ "uri": null }, { "uri": "a.test" }, { "uri": "b.test" }], "totp": "JBSWY3DPEHPK3PXP" },
        }],
    });
    let found = import("export.json", export.to_string());
    let item = &found.entries[0].item;
    assert_eq!((item.url.as_deref(), &item.uris), (Some("a.test"), &vec!["b.test".to_owned()]));
    assert_eq!(item.tags, ["Team/Ops", "archived"]);
    assert_eq!((item.created_at.0, item.updated_at.0), (1_767_323_045_678, 0));
    assert_eq!(item.fields, ["totp"]);
}

#[test]
fn what_stays_behind_is_listed() {
    let found = items(json!([
        { "type": 1, "name": "a", "notes": "hunter2", "deletedDate": "2026-01-02T03:04:05Z" },
        { "type": 99, "name": "b", "notes": "hunter2" },
        { "type": 2, "name": "c" },
        { "type": 1, "name": "d", "notes": "hunter2", "deletedDate": null, "attachments": [], "passwordHistory": [] },
        {
            "type": 1, "name": "e", "login": { "username": "me", "fido2Credentials": [{ "keyValue": "hunter2" }] },
            "attachments": [{}], "passwordHistory": [{ "password": "hunter2" }],
            "fields": [{ "name": "link", "value": null, "linkedId": 100 }],
        },
    ]));
    assert_remarks(&found.skipped, &[("item 1", "trash"), ("item 2", "type"), ("item 3", "empty")]);
    assert_remarks(
        &found.adjusted,
        &["passkeys", "attachments", "earlier", "linked"].map(|what| ("item 5", what)),
    );
    assert_eq!(found.entries.len(), 2);
}

#[test]
fn encrypted_and_broken_exports_are_refused() {
    for (text, cause) in [
        (r#"{"encrypted": true, "passwordProtected": true, "data": "hunter2"}"#, "is encrypted"),
        (r#"{"encrypted": true, "items": [{"type": 1, "name": "hunter2"}]}"#, "is encrypted"),
        ("{\"items\": [\n{\"type\": \"hunter2\"}]}", "line 2"),
        ("{\"items\": [\n\nhunter2]}", "line 3"),
        (r#"{"items": [{"type": 1, "login": {"password": "a", "password": "hunter2"}}]}"#, "repeated"),
    ] {
        assert_refused("export.json", text, cause);
    }
}

#[test]
fn the_json_librarys_reserved_key_is_refused() {
    let card = json!({ "number": { "$serde_json::private::RawValue": "\"hunter2\"" } });
    let export = json!({ "items": [{ "type": 3, "name": "c", "card": card }] });
    assert_refused("export.json", export.to_string(), "not as in an export");
}
