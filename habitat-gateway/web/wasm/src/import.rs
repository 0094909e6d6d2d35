//! Operations on another program's export.

use std::path::PathBuf;

use anyhow::Result;
use habitat_api::item::{Item, Library};
use habitat_importers::{Entry, Import, KnownItems, Remark, apply_delivery_rules, read_upload};
use serde::{Deserialize, Serialize};

use crate::vault::{TextFields, from_text, to_text};

#[derive(Deserialize)]
pub struct Upload {
    name: String,
    /// A whole path.
    folder: Option<PathBuf>,
    destination: Option<Destination>,
}

/// Where the entries are to go, and what is there under their titles.
#[derive(Deserialize)]
struct Destination {
    library: Library,
    workspaces: Vec<PathBuf>,
    everywhere: bool,
    items: Vec<(Item, TextFields)>,
    revisions: Vec<(Item, TextFields)>,
}

#[derive(Serialize)]
pub struct Export {
    source: &'static str,
    entries: Vec<TextEntry>,
    skipped: Vec<Remark>,
    adjusted: Vec<Remark>,
    /// How many of the skipped entries the vault has already.
    repeats: usize,
}

#[derive(Serialize)]
struct TextEntry {
    place: String,
    item: Item,
    fields: TextFields,
}

pub fn read_export(Upload { name, folder, destination }: Upload, content: &[u8]) -> Result<Export> {
    let folders_name =
        folder.as_ref().and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned()));
    let mut import = read_upload(&name, content, folders_name)?;
    import.broker_known_values();
    let file = folder.map(|folder| folder.join(name));
    let repeats = destination.map_or(0, |destination| compare(&mut import, file, destination));
    let Import { source, mut entries, skipped, mut adjusted } = import;
    adjusted.extend(entries.iter_mut().filter_map(|entry| apply_delivery_rules(entry, false)));
    let convert = |Entry { place, item, fields }| TextEntry { place, item, fields: to_text(fields) };
    Ok(Export { source, entries: entries.into_iter().map(convert).collect(), skipped, adjusted, repeats })
}

fn compare(import: &mut Import, file: Option<PathBuf>, destination: Destination) -> usize {
    let Destination { library, workspaces, everywhere, items, revisions } = destination;
    for Entry { item, .. } in &mut import.entries {
        (item.library, item.workspaces, item.everywhere) = (library, workspaces.clone(), everywhere);
        item.tidy();
    }
    file.inspect(|file| import.tag_with_origin(file));
    let mut known = KnownItems::new(import);
    items.into_iter().for_each(|(item, fields)| known.add(item, from_text(fields)));
    revisions.into_iter().for_each(|(item, fields)| known.add_revision(item, &from_text(fields)));
    import.compare_with(&mut known)
}
