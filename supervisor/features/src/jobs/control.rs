//! What a caller can do to a job that it has submitted.

use habitat_api::{Code, Fault, Finding, Job, JobAction, JobControl, JobStatus, Warning};
use habitat_policy::principal::Principal;
use habitat_protocol::call::{CallControl, Stop};
use habitat_store::{again_if_raced, damaged, tables};
use tokio::time::timeout;

use super::Jobs;
use super::states::{Step, open_attempt};

const RECORDING: std::time::Duration = std::time::Duration::from_secs(15);
const NOTE_BYTES: usize = 4096;
const MAY_REPEAT: &str =
    "an earlier attempt may have done some or all of the work, and its effects may repeat";

impl Jobs {
    pub async fn control(
        &self,
        who: &Principal,
        JobControl { id, action, outcome, note, message, capability_mask, idempotency_key }: JobControl,
        only_profile: Option<&str>,
    ) -> Result<(Job, Warning), Fault> {
        let invalid = |problem: &str| Err(Code::InvalidRequest.because(problem));
        let step = match (action, outcome) {
            _ if note.as_ref().is_some_and(|note| note.len() > NOTE_BYTES) => {
                return invalid("a note may have 4096 bytes");
            }
            _ if action != JobAction::Message
                && (message.is_some() || capability_mask.is_some() || idempotency_key.is_some()) =>
            {
                return invalid(
                    "only message takes a `message`, a `capability_mask` or an `idempotency_key`",
                );
            }
            (JobAction::Reconcile, Some(outcome)) => {
                Step::Reconcile(Finding { outcome, by: who.name.clone(), record: 0 })
            }
            (JobAction::Reconcile, None) => {
                return invalid("reconcile needs an `outcome`: succeeded or failed");
            }
            _ if outcome.is_some() || note.is_some() => {
                return invalid("only reconcile takes an `outcome` or a `note`");
            }
            (JobAction::Pause, _) => Step::Pause,
            (JobAction::Resume, _) => Step::Resume,
            (JobAction::Cancel, _) => Step::Cancel,
            (JobAction::Retry, _) => Step::Retry,
            (JobAction::Message, _) => Step::Message,
        };
        let job = self.own_job(who, &id).await?;
        // A caller that could make a job run would gain that job's rights.
        let is_own = job.principal == who.name || who.speaks_for_the_owner();
        if !matches!(step, Step::Pause | Step::Cancel)
            && (!is_own || only_profile.is_some_and(|name| name != job.profile))
        {
            return Err(Code::Conflict.because(format!(
                "blocked: job {} has other rights than this caller, who can only pause or cancel it",
                job.id
            )));
        }
        let remark = match note {
            Some(note) => Some(serde_json::json!({ "note": self.mask_for(&job, note).await? })),
            None => None,
        };
        let job = match step {
            Step::Message => {
                let (text, key) = (message.unwrap_or_default(), idempotency_key.as_ref());
                let mask = capability_mask.unwrap_or_default();
                again_if_raced(async || self.message_job(who, &job, &text, mask.clone(), key).await).await?
            }
            step => {
                again_if_raced(async || {
                    self.control_process_of(job.id, step.clone(), &who.name, remark.clone()).await
                })
                .await?
            }
        };
        let warning = (action == JobAction::Retry && !job.attempts.is_empty()).then(|| MAY_REPEAT.to_owned());
        Ok((job, Warning { warning }))
    }

    /// For a token that is revoked.
    pub async fn cancel_jobs_of(&self, principal: &str, by: &str) -> Result<(), Fault> {
        // The newest first, so that queued jobs are canceled before a running one makes room for them.
        let mut done = Ok(());
        for id in tables::jobs::unfinished_ids(&self.store, principal).await? {
            match again_if_raced(async || self.control_process_of(id, Step::Cancel, by, None).await).await {
                Err(fault) if fault.code != Code::Conflict => done = Err(fault),
                _canceled_or_ended => {}
            }
        }
        done
    }

