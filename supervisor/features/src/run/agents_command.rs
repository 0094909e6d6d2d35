//! A command of an agent program. It gets a jail of its own, with the session's items and without the login.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;

use habitat_api::programs::{CommandHook, PROGRAMS_FOLDER};
use habitat_api::{ANSWER_KEY, Code, Fault, Json, Run, RunOutcome};
use habitat_policy::decision::{Action, COMMAND_TOOL};
use habitat_policy::principal::{AgentSession, Principal};
use habitat_policy::profiles::Profile;
use habitat_policy::request::CallRequest;
use habitat_protocol::call::{CallControl, End, Feed, Stop, Task};
use habitat_warden::caller::Caller;
use habitat_warden::conversations::Conversation;
use habitat_warden::pipeline::{Call, CallKind, NotStarted, Waiting};
use habitat_warden::process::Process;
use rustix::fs::{FileType, fstat};
use serde_json::json;

use super::RunCommand;
use super::outcome::{REFUSED_OR_FAILED, outcome_of};

/// Claude Code ends a command's script with this, and a file name that is new each time.
const NOTES_ITS_FOLDER: &str = " && pwd -P >| ";
const FOLDER_NOTE: &str = "ANIMA_FOLDER_NOTE";

impl RunCommand {
    /// Of `sent`, only the command line, the working folder, the variables and the streams count.
    pub(super) async fn run_for_agent(
        &self,
        who: &Principal,
        session: &AgentSession,
        sent: Run,
        streams: Vec<OwnedFd>,
        mut caller: Caller,
    ) -> Result<RunOutcome, Fault> {
        let is_pipe =
            |stream| fstat(stream).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_fifo());
        if sent.argv.is_empty() || !streams.iter().all(is_pipe) {
            return Err(Code::InvalidRequest.because("a command and three pipes are needed"));
        }
        let Run { mut argv, workdir, mut env, stream_setup, .. } = sent;
        env.retain(|variable| is_passed_on(session, variable));
        let command = match session.worker.program.map(|program| program.commands) {
            Some(CommandHook::Prefix) => unwrap_script(&mut argv, &mut env),
            _ => None,
        };
        let words = Vec::from_iter(argv.iter().map(|word| word.to_string_lossy().into_owned()));
        let command = command.or_else(|| words.get(2).filter(|_| words.len() == 3).cloned());
        let mut input =
            json!({ "workdir": workdir, "env": Vec::from_iter(env.iter().map(|(name, _)| name)) });
        match command {
            Some(command) => (input["command"], input["run_as"]) = (command.into(), words.into()),
            None => input["argv"] = words.into(),
        }

