//! 1Password's 1PUX, and the formats that are only named.

use std::io::{Cursor, Write};

use habitat_api::item::ItemType;
use habitat_api::limits::IMPORT_BYTES;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use crate::{assert_refused, assert_remarks, fields, import};

fn archive(name: &str, content: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
    writer.write_all(content).unwrap();
    writer.finish().unwrap().into_inner()
}

fn export(items: Value) -> Vec<u8> {
    let data = json!({ "accounts": [{ "vaults": [{ "attrs": { "name": "Private" }, "items": items }] }] });
    archive("export.data", data.to_string().as_bytes())
}

fn item(category: &str, title: &str, fields: Value) -> Value {
    json!({ "categoryUuid": category, "overview": { "title": title }, "details": { "sections": [{ "fields": fields }] } })
}

#[test]
fn a_login_keeps_what_the_csv_leaves_out() {
    let login = json!({
        "categoryUuid": "001", "state": "archived", "createdAt": 1_700_000_000,
        "overview": {
            "title": "Forge", "url": "https://a.test", "tags": ["work"],
            "urls": [{ "url": "https://a.test" }, { "url": "https://b.test" }],
        },
        "details": {
            "loginFields": [
                { "name": "user", "value": "dev", "designation": "username" },
                { "name": "pw", "value": " hunter2 ", "designation": "password" },
                { "name": "branch", "value": "007" },
            ],
            "notesPlain": "two\nlines",
            "passwordHistory": [{ "value": "old" }],
            "sections": [{ "fields": [
                { "id": "TOTP_1", "title": "one-time password", "value": { "totp": "JBSWY3DPEHPK3PXP" } },
                { "id": "a", "title": "born", "value": { "date": -86400 } },
                { "id": "b", "title": "mail", "value": { "email": { "email_address": "me@a.test" } } },
                { "id": "c", "title": "home", "value": { "address": { "city": "Oslo", "zip": null } } },
                { "id": "d", "title": "scan", "file": { "fileName": "a.pdf" } },
            ] }, { "fields": null }],
        },
    });
    let found = import("a.1pux", export(json!([login])));
    assert_eq!(found, import("a.zip", export(json!([{ "item": login }]))));
    let entry = &found.entries[0];
    assert_eq!(
        fields(entry),
        [
            ("born", "1969-12-31"),
            ("branch", "007"),
            ("home.city", "Oslo"),
            ("mail", "me@a.test"),
            ("notes", "two\nlines"),
            ("password", " hunter2 "),
            ("totp", "JBSWY3DPEHPK3PXP"),
        ]
    );
    assert_eq!(
        (entry.item.username.as_deref(), &entry.item.uris[..]),
        (Some("dev"), &["https://b.test".to_owned()][..])
    );
    assert_eq!(entry.item.tags, ["Private", "archived", "work"]);
    assert_eq!(entry.item.created_at.to_string(), "2023-11-14T22:13:20Z");
    assert_remarks(&found.adjusted, &[("item 1", "attachment"), ("item 1", "earlier passwords")]);
}

#[test]
fn cards_credentials_and_keys_get_the_usual_fields() {
    let field = |id, value| json!({ "id": id, "title": "in any language", "value": value });
    let card = [
        field("ccnum", json!({ "creditCardNumber": "4111" })),
        field("expiry", json!({ "monthYear": 203_002 })),
    ];
    let api = [
        field("username", json!({ "string": "bot" })),
        field("credential", json!({ "concealed": "hunter2" })),
    ];
    let key = [field(
        "private_key",
        json!({ "sshKey": { "privateKey": "pkcs8", "metadata": { "privateKey": "private", "publicKey": "public" } } }),
    )];
    let found = import(
        "a.1pux",
        export(json!([
            item("002", "Card", json!(card)),
            item("112", "API", json!(api)),
            item("114", "Key", json!(key)),
            { "trashed": true, "details": { "password": "hunter2" } },
            { "categoryUuid": "006", "details": { "documentAttributes": {} } },
        ])),
    );
    let [card, api, key] = &found.entries[..] else { panic!("{found:?}") };
    assert_eq!(card.item.item_type, ItemType::Card);
    assert_eq!(fields(card), [("card.exp_month", "2"), ("card.exp_year", "2030"), ("card.number", "4111")]);
    assert_eq!((api.item.username.as_deref(), fields(api)), (Some("bot"), vec![("password", "hunter2")]));
    assert_eq!(fields(key), [("password", "private"), ("public_key", "public")]);
    assert_remarks(&found.skipped, &[("item 4", "trash"), ("item 5", "document")]);
}

#[test]
fn an_archive_that_is_cut_too_large_or_of_another_kind_is_refused() {
    assert_refused("a.1pux", &export(json!([]))[..40], "damaged");
    assert_refused("a.zip", archive("credentials.csv", b"hunter2"), "the CSV file within it");
    assert_refused("a.1pux", archive("export.data", &vec![b' '; IMPORT_BYTES + 1]), "over the limit");
}

#[test]
fn a_format_that_is_not_read_is_named_with_the_export_to_make() {
    let pif = "{\"title\":\"hunter2\"}\n***5642bee8-a5ff-11dc-8314-0800200c9a66***\n{}\n";
    for (content, cause) in [
        (
            r#"{"folders":[],"items":[{"category":"login","title":"hunter2","fields":[]}]}"#,
            "from Enpass as CSV",
        ),
        (r#"{"encrypted":false,"vaults":{},"userId":"hunter2"}"#, "from Proton Pass as CSV"),
        (r#"{"AUTHENTIFIANT":[{"password":"hunter2"}]}"#, "from Dashlane as CSV"),
        (r#"{"records":[{"password":"hunter2"}]}"#, "Keeper's JSON export"),
        (pif, "1PIF format; export as 1PUX"),
        ("<?xml version=\"1.0\"?>\n<KeePassFile>hunter2</KeePassFile>", "import the .kdbx file"),
    ] {
        assert_refused("export", content, cause);
    }
}
