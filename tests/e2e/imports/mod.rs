//! `anima vault import` and `export`.

mod command;
mod env;
mod export;
mod real_exporters;
mod samples;

use habitat_tests::Owner;
use serde_json::Value;

/// An owner whose User library is unlocked.
fn unlocked() -> Owner {
    let owner = Owner::new();
    owner.anima_with_input(&["vault", "unlock"], "an example master password\n").ok();
    owner
}

/// Runs an import, and returns its report.
#[track_caller]
fn import(owner: &Owner, arguments: &[&str]) -> Value {
    owner.anima(&[&["vault", "import", "--json"], arguments].concat()).json()
}

/// In the order in which they were added.
#[track_caller]
fn items(owner: &Owner) -> Vec<Value> {
    let mut items = owner.anima(&["vault", "list", "--json"]).json().as_array().unwrap().clone();
    items.sort_by_key(|item| item["id"].as_i64());
    items
}

/// The values of `member` in one of a report's lists.
#[track_caller]
fn column<'a>(list: &'a Value, member: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|row| row[member].as_str().unwrap()).collect()
}

/// Each expected entry has a `title`, and its other keys are fields for `vault get`. `*` stands for any value.
#[track_caller]
fn assert_items(owner: &Owner, items: &[Value], expected: &Value) {
    assert_eq!(column(&items.into(), "title"), column(expected, "title"));
    for (item, expected) in items.iter().zip(expected.as_array().unwrap()) {
        for (field, value) in expected.as_object().unwrap().iter().filter(|(key, _)| *key != "title") {
            let got = owner.anima(&["vault", "get", &item["id"].to_string(), field]);
            if value == "*" {
                got.ok();
                continue;
            }
            assert_eq!(got.stdout.strip_suffix('\n'), value.as_str(), "{field} of {item}: {got:?}");
        }
    }
}
