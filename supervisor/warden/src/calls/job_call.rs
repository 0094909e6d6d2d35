//! The call that is one attempt of a job.

use std::rc::Rc;
use std::time::Duration;

use habitat_api::{Code, Fault, Job, JobSubmit, Json, Time};
use habitat_protocol::call::Brief;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::driver_requests::Assignment;
use super::job_work::{TOOL, Turn};
use super::launch::is_final;
use super::{Asked, Process, worker_of};
use crate::approvals::{Heard, Question, REQUEST_LIFE};
use crate::audit::{Entry, Origin};
use crate::connections::Caller;
use crate::principal::Principal;
use crate::profiles::{Profile, WorkerKind};
use crate::store::Batch;
use crate::warden::Warden;

/// After this long without an answer, all is looked at anew.
const WAIT: Duration = Duration::from_secs(60);

/// What is committed together with a job's call.
pub struct Beginning {
    pub job: i64,
    pub entry: Entry,
    #[expect(clippy::type_complexity, reason = "it is used once")]
    pub write: Box<dyn FnOnce(i64, &mut Batch)>,
}

impl Warden {
    /// Refuses now what would be refused at its turn. Gives the request, masked.
    pub async fn vet_job(
        &self,
        who: &Principal,
        profile: &Profile,
        request: &JobSubmit,
    ) -> Result<Json, Fault> {
        let (turn, mut asked) =
            (Turn { request: request.clone(), conversation: None }, asked(who, profile, request));
        if let Err(fault) = self.plan_turn(who, profile, &turn).await {
            if is_final(&fault) {
                self.record_fault(who, profile, &mut asked, &fault).await?;
            }
            return Err(fault);
        }
        self.mask(who, profile, &asked, asked.input.clone()).await
    }

    /// `begin` is asked last of all. `waits` hears of each request to the owner that it waits for.
    pub async fn launch_job(
        self: &Rc<Self>,
        who: &Principal,
        job: &Job,
        turn: &Turn,
        begin: impl AsyncFnOnce() -> Result<Beginning, Fault>,
        caller: &mut Caller,
        waits: impl Fn(i64),
    ) -> Result<Rc<Process>, Fault> {
        let (mut approved, lapses_at) = (Vec::new(), Time::now().after(REQUEST_LIFE));
        loop {
            if who.expires_at.is_some_and(|end| Time::now() >= end) {
                return Err(Code::Unauthorized.because("the job's token has expired"));
            }
            if Time::now().after(WAIT) >= lapses_at {
                return Err(Code::Conflict.because("blocked: the owner has not answered for a day"));
            }
            let profiles = self.profiles().await?;
            let profile = who.profile(&profiles, Some(&job.profile))?;
            if worker_of(profile, &turn.request).to_string() != job.worker {
                return Err(Code::Conflict.because(format!(
                    "blocked: the worker of the profile {} is not `{}` any more; submit a new job",
                    job.profile, job.worker
                )));
            }
            let ((mut launch, model), mut asked) =
                (self.plan_turn(who, profile, turn).await?, asked(who, profile, &turn.request));
            launch.secrets.unapproved.retain(|item| !approved.contains(&item.id));
            if launch.secrets.unapproved.is_empty() {
                launch.beginning = Some(begin().await?);
                if launch.jail.driver.is_none() {
                    return self.launch(&mut asked, launch, caller).await;
                }
                let who = who.worker(profile);
                let visit = self.visit_for_job(job.id, &who, profile, turn.presets()).await?;
                let is_chat = worker_of(profile, &turn.request) == WorkerKind::Chat;
                if !is_chat {
                    visit.0.share_tmp(&mut launch.jail);
                }
                let [workspace, workdir] = [&launch.jail.workspace, &launch.jail.workdir]
                    .map(|path| path.to_string_lossy().into_owned());
                let process = self.launch(&mut asked, launch, caller).await?;
                let brief = Brief {
                    prompt: asked.input.0["prompt"].as_str().unwrap_or_default().to_owned(),
                    conversation: if is_chat { Some(visit.0.id.clone()) } else { turn.conversation.clone() },
                    history: Vec::new(),
                    workspace,
                    workdir,
                    model,
                    max_turns: profile.worker.max_turns,
                };
                let earlier = job.attempts.iter().map(|attempt| attempt.call_id).collect();
                self.attend(&process, Assignment { who, visit, brief, earlier, is_chat });
                return Ok(process);
            }
            let secrets = launch.secrets;
            let arguments = Question::shown(&self.mask(who, profile, &asked, asked.input.clone()).await?);
            let question = Question {
                items: secrets.unapproved.clone(),
                arguments,
                ..self.question(&asked, who.workspace()?)
            };
            let gone = async { caller.unless_gone(std::future::pending::<()>()).await.unwrap_or_default() };
            match self.ask_owner(question, Instant::now() + WAIT, gone, &waits).await? {
                Heard::Allowed => approved.extend(secrets.unapproved.iter().map(|item| item.id)),
                // It comes at once while too many are waiting.
                Heard::Pending(_) => drop(caller.unless_gone(sleep(Duration::from_secs(1))).await),
                _ => {
                    return Err(Code::Conflict
                        .because("blocked: the owner has denied this job the use of its vault items"));
                }
            }
        }
    }

    /// As a call of that job would have it masked.
    pub async fn mask_note(
        &self,
        owner: &Principal,
        profile: &str,
        request: &JobSubmit,
        note: String,
    ) -> Result<String, Fault> {
        let profiles = self.profiles().await?;
        let profile = owner.profile(&profiles, Some(profile)).or_else(|_| owner.profile(&profiles, None))?;
        let masked = self.mask(owner, profile, &asked(owner, profile, request), Json(note.into())).await?;
        Ok(masked.0.as_str().unwrap_or_default().to_owned())
    }

    /// `masked` is the job's input.
    pub async fn record_refused_job(&self, job: &Job, masked: Json, fault: &Fault) -> Result<i64, Fault> {
        let workspace = Some(job.workspace.to_string_lossy().into_owned());
        let origin = Origin { principal: job.principal.clone(), workspace, conversation: None };
        let asked = Asked {
            tool: tool_of(job.worker.parse().unwrap_or_default()),
            profile: job.profile.clone(),
            input: masked,
            origin,
            token_name: None,
        };
        self.record_whole(&asked, "refused", json!({ "status": "refused", "error": fault.message })).await
    }
}

fn asked(who: &Principal, profile: &Profile, request: &JobSubmit) -> Asked {
    let (input, token_name) = (Json::of(request), who.token_name.clone());
    Asked {
        tool: tool_of(worker_of(profile, request)),
        profile: profile.name.clone(),
        input,
        origin: who.origin(),
        token_name,
    }
}

fn tool_of(worker: WorkerKind) -> String {
    if worker == WorkerKind::Command { TOOL.to_owned() } else { worker.to_string() }
}
