//! The rows that tell the next warden which workspaces to sweep after a crash.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::{Code, Fault, HeldBack};
use habitat_policy::principal::Origin;
use habitat_protocol::call::{Inode, Snapshot, WorkspaceIdentity};
use habitat_protocol::message::ToGuard;
use habitat_store::tables::baselines::BaselineRow;
use habitat_store::{Batch, damaged, tables};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Baselines, Hold};
use crate::audit::Entry;
use crate::runners::JailPaths;

const UNCHECKED: &str = "workspace.unchecked";

#[derive(Serialize, Deserialize)]
struct Stored {
    site: JailPaths,
    /// Only a store of format 3 has these: each folder with its state in Base64.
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
    /// For a jail without copies. What another service's call has planted lies in the workspace until that call ends,
    /// and this service's guard would take it for the owner's.
    pub(crate) async fn ensure_no_other_service(&self) -> Result<(), Fault> {
        let (baselines, workspace) = (&self.baselines, self.site.workspace.as_path());
        let Some(root) = self.root() else { return Ok(()) };
        let others =
            tables::baselines::of_other_services(&baselines.store, workspace, baselines.audit.service)
                .await?;
        if others
            .iter()
            .any(|row| baselines.open(workspace, &row.sealed).is_ok_and(|stored| stored.root == Some(root)))
        {
            return Err(Code::Conflict.because(
                "another service has an open call in this folder, and the reduced jail cannot tell its changes from \
                 yours; wait for that call, or start that service again if it has crashed",
            ));
        }
        Ok(())
    }

    /// Tells the workspace from one at the same path on another machine. Only a shared store needs it.
    fn root(&self) -> Option<Inode> {
        let status = self.baselines.store.is_shared().then(|| self.site.workspace.metadata().ok())??;
        Some(Inode(status.ino(), status.created().ok()))
    }

    pub fn store(&self, call_id: i64, batch: &mut Batch) {
        let (audit, workspace) = (&self.baselines.audit, self.site.workspace.as_path());
        let stored = Stored { site: self.site.clone(), snapshots: Vec::new(), root: self.root(), git: None };
        tables::baselines::put(
            workspace,
            audit.service,
            call_id,
            audit.key.seal_json(&place(workspace), &stored),
            batch,
        );
    }
}

impl Baselines {
    pub(super) fn forget(&self, workspace: &Path, batch: &mut Batch) {
        tables::baselines::delete(workspace, self.audit.service, batch);
    }

    /// Undoes what calls left behind when the service last died under them.
    pub async fn sweep_after_crash(self: &Rc<Self>) -> Result<(), Fault> {
        let service = self.audit.service;
        for BaselineRow { workspace, call_id, sealed } in
            tables::baselines::left_open(&self.store, service).await?
        {
            let origin =
                Origin { workspace: Some(workspace.to_string_lossy().into_owned()), ..Origin::service() };
            let is_gone = std::fs::metadata(&workspace)
                .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
            let opened =
                self.open(&workspace, &sealed).and_then(|stored| Ok((stored.snapshots()?, stored.site)));
            let Some((snapshots, site)) = opened.ok().filter(|_| !is_gone) else {
                tracing::warn!(
                    "{} is gone or its baseline is damaged, so it was not checked",
                    workspace.display()
                );
                let entry = Entry::new(UNCHECKED, origin).facts(json!({ "call": call_id }));
                self.audit
                    .record(entry, |batch| tables::baselines::delete(&workspace, service, batch))
                    .await?;
                continue;
            };
            let hold = Hold::new(self, site);
            let swept = hold.ask_guard(ToGuard::Recover { snapshots }).await;
            let (is_replaced, failures) = (swept.is_replaced, swept.failures.clone());
            let entries = |held_back: Vec<HeldBack>, _| {
                let (changes, place) = (held_back.len(), workspace.display());
                let kind = if is_replaced {
                    tracing::warn!("{place} is another folder or repository now, so it was not checked");
                    UNCHECKED
                } else {
                    tracing::warn!(
                        call_id,
                        held_back = changes,
                        failures = failures.len(),
                        "checked {place} after a crash"
                    );
                    "workspace.checked"
                };
                let facts = json!({ "call": call_id, "held_back": changes, "failures": failures.len() });
                let payload = json!({ "held_back": held_back, "failures": failures });
                vec![Entry::new(kind, origin).facts(facts).payload(payload.to_string())]
            };
            self.finish_call(call_id, Some(hold), Some(swept), entries).await?;
            self.store.sync().await?;
        }
        Ok(())
    }

    fn open(&self, workspace: &Path, sealed: &[u8]) -> Result<Stored, Fault> {
        self.audit.key.open_json(&place(workspace), sealed)
    }
}

fn place(workspace: &Path) -> String {
    format!("baseline {}", workspace.display())
}
