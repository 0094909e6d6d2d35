//! `anima run`: a command of the owner's or of a token's, with its streams passed to the runner.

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
use habitat_protocol::call::{CallControl, End, Feed, Stop, Task};
use habitat_protocol::conditions::Conditions;
use habitat_warden::caller::Caller;
use habitat_warden::conversations::Conversations;
use habitat_warden::pipeline::{
    Authorizer, Call, CallKind, Launcher, NotStarted, Planner, Recorder, Waiting,
};
use habitat_warden::process::Process;
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::warden::Warden;
use serde_json::json;

use crate::command_line::check_size;
use crate::workers::{Purpose, Workers};

const TIMED_OUT: u8 = 124;
const REFUSED_OR_FAILED: u8 = 125;

pub struct RunCommand {
    machine: Rc<Machine>,
    profiles: Rc<ProfileFiles>,
    secrets: Rc<SecretPlanner>,
    conversations: Rc<Conversations>,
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
            conversations: warden.conversations.clone(),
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
        check_size(run.argv.iter().map(|word| word.len() + 1).sum::<usize>().saturating_sub(1))?;
        let pipes = 3 + run.descriptors.iter().filter(|descriptor| descriptor.has_pipe()).count();
        let has_streams = streams.len() == pipes && run.descriptors.len() <= DESCRIPTORS_PER_CALL;
        if run.argv.is_empty() && run.agent.is_none() || !has_streams {
            return Err(Code::InvalidRequest.because("a command and its streams are needed"));
        }
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, run.profile.as_deref())?;
        let guard = conversation.map(|id| self.conversations.enter(who, profile, Some(id))).transpose()?;
        let conversation = guard.as_ref().map(|guard| &*guard.0);
        let tool = run.agent.as_ref().map_or(COMMAND_TOOL, |(program, _)| program.name());
        let call = &mut Call::new(who, profile, tool, input_of(&run), &mut caller);
        let launched = async {
            let plan = async |profile: &Profile| self.plan(who, profile, &run).await;
            let authorized = self
                .authorizer
                .authorize(call, Action::Run(&run), Waiting::Briefly(conversation), plan)
                .await?;
            let kind = CallKind::Run { streams, conversation };
            Ok::<_, NotStarted>(self.launcher.launch(authorized, kind, &mut call.info, call.caller).await?)
        };
        match launched.await {
            Ok(process) => Ok(outcome_of(&process, caller).await),
            Err(reason) => self.recorder.not_started(call, reason.clone()).await.and(Err(reason.into())),
        }
    }

    async fn plan(&self, who: &Principal, profile: &Profile, run: &Run) -> Result<PlannedCall, Fault> {
        let mut jail = self.planner.jail(who, profile, Some(&run.workdir)).await?;
        // An agent program gets no item, also none that the profile attaches. Its calls of the tools do.
        let items = run.agent.is_none().then(|| run.secrets.clone());
        let secrets = self.secrets.plan(who, profile, items.as_deref()).await?;
        complete_env(&mut jail, profile, Audience::Owner(run.stream_setup.terminal), &secrets.plain);
        apply_run_flags(&mut jail, run, &self.machine)?;
        let argv = match &run.agent {
            Some((program, tools)) => {
                let purpose = Purpose::Session { tools, arguments: &run.argv };
                self.workers.prepare_program(*program, &purpose, profile, &mut jail, &secrets)?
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

/// Passes on the caller's signals until the command has ended.
async fn outcome_of(process: &Process, mut caller: Caller) -> RunOutcome {
    let control = async {
        loop {
            tokio::select! {
                control = caller.next() => match control {
                    Some(control) => process.control(control),
                    None => break,
                },
                () = process.suspended() => caller.tell_suspended().await,
            }
        }
        process.control(CallControl::Stop(Stop::Caller));
        process.ended().await
    };
    let ending = tokio::select! {
        ending = process.ended() => ending,
        ending = control => ending,
    };
    let status = match (&ending.end, ending.stop) {
        (_, Some(Stop::Time)) => TIMED_OUT,
        _ if ending.masked.in_binary => REFUSED_OR_FAILED,
        (End::Signaled(signal), None | Some(Stop::Caller)) => 128 + *signal as u8,
        (_, None | Some(Stop::Caller)) => ending.exit_code().map_or(REFUSED_OR_FAILED, |code| code as u8),
        _ => REFUSED_OR_FAILED,
    };
    let warnings = ending.warnings.iter().map(|warning| format!("warning: {warning}"));
    let has_failed = matches!(ending.end, End::Failed(_)) || !ending.warnings.is_empty();
    let hint = Conditions::ceiling().file_size_hint().filter(|_| has_failed);
    RunOutcome {
        call_id: process.id,
        status,
        notices: (ending.notice().into_iter().chain(ending.masking_notice()))
            .chain(warnings)
            .chain(hint)
            .collect(),
        jail: ending.jail,
        denials: ending.denials.clone(),
        held_back: ending.held_back.clone(),
        changes: ending.changes.clone(),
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
