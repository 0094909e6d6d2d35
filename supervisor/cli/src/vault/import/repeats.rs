//! Finds the entries that the vault has already, as they are or as they were before an edit.

use std::collections::{BTreeSet, HashMap, HashSet};

use habitat_api::item::Fields;
use habitat_api::{Item, Library, RevealItems};
use habitat_importers::{Entry, Remark};
use sha2::{Digest, Sha256};

use super::progress::Progress;
use crate::session::Session;
use crate::vault::master::Master;
use crate::vault::reading;

/// Moves them to `skipped`. Returns how many of the rest have the title of an item in their library and workspaces.
pub async fn remove(
    session: &Session,
    master: &mut Master<'_>,
    entries: &mut Vec<Entry>,
    skipped: &mut Vec<Remark>,
) -> anyhow::Result<usize> {
    let (mut known, mut taken) = (HashMap::<_, BTreeSet<i64>>::new(), HashSet::new());
    let mut workspaces = HashMap::new();
    for library in [Library::Agent, Library::User] {
        let own = entries.iter().filter(|entry| entry.item.library == library);
        let titles = Vec::from_iter(BTreeSet::from_iter(own.map(|entry| entry.item.title.clone())));
        let mut progress = Progress::new("comparing");
        for (index, part) in titles.chunks(RevealItems::MOST_TITLES).enumerate() {
            for revisions in [false, true] {
                let page = RevealItems { library, titles: part.to_vec(), revisions, after: (0, 0) };
                let note = |item: Item, fields| {
                    known.entry(fingerprint(&item, &fields)).or_default().insert(item.id);
                    if !revisions {
                        workspaces.insert(item.id, item.workspaces.clone());
                        taken.insert((library, item.title, item.workspaces));
                    }
                    Ok(())
                };
                reading::every(session, master, page, note).await?;
            }
            progress.show(index * RevealItems::MOST_TITLES + part.len(), titles.len());
        }
    }
    // Each item stands for one entry, so that twins in a file are twins in the vault.
    entries.retain(|Entry { item, fields, place }| {
        // Another project may have the same setting, and this one's agents would not get that item.
        let serves_here = |id: &i64| {
            let theirs: &[_] = workspaces.get(id).map_or(&[], Vec::as_slice);
            theirs.is_empty() || item.workspaces.iter().all(|folder| theirs.contains(folder))
        };
        let alike = known.get_mut(&fingerprint(item, fields));
        let Some(id) = alike.and_then(|ids| ids.extract_if(.., serves_here).next()) else { return true };
        let reason = format!("it is in the vault already, as item {id}");
        skipped.push(Remark { place: place.clone(), title: Some(item.title.clone()), reason });
        false
    });
    let is_taken = |item: &Item| taken.contains(&(item.library, item.title.clone(), item.workspaces.clone()));
    Ok(entries.iter().filter(|entry| is_taken(&entry.item)).count())
}

/// Of what an export says of an item. Where its value may go is the owner's later choice, and no part of it.
fn fingerprint(item: &Item, fields: &Fields) -> [u8; 32] {
    let Item { library, item_type, title, url, uris, username, tags, .. } = item;
    let mut digest = Sha256::new_with_prefix(
        serde_json::json!([library, item_type, title, url, uris, username, tags]).to_string(),
    );
    for part in fields.iter().flat_map(|(name, value)| [name.as_bytes(), value.expose()]) {
        digest.update(part.len().to_be_bytes());
        digest.update(part);
    }
    digest.finalize().into()
}
