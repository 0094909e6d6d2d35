//! Changes that were held back, until the owner accepts or drops them.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::{Approval, ApprovalKind, Code, Decision, Digest, Fault, HeldBack, HeldBackChange, Time};
use habitat_policy::principal::Principal;
use habitat_protocol::call::{Swept, Undone};
use habitat_protocol::guard::AnsweredChange;
use habitat_protocol::message::ToGuard;
use habitat_store::tables::held_back::ChangeRow;
use habitat_store::{Batch, Store, damaged, is_retryable, tables};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::approval_events::ApprovalEvents;
use crate::audit::{Audit, Entry, RETRY};
use crate::guards::Guards;
use crate::runners::JailPaths;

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
    /// The approvals that no longer wait.
    pub withdrawn: Vec<i64>,
    pub rows: Batch,
}

impl PendingRows {
    pub fn changes_approvals(&self) -> bool {
        !self.held_back.is_empty() || !self.withdrawn.is_empty()
    }
}

pub struct HeldBackChanges {
    store: Rc<Store>,
    audit: Rc<Audit>,
    approval_events: Rc<ApprovalEvents>,
    guards: Rc<Guards>,
}

impl HeldBackChanges {
    pub(crate) fn new(
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        approval_events: &Rc<ApprovalEvents>,
        guards: &Rc<Guards>,
    ) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            audit: audit.clone(),
            approval_events: approval_events.clone(),
            guards: guards.clone(),
        })
    }

    /// Prepares the rows for what a sweep has undone.
    pub async fn prepare_rows(
        &self,
        site: &JailPaths,
        call_id: i64,
        swept: &Swept,
    ) -> Result<PendingRows, Fault> {
        let mut kept = PendingRows::default();
        learn(&site.workspace, &swept.learned, &mut kept.rows);
        for withdrawn in
            swept.withdrawn.iter().filter(|old| swept.undone.iter().all(|new| new.change != old.change))
        {
            let id =
                tables::held_back::id_by_fingerprint(&self.store, self.fingerprint(site, withdrawn)).await?;
            id.inspect(|id| tables::held_back::delete(*id, &mut kept.rows));
            kept.withdrawn.extend(id);
        }
        for undone in &swept.undone {
            let fingerprint = self.fingerprint(site, undone);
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
        let (guard, repository) = (self.guards.of(workspace), stored.site.repository.as_deref());
        let answered = |change: &str, digests: &[Digest]| {
            let change = BASE64_STANDARD.decode(change).map_err(|_| damaged())?;
            Ok::<_, Fault>(AnsweredChange { change, digests: digests.to_vec() })
        };
        if let Some(restoration) = stored.restoration.as_ref().filter(|_| !is_gone()) {
            guard.ask(repository, ToGuard::Accept(answered(restoration, &[])?)).await?;
        }
        let change = answered(&stored.change, &stored.digests)?;
        if is_allowed {
            guard.ask(repository, ToGuard::Accept(change)).await?;
        } else if !is_gone()
            && let Err(fault) = guard.ask(repository, ToGuard::Reject(change)).await
        {
            tracing::warn!(id, "jails may still see a change that was dropped: {fault}");
        }
        let kind = if is_allowed { "approval.allowed" } else { "approval.denied" };
        let entry =
            Entry::new(kind, owner.origin()).facts(json!({ "approval": id, "call": approval.call_id }));
        let entry = entry.payload(json!(approval).to_string());
        let mut rows = Batch::default();
        tables::held_back::delete(id, &mut rows);
        if is_allowed {
            learn(workspace, &stored.digests, &mut rows);
        } else {
            // None of these was known when the change was held back, and the owner has now said no to them.
            for digest in &stored.digests {
                tables::held_back::delete_known_content(workspace, digest, &mut rows);
            }
        }
        self.audit.record(entry, |batch| batch.extend(rows)).await?;
        self.approval_events.announce();
        Ok(())
    }

    fn fingerprint(&self, site: &JailPaths, undone: &Undone) -> Digest {
        let [workspace, path] =
            [&site.workspace, &undone.path].map(|path| path.as_os_str().as_encoded_bytes());
        let mut parts = vec![b"approval".as_slice(), workspace, path, &undone.change];
        parts.extend(undone.restoration.as_deref());
        self.audit.key.sign(&parts)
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

fn learn(workspace: &Path, digests: &[Digest], batch: &mut Batch) {
    digests
        .iter()
        .for_each(|digest| tables::held_back::add_known_content(workspace, digest, Time::now(), batch));
}

fn place(id: i64) -> String {
    format!("approval {id}")
}
