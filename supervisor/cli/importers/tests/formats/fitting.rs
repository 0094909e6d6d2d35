//! Entries that do not fit the vault's rules as they come.

use habitat_api::item::{LABEL_CHARS, MOST_ADDRESSES, MOST_TAGS};
use habitat_api::limits::{FIELDS_PER_ITEM, SECRET_BYTES};
use serde_json::json;

use crate::bitwarden::items;
use crate::{assert_remarks, fields, import};

#[test]
fn a_title_is_made_to_fit() {
    let (longest, too_long) = ("é".repeat(LABEL_CHARS), "é".repeat(LABEL_CHARS + 1));
    for (given, title, reason) in [
        (&*longest, &*longest, None),
        ("1Password", "1Password", None),
        ("Mail: me@a.test", "Mail: me@a.test", None),
        (&too_long, &longest, Some("too long")),
        ("a\n\u{1b}b", "a  b", Some("not one line")),
        ("163", "Item 163", Some("as an id")),
        ("tag:a", "Item tag:a", Some("as an id or a tag")),
        (" ", "a.test", Some("no title")),
        ("https://me:hunter2@a.test", "https://a.test", Some("credentials")),
    ] {
        let found = items(
            json!([{ "type": 1, "name": given, "login": { "uris": [{ "uri": "https://a.test/b" }] } }]),
        );
        assert_eq!(found.entries[0].item.title, title);
        assert_remarks(&found.adjusted, &Vec::from_iter(reason.map(|reason| ("item 1", reason))));
    }
    assert_eq!(items(json!([{ "type": 2, "notes": "hunter2" }])).entries[0].item.title, "Untitled");
}

#[test]
fn no_field_takes_the_place_of_another() {
    let custom = [("pin", "1"), ("pin", "2"), ("password", "3"), ("username", "4"), ("", "5"), ("pin", "")];
    let custom = custom.map(|(name, value)| json!({ "name": name, "value": value }));
    let login = json!({ "password": "0", "totp": "hunter2!" });
    let found = items(json!([{ "type": 1, "name": "a", "login": login, "fields": custom }]));
    let names = ["field", "password", "password 2", "pin", "pin 2", "unusable totp", "username 2"];
    let values = ["5", "0", "3", "1", "2", "hunter2!", "4"];
    assert_eq!(fields(&found.entries[0]), Vec::from_iter(names.into_iter().zip(values)));
    let reasons = ["gives no code", "`pin 2`", "`password 2`", "`username 2`", "`field`"];
    assert_remarks(&found.adjusted, &reasons.map(|reason| ("item 1", reason)));
}

#[test]
fn credentials_in_an_address_become_a_secret() {
    for (given, shown) in [
        ("https://me:hunter2@a.test/b", Some("https://a.test/b")),
        ("https://hunter2@a.test", Some("https://a.test")),
        ("jdbc:mysql://me:a@hunter2@db.test", Some("jdbc:mysql://db.test")),
        ("me:hunter2@a.test", Some("a.test")),
        ("https://me:1/hunter2@a.test", None),
        ("https://me:hunter2@a.test/@me", None),
    ] {
        let found = import("a.csv", format!("url,password,title\n{given},p,a"));
        assert_eq!(found.entries[0].item.url.as_deref(), shown);
        assert_eq!(fields(&found.entries[0]), [("address", given), ("password", "p")]);
        assert!(!format!("{found:?}").contains("hunter2"));
        assert_remarks(&found.adjusted, &[("line 2", "credentials")]);
    }
    for given in
        ["https://a.test/@me", "https://a.test/?b=c:d@e", "ssh://git@a.test", "android://aGk=@test.app/"]
    {
        let found = import("a.csv", format!("url,password\n{given},p"));
        assert_eq!(found.entries[0].item.url.as_deref(), Some(given));
    }
}

#[test]
fn surplus_metadata_is_kept_as_a_secret_or_named() {
    let uris = Vec::from_iter((0..MOST_ADDRESSES + 3).map(|n| json!({ "uri": format!("a{n}") })));
    let username = "u".repeat(3000);
    let found = items(json!([{ "type": 1, "name": "a", "login": { "uris": uris, "username": username } }]));
    assert_eq!(fields(&found.entries[0]), [("addresses", "a65\na66"), ("user name", &*username)]);
    assert_remarks(&found.adjusted, &[("item 1", "`addresses`"), ("item 1", "`user name`")]);

    let tags = String::from_iter((0..=MOST_TAGS).map(|n| format!("t{n};")));
    let found = import("a.csv", format!("title,password,tags\na,b,{tags}"));
    assert_eq!(found.entries[0].item.tags.len(), MOST_TAGS);
    assert_remarks(&found.adjusted, &[("line 2", "tags")]);
}

#[test]
fn an_entry_over_a_limit_is_skipped_and_never_cut() {
    let note = |bytes| json!({ "type": 2, "name": "1", "notes": "x".repeat(bytes) });
    let many = |count| {
        let custom = Vec::from_iter((0..count).map(|n| json!({ "name": format!("f{n}"), "value": "v" })));
        json!({ "type": 2, "name": "a", "fields": custom })
    };
    let nul = json!({ "type": 1, "name": "a", "login": { "password": "hunter2\0" } });
    let found = items(json!([
        note(SECRET_BYTES),
        note(SECRET_BYTES + 1),
        many(FIELDS_PER_ITEM),
        many(FIELDS_PER_ITEM + 1),
        nul
    ]));
    assert_remarks(
        &found.skipped,
        &[("item 2", "over the limit"), ("item 4", "256 fields"), ("item 5", "not text")],
    );
    assert_remarks(&found.adjusted, &[("item 1", "as an id")]);
    assert_eq!(found.entries.len(), 2);
}
