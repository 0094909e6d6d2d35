//! The workspaces that have an open call which can write. Each one's guard keeps its baseline, and the store notes
//! which they are, so that they are swept after a crash.

mod rows;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use habitat_api::{Fault, HeldBack};
use habitat_protocol::call::Swept;
use habitat_protocol::message::ToGuard;
use habitat_store::{Batch, Store, is_retryable};
use tokio::task::spawn_local;

use crate::approval_events::ApprovalEvents;
use crate::audit::{Audit, Entry};
use crate::guards::{Guard, Guards, Restoring};
use crate::held_back::{HeldBackChanges, PendingRows};
use crate::per_workspace::Lease;
use crate::runners::JailPaths;
use crate::supervisor::Supervisor;

pub struct Baselines {
    store: Rc<Store>,
    audit: Rc<Audit>,
    supervisor: Rc<Supervisor>,
    approval_events: Rc<ApprovalEvents>,
    guards: Rc<Guards>,
    held_back: Rc<HeldBackChanges>,
    holds: RefCell<HashMap<PathBuf, usize>>,
}

impl Baselines {
    pub(crate) fn new(
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        supervisor: &Rc<Supervisor>,
        approval_events: &Rc<ApprovalEvents>,
        guards: &Rc<Guards>,
        held_back: &Rc<HeldBackChanges>,
    ) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            audit: audit.clone(),
            supervisor: supervisor.clone(),
            approval_events: approval_events.clone(),
            guards: guards.clone(),
            held_back: held_back.clone(),
            holds: RefCell::default(),
        })
    }

    /// Commits the end of a call: its last entries, the changes that were held back, and the release of its hold.
    /// `entries` is given those changes, and a warning if they can only be stored later.
    pub async fn finish_call(
        &self,
        call_id: i64,
        hold: Option<Hold>,
        swept: Option<Swept>,
        entries: impl FnOnce(Vec<HeldBack>, Option<String>) -> Vec<Entry>,
    ) -> Result<(), Fault> {
        let (mut rows, mut held_back, mut warning) = (None, Vec::new(), None);
        if let Some(hold) = &hold {
            let swept = swept.unwrap_or_default();
            let count = swept.undone.len();
            rows = hold.prepare_rows(call_id, swept).await?;
            held_back = hold.held_back.take();
            warning = (rows.is_none() && count > 0).then(|| {
                format!("changes held back: {count}; `anima approvals` shows them once the store is back")
            });
        }
        let has_changes = rows.as_ref().is_some_and(PendingRows::changes_approvals);
        let also = |_, batch: &mut Batch| {
            rows.into_iter().for_each(|kept| batch.extend(kept.rows));
            hold.into_iter().for_each(|hold| hold.release(batch));
        };
        let recorded = self.audit.append(entries(held_back, warning), also).await;
        if has_changes {
            self.approval_events.announce();
        }
        recorded.map(drop)
    }
}

/// A call takes one before its jail looks at the workspace.
pub struct Hold {
    baselines: Rc<Baselines>,
    guard: Lease<Guard>,
    site: JailPaths,
    /// What has been held back in the call's name, and still waits.
    held_back: RefCell<Vec<HeldBack>>,
    is_released: bool,
}

impl Hold {
    pub fn new(baselines: &Rc<Baselines>, site: JailPaths) -> Self {
        *baselines.holds.borrow_mut().entry(site.workspace.clone()).or_default() += 1;
        let guard = baselines.guards.of(&site.workspace);
        Self { baselines: baselines.clone(), guard, site, held_back: RefCell::default(), is_released: false }
    }

    /// For work that has no jail of its own.
    pub(crate) async fn begin_restoring(&self) -> Result<Restoring, Fault> {
        self.guard.begin_restoring(self.site.repository.as_deref()).await
    }

    /// For a call that goes on, and whose changes must not wait for its end.
    pub async fn sweep_meanwhile(&self, call: i64) -> Swept {
        self.ask_guard(ToGuard::Sweep { call, is_lost: false }).await
    }

    /// For a call that was cut off.
    pub async fn sweep_after(&self, call: i64) -> Swept {
        self.ask_guard(ToGuard::Sweep { call, is_lost: true }).await
    }

    /// Stores what has been held back while the call goes on. It may be a file that the owner has just made.
    pub(crate) async fn store_meanwhile(&self, call_id: i64, swept: Swept) -> Result<(), Fault> {
        let Some(kept) = self.prepare_rows(call_id, swept).await? else { return Ok(()) };
        let (baselines, has_new) = (&self.baselines, !kept.held_back.is_empty());
        baselines.audit.commit_rows(|batch| batch.extend(kept.rows)).await;
        baselines.approval_events.announce();
        if has_new {
            baselines.supervisor.notify().await;
        }
        Ok(())
    }

    pub(crate) fn held_back_paths(&self) -> Vec<PathBuf> {
        self.held_back.borrow().iter().map(|one| one.path.clone()).collect()
    }

    async fn ask_guard(&self, request: ToGuard) -> Swept {
        let failed = |problem| Swept {
            failures: vec![format!("the workspace was not checked: {problem}")],
            ..Swept::default()
        };
        self.guard.ask(self.site.repository.as_deref(), request).await.unwrap_or_else(failed)
    }

    /// `None` if the store is away. The rows are then stored once it is back.
    async fn prepare_rows(&self, call_id: i64, swept: Swept) -> Result<Option<PendingRows>, Fault> {
        let changes = &self.baselines.held_back;
        let kept = match changes.prepare_rows(&self.site, call_id, &swept).await {
            Err(fault) if is_retryable(&fault) => {
                spawn_local(changes.clone().store_later(self.site.clone(), call_id, swept));
                return Ok(None);
            }
            kept => kept?,
        };
        let mut all = self.held_back.borrow_mut();
        let is_outdated =
            |id| kept.withdrawn.contains(&id) || kept.held_back.iter().any(|new| new.approval_id == id);
        all.retain(|earlier| !is_outdated(earlier.approval_id));
        all.extend(kept.held_back.iter().cloned());
        Ok(Some(kept))
    }

    fn release(mut self, batch: &mut Batch) {
        if self.drop_count() {
            self.baselines.forget(&self.site.workspace, batch);
        }
    }

    /// Says whether this was the workspace's last hold.
    fn drop_count(&mut self) -> bool {
        self.is_released = true;
        let mut holds = self.baselines.holds.borrow_mut();
        holds.entry(self.site.workspace.clone()).and_modify(|count| *count -= 1);
        holds.get(&self.site.workspace) == Some(&0) && holds.remove(&self.site.workspace).is_some()
    }
}

impl Drop for Hold {
    /// Handles a call that never started. If it was the last hold, it removes the row that another call has stored.
    fn drop(&mut self) {
        if !self.is_released && self.drop_count() && tokio::runtime::Handle::try_current().is_ok() {
            let (baselines, workspace) = (self.baselines.clone(), self.site.workspace.clone());
            tokio::task::spawn_local(async move {
                let forget = |batch: &mut Batch| {
                    if !baselines.holds.borrow().contains_key(&workspace) {
                        baselines.forget(&workspace, batch);
                    }
                };
                baselines.audit.commit_rows(forget).await;
            });
        }
    }
}
