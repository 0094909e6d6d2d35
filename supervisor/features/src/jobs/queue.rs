//! Which jobs start.

use std::rc::Rc;

use habitat_api::limits::{JOBS_AT_ONCE, JOBS_AT_ONCE_PER_CALLER, JOBS_QUEUED_PER_CALLER};
use habitat_api::{Fault, Job, JobStatus};
use habitat_policy::profiles::WorkerKind;
use habitat_store::tables;
use habitat_warden::caller::Caller;
use tokio::sync::SetOnce;
use tokio::time::sleep;

use super::rows::{caller_of, read_job};
use super::{ActiveJob, Jobs, RETRY, ServeAgent};

impl Jobs {
    /// Runs for as long as the warden does.
    pub async fn run_queue(self: Rc<Self>, serve: ServeAgent) {
        loop {
            match self.start_due_jobs(&serve).await {
                Ok(()) => {
                    if self.store.is_shared() {
                        self.lease.has_news.notify_one();
                    }
                    self.has_news.notified().await;
                }
                Err(_the_store_is_away) => sleep(RETRY).await,
            }
        }
    }

    /// Each caller's oldest first, and of the callers the one that has the fewest running.
    async fn start_due_jobs(self: &Rc<Self>, serve: &ServeAgent) -> Result<(), Fault> {
        let _lock = self.lock.lock().await;
        let is_full = || {
            self.is_closed.get()
                || self.activity.is_retiring()
                || self.live.borrow().values().filter(|live| live.request.get().is_none()).count()
                    >= JOBS_AT_ONCE
        };
        if is_full() {
            return Ok(());
        }
        let (mut due, mut has_lost) = (Vec::new(), false);
        for caller in tables::jobs::callers_with_queued(&self.store).await? {
            due.extend(self.due_jobs_of(&caller).await?);
        }
        while !is_full() {
            let running =
                |job: &_| self.live.borrow().values().filter(|live| live.caller == caller_of(job)).count();
            due.retain(|job| self.live(job.id).is_none() && running(job) < JOBS_AT_ONCE_PER_CALLER);
            let Some(job) = due.iter().min_by_key(|job| (running(job), job.id)).cloned() else { break };
            if !self.claim(&job).await? {
                due.retain(|other| other.id != job.id);
                has_lost = true;
                continue;
            }
            let (wanted, caller) = Caller::pair();
            let live = Rc::new(ActiveJob {
                caller: caller_of(&job),
                wanted: Some(wanted).into(),
                started: SetOnce::new(),
                waiting_for: None.into(),
                request: None.into(),
                canceled_by: None.into(),
                is_over: SetOnce::new(),
            });
            self.live.borrow_mut().insert(job.id, live.clone());
            self.lease.is_needed.notify_waiters();
            let (jobs, serve, work) = (self.clone(), serve.clone(), self.activity.work());
            tokio::task::spawn_local(async move {
                jobs.attempt(&job, &live, caller, &serve).await;
                jobs.live.borrow_mut().remove(&job.id);
                let _set_only_here = live.is_over.set(());
                jobs.has_news.notify_one();
                drop(work);
            });
        }
        if has_lost && self.store.is_shared() {
            self.wake_queue();
        }
        Ok(())
    }

    async fn due_jobs_of(&self, caller: &str) -> Result<Vec<Job>, Fault> {
        const FEW: usize = 2 * JOBS_AT_ONCE_PER_CALLER;
        let mut due = Vec::new();
        // The first few may all be for another service.
        for limit in [FEW, JOBS_QUEUED_PER_CALLER as usize] {
            let rows = tables::jobs::queued(&self.store, caller, self.audit.service, limit as i64).await?;
            let has_more = rows.len() == limit;
            due.clear();
            for (row, revision) in rows {
                // The sealed state counts: an edit of the columns starts nothing.
                let Ok(job) = read_job(&row, &self.audit.key) else { continue };
                if job.status == JobStatus::Queued
                    && revision == Some(job.revision)
                    && self.may_run(&job).await
                {
                    due.push(job);
                }
            }
            if !has_more || due.len() == FEW {
                break;
            }
        }
        Ok(due)
    }

    /// An agent's login and conversations are in one service's home. A command goes wherever its workspace and profile are.
    pub(super) async fn may_run(&self, job: &Job) -> bool {
        job.service == self.audit.service
            || job.worker.parse() == Ok(WorkerKind::Command)
                && job.workspace.is_dir()
                && self.profiles.load().await.is_ok_and(|profiles| {
                    profiles
                        .get(&job.profile)
                        .is_some_and(|profile| profile.worker.kind == WorkerKind::Command)
                })
    }
}
