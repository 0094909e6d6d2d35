//! Changes that were held back, until the owner accepts or drops them.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::{Approval, ApprovalKind, Code, Decision, Digest, Fault, HeldBack, HeldBackChange, Time};
use habitat_protocol::call::{CallControl, Swept, Task};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::audit::{Entry, RETRY};
use crate::baselines::Site;
use crate::principal::Principal;
use crate::store::{Batch, Row, damaged, is_retryable, values};
use crate::warden::Warden;

/// A jail is told only this many of the newest, so that a call's cost does not grow with a workspace's age.
const MOST_KNOWN: i64 = 2048;
/// A page of the list ends once it has this much of diffs, so that it fits in one message.
const PAGE_BYTES: usize = 8 << 20;
const CHANGES: &str = "SELECT id, created_at, call_id, sealed FROM held_back";
const FORGET: &str = "DELETE FROM held_back WHERE id = $1";

#[derive(Serialize, Deserialize)]
struct Stored {
    site: Site,
    path: PathBuf,
    reason: String,
    diff: String,
    /// In Base64.
    change: String,
    /// The same. While it is set, this may be the only copy of the owner's version.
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
pub struct KeptAside {
    pub held_back: Vec<HeldBack>,
    pub rows: Batch,
}

impl Warden {
    pub async fn known(&self, workspace: &Path) -> Result<Vec<Digest>, Fault> {
        let statement =
            "SELECT digest FROM known_content WHERE workspace = $1 ORDER BY learned_at DESC LIMIT $2";
        let rows = self.store.query(statement, values![workspace, MOST_KNOWN]).await?.into_iter();
        rows.map(|mut row| row.take::<Vec<u8>>()?.try_into().map_err(|_| damaged())).collect()
    }

    pub async fn keep_aside(&self, site: &Site, call_id: i64, swept: &Swept) -> Result<KeptAside, Fault> {
        let mut kept = KeptAside::default();
        self.learn(&site.workspace, &swept.learned, &mut kept.rows);
        for undone in &swept.undone {
            let [workspace, path] =
                [&site.workspace, &undone.path].map(|path| path.as_os_str().as_encoded_bytes());
            let mut parts = vec![b"approval".as_slice(), workspace, path, &undone.change];
            parts.extend(undone.restoration.as_deref());
            let fingerprint = self.audit.key.sign(&parts).to_vec();
            // An agent that tries again does not ask again.
            let statement = "SELECT id FROM held_back WHERE fingerprint = $1";
            let approval_id = match self.store.one(statement, values![fingerprint.clone()]).await? {
                Some(mut row) => row.take()?,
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
                    kept.rows.add(
                        "INSERT INTO held_back (id, created_at, call_id, fingerprint, sealed) \
                         VALUES ($1, $2, $3, $4, $5)",
                        values![
                            id,
                            Time::now(),
                            call_id,
                            fingerprint,
                            self.audit.key.seal_json(&place(id), &stored)
                        ],
                    );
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
    pub async fn keep_aside_later(self: Rc<Self>, site: Site, call_id: i64, swept: Swept) {
        let kept = loop {
            tokio::time::sleep(RETRY).await;
            match self.keep_aside(&site, call_id, &swept).await {
                Ok(kept) => break kept,
                Err(fault) if is_retryable(&fault) => {}
                Err(fault) => return tracing::error!(call_id, "a held-back change is lost: {fault}"),
            }
        };
        self.audit.tidy(|batch| batch.extend(kept.rows)).await;
        self.approvals.announce();
    }

    /// Also gives the first id that was left out for its size.
    pub(super) async fn list_held_back(
        &self,
        after: i64,
        limit: i64,
    ) -> Result<(Vec<Approval>, Option<i64>), Fault> {
        let statement = "SELECT id FROM held_back WHERE id > $1 ORDER BY id LIMIT $2";
        let (mut approvals, mut bytes) = (Vec::new(), 0);
        for mut row in self.store.query(statement, values![after, limit]).await? {
            let id = row.take()?;
            if bytes >= PAGE_BYTES {
                return Ok((approvals, Some(id)));
            }
            if let Some(row) = self.held_back_row(id).await? {
                let (approval, stored) = self.read_approval(row)?;
                bytes += stored.diff.len();
                approvals.push(approval);
            }
        }
        Ok((approvals, None))
    }

    async fn held_back_row(&self, id: i64) -> Result<Option<Row>, Fault> {
        self.store.one(&format!("{CHANGES} WHERE id = $1"), values![id]).await
    }

    pub(super) async fn find_held_back(&self, id: i64) -> Result<Row, Fault> {
        self.held_back_row(id).await?.ok_or_else(|| super::nothing_waits(id))
    }

    pub(super) async fn decide_held_back(
        &self,
        owner: &Principal,
        row: Row,
        decision: Decision,
    ) -> Result<(), Fault> {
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
        let mut rows = Batch::of(FORGET, values![id]);
        if is_allowed {
            self.learn(workspace, &stored.digests, &mut rows);
        } else {
            // None of these was known when the change was held back, and the owner has now said no to them.
            let statement = "DELETE FROM known_content WHERE workspace = $1 AND digest = $2";
            for digest in &stored.digests {
                rows.add(statement, values![workspace.as_path(), digest.to_vec()]);
            }
        }
        self.audit.record(entry, |batch| batch.extend(rows)).await?;
        // Content becomes known only once it is in place, so a call that ended in between has undone it again.
        if is_allowed && let Err(fault) = self.apply(&stored.site, &stored.change).await {
            tracing::warn!(id, "a file changed just after it was accepted: {fault}");
        }
        self.approvals.announce();
        Ok(())
    }

    /// Does nothing if the file is already so.
    async fn apply(&self, site: &Site, change: &str) -> Result<(), Fault> {
        let change = BASE64_STANDARD.decode(change).map_err(|_| damaged())?;
        self.run_maintenance(site.clone().jail(), Task::Accept(change), Vec::new()).await.map(drop)
    }

    /// Calls that are running hear of it too: they were planned before it was known.
    fn learn(&self, workspace: &Path, digests: &[Digest], batch: &mut Batch) {
        for digest in digests {
            batch.add(
                "INSERT INTO known_content (workspace, digest, learned_at) VALUES ($1, $2, $3) \
                 ON CONFLICT (workspace, digest) DO UPDATE SET learned_at = $3",
                values![workspace, digest.to_vec(), Time::now()],
            );
        }
        for process in self
            .running
            .borrow()
            .values()
            .filter(|process| !digests.is_empty() && process.workspace == workspace)
        {
            process.control(CallControl::Learn(digests.to_vec()));
        }
    }

    fn read_approval(&self, mut row: Row) -> Result<(Approval, Stored), Fault> {
        let (id, created_at, call_id) = (row.take()?, row.take()?, row.take()?);
        let stored: Stored = self.audit.key.open_json(&place(id), &row.take::<Vec<u8>>()?)?;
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
