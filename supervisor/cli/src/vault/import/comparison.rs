//! Opens the vault's items that share a title with an entry, and compares the import with them.

use std::collections::{BTreeSet, HashSet};

use habitat_api::{Item, Library, RevealItems};
use habitat_importers::{Entry, Import, KnownItems};

use super::progress::Progress;
use crate::session::Session;
use crate::vault::master::Master;
use crate::vault::reading;

/// Returns how many new entries share a title with an item in their library and workspaces.
pub async fn compare(
    session: &Session,
    master: &mut Master<'_>,
    import: &mut Import,
) -> anyhow::Result<usize> {
    let (mut known, mut taken) = (KnownItems::new(import), HashSet::new());
    for library in [Library::Agent, Library::User] {
        let own = import.entries.iter().filter(|entry| entry.item.library == library);
        let titles = Vec::from_iter(BTreeSet::from_iter(own.map(|entry| entry.item.title.clone())));
        let mut progress = Progress::new("comparing");
        for (index, part) in titles.chunks(RevealItems::MOST_TITLES).enumerate() {
            for revisions in [false, true] {
                let page = RevealItems { library, titles: part.to_vec(), revisions, after: (0, 0) };
                let index_item = |item: Item, fields| {
                    if revisions {
                        known.add_revision(item, &fields);
                    } else {
                        taken.insert((library, item.title.clone(), item.workspaces.clone()));
                        known.add(item, fields);
                    }
                    Ok(())
                };
                reading::every(session, master, page, index_item).await?;
            }
            progress.show(index * RevealItems::MOST_TITLES + part.len(), titles.len());
        }
    }
    import.compare_with(&mut known);
    let clashes = |entry: &&Entry| {
        let Item { library, title, workspaces, .. } = &entry.item;
        !entry.is_update() && taken.contains(&(*library, title.clone(), workspaces.clone()))
    };
    Ok(import.entries.iter().filter(clashes).count())
}
