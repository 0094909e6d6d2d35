//! Changes that were held back, until the owner accepts or drops them.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::{Approval, ApprovalKind, Code, Decision, Digest, Fault, HeldBack, HeldBackChange, Time};
use habitat_policy::principal::Principal;
use habitat_protocol::call::{CallControl, Swept};
use habitat_store::tables::held_back::ChangeRow;
use habitat_store::{Batch, Store, damaged, is_retryable, tables};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::approval_events::ApprovalEvents;
use crate::audit::{Audit, Entry, RETRY};
use crate::process::Running;
use crate::runners::{JailPaths, Maintenance, Runners};

/// A jail is told only this many of the newest, so that a call's cost does not grow with a workspace's age.
const MOST_KNOWN: i64 = 2048;
/// A page of the list ends once it has this much of diffs, so that it fits in one message.
const PAGE_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    site: JailPaths,
    path: PathBuf,
    reason: String,
    diff: String,
    /// In Base64.
    change: String,
    /// In Base64, the change that puts the owner's version back. While it is set,
    /// this may be the only copy of the owner's version.
    #[serde(default)]
    restoration: Option<String>,
    digests: Vec<Digest>,
}

impl Stored {
    /// Older records end in a note where a long diff was cut. No line of a diff starts so.
    fn is_diff_cut(&self) -> bool {
        self.diff.lines().last().is_some_and(|line| line.starts_with('[') && line.ends_with("not shown]"))
    }
}

/// What a sweep adds to the store, to be committed with the end of its call.
#[derive(Default)]
pub struct PendingRows {
    pub held_back: Vec<HeldBack>,
    pub rows: Batch,
}

pub struct HeldBackChanges {
    store: Rc<Store>,
    audit: Rc<Audit>,
    approval_events: Rc<ApprovalEvents>,
    running: Rc<Running>,
    runners: Rc<Runners>,
}

