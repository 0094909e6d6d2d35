//! The part of the step to format 4 that needs the data key: each older Agent item gets the workspaces in which the
//! audit shows it added or used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use habitat_api::item::{MOST_WORKSPACES, is_workspace_path};
use habitat_api::{Fault, Library};
use habitat_policy::principal::Origin;
use habitat_store::tables::items::{ItemFilter, Table};
use habitat_store::{Batch, again_if_raced};
use habitat_store::{from_json, is_retryable, tables};
use serde_json::{Value, json};

use super::rows::read_checked;
use super::{Vault, rows};
use crate::audit::Entry;

/// This counter lets later starts skip the search. Whether an item is an older one is told by its signed details, so
/// that resetting this gives no item a workspace.
const IS_DONE: &str = "items_have_workspaces";
const ENTRIES_AT_ONCE: i64 = 10_000;

impl Vault {
    pub async fn give_older_items_workspaces(&self) -> Result<(), Fault> {
        again_if_raced(async || {
            if self.store.counter(IS_DONE).await? == 1 {
                return Ok(());
            }
            let (keys, mut batch) = (self.lock().await?, Batch::default());
            batch.set_counter(IS_DONE, 1);
            let filter = ItemFilter::default().in_library(Library::Agent).from_before_workspaces();
            let found = tables::items::find(&self.store, filter, i64::MAX).await?.into_iter();
            // One that does not open stays as it is, and says so when it is used.
            let older =
                Vec::from_iter(found.filter_map(|row| read_checked(row, Table::Items, &self.audit.key).ok()));
            if older.is_empty() {
                return self.store.commit(batch).await;
            }
            let (mut used, count) = (self.workspaces_of_uses().await?, older.len());
            keys.guard(&mut batch);
            for mut sealed in older {
                let workspaces = used.remove(&sealed.item.id).unwrap_or_default();
                sealed.item.workspaces = workspaces.into_iter().take(MOST_WORKSPACES).collect();
                tables::items::delete_current(sealed.item.id, &mut batch);
                rows::insert(sealed, &self.audit.key, &mut batch);
            }
            let entry = Entry::new("items.migrated", Origin::service()).facts(json!({ "count": count }));
            self.audit.record(entry, |rows| *rows = batch).await
        })
        .await
    }

    async fn workspaces_of_uses(&self) -> Result<BTreeMap<i64, BTreeSet<PathBuf>>, Fault> {
        let mut used = BTreeMap::<_, BTreeSet<_>>::new();
        for done in (0..self.audit.newest().await?).step_by(ENTRIES_AT_ONCE as usize) {
            // A damaged stretch must not keep the service from starting. Its items are then asked about.
            let rows = match tables::audit::item_uses(&self.store, done, done + ENTRIES_AT_ONCE).await {
                Err(fault) if is_retryable(&fault) => return Err(fault),
                rows => rows.unwrap_or_default(),
            };
            for (workspace, facts) in rows {
                let facts: Value = from_json(&facts).unwrap_or_default();
                let items = facts["items"].as_array().into_iter().flatten().chain([&facts["item"]]);
                for id in items.filter_map(Value::as_i64).filter(|_| is_workspace_path(&workspace)) {
                    used.entry(id).or_default().insert(workspace.clone());
                }
            }
        }
        Ok(used)
    }
}
