//! Operations on another program's export.

use anyhow::Result;
use habitat_api::item::Item;
use habitat_importers::{Entry, Import, Remark, apply_delivery_rules, read_upload, repeats};
use serde::{Deserialize, Serialize};

use crate::vault::{TextFields, to_text};

#[derive(Serialize)]
pub struct Export {
    source: &'static str,
    entries: Vec<TextEntry>,
    skipped: Vec<Remark>,
    adjusted: Vec<Remark>,
}

#[derive(Serialize)]
struct TextEntry {
    place: String,
    item: Item,
    fields: TextFields,
}

pub fn read_export(name: &str, content: &[u8]) -> Result<Export> {
    let mut import = read_upload(name, content)?;
    import.broker_known_values();
    let Import { source, mut entries, skipped, mut adjusted } = import;
    adjusted.extend(entries.iter_mut().filter_map(|entry| apply_delivery_rules(entry, false)));
    let convert = |Entry { place, item, fields }| TextEntry { place, item, fields: to_text(fields) };
    Ok(Export { source, entries: entries.into_iter().map(convert).collect(), skipped, adjusted })
}

#[derive(Deserialize)]
pub struct Comparison {
    existing: Vec<Item>,
    imported: Vec<Item>,
}

pub fn find_repeats(Comparison { existing, imported }: Comparison) -> Result<Vec<bool>> {
    Ok(repeats::match_metadata(&existing, &imported))
}
