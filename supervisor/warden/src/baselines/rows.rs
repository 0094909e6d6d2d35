//! Baselines in the store: for the next warden after a crash, and for other services that work in the same folder.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::Fault;
use habitat_protocol::call::{Inode, Snapshot, WorkspaceIdentity};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Hold, Site};
use crate::audit::{Entry, Origin};
use crate::store::{Batch, damaged, values};
use crate::warden::Warden;

const UNCHECKED: &str = "workspace.unchecked";
const DELETE: &str = "DELETE FROM baselines WHERE workspace = $1 AND service = $2";

#[derive(Serialize, Deserialize)]
struct Stored {
    site: Site,
    /// Each folder with its state in Base64.
    snapshots: Vec<(PathBuf, String)>,
    #[serde(rename = "identity")]
    root: Option<Inode>,
    git: Option<Inode>,
}

impl Stored {
    fn identity(&self) -> WorkspaceIdentity {
        WorkspaceIdentity { root: self.root, git: self.git }
    }

    fn snapshots(&self) -> Result<Vec<Snapshot>, Fault> {
        let decode = |(folder, state): &(PathBuf, String)| {
            Ok(Snapshot {
                folder: folder.clone(),
                state: BASE64_STANDARD.decode(state).map_err(|_| damaged())?,
                identity: self.identity(),
            })
        };
        self.snapshots.iter().map(decode).collect()
    }
}

impl Hold {
    /// Call it before [`Self::extend`]. What a jail has `seen` may be the work of any call that another service has had
    /// open since this hold was taken, so that service's baseline comes first.
    pub async fn adopt_from_peers(&self, seen: &[Snapshot]) -> Result<(), Fault> {
        let (warden, workspace) = (&self.warden, self.site.workspace.as_path());
        if !warden.store.is_shared() {
            return Ok(());
        }
        let statement = "SELECT service, ended, sealed FROM baselines WHERE workspace = $1 AND service <> $2 AND (ended IS NULL OR ended > $3)";
        for mut row in
            warden.store.query(statement, values![workspace, warden.audit.service, self.since]).await?
        {
            let (service, ended, sealed): (i64, Option<i64>, Vec<u8>) =
                (row.take()?, row.take()?, row.take()?);
            let Ok(stored) = warden.open_baseline(workspace, &sealed) else { continue };
            let is_the_same = |own: &Snapshot| !own.identity.differs_from(&stored.identity());
            if stored.root.is_some() && seen.first().is_some_and(is_the_same) {
                self.extend(stored.snapshots()?);
                if ended.is_none() && !warden.store.connected_services().await?.contains(&service) {
                    self.heir_of.borrow_mut().push(service);
                }
            }
        }
        Ok(())
    }

    pub fn store(&self, call_id: i64, batch: &mut Batch) {
        let (audit, workspace) = (&self.warden.audit, self.site.workspace.as_path());
        let snapshots = self.snapshots();
        let WorkspaceIdentity { root, git } =
            snapshots.first().map(|first| first.identity).unwrap_or_default();
        let snapshots =
            snapshots.into_iter().map(|one| (one.folder, BASE64_STANDARD.encode(one.state))).collect();
        let stored = Stored { site: self.site.clone(), snapshots, root, git };
        batch.add(
            "INSERT INTO baselines (workspace, service, call_id, sealed) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (workspace, service) DO UPDATE SET call_id = $3, sealed = $4, ended = NULL",
            values![workspace, audit.service, call_id, audit.key.seal_json(&place(workspace), &stored)],
        );
        self.heir_of.take().into_iter().for_each(|service| batch.add(DELETE, values![workspace, service]));
    }
}

impl Warden {
    pub(super) fn forget_baseline(&self, workspace: &Path, batch: &mut Batch) {
        let row = values![workspace, self.audit.service];
        batch.add("DELETE FROM baselines WHERE workspace = $1 AND service = $2 AND NOT EXISTS (SELECT 1 FROM leases WHERE service <> $2)", row.clone());
        if self.store.is_shared() {
            batch.add("UPDATE baselines SET ended = (SELECT max(id) FROM audit) WHERE workspace = $1 AND service = $2", row);
        }
    }

    /// Undoes what calls left behind when the service last died under them.
    pub async fn sweep_after_crash(self: &Rc<Self>) -> Result<(), Fault> {
        let service = self.audit.service;
        self.store
            .commit(Batch::of(
                "DELETE FROM baselines WHERE service = $1 AND ended IS NOT NULL",
                values![service],
            ))
            .await?;
        let statement = "SELECT workspace, call_id, sealed FROM baselines WHERE service = $1";
        for mut row in self.store.query(statement, values![service]).await? {
            let (workspace, call_id, sealed): (PathBuf, i64, Vec<u8>) =
                (row.take()?, row.take()?, row.take()?);
            let origin =
                Origin { workspace: Some(workspace.to_string_lossy().into_owned()), ..Origin::service() };
            let is_gone = std::fs::metadata(&workspace)
                .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
            let opened = self
                .open_baseline(&workspace, &sealed)
                .and_then(|stored| Ok((stored.snapshots()?, stored.site)));
            let Some((snapshots, site)) = opened.ok().filter(|_| !is_gone) else {
                tracing::warn!(
                    "{} is gone or its baseline is damaged, so it was not checked",
                    workspace.display()
                );
                let entry = Entry::new(UNCHECKED, origin).facts(json!({ "call": call_id }));
                self.audit
                    .record(entry, |batch| batch.add(DELETE, values![workspace.as_path(), service]))
                    .await?;
                continue;
            };
            let hold = Hold::new(self, site);
            hold.extend(snapshots);
            let swept = hold.sweep().await;
            let kept = self.keep_aside(&hold.site, call_id, &swept).await?;
            let (held_back, failures) = (kept.held_back.len(), swept.failures.len());
            let kind = if swept.is_replaced {
                tracing::warn!(
                    "{} is another folder or repository now, so it was not checked",
                    workspace.display()
                );
                UNCHECKED
            } else {
                tracing::warn!(call_id, held_back, failures, "checked {} after a crash", workspace.display());
                "workspace.checked"
            };
            let entry = Entry::new(kind, origin)
                .facts(json!({ "call": call_id, "held_back": held_back, "failures": failures }))
                .payload(json!({ "held_back": kept.held_back, "failures": swept.failures }).to_string());
            let change = |batch: &mut Batch| {
                batch.extend(kept.rows);
                hold.release(Some(&swept), batch);
            };
            self.audit.record(entry, change).await?;
        }
        Ok(())
    }

    fn open_baseline(&self, workspace: &Path, sealed: &[u8]) -> Result<Stored, Fault> {
        self.audit.key.open_json(&place(workspace), sealed)
    }
}

fn place(workspace: &Path) -> String {
    format!("baseline {}", workspace.display())
}
