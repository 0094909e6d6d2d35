//! TOML. A new document is built, so that no comment is left.

use habitat_api::classify::names_a_secret;
use toml_edit::{DocumentMut, Item, Table, Value};

use super::Cleaner;
use crate::settings::values::{STAND_IN, is_a_count};

pub fn clean(text: &str, cleaner: &mut Cleaner<'_>) -> Option<String> {
    let document: DocumentMut = text.parse().ok()?;
    Some(DocumentMut::from(table(document.as_table(), cleaner)).to_string())
}

fn table(real: &Table, cleaner: &mut Cleaner<'_>) -> Table {
    let mut served = Table::new();
    served.set_implicit(!real.is_empty());
    for (name, item) in real {
        if cleaner.leaves_out(name, false) {
            continue;
        }
        let item = match item {
            Item::Table(inner) => Item::Table(table(inner, cleaner)),
            Item::ArrayOfTables(all) => {
                Item::ArrayOfTables(all.iter().map(|inner| table(inner, cleaner)).collect())
            }
            Item::Value(real) => value(name, real, cleaner).map_or(Item::None, Item::Value),
            Item::None => Item::None,
        };
        served.insert(&cleaner.name(name), item);
    }
    served
}

fn value(name: &str, real: &Value, cleaner: &mut Cleaner<'_>) -> Option<Value> {
    Some(match real {
        Value::String(text) if cleaner.empties(name, text.value()) => return None,
        Value::String(text) => cleaner.value(name, text.value()).into(),
        Value::Array(all) => {
            // The words of a command line, where a flag may name the next one.
            let before = [None].into_iter().chain(all.iter().map(Value::as_str));
            let named = before.map(|word| word.filter(|word| word.starts_with("--") && !word.contains('=')));
            all.iter()
                .zip(named)
                .filter_map(|(one, flag)| value(flag.unwrap_or(name), one, cleaner))
                .collect()
        }
        Value::InlineTable(all) => {
            // Cargo and mise write `NAME = { value = "…" }`.
            let entries = all.iter().filter_map(|(key, one)| {
                Some((cleaner.name(key), value(if key == "value" { name } else { key }, one, cleaner)?))
            });
            entries.collect()
        }
        Value::Integer(_) if names_a_secret(name) && !is_a_count(name) => {
            cleaner.cleaned.has_secrets = true;
            STAND_IN.into()
        }
        other => other.clone().decorated(" ", ""),
    })
}
