//! One attempt, from its turn in the queue to its end.

use std::rc::Rc;

use habitat_api::{Code, Fault, Job, JobStatus, Json, Run, Time};
use habitat_policy::decision::Action;
use habitat_policy::faults::{blocked, failed};
use habitat_policy::principal::{Origin, Principal};
use habitat_policy::profiles::{Profile, WorkerKind};
use habitat_policy::tool_mask::presets_of;
use habitat_protocol::call::Instructions;
use habitat_store::{damaged, is_retryable, raced};
use habitat_warden::caller::Caller;
use habitat_warden::pipeline::{Call, CallInfo, CallKind, JobStart, Waiting};
use habitat_warden::process::Process;
use serde_json::json;
use tokio::time::sleep;

use super::plan::tool_of;
use super::states::{Step, advance};
use super::turn::{Submitted, Turn};
use super::{ActiveJob, Assignment, Jobs, RETRY, SERVICE, ServeAgent, rows};

impl Jobs {
    pub(super) async fn attempt(&self, job: &Job, live: &ActiveJob, mut caller: Caller, serve: &ServeAgent) {
        let mut process = None;
        while !caller.has_gone() {
            match self.try_to_start(job, live, &mut caller, serve).await {
                Ok(started) => {
                    process = started;
                    break;
                }
                // Any other obstacle is temporary, and nothing has run, so the start is tried again.
                Err(fault) => drop(live.waiting_for.replace(Some(fault.message))),
            }
            caller.unless_gone(sleep(RETRY)).await;
        }
        live.waiting_for.take();
        if let (Some(id), None) = (live.request.take(), &process) {
            self.approvals.abandon_request(id).await;
        }
        let _set_only_here = live.started.set(process.clone());
        if let Some(process) = process {
            process.ended_with_its_calls().await;
        }
        // Also after a start whose commit only seemed to fail.
        loop {
            let canceled_by = live.canceled_by.borrow().clone();
            match self.end_attempt(job.id, canceled_by.as_deref().unwrap_or(SERVICE)).await {
                Err(fault) if is_retryable(&fault) && !self.is_closed.get() => sleep(RETRY).await,
                Err(fault) => {
                    return tracing::error!("the end of job {} is left to the next start: {fault}", job.id);
                }
                Ok(()) => return,
            }
        }
    }

