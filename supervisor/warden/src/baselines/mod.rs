//! For each workspace with an open call: its files that run later, as they were before the first of those calls.
//! A later call must not take what an earlier one has planted for the earlier state.

mod rows;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use habitat_protocol::call::{JailPlan, Snapshot, Swept, Task};
use serde::{Deserialize, Serialize};

use crate::store::Batch;
use crate::warden::Warden;

/// What is stored of a call's jail, which is enough to clean up in it later.
#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub owner_home: PathBuf,
    pub workspace: PathBuf,
    pub repository: Option<PathBuf>,
    pub workdir: PathBuf,
    pub profile: String,
}

impl Site {
    pub fn of(jail: &JailPlan) -> Self {
        let JailPlan { owner_home, workspace, repository, workdir, profile, .. } = jail;
        let (owner_home, workspace, workdir) = (owner_home.clone(), workspace.clone(), workdir.clone());
        Self { owner_home, workspace, repository: repository.clone(), workdir, profile: profile.clone() }
    }

    pub fn jail(self) -> JailPlan {
        let Self { owner_home, workspace, repository, workdir, profile } = self;
        JailPlan { owner_home, workspace, repository, workdir, profile, umask: 0o022, ..JailPlan::default() }
    }
}

#[derive(Default)]
struct Baseline {
    holds: usize,
    snapshots: Vec<Snapshot>,
    /// A call's changes could not be undone, so the baseline outlives it and the next call tries again.
    is_unswept: bool,
}

#[derive(Default)]
pub struct Baselines(RefCell<HashMap<PathBuf, Baseline>>);

/// Keeps a workspace's baseline. A call takes one before its jail looks at the workspace.
pub struct Hold {
    warden: Rc<Warden>,
    pub site: Site,
    /// The audit's newest id when it was taken.
    since: i64,
    /// Services that are gone, and whose baselines it carries on.
    heir_of: RefCell<Vec<i64>>,
    is_released: bool,
}

impl Hold {
    pub fn new(warden: &Rc<Warden>, site: Site) -> Self {
        warden.baselines.0.borrow_mut().entry(site.workspace.clone()).or_default().holds += 1;
        let since = *warden.audit.watch().borrow();
        Self { warden: warden.clone(), site, since, heir_of: RefCell::default(), is_released: false }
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

    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.with(|baseline| baseline.snapshots.clone())
    }

    /// Cleans up after a call whose own jail could not.
    pub async fn sweep(&self) -> Swept {
        let sweep = async {
            let jail = JailPlan {
                known: self.warden.known(&self.site.workspace).await?,
                ..self.site.clone().jail()
            };
            self.warden.run_maintenance(jail, Task::Sweep, self.snapshots()).await
        };
        let failed = |problem| Swept {
            failures: vec![format!("the workspace was not checked: {problem}")],
            ..Swept::default()
        };
        sweep.await.map_or_else(failed, |outcome| outcome.swept.unwrap_or_default())
    }

    pub fn release(mut self, swept: Option<&Swept>, batch: &mut Batch) {
        if let Some(swept) = swept {
            self.with(|baseline| baseline.is_unswept = !swept.failures.is_empty());
        }
        if self.let_go() {
            self.warden.forget_baseline(&self.site.workspace, batch);
        }
    }

    /// Says whether the baseline is gone with it.
    fn let_go(&mut self) -> bool {
        self.is_released = true;
        let is_last = self.with(|baseline| {
            baseline.holds -= 1;
            baseline.holds == 0 && !baseline.is_unswept
        });
        is_last && self.warden.baselines.0.borrow_mut().remove(&self.site.workspace).is_some()
    }

    fn with<T>(&self, use_it: impl FnOnce(&mut Baseline) -> T) -> T {
        use_it(self.warden.baselines.0.borrow_mut().entry(self.site.workspace.clone()).or_default())
    }
}

impl Drop for Hold {
    /// For a call that never started. Another may have left its row for this one to remove.
    fn drop(&mut self) {
        if !self.is_released && self.let_go() && tokio::runtime::Handle::try_current().is_ok() {
            let (warden, workspace) = (self.warden.clone(), self.site.workspace.clone());
            tokio::task::spawn_local(async move {
                let forget = |batch: &mut Batch| {
                    if !warden.baselines.0.borrow().contains_key(&workspace) {
                        warden.forget_baseline(&workspace, batch);
                    }
                };
                warden.audit.tidy(forget).await;
            });
        }
    }
}