    async fn control_process_of(
        &self,
        id: i64,
        step: Step,
        by: &str,
        remark: Option<serde_json::Value>,
    ) -> Result<Job, Fault> {
        let lock = self.lock.lock().await;
        let live = self.live(id).filter(|_| matches!(step, Step::Pause | Step::Resume | Step::Cancel));
        let mut process = None;
        if let Some(live) = &live {
            if !matches!(step, Step::Resume) {
                live.wanted.take();
                live.started.wait().await;
            }
            process = live.process();
        }
        let job = self.job_row(id).await?.ok_or_else(damaged)?;
        let process = process.filter(|_| self.runs_here(&job));
        if matches!(step, Step::Cancel) && open_attempt(&job).is_some() && !self.runs_here(&job) {
            if job.cancel_asked_by.is_none() {
                self.take_step(&job, Step::AskToCancel { by: by.to_owned() }, by).await?;
            }
            drop(lock);
            return self.wait_for_a_peer_to_cancel(id).await;
        }
        if let (Step::Cancel, Some(process), Some(live)) = (&step, &process, &live) {
            live.canceled_by.replace(Some(by.to_owned()));
            process.control(CallControl::Stop(Stop::Caller));
            drop(lock);
            process.ended().await;
            timeout(RECORDING, live.is_over.wait()).await.map_err(|_| {
                Code::Unavailable
                    .because("the job's processes have ended, and the store cannot record that yet")
            })?;
            return self.job_row(id).await?.ok_or_else(damaged);
        }
        // Saying it twice is no error, so that a client can repeat what it is unsure of.
        if matches!(
            (&step, job.status),
            (Step::Pause, JobStatus::Paused)
                | (Step::Cancel, JobStatus::Canceled)
                | (Step::Resume, JobStatus::Running | JobStatus::Queued)
        ) {
            process.inspect(|process| process.control(CallControl::Pause(job.status == JobStatus::Paused)));
            return Ok(job);
        }
        if matches!(step, Step::Retry) {
            self.check_room_for(&job).await?;
        }
        let taken = self.take_step_with(&job, step, by, remark, None).await;
        self.has_news.notify_one();
        let job = taken?;
        process.inspect(|process| process.control(CallControl::Pause(job.status == JobStatus::Paused)));
        Ok(job)
    }

    async fn wait_for_a_peer_to_cancel(&self, id: i64) -> Result<Job, Fault> {
        let wait = async {
            loop {
                let mut newest = self.audit.watch();
                let job = self.job_row(id).await?.ok_or_else(damaged)?;
                if job.cancel_asked_by.is_none() {
                    return Ok(job);
                }
                let _the_audit_holds_the_sender = newest.changed().await;
            }
        };
        let late =
            "the service that runs this job has not answered; it ends the job as soon as it hears of this";
        timeout(RECORDING, wait).await.map_err(|_| Code::Unavailable.because(late))?
    }

    /// Has a job's processes here follow what another service has written to its row.
    pub async fn follow_row(&self, id: i64) -> Result<(), Fault> {
        self.wake_queue();
        let _lock = self.lock.lock().await;
        let Some(live) = self.live(id) else { return Ok(()) };
        // Looked at first, or a start that is committed after the reading would seem stale.
        let had_started = live.started.initialized();
        let job = self.job_row(id).await?.ok_or_else(damaged)?;
        if !had_started && !self.runs_here(&job) {
            live.wanted.borrow_mut().take_if(|_| job.status != JobStatus::Queued);
            return Ok(());
        }
        let control = match &job.cancel_asked_by {
            _ if !self.runs_here(&job) => CallControl::Stop(Stop::Shutdown),
            Some(by) => {
                live.canceled_by.replace(Some(by.clone()));
                CallControl::Stop(Stop::Caller)
            }
            None => CallControl::Pause(job.status == JobStatus::Paused),
        };
        live.started.wait().await.as_ref().inspect(|process| process.control(control));
        Ok(())
    }
}
