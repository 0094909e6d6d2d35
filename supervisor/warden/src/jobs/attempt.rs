//! One attempt, from its turn in the queue to its end.

use std::rc::Rc;

use habitat_api::{Code, Fault, Job, JobStatus, Time};
use tokio::time::sleep;

use super::Live;
use super::queue::{RETRY, SERVICE};
use super::rows::{self, Submitted};
use super::states::{Step, advance};
use crate::calls::{Beginning, Process};
use crate::connections::Caller;
use crate::faults::failed;
use crate::principal::Principal;
use crate::store::{damaged, is_retryable, raced};
use crate::warden::Warden;

impl Warden {
    pub(super) async fn attempt(self: &Rc<Self>, job: &Job, live: &Live, mut caller: Caller) {
        let mut process = None;
        while !caller.has_gone() {
            match self.try_to_start(job, live, &mut caller).await {
                Ok(started) => {
                    process = started;
                    break;
                }
                // Whatever else stands in the way will pass, and nothing has run.
                Err(fault) => drop(live.waiting_for.replace(Some(fault.message))),
            }
            caller.unless_gone(sleep(RETRY)).await;
        }
        live.waiting_for.take();
        if let (Some(id), None) = (live.request.take(), &process) {
            self.abandon_request(id).await;
        }
        let _set_only_here = live.started.set(process.clone());
        if let Some(process) = process {
            process.attended().await;
        }
        // Also after a start whose commit only seemed to fail.
        loop {
            let canceled_by = live.canceled_by.borrow().clone();
            match self.end_attempt(job.id, canceled_by.as_deref().unwrap_or(SERVICE)).await {
                Err(fault) if is_retryable(&fault) && !self.jobs.is_closed.get() => sleep(RETRY).await,
                Err(fault) => {
                    return tracing::error!("the end of job {} is left to the next start: {fault}", job.id);
                }
                Ok(()) => return,
            }
        }
    }

    /// `None` if it was refused, or is not queued any more.
    async fn try_to_start(
        self: &Rc<Self>,
        job: &Job,
        live: &Live,
        caller: &mut Caller,
    ) -> Result<Option<Rc<Process>>, Fault> {
        let Some(job) = self.job_row(job.id).await?.filter(|job| job.status == JobStatus::Queued) else {
            return Ok(None);
        };
        let submitted = self.submitted(job.id).await;
        let launched = async {
            let submitted = match &submitted {
                Err(fault) if !is_retryable(fault) => return Err(failed(&fault.message)),
                submitted => submitted.as_ref().map_err(Fault::clone)?,
            };
            let who = self.principal_of(&job, submitted).await?;
            let waits = |id| {
                live.waiting_for.replace(Some(format!("the owner's answer to `anima approvals allow {id}`")));
                live.request.set(Some(id));
                self.jobs.look_again();
            };
            self.launch_job(
                &who,
                &job,
                &submitted.turn(&job)?,
                async || self.beginning(job.id).await,
                caller,
                waits,
            )
            .await
        };
        match launched.await {
            Ok(process) => Ok(Some(process)),
            Err(fault) if caller.has_gone() || matches!(fault.code.http_status(), 429 | 503) => Err(fault),
            Err(fault) => {
                let masked = submitted.map(|submitted| submitted.masked_turn(&job)).unwrap_or_default();
                let call_id = self.record_refused_job(&job, masked, &fault).await?;
                let job = self.job_row(job.id).await?.ok_or_else(damaged)?;
                self.take_step(&job, Step::Refuse { call_id, service: self.audit.service }, SERVICE)
                    .await
                    .map(|_| None)
            }
        }
    }

    /// From the row as it is now, since a message may have come while the owner was asked.
    async fn beginning(self: &Rc<Self>, id: i64) -> Result<Beginning, Fault> {
        let queued = self.job_row(id).await?.ok_or_else(damaged)?;
        let mut job = advance(&queued, Step::Start { call_id: 0, service: self.audit.service }, Time::now())
            .map_err(|_| raced())?;
        let (warden, entry) = (self.clone(), rows::entry(&job, "job.started", SERVICE));
        let write = move |call_id, batch: &mut _| {
            job.attempts.last_mut().into_iter().for_each(|attempt| attempt.call_id = call_id);
            rows::update(&job, &warden.audit.key, batch);
        };
        Ok(Beginning { job: id, entry, write: Box::new(write) })
    }

    /// Who submitted it, with the rights that they have now.
    async fn principal_of(&self, job: &Job, submitted: &Submitted) -> Result<Principal, Fault> {
        let context = submitted.context.clone();
        match (job.principal.as_str(), job.principal.strip_prefix("token:").and_then(|id| id.parse().ok())) {
            ("owner", _) => Ok(Principal::owner(context)),
            ("agent", _) => Ok(Principal::agent(context, submitted.agents_profile.clone(), 0)),
            (_, Some(id)) => self.principal_of_token(id).await,
            _ => Err(Code::Unauthorized.because("the job has no principal")),
        }
    }
}