        let is_inside = workdir.starts_with(who.workspace()?);
        let choices = vec![if is_inside { argv } else { started_in(&workdir, argv) }];
        let request = CallRequest {
            task: Task::Command { choices, stream_setup },
            feed: Feed::Caller,
            timeout_ms: None,
            workdir: is_inside.then_some(workdir),
            items: Some(Vec::new()),
        };
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, None)?;
        let guard = self.conversations.enter(who, profile, None)?;
        let conversation = &*guard.0;
        let call = &mut Call::new(who, profile, COMMAND_TOOL, Json(input), &mut caller);
        call.info.origin.conversation = Some(conversation.id.clone());
        let launched = async {
            let plan = async |profile: &Profile| {
                let mut planned = self.planner.plan(who, profile, request.clone()).await?;
                planned.jail.command_env.extend_from_slice(&env);
                planned.jail.lingers = true;
                Ok(planned)
            };
            let (unwidened, waiting) = (Run::default(), Waiting::Briefly(Some(conversation)));
            let authorized = self.authorizer.authorize(call, Action::Run(&unwidened), waiting, plan).await?;
            let kind = CallKind::AgentsCommand { streams, conversation };
            Ok::<_, NotStarted>(self.launcher.launch(authorized, kind, &mut call.info, call.caller).await?)
        };
        let how_to_answer = session.worker.is_attended.then(|| {
            format!("tell the owner what you need and why; they can allow it by pressing {ANSWER_KEY} in this session")
        });
        match launched.await {
            Ok(process) => {
                let mut outcome = self.outcome_or_background(&process, conversation, &mut caller).await;
                let can_be_allowed = outcome.denials.iter().any(|denial| denial.fix.contains("`anima a"));
                outcome.advice = how_to_answer.filter(|_| can_be_allowed);
                Ok(outcome)
            }
            Err(reason) => {
                self.recorder.not_started(call, reason.clone()).await?;
                let advice = how_to_answer.filter(|_| matches!(reason, NotStarted::Pending { .. }));
                let mut fault = Fault::from(reason);
                fault.message.extend(advice.iter().flat_map(|advice| ["; ", advice]));
                Err(fault)
            }
        }
    }

    /// What `server &` leaves running becomes a background process of the session.
    async fn outcome_or_background(
        &self,
        process: &Process,
        conversation: &Conversation,
        caller: &mut Caller,
    ) -> RunOutcome {
        let end = tokio::select! {
            outcome = outcome_of(process, caller) => return outcome,
            end = process.lingers() => end,
        };
        let status = match end {
            End::Exited(code) => *code as u8,
            End::Signaled(signal) => 128 + *signal as u8,
            _ => REFUSED_OR_FAILED,
        };
        let notice = match self.admission.background(conversation.count_running_in_background()) {
            Ok(slot) => {
                process.move_to_the_background(slot);
                format!(
                    "what this has left running goes on until the session ends. `kill` cannot reach it from another \
                     command; Habitat's tool terminal_process can, as process_id {}",
                    process.id
                )
            }
            Err(fault) => {
                process.control(CallControl::Stop(Stop::Caller));
                format!("what this has left running was stopped: {fault}")
            }
        };
        RunOutcome {
            call_id: process.id,
            status,
            notices: vec![notice],
            goes_on: true,
            ..RunOutcome::default()
        }
    }
}

/// Only what the program has added for this command passes, and nothing of its account or of its own jail.
fn is_passed_on(session: &AgentSession, variable @ (name, value): &(String, String)) -> bool {
    let is_private = session.worker.program.is_some_and(|program| {
        program.is_billed_by(name) || program.private_variables.iter().any(|start| name.starts_with(start))
    });
    let names_the_jails_files = value.contains("/.habitat/") && !value.contains(PROGRAMS_FOLDER);
    !(is_private
        || names_the_jails_files
        || name.is_empty()
        || name.contains('=')
        || session.env.contains(variable))
}

/// Gives the model's own command, which Claude Code wraps in a long script. It also moves the one part that differs
/// each time to a variable, so that an approval fits when the command is repeated.
fn unwrap_script(argv: &mut [OsString], env: &mut Vec<(String, String)>) -> Option<String> {
    let script = argv.last_mut()?;
    let (start, note) = script.to_str()?.rsplit_once(NOTES_ITS_FOLDER)?;
    let (words, [note]) = (shlex::split(start)?, <[String; 1]>::try_from(shlex::split(note)?).ok()?);
    let command = words.windows(3).rfind(|three| three[0] == "&&" && three[1] == "eval")?[2].clone();
    env.push((FOLDER_NOTE.to_owned(), note));
    *script = format!("{start}{NOTES_ITS_FOLDER}\"${FOLDER_NOTE}\"").into();
    Some(command)
}

/// A jail starts in its workspace, and an agent may work elsewhere, as in /tmp.
fn started_in(folder: &Path, argv: Vec<OsString>) -> Vec<OsString> {
    let start = ["sh", "-c", r#"cd -- "$0" && exec "$@""#].map(OsString::from);
    start.into_iter().chain([folder.into()]).chain(argv).collect()
}