impl HeldBackChanges {
    pub(crate) fn new(
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        approval_events: &Rc<ApprovalEvents>,
        running: &Rc<Running>,
        runners: &Rc<Runners>,
    ) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            audit: audit.clone(),
            approval_events: approval_events.clone(),
            running: running.clone(),
            runners: runners.clone(),
        })
    }

    /// Content that this workspace has held before, or that the owner has accepted.
    pub async fn known(&self, workspace: &Path) -> Result<Vec<Digest>, Fault> {
        tables::held_back::known_content(&self.store, workspace, MOST_KNOWN).await
    }

    /// Prepares the rows for what a sweep has undone.
    pub async fn prepare_rows(
        &self,
        site: &JailPaths,
        call_id: i64,
        swept: &Swept,
    ) -> Result<PendingRows, Fault> {
        let mut kept = PendingRows::default();
        self.learn(&site.workspace, &swept.learned, &mut kept.rows);
        for undone in &swept.undone {
            let [workspace, path] =
                [&site.workspace, &undone.path].map(|path| path.as_os_str().as_encoded_bytes());
            let mut parts = vec![b"approval".as_slice(), workspace, path, &undone.change];
            parts.extend(undone.restoration.as_deref());
            let fingerprint = self.audit.key.sign(&parts);
            // An agent that tries again does not ask again.
            let approval_id = match tables::held_back::id_by_fingerprint(&self.store, fingerprint).await? {
                Some(id) => id,
                None => {
                    let id = self.store.next_id("approvals").await?;
                    let stored = Stored {
                        site: site.clone(),
                        path: undone.path.clone(),
                        reason: undone.reason.clone(),
                        diff: undone.diff.clone(),
                        change: BASE64_STANDARD.encode(&undone.change),
                        restoration: undone.restoration.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes)),
                        digests: undone.digests.clone(),
                    };
                    let sealed = self.audit.key.seal_json(&place(id), &stored);
                    let row = ChangeRow { id, created_at: Time::now(), call_id: Some(call_id), sealed };
                    tables::held_back::insert(row, fingerprint, &mut kept.rows);
                    id
                }
            };
            kept.held_back.push(HeldBack {
                path: undone.path.clone(),
                reason: undone.reason.clone(),
                approval_id,
            });
        }
        Ok(kept)
    }

    /// For a call that has ended while the store is away.
    pub async fn store_later(self: Rc<Self>, site: JailPaths, call_id: i64, swept: Swept) {
        let kept = loop {
            tokio::time::sleep(RETRY).await;
            match self.prepare_rows(&site, call_id, &swept).await {
                Ok(kept) => break kept,
                Err(fault) if is_retryable(&fault) => {}
                Err(fault) => return tracing::error!(call_id, "a held-back change is lost: {fault}"),
            }
        };
        self.audit.commit_rows(|batch| batch.extend(kept.rows)).await;
        self.approval_events.announce();
    }

    /// Also gives the first id that was left out for its size.
    pub async fn list(&self, after: i64, limit: i64) -> Result<(Vec<Approval>, Option<i64>), Fault> {
        let (mut approvals, mut bytes) = (Vec::new(), 0);
        for id in tables::held_back::ids(&self.store, after, limit).await? {
            if bytes >= PAGE_BYTES {
                return Ok((approvals, Some(id)));
            }
            if let Some(row) = tables::held_back::by_id(&self.store, id).await? {
                let (approval, stored) = self.read_approval(row)?;
                bytes += stored.diff.len();
                approvals.push(approval);
            }
        }
        Ok((approvals, None))
    }

    pub async fn find(&self, id: i64) -> Result<Option<ChangeRow>, Fault> {
        tables::held_back::by_id(&self.store, id).await
    }

    pub async fn decide(&self, owner: &Principal, row: ChangeRow, decision: Decision) -> Result<(), Fault> {
        let (approval, stored) = self.read_approval(row)?;
        let (id, workspace, is_allowed) = (approval.id, &approval.workspace, decision == Decision::Allow);
        if is_allowed && stored.is_diff_cut() {
            return Err(Code::Conflict.because(format!(
                "only the start of this change can be shown; drop it with `anima approvals deny {id}`, and have it \
                 made again"
            )));
        }
        let is_gone = || workspace.try_exists().is_ok_and(|exists| !exists);
        if let Some(restoration) = stored.restoration.as_ref().filter(|_| !is_gone()) {
            self.apply(&stored.site, restoration).await?;
        }
        if is_allowed {
            self.apply(&stored.site, &stored.change).await?;
        }
        let kind = if is_allowed { "approval.allowed" } else { "approval.denied" };
        let entry =
            Entry::new(kind, owner.origin()).facts(json!({ "approval": id, "call": approval.call_id }));
        let entry = entry.payload(json!(approval).to_string());
        let mut rows = Batch::default();
        tables::held_back::delete(id, &mut rows);
        if is_allowed {
            self.learn(workspace, &stored.digests, &mut rows);
        } else {
            // None of these was known when the change was held back, and the owner has now said no to them.
            for digest in &stored.digests {
                tables::held_back::delete_known_content(workspace, digest, &mut rows);
            }
        }
        self.audit.record(entry, |batch| batch.extend(rows)).await?;
        // Content becomes known only once it is in place, so a call that ended in between has undone it again.
        if is_allowed && let Err(fault) = self.apply(&stored.site, &stored.change).await {
            tracing::warn!(id, "a file changed just after it was accepted: {fault}");
        }
        self.approval_events.announce();
        Ok(())
    }

    /// Does nothing if the file already has that content.
    async fn apply(&self, site: &JailPaths, change: &str) -> Result<(), Fault> {
        let change = BASE64_STANDARD.decode(change).map_err(|_| damaged())?;
        self.runners.run_maintenance(site.clone().jail(), Maintenance::Accept(change)).await.map(drop)
    }

    /// Running calls are told too, since they were planned before this content was known.
    fn learn(&self, workspace: &Path, digests: &[Digest], batch: &mut Batch) {
        if digests.is_empty() {
            return;
        }
        digests
            .iter()
            .for_each(|digest| tables::held_back::add_known_content(workspace, digest, Time::now(), batch));
        for process in self.running.all().iter().filter(|process| process.workspace == workspace) {
            process.control(CallControl::Learn(digests.to_vec()));
        }
    }

    fn read_approval(
        &self,
        ChangeRow { id, created_at, call_id, sealed }: ChangeRow,
    ) -> Result<(Approval, Stored), Fault> {
        let stored: Stored = self.audit.key.open_json(&place(id), &sealed)?;
        let (path, reason, diff) = (stored.path.clone(), stored.reason.clone(), stored.diff.clone());
        let approval = Approval {
            id,
            kind: ApprovalKind::HeldBack,
            created_at,
            call_id,
            workspace: stored.site.workspace.clone(),
            change: Some(HeldBackChange { path, reason, diff }),
            request: None,
        };
        Ok((approval, stored))
    }
}

fn place(id: i64) -> String {
    format!("approval {id}")
}
