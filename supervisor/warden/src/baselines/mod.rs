//! For each workspace with an open call: its files that run later, as they were before the first of those calls.
//! Calls that overlap share one baseline, or a later call would accept what an earlier one has planted.

mod rows;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use habitat_api::{Fault, HeldBack};
use habitat_protocol::call::{JailPlan, Snapshot, Swept};
use habitat_store::{Batch, Store, is_retryable};
use tokio::task::spawn_local;

use crate::approval_events::ApprovalEvents;
use crate::audit::{Audit, Entry};
use crate::held_back::{HeldBackChanges, PendingRows};
use crate::runners::Runners;
use crate::runners::{JailPaths, Maintenance};

#[derive(Default)]
struct Baseline {
    holds: usize,
    snapshots: Vec<Snapshot>,
    /// A call's changes could not be undone, so the baseline outlives it and the next call tries again.
    is_unswept: bool,
}

pub struct Baselines {
    store: Rc<Store>,
    audit: Rc<Audit>,
    approval_events: Rc<ApprovalEvents>,
    runners: Rc<Runners>,
    held_back: Rc<HeldBackChanges>,
    by_workspace: RefCell<HashMap<PathBuf, Baseline>>,
}

impl Baselines {
    pub(crate) fn new(
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        approval_events: &Rc<ApprovalEvents>,
        runners: &Rc<Runners>,
        held_back: &Rc<HeldBackChanges>,
    ) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            audit: audit.clone(),
            approval_events: approval_events.clone(),
            runners: runners.clone(),
            held_back: held_back.clone(),
            by_workspace: RefCell::default(),
        })
    }

    /// Commits the end of a call: its last entries, the changes that its sweep has undone, and the release of its hold.
    /// `entries` is given those changes, and a warning if they can only be stored later.
    pub async fn finish_call(
        &self,
        call_id: i64,
        hold: Option<Hold>,
        swept: Option<Swept>,
        entries: impl FnOnce(Vec<HeldBack>, Option<String>) -> Vec<Entry>,
    ) -> Result<(), Fault> {
        let (mut kept, mut postponed, mut warning) = (PendingRows::default(), None, None);
        if let (Some(hold), Some(swept)) = (&hold, &swept) {
            match self.held_back.prepare_rows(&hold.site, call_id, swept).await {
                Err(fault) if is_retryable(&fault) => {
                    let count = swept.undone.len();
                    warning = Some(format!(
                        "changes held back: {count}; `anima approvals` shows them once the store is back"
                    ));
                    postponed = Some(hold.site.clone());
                }
                done => kept = done?,
            }
        }
        let has_changes = !kept.held_back.is_empty();
        let also = |_, batch: &mut Batch| {
            batch.extend(kept.rows);
            hold.into_iter().for_each(|hold| hold.release(swept.as_ref(), batch));
        };
        let recorded = self.audit.append(entries(kept.held_back, warning), also).await;
        if let Some((site, swept)) = postponed.zip(swept) {
            spawn_local(self.held_back.clone().store_later(site, call_id, swept));
        }
        if has_changes {
            self.approval_events.announce();
        }
        recorded.map(drop)
    }
}

/// Keeps a workspace's baseline. A call takes one before its jail looks at the workspace.
pub struct Hold {
    baselines: Rc<Baselines>,
    pub site: JailPaths,
    /// The audit's newest id when it was taken.
    since: i64,
    /// Services that are gone, and whose baselines it carries on.
    adopted_from: RefCell<Vec<i64>>,
    is_released: bool,
}

impl Hold {
    pub fn new(baselines: &Rc<Baselines>, site: JailPaths) -> Self {
        baselines.by_workspace.borrow_mut().entry(site.workspace.clone()).or_default().holds += 1;
        let since = *baselines.audit.watch().borrow();
        Self {
            baselines: baselines.clone(),
            site,
            since,
            adopted_from: RefCell::default(),
            is_released: false,
        }
    }

    /// Adds the folders that the baseline does not have yet. It forgets those of an earlier workspace at this path.
    pub fn extend(&self, snapshots: Vec<Snapshot>) {
        self.with(|baseline| {
            for snapshot in snapshots {
                baseline.snapshots.retain(|earlier| !earlier.identity.differs_from(&snapshot.identity));
                if baseline.snapshots.iter().all(|earlier| earlier.folder != snapshot.folder) {
                    baseline.snapshots.push(snapshot);
                }
            }
        });
    }

    /// For work that has no jail of its own to take them.
    pub async fn take_snapshots(&self) -> Result<(), Fault> {
        let snapshots = self.baselines.runners.snapshots(self.site.clone().jail()).await?;
        self.adopt_from_peers(&snapshots).await?;
        self.extend(snapshots);
        Ok(())
    }

    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.with(|baseline| baseline.snapshots.clone())
    }

    /// Cleans up after a call whose own jail could not.
    pub async fn sweep(&self) -> Swept {
        let sweep = async {
            let jail = JailPlan {
                known: self.baselines.held_back.known(&self.site.workspace).await?,
                ..self.site.clone().jail()
            };
            self.baselines.runners.run_maintenance(jail, Maintenance::Sweep(self.snapshots())).await
        };
        let failed = |problem| Swept {
            failures: vec![format!("the workspace was not checked: {problem}")],
            ..Swept::default()
        };
        sweep.await.map_or_else(failed, |outcome| outcome.swept.unwrap_or_default())
    }

    fn release(mut self, swept: Option<&Swept>, batch: &mut Batch) {
        if let Some(swept) = swept {
            self.with(|baseline| baseline.is_unswept = !swept.failures.is_empty());
        }
        if self.drop_count() {
            self.baselines.forget(&self.site.workspace, batch);
        }
    }

    /// Says whether this was the last hold, so that the baseline is gone.
    fn drop_count(&mut self) -> bool {
        self.is_released = true;
        let is_last = self.with(|baseline| {
            baseline.holds -= 1;
            baseline.holds == 0 && !baseline.is_unswept
        });
        is_last && self.baselines.by_workspace.borrow_mut().remove(&self.site.workspace).is_some()
    }

    fn with<T>(&self, use_it: impl FnOnce(&mut Baseline) -> T) -> T {
        use_it(self.baselines.by_workspace.borrow_mut().entry(self.site.workspace.clone()).or_default())
    }
}

impl Drop for Hold {
    /// Handles a call that never started. If it was the last hold, it removes the row that another call has stored.
    fn drop(&mut self) {
        if !self.is_released && self.drop_count() && tokio::runtime::Handle::try_current().is_ok() {
            let (baselines, workspace) = (self.baselines.clone(), self.site.workspace.clone());
            tokio::task::spawn_local(async move {
                let forget = |batch: &mut Batch| {
                    if !baselines.by_workspace.borrow().contains_key(&workspace) {
                        baselines.forget(&workspace, batch);
                    }
                };
                baselines.audit.commit_rows(forget).await;
            });
        }
    }
}
