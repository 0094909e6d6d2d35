//! Opens the vault's items that share a title with an entry, and skips the entries that repeat one.

use std::collections::{BTreeSet, HashSet};

use habitat_api::{Item, Library, RevealItems};
use habitat_importers::repeats::KnownItems;
use habitat_importers::{Entry, Remark};

use super::progress::Progress;
use crate::session::Session;
use crate::vault::master::Master;
use crate::vault::reading;

/// Moves repeats to `skipped`. Returns how many of the rest share a title with an item in their library and workspaces.
pub async fn remove(
    session: &Session,
    master: &mut Master<'_>,
    entries: &mut Vec<Entry>,
    skipped: &mut Vec<Remark>,
) -> anyhow::Result<usize> {
    let (mut known, mut taken) = (KnownItems::default(), HashSet::new());
    for library in [Library::Agent, Library::User] {
        let own = entries.iter().filter(|entry| entry.item.library == library);
        let titles = Vec::from_iter(BTreeSet::from_iter(own.map(|entry| entry.item.title.clone())));
        let mut progress = Progress::new("comparing");
        for (index, part) in titles.chunks(RevealItems::MOST_TITLES).enumerate() {
            for revisions in [false, true] {
                let page = RevealItems { library, titles: part.to_vec(), revisions, after: (0, 0) };
                let index_item = |item: Item, fields| {
                    if revisions {
                        known.add_revision(&item, &fields);
                    } else {
                        known.add(&item, &fields);
                        taken.insert((library, item.title, item.workspaces));
                    }
                    Ok(())
                };
                reading::every(session, master, page, index_item).await?;
            }
            progress.show(index * RevealItems::MOST_TITLES + part.len(), titles.len());
        }
    }
    entries.retain(|Entry { item, fields, place }| {
        let Some(id) = known.take_match(item, fields) else { return true };
        let reason = format!("it is in the vault already, as item {id}");
        skipped.push(Remark { place: place.clone(), title: Some(item.title.clone()), reason });
        false
    });
    let is_taken = |item: &Item| taken.contains(&(item.library, item.title.clone(), item.workspaces.clone()));
    Ok(entries.iter().filter(|entry| is_taken(&entry.item)).count())
}
