//! Which jobs start, and what becomes of those that a crash has cut off.

use std::rc::Rc;
use std::time::Duration;

use habitat_protocol::api::{Fault, JobStatus};
use habitat_protocol::limits::{JOBS_AT_ONCE, JOBS_AT_ONCE_PER_CALLER};
use tokio::sync::SetOnce;
use tokio::time::sleep;

use super::Live;
use super::rows::{caller_of, read_job};
use super::states::{Ended, Step, open_attempt};
use crate::connections::Caller;
use crate::store::values;
use crate::warden::Warden;

/// Between tries, while the store or the profiles cannot be read.
pub(super) const RETRY: Duration = Duration::from_secs(2);
pub(super) const SERVICE: &str = "service";

impl Warden {
    /// Runs for as long as the warden does.
    pub async fn work_off_jobs(self: Rc<Self>) {
        loop {
            match self.start_due_jobs().await {
                Ok(()) => self.jobs.has_news.notified().await,
                Err(_the_store_is_away) => sleep(RETRY).await,
            }
        }
    }

    /// Each caller's oldest first, and of the callers the one that has the fewest running.
    async fn start_due_jobs(self: &Rc<Self>) -> Result<(), Fault> {
        let _lock = self.jobs.lock.lock().await;
        let is_full = || {
            self.jobs.is_closed.get()
                || self.activity.is_retiring()
                || self.jobs.live.borrow().values().filter(|live| !live.asks_the_owner.get()).count()
                    >= JOBS_AT_ONCE
        };
        if is_full() {
            return Ok(());
        }
        let mut due = Vec::new();
        for mut caller in
            self.store.query("SELECT DISTINCT caller FROM jobs WHERE status = 'queued'", values![]).await?
        {
            let statement =
                "SELECT id, state FROM jobs WHERE status = 'queued' AND caller = $1 ORDER BY id LIMIT $2";
            let rows = self
                .store
                .query(statement, values![caller.take::<String>()?, 2 * JOBS_AT_ONCE_PER_CALLER as i64])
                .await?;
            // The sealed state counts: an edit of the column starts nothing.
            due.extend(
                rows.into_iter()
                    .filter_map(|mut row| read_job(&mut row, &self.audit.key).ok())
                    .filter(|job| job.status == JobStatus::Queued),
            );
        }
        while !is_full() {
            let running = |job: &_| {
                self.jobs.live.borrow().values().filter(|live| live.caller == caller_of(job)).count()
            };
            due.retain(|job| self.jobs.live(job.id).is_none() && running(job) < JOBS_AT_ONCE_PER_CALLER);
            let Some(job) = due.iter().min_by_key(|job| (running(job), job.id)).cloned() else { break };
            let (wanted, caller) = Caller::pair();
            let live = Rc::new(Live {
                caller: caller_of(&job),
                wanted: Some(wanted).into(),
                started: SetOnce::new(),
                waiting_for: None.into(),
                asks_the_owner: false.into(),
                canceled_by: None.into(),
                is_over: SetOnce::new(),
            });
            self.jobs.live.borrow_mut().insert(job.id, live.clone());
            let (warden, work) = (self.clone(), self.activity.work());
            tokio::task::spawn_local(async move {
                warden.attempt(&job, &live, caller).await;
                warden.jobs.live.borrow_mut().remove(&job.id);
                let _set_only_here = live.is_over.set(());
                warden.jobs.has_news.notify_one();
                drop(work);
            });
        }
        Ok(())
    }

    /// Call it before any job starts. Nothing is run again: an attempt ends as its call did, or as interrupted.
    pub async fn recover_jobs(&self) -> Result<(), Fault> {
        let statement = "SELECT id, state FROM jobs WHERE status IN ('running', 'paused', 'restored')";
        for mut row in self.store.query(statement, values![]).await? {
            match read_job(&mut row, &self.audit.key) {
                Ok(job) if open_attempt(&job).is_some() => self.end_attempt(job.id, SERVICE).await?,
                Ok(job) if job.status == JobStatus::Queued => {
                    drop(self.take_step(&job, Step::Pause, SERVICE).await?)
                }
                Ok(_paused_in_the_queue) => {}
                Err(fault) => tracing::error!("a job cannot be recovered: {fault}"),
            }
        }
        Ok(())
    }

    /// Ends a job's open attempt, whose call does not run any more, as the audit says that the call has ended.
    pub(super) async fn end_attempt(&self, id: i64, stopped_by: &str) -> Result<(), Fault> {
        let _lock = self.jobs.lock.lock().await;
        let Some(job) = self.job_row(id).await? else { return Ok(()) };
        let Some(attempt) = open_attempt(&job) else { return Ok(()) };
        // A call's end may be waiting for the store's return.
        self.audit.head().await?;
        let result = self.result_of(attempt.call_id).await?.0;
        let was_canceled = stopped_by != SERVICE;
        let status = match result["status"].as_str() {
            Some("succeeded") => JobStatus::Succeeded,
            Some("failed") => JobStatus::Failed,
            Some("timed_out") => JobStatus::TimedOut,
            Some("stopped") if was_canceled => JobStatus::Canceled,
            Some("stopped")
                if result["denials"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|one| one["kind"] == "limit")) =>
            {
                JobStatus::Failed
            }
            _ => JobStatus::Interrupted,
        };
        let exit_code = result["exit_code"].as_i64().and_then(|code| code.try_into().ok());
        let by = if status == JobStatus::Canceled { stopped_by } else { SERVICE };
        let (failure, conversation) = (
            serde_json::from_value(result["failure"].clone()).ok(),
            self.conversation_of(attempt.call_id).await?,
        );
        let ended = Ended { attempt: attempt.number, status, exit_code, failure, conversation, was_canceled };
        self.take_step(&job, Step::End(ended), by).await.map(drop)
    }
}
