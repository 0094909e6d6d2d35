//! What one attempt of a job runs: a command, or an agent with a prompt.

use std::path::Path;

use habitat_api::limits::PROMPT_BYTES;
use habitat_api::{Code, Fault, JobSubmit, Scope, StreamSetup};
use habitat_protocol::call::{Feed, Task};
use serde_json::Value;

use super::Launch;
use super::command::{Work, any_timeout_ms, check_command, split_command};
use crate::conversations::mask_allows;
use crate::principal::Principal;
use crate::profiles::{Profile, WorkerKind};
use crate::warden::Warden;
use crate::workers::Purpose;

/// What a job's command is called in the audit and in profiles.
pub(super) const TOOL: &str = "terminal_run";

pub struct Turn {
    /// With a follow-up message in place of the prompt.
    pub request: JobSubmit,
    /// The worker's own id of the conversation that it goes on with.
    pub conversation: Option<String>,
}

impl Turn {
    pub(super) fn presets(&self) -> &[String] {
        self.request.capability_mask.as_ref().map_or(&[], |mask| &mask.presets)
    }
}

impl Warden {
    /// Its secrets may still need the owner's approval. It also gives the model, if its driver must know that.
    pub(super) async fn plan_turn(
        &self,
        who: &Principal,
        profile: &Profile,
        turn: &Turn,
    ) -> Result<(Launch, Option<String>), Fault> {
        let kind = worker_of(profile, &turn.request);
        if turn.request.chat && profile.worker.kind != kind && !who.speaks_for_the_owner() {
            return Err(Code::ScopeForbidden
                .because("only the owner can set `chat`; use a profile with `worker: chat`"));
        }
        let work = work_of(&kind, profile, &turn.request)?;
        self.check_presets(turn.presets()).await?;
        if kind == WorkerKind::Chat {
            who.require(Some(Scope::Tools))?;
            let mut jail = self.jail_plan(who, profile, work.workdir.as_deref().map(Path::new)).await?;
            let (secrets, model) = self.fit_for_chat(who, profile, &mut jail).await?;
            return Ok((Launch::of(profile, work, jail, secrets), Some(model)));
        }
        if !(profile.allows_tool(TOOL) && mask_allows(turn.presets(), &*self.profiles().await?, TOOL)) {
            return Err(
                Code::Conflict.because(format!("blocked: a job needs {TOOL}, which this caller may not use"))
            );
        }
        let mut launch = if let WorkerKind::Acp(name) = &kind {
            who.require(Some(Scope::Tools))?;
            self.plan_acp(name, who, profile, work).await?
        } else {
            let (jail, secrets) = self.plan(who, profile, &work).await?;
            Launch::of(profile, work, jail, secrets)
        };
        if let (WorkerKind::Program(program), Task::Command { choices, .. }) = (kind, &mut launch.task) {
            let purpose = Purpose::Job { conversation: turn.conversation.as_deref() };
            choices.push(self.fit_for_worker(
                program,
                &purpose,
                profile,
                &mut launch.jail,
                &launch.secrets,
            )?);
        }
        self.refuse_destructive_command(&launch.task, &launch.jail).map(|()| (launch, None))
    }
}

pub fn worker_of(profile: &Profile, request: &JobSubmit) -> WorkerKind {
    if request.chat { WorkerKind::Chat } else { profile.worker.kind.clone() }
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

/// A program's command line is still missing.
fn work_of(worker: &WorkerKind, profile: &Profile, request: &JobSubmit) -> Result<Work, Fault> {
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
    Ok(Work {
        task: Task::Command {
            choices,
            stream_setup: StreamSetup { no_input: input.is_empty(), ..StreamSetup::default() },
        },
        feed: Feed::Fixed(input.into_bytes()),
        timeout_ms: timeout.map(any_timeout_ms).transpose()?,
        workdir,
        secrets: Some(secrets),
        is_background: false,
    })
}

fn invalid(problem: impl Into<String>) -> Fault {
    Code::InvalidRequest.because(problem)
}
