//! `anima run` and `anima agent`: a command of the owner's or of a token's, with its streams passed to the runner.

mod agents_command;
mod outcome;

use std::os::fd::OwnedFd;
use std::rc::Rc;

use habitat_api::limits::DESCRIPTORS_PER_CALL;
use habitat_api::{Code, CreateConversation, Fault, Json, Run, RunOutcome};
use habitat_policy::decision::{Action, COMMAND_TOOL};
use habitat_policy::jail::{Audience, apply_run_flags, complete_env};
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_protocol::call::{Feed, Task};
use habitat_warden::admission::Admission;
use habitat_warden::agent_sessions::AgentSessions;
use habitat_warden::caller::Caller;
use habitat_warden::conversations::Conversations;
use habitat_warden::pipeline::{
    Authorizer, Call, CallKind, Launcher, NotStarted, Planner, Recorder, Waiting,
};
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::warden::Warden;
use serde_json::json;

use self::outcome::outcome_of;
use crate::command_line::check_size;
use crate::workers::{Purpose, Workers};

pub struct RunCommand {
    machine: Rc<Machine>,
    profiles: Rc<ProfileFiles>,
    secrets: Rc<SecretPlanner>,
    admission: Rc<Admission>,
    conversations: Rc<Conversations>,
    agent_sessions: Rc<AgentSessions>,
    planner: Rc<Planner>,
    recorder: Rc<Recorder>,
    authorizer: Rc<Authorizer>,
    launcher: Rc<Launcher>,
    workers: Rc<Workers>,
}

impl RunCommand {
    pub fn new(warden: &Warden, workers: &Rc<Workers>) -> Rc<Self> {
        Rc::new(Self {
            machine: warden.machine.clone(),
            profiles: warden.profiles.clone(),
            secrets: warden.secrets.clone(),
            admission: warden.admission.clone(),
            conversations: warden.conversations.clone(),
            agent_sessions: warden.agent_sessions.clone(),
            planner: warden.planner.clone(),
            recorder: warden.recorder.clone(),
            authorizer: warden.authorizer.clone(),
            launcher: warden.launcher.clone(),
            workers: workers.clone(),
        })
    }

    pub async fn run(
        &self,
        who: &Principal,
        run: Run,
        streams: Vec<OwnedFd>,
        caller: Caller,
    ) -> Result<RunOutcome, Fault> {
        check_size(run.argv.iter().map(|word| word.len() + 1).sum::<usize>().saturating_sub(1))?;
        let pipes = 3 + run.descriptors.iter().filter(|descriptor| descriptor.has_pipe()).count();
        let has_streams = streams.len() == pipes && run.descriptors.len() <= DESCRIPTORS_PER_CALL;
        if run.argv.is_empty() && run.agent.is_none() || !has_streams {
            return Err(Code::InvalidRequest.because("a command and its streams are needed"));
        }
        if let Some(session) = &who.session {
            return self.run_for_agent(who, session, run, streams, caller).await;
        }
        if who.is_owner() {
            return self.run_in(None, who, run, streams, caller).await;
        }
        // A conversation ends with its token, and takes the command with it.
        let id = self.conversations.create(who, CreateConversation::default()).await?.conversation_id;
        let outcome = self.run_in(Some(&id), who, run, streams, caller).await;
        self.conversations.close_all(|conversation| conversation.id == id).await;
        outcome
    }

    async fn run_in(
        &self,
        conversation: Option<&str>,
        who: &Principal,
        run: Run,
        streams: Vec<OwnedFd>,
        mut caller: Caller,
    ) -> Result<RunOutcome, Fault> {
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, run.profile.as_deref())?;
        let guard = conversation.map(|id| self.conversations.enter(who, profile, Some(id))).transpose()?;
        let conversation = guard.as_ref().map(|guard| &*guard.0);
        let tool = run.agent.map_or(COMMAND_TOOL, |program| program.name);
        let call = &mut Call::new(who, profile, tool, input_of(&run), &mut caller);
        let launched = async {
            let plan = async |profile: &Profile| self.plan(who, profile, &run).await;
            let authorized = self
                .authorizer
                .authorize(call, Action::Run(&run), Waiting::Briefly(conversation), plan)
                .await?;
            let session = self.agent_sessions.open(who, profile, &authorized, run.clone())?;
            let conversation = session.as_ref().map(|session| &*session.conversation.0).or(conversation);
            let kind = CallKind::Run { streams, conversation };
            let launched = self.launcher.launch(authorized, kind, &mut call.info, call.caller).await;
            let conditions = call.caller.conditions.clone();
            let served =
                session.map(|session| self.agent_sessions.serve(session, launched.as_ref().ok(), conditions));
            Ok::<_, NotStarted>((launched?, served))
        };
        match launched.await {
            Ok((process, served)) => {
                let outcome = outcome_of(&process, &mut caller).await;
                if let Some(served) = served {
                    let _a_panic_ends_the_warden = served.await;
                }
                Ok(outcome)
            }
            Err(reason) => self.recorder.not_started(call, reason.clone()).await.and(Err(reason.into())),
        }
    }

    async fn plan(&self, who: &Principal, profile: &Profile, run: &Run) -> Result<PlannedCall, Fault> {
        let (items, workdir) = (Some(run.secrets.clone()), Some(run.workdir.as_path()));
        let (mut jail, mut secrets) = match run.agent {
            Some(_) => (
                self.planner.jail(who, profile, workdir).await?,
                self.secrets.plan_named(who, profile, &run.secrets).await?,
            ),
            None => self.planner.jail_and_secrets(who, profile, workdir, items.as_deref()).await?,
        };
        complete_env(&mut jail, profile, Audience::Owner(run.stream_setup.terminal), &secrets.plain);
        apply_run_flags(&mut jail, run, &self.machine)?;
        let argv = match run.agent {
            Some(program) => {
                let purpose = Purpose::Session { arguments: &run.argv };
                self.workers.prepare_program(program, &purpose, profile, &mut jail, &mut secrets)?
            }
            None => run.argv.clone(),
        };
        let task = Task::Command { choices: vec![argv], stream_setup: run.stream_setup };
        let request = CallRequest {
            task,
            feed: Feed::Caller,
            timeout_ms: run.timeout_ms,
            workdir: Some(run.workdir.clone()),
            items,
        };
        Ok(PlannedCall { request, jail, secrets })
    }
}

/// The words stay apart: quoting them could change a secret's spelling before it is masked.
fn input_of(run: &Run) -> Json {
    let argv: Vec<_> = run.argv.iter().map(|word| word.to_string_lossy()).collect();
    Json(json!({
        "argv": argv,
        "workdir": run.workdir,
        "secrets": run.secrets,
        "read": run.read,
        "write": run.write,
        "allow_hosts": run.allow_hosts,
        "host_ports": run.host_ports,
        "host_sockets": run.host_sockets,
        "publish": run.publish,
        "env": Vec::from_iter(run.env.iter().map(|(name, _)| name)),
        "devices": run.devices,
        "timeout_ms": run.timeout_ms,
    }))
}