    /// `None` if it was refused, or is not queued any more.
    async fn try_to_start(
        &self,
        job: &Job,
        live: &ActiveJob,
        caller: &mut Caller,
        serve: &ServeAgent,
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
            self.launch(&who, &job, &submitted.turn(&job)?, live, caller, serve).await
        };
        match launched.await {
            Ok(process) => Ok(Some(process)),
            Err(fault) if caller.has_gone() || matches!(fault.code.http_status(), 429 | 503) => Err(fault),
            Err(fault) => {
                let masked = submitted.map(|submitted| submitted.masked_turn(&job)).unwrap_or_default();
                let call_id = self.record_refusal(&job, masked, &fault).await?;
                let job = self.job_row(job.id).await?.ok_or_else(damaged)?;
                self.take_step(&job, Step::Refuse { call_id, service: self.audit.service }, SERVICE)
                    .await
                    .map(|_| None)
            }
        }
    }

    /// Authorizes and launches the job's next attempt. The job's start is committed together with its call.
    async fn launch(
        &self,
        who: &Principal,
        job: &Job,
        turn: &Turn,
        live: &ActiveJob,
        caller: &mut Caller,
        serve: &ServeAgent,
    ) -> Result<Rc<Process>, Fault> {
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, Some(&job.profile))?;
        let call = &mut Call::new(
            who,
            profile,
            &tool_of(job.worker.parse().unwrap_or_default()),
            Json::of(&turn.request),
            caller,
        );
        let (mut profile, mut model) = (profile.clone(), None);
        let plan = async |current: &Profile| {
            check_still_valid(who, job, current, turn)?;
            let planned;
            (planned, model) = self.plan_turn(who, current, turn).await?;
            profile = current.clone();
            Ok(planned)
        };
        let on_pending = &|id| {
            live.waiting_for.replace(Some(format!("the owner's answer to `anima approvals allow {id}`")));
            live.request.set(Some(id));
            self.wake_queue();
        };
        let authorized = self
            .authorizer
            .authorize(call, Action::Job(&turn.request), Waiting::ForADay { on_pending }, plan)
            .await?;
        let start = self.start_of(job.id).await?;
        if authorized.jail.driver.is_none() {
            let flags = Run { secrets: turn.request.secrets.clone(), ..Run::default() };
            let session = self.agent_sessions.open(who, &profile, &authorized, flags)?;
            let kind =
                CallKind::Job { start, tmp_of: session.as_ref().map(|session| &*session.conversation.0) };
            let launched = self.launcher.launch(authorized, kind, &mut call.info, call.caller).await;
            if let Some(session) = session {
                self.agent_sessions.serve(session, launched.as_ref().ok(), None);
            }
            return launched;
        }

        let (who, is_chat) = (who.worker(&profile), profile.worker_for(&turn.request) == WorkerKind::Chat);
        let conversation =
            self.conversations.enter_for_job(job.id, &who, &profile, presets_of(&turn.request)).await?;
        let [workspace, workdir] = [&authorized.jail.workspace, &authorized.jail.workdir]
            .map(|path| path.to_string_lossy().into_owned());
        let kind = CallKind::Job { start, tmp_of: (!is_chat).then_some(&conversation.0) };
        let process = self.launcher.launch(authorized, kind, &mut call.info, call.caller).await?;
        let instructions = Instructions {
            prompt: call.info.input.0["prompt"].as_str().unwrap_or_default().to_owned(),
            conversation: if is_chat { Some(conversation.0.id.clone()) } else { turn.conversation.clone() },
            history: Vec::new(),
            workspace,
            workdir,
            model,
            max_turns: profile.worker.max_turns,
        };
        let earlier = job.attempts.iter().map(|attempt| attempt.call_id).collect();
        serve(&process, Assignment { who, conversation, instructions, earlier, is_chat });
        Ok(process)
    }

    /// Reads the row again, since a message may have come while the owner was asked.
    async fn start_of(&self, id: i64) -> Result<JobStart<'_>, Fault> {
        let queued = self.job_row(id).await?.ok_or_else(damaged)?;
        let step = Step::Start { call_id: 0, service: self.audit.service };
        let mut job = advance(&queued, step, Time::now()).map_err(|_| raced())?;
        let entry = rows::entry(&job, "job.started", SERVICE);
        let write = move |call_id, batch: &mut _| {
            job.attempts.last_mut().into_iter().for_each(|attempt| attempt.call_id = call_id);
            rows::update(&job, &self.audit.key, batch);
        };
        Ok(JobStart { job: id, entry, write: Box::new(write) })
    }

    /// `masked` is the job's input.
    async fn record_refusal(&self, job: &Job, masked: Json, fault: &Fault) -> Result<i64, Fault> {
        let workspace = Some(job.workspace.to_string_lossy().into_owned());
        let origin = Origin { principal: job.principal.clone(), workspace, conversation: None };
        let info = CallInfo {
            tool: tool_of(job.worker.parse().unwrap_or_default()),
            profile: job.profile.clone(),
            input: masked,
            origin,
            token_name: None,
            main_worktree: None,
        };
        self.recorder.finished(&info, "refused", json!({ "status": "refused", "error": fault.message })).await
    }

    /// Who submitted it, with the rights that they have now.
    async fn principal_of(&self, job: &Job, submitted: &Submitted) -> Result<Principal, Fault> {
        let context = submitted.context.clone();
        match (job.principal.as_str(), job.principal.strip_prefix("token:").and_then(|id| id.parse().ok())) {
            ("owner", _) => Ok(Principal::owner(context)),
            ("agent", _) => Ok(Principal::agent(context, submitted.agents_profile.clone(), 0)),
            (_, Some(id)) => self.tokens.principal(id).await,
            _ => Err(Code::Unauthorized.because("the job has no principal")),
        }
    }
}

/// A job may have waited for long since it was submitted.
fn check_still_valid(who: &Principal, job: &Job, profile: &Profile, turn: &Turn) -> Result<(), Fault> {
    if who.expires_at.is_some_and(|end| Time::now() >= end) {
        return Err(Code::Unauthorized.because("the job's token has expired"));
    }
    if profile.worker_for(&turn.request).to_string() != job.worker {
        let Job { profile, worker, .. } = job;
        return Err(blocked(&format!(
            "the worker of the profile {profile} is not `{worker}` any more; submit a new job"
        )));
    }
    Ok(())
}
