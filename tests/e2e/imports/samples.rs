//! The sample exports, as their programs write them and as spreadsheets and Windows save them again.

use std::fs;

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::Value;

use super::{assert_items, column, import, items, unlocked};

pub const NAMES: [&str; 8] = [
    "dashlane.csv",
    "keepass1.csv",
    "lastpass.csv",
    "null-collection.json",
    "bitwarden.json",
    "keepassxc.csv",
    "firefox.csv",
    "app.env",
];

pub fn sample(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../supervisor/cli/importers/tests/samples");
    fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

fn assert_gives_expected(owner: &Owner, name: &str, content: impl AsRef<[u8]>) {
    let (before, expected) =
        (items(owner).len(), serde_json::from_str::<Value>(&sample("expected.json")).unwrap());
    owner.write(name, content);
    import(owner, &[name]);
    let added = &items(owner)[before..];
    assert_items(owner, added, &expected[name]);
    let library = if name == "app.env" { "agent" } else { "user" };
    assert!(added.iter().all(|item| item["library"] == library), "{added:?}");
}

#[test]
fn the_samples_give_what_is_expected_and_no_secret_is_listed() {
    let owner = unlocked();
    NAMES.into_iter().for_each(|name| assert_gives_expected(&owner, name, sample(name)));
    let listed = Value::from(items(&owner)).to_string();
    for secret in ["example-", "line one", "4111", "quoted", "pässwörd"] {
        assert_lacks(&listed, secret);
    }
    assert_eq!(owner.jailed("echo ${PLAIN-unset}").ok(), "unset");
    assert_eq!(owner.anima(&["run", "--secret", "PLAIN", "--", "bash", "-c", "echo ${#PLAIN}"]).ok(), "9");
    assert_has(owner.anima(&["vault", "list", "--tag", "project"]).ok(), "DOLLAR");
}

/// The same file as Windows and spreadsheets save it.
fn saved_again(name: &str) -> Vec<Vec<u8>> {
    let text = sample(name).replace("\r\n", "\n");
    let mut texts = vec![text.clone()];
    if name.ends_with(".csv") && text.starts_with('"') {
        let (header, rows) = text.split_once('\n').unwrap();
        for (separator, above) in [("\t", "My passwords\n\n"), (";", "sep=;\n")] {
            // In the samples a comma within a value never stands beside a quote.
            let table = format!("{}\n{separator}{separator}\n\n{rows}", header.to_uppercase());
            let table = table.replace("\",,\"", "\",\"\",\"").replace("\",\"", &format!("\"{separator}\""));
            texts.push(format!("{above}{table}"));
        }
    }
    let marked = texts.iter().map(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    marked
        .flat_map(|text| [text.clone().into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()])
        .collect()
}

#[test]
fn a_file_that_was_saved_again_gives_the_same() {
    let owner = unlocked();
    for name in NAMES {
        let mut files = saved_again(name);
        assert_gives_expected(&owner, name, files.pop().unwrap());
        // Only an entry that is equal in every value counts as a repeat.
        for file in files.into_iter().chain([sample(name).into()]) {
            owner.write(name, file);
            let report = import(&owner, &[name]);
            assert_eq!(column(&report["added"], "title"), [""; 0]);
            assert_has(report["skipped"].to_string(), "already");
        }
    }
}
