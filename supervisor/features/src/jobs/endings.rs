//! How an attempt ends, also one that a crash has cut off.

use habitat_api::{Fault, Job, JobStatus};
use habitat_store::{Batch, again_if_raced, has_raced, tables};

use super::rows::read_job;
use super::states::{Ended, Step, open_attempt};
use super::{Jobs, SERVICE};

impl Jobs {
    /// Call it before any job starts. Nothing is run again: an attempt ends as its call did, or as interrupted.
    pub async fn recover(&self) -> Result<(), Fault> {
        self.renew_lease().await?;
        let mut batch = Batch::default();
        tables::jobs::release_queued(self.audit.service, &mut batch);
        self.store.commit(batch).await?;
        for row in tables::jobs::to_recover(&self.store).await? {
            match read_job(&row, &self.audit.key) {
                Ok(job) if open_attempt(&job).is_some() => self.end_attempt(job.id, SERVICE).await?,
                Ok(job) if job.status == JobStatus::Queued => {
                    match self.take_step(&job, Step::Pause, SERVICE).await {
                        Err(fault) if !has_raced(&fault) => return Err(fault),
                        _paused_by_this_service_or_another => {}
                    }
                }
                Ok(_paused_in_the_queue) => {}
                Err(fault) => tracing::error!("a job cannot be recovered: {fault}"),
            }
        }
        Ok(())
    }

    /// Ends a job's open attempt if it is this service's. Its call does not run any more.
    pub(super) async fn end_attempt(&self, id: i64, stopped_by: &str) -> Result<(), Fault> {
        let _lock = self.lock.lock().await;
        again_if_raced(async || match self.job_row(id).await? {
            Some(job) if self.runs_here(&job) => self.end_attempt_of(&job, stopped_by).await,
            _ => Ok(()),
        })
        .await
    }

    pub(super) fn runs_here(&self, job: &Job) -> bool {
        open_attempt(job).is_some_and(|attempt| attempt.service == self.audit.service)
    }

    /// Ends the attempt with the outcome that the audit has for its call.
    pub(super) async fn end_attempt_of(&self, job: &Job, stopped_by: &str) -> Result<(), Fault> {
        let Some(attempt) = open_attempt(job) else { return Ok(()) };
        // A call's end may be waiting for the store's return.
        self.audit.head().await?;
        let result = self.audit.result_of(attempt.call_id).await?.0;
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
            self.audit.conversation_of(attempt.call_id).await?,
        );
        let ended = Ended { attempt: attempt.number, status, exit_code, failure, conversation, was_canceled };
        self.take_step(job, Step::End(ended), by).await.map(drop)
    }
}
