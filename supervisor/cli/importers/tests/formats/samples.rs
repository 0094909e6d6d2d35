//! The sample exports give what `expected.json` lists.

use habitat_api::item::Library;
use serde_json::Value;

use crate::{assert_refused, assert_remarks, fields, import};

pub const SAMPLES: [(&str, &str); 8] = [
    ("dashlane.csv", include_str!("../samples/dashlane.csv")),
    ("keepass1.csv", include_str!("../samples/keepass1.csv")),
    ("lastpass.csv", include_str!("../samples/lastpass.csv")),
    ("null-collection.json", include_str!("../samples/null-collection.json")),
    ("app.env", include_str!("../samples/app.env")),
    ("bitwarden.json", include_str!("../samples/bitwarden.json")),
    ("firefox.csv", include_str!("../samples/firefox.csv")),
    ("keepassxc.csv", include_str!("../samples/keepassxc.csv")),
];

#[test]
fn each_sample_gives_what_is_expected_whatever_it_is_called() {
    let expected: Value = serde_json::from_str(include_str!("../samples/expected.json")).unwrap();
    for (name, text) in SAMPLES {
        let (found, expected) = (import(name, text), expected[name].as_array().unwrap());
        assert_eq!(found, import("export.txt", text));
        assert_remarks(&found.adjusted, &[]);
        assert_eq!(found.entries.len(), expected.len(), "{name}");
        for (entry, expected) in found.entries.iter().zip(expected) {
            let mut values = fields(entry);
            values.push(("title", &entry.item.title));
            values.extend(entry.item.username.as_deref().map(|name| ("username", name)));
            for (key, value) in expected.as_object().unwrap() {
                let is_it = |(own, found): &(&str, &str)| own == key && (value == found || value == "*");
                assert!(values.iter().any(is_it), "{name}: {key} in {values:?}");
            }
            assert_eq!(entry.item.library == Library::Agent, name == "app.env");
        }
    }
}

#[test]
fn windows_encodings_and_line_ends_change_nothing() {
    for (name, text) in SAMPLES {
        let marked = format!("\u{feff}{}", text.replace("\r\n", "\n").replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(bytes));
        for saved in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), marked.clone().into_bytes()] {
            assert_eq!(import(name, saved), import(name, text));
        }
    }
}

#[test]
fn what_is_not_unicode_text_is_refused_with_its_line() {
    assert_eq!(import("a.csv", "name,password\nä,hunter2").entries[0].item.title, "ä");
    assert_refused("a.csv", b"name,password\n\xe4,hunter2", "line 2 is not UTF-8");
    let unmarked = Vec::from_iter("A=hunter2".encode_utf16().flat_map(u16::to_le_bytes));
    assert_refused(".env", unmarked, "UTF-16 without a byte order mark");
    assert_refused("a.csv", "\u{feff}\r\n", "it is empty");
    assert_refused("a.txt", "hunter2", "expected a JSON export");
}
