//! What one attempt of a job runs: a command, or an agent with a prompt.

use habitat_api::limits::PROMPT_BYTES;
use habitat_api::{Code, Fault, JobSubmit, Json, StreamSetup};
use habitat_policy::decision::{Action, COMMAND_TOOL, Decision};
use habitat_policy::principal::Principal;
use habitat_policy::profiles::{Profile, WorkerKind};
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_protocol::call::{Feed, Task};
use habitat_warden::caller::Caller;
use habitat_warden::pipeline::Call;
use serde_json::Value;

use super::Jobs;
use super::turn::Turn;
use crate::command_line::{any_timeout_ms, check_command, split_command};
use crate::workers::Purpose;

impl Jobs {
    /// Also gives the model, if the agent's driver must know that.
    pub(super) async fn plan_turn(
        &self,
        who: &Principal,
        profile: &Profile,
        turn: &Turn,
    ) -> Result<(PlannedCall, Option<String>), Fault> {
        let worker = profile.worker_for(&turn.request);
        let request = request_of(&worker, profile, &turn.request)?;
        let planned = match worker {
            WorkerKind::Command => self.planner.plan(who, profile, request).await?,
            WorkerKind::Acp(name) => self.workers.plan_acp(&name, who, profile, request).await?,
            WorkerKind::Chat => {
                return self
                    .workers
                    .plan_chat(who, profile, request)
                    .await
                    .map(|(planned, model)| (planned, Some(model)));
            }
            WorkerKind::Program(program) => {
                let mut planned = self.planner.plan(who, profile, request).await?;
                let purpose = Purpose::Job { conversation: turn.conversation.as_deref() };
                let argv = self.workers.prepare_program(
                    program,
                    &purpose,
                    profile,
                    &mut planned.jail,
                    &mut planned.secrets,
                )?;
                if let Task::Command { choices, .. } = &mut planned.request.task {
                    choices.push(argv);
                }
                planned
            }
        };
        Ok((planned, None))
    }

    /// Refuses at submission what would be refused at the job's start. Gives the request, masked.
    pub(super) async fn check_submission(
        &self,
        who: &Principal,
        profile: &Profile,
        request: &JobSubmit,
    ) -> Result<Json, Fault> {
        let (turn, (_present, mut caller)) =
            (Turn { request: request.clone(), conversation: None }, Caller::pair());
        let call = &mut Call::new(
            who,
            profile,
            &tool_of(profile.worker_for(request)),
            Json::of(request),
            &mut caller,
        );
        let plan = async |profile: &Profile| Ok(self.plan_turn(who, profile, &turn).await?.0);
        match self.authorizer.check(who, &profile.name, Action::Job(request), &[], plan).await {
            Ok(Decision::Allow(_) | Decision::Ask(_)) => {
                self.recorder.mask_input(call).await.map(|()| call.info.input.clone())
            }
            Ok(Decision::Refuse(fault)) | Err(fault) => {
                self.recorder.not_started(call, fault.clone().into()).await.and(Err(fault))
            }
        }
    }
}

/// What a job's call is named in the audit.
pub(super) fn tool_of(worker: WorkerKind) -> String {
    if worker == WorkerKind::Command { COMMAND_TOOL.to_owned() } else { worker.to_string() }
}

pub fn check_prompt(what: &str, text: &str) -> Result<(), Fault> {
    match text.len() {
        _ if text.trim().is_empty() => Err(invalid(format!("the {what} is empty"))),
        ..=PROMPT_BYTES => Ok(()),
        _ => {
            Err(invalid(format!("the {what} is over the limit of 128 KiB; put it in a file, and name that")))
        }
    }
}

/// For an agent, the command line is added later.
fn request_of(worker: &WorkerKind, profile: &Profile, request: &JobSubmit) -> Result<CallRequest, Fault> {
    let JobSubmit { command, prompt, shell, workdir, timeout, secrets, .. } = request.clone();
    let takes = |this, not| {
        let name = &profile.name;
        invalid(format!(
            "the worker of the profile {name} is `{worker}`, which takes a `{this}` and no {not}"
        ))
    };
    let agent = Some(worker).filter(|worker| **worker != WorkerKind::Command);
    let (choices, input) = match (agent, command.map(|command| command.0), prompt) {
        (Some(WorkerKind::Chat), ..) if !secrets.is_empty() => {
            return Err(invalid("chat takes no `secrets`; its model names them in each tool call"));
        }
        (Some(agent), None, Some(prompt)) if !shell => {
            check_prompt("prompt", &prompt)?;
            // A driver asks for it.
            (Vec::new(), if matches!(agent, WorkerKind::Program(_)) { prompt } else { String::new() })
        }
        (Some(_), ..) => return Err(takes("prompt", "command")),
        (None, _, Some(_)) => return Err(takes("command", "prompt")),
        (None, None, None) => return Err(invalid("missing field `command`")),
        (None, Some(Value::String(line)), None) => (split_command(&line, shell)?, String::new()),
        (None, Some(_), None) if shell => {
            return Err(invalid("with `shell`, the command must be one string"));
        }
        (None, Some(words), None) => {
            let words: Vec<String> = serde_json::from_value(words)
                .map_err(|_| invalid("the command must be a string, or a list of strings"))?;
            check_command(&words.join(" "))?;
            (vec![words.into_iter().map(Into::into).collect()], String::new())
        }
    };
    Ok(CallRequest {
        task: Task::Command {
            choices,
            stream_setup: StreamSetup { no_input: input.is_empty(), ..StreamSetup::default() },
        },
        feed: Feed::Fixed(input.into_bytes()),
        timeout_ms: timeout.map(any_timeout_ms).transpose()?,
        workdir: workdir.map(Into::into),
        items: Some(secrets),
    })
}

fn invalid(problem: impl Into<String>) -> Fault {
    Code::InvalidRequest.because(problem)
}
