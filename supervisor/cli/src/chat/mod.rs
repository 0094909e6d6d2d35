//! `anima chat`. A conversation is a job of the chat worker, and each message one of its attempts.

mod commands;
mod input;
mod turn;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use habitat_api::*;
use habitat_crypto::master_key::MasterKey;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use self::input::{Input, Text};
use self::turn::Turn;
use crate::environment::Environment;
use crate::files::current_folder;
use crate::print;
use crate::session::{Purpose, Session};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Arguments {
    /// The profile of its tool calls [default: the workspace's]
    #[arg(long)]
    profile: Option<String>,
    /// Narrow its tools to those of this profile or mask
    #[arg(long, value_name = "NAME")]
    mask: Vec<String>,
}

struct Chat<'a> {
    here: &'a Environment,
    arguments: Arguments,
    session: Session,
    input: Input,
    mask: Vec<String>,
    /// The last known state of the job.
    job: Option<Job>,
    turn: Option<Turn>,
    /// What was typed while the model worked.
    waiting: VecDeque<Text>,
    has_failed: bool,
}

pub async fn run(here: &Environment, arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (session, mask) = (
        Session::open_for(here, here.workspace_context(None)?, Purpose::Commands).await?,
        arguments.mask.clone(),
    );
    let mut chat = Chat {
        here,
        arguments,
        session,
        input: Input::new(),
        mask: Vec::new(),
        job: None,
        turn: None,
        waiting: VecDeque::new(),
        has_failed: false,
    };
    if !mask.is_empty() {
        chat.narrow(mask).await?;
    }
    if chat.input.is_terminal {
        print::notice("/help lists the commands, and Ctrl-D ends");
    }
    let talked = chat.talk().await;
    talked.and(chat.leave().await)?;
    Ok(if chat.has_failed && !chat.input.is_terminal { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Chat<'_> {
    async fn talk(&mut self) -> anyhow::Result<()> {
        let (mut interrupts, is_terminal) = (signal(SignalKind::interrupt())?, self.input.is_terminal);
        loop {
            if self.turn.is_none() {
                if let Some(text) = self.waiting.pop_front() {
                    let sent = self.send(&text).await;
                    self.report(sent);
                    continue;
                }
                if is_terminal {
                    write!(io::stderr(), "you: ")?;
                }
            }
            // Piped input is not read during a turn, because the next line is meant for after the answer.
            let (is_busy, listens) = (self.turn.is_some(), self.turn.is_none() || is_terminal);
            tokio::select! {
                _ = interrupts.recv() => {
                    if !(is_busy && is_terminal) {
                        self.has_failed = true;
                        return print::line("");
                    }
                    self.stop().await?;
                }
                text = self.input.next(), if listens => match text? {
                    Some(text) => self.take(text).await?,
                    None if is_terminal => return print::line(""),
                    None => return Ok(()),
                },
                () = sleep(POLL_INTERVAL), if is_busy => tokio::select! {
                    followed = self.follow() => followed?,
                    // The owner may be in the middle of answering a question.
                    _ = interrupts.recv(), if is_terminal => self.stop().await?,
                },
            }
        }
    }

    async fn take(&mut self, text: Text) -> anyhow::Result<()> {
        if self.session.warden.is_closed() {
            self.session =
                Session::open_for(self.here, self.here.workspace_context(None)?, Purpose::Commands).await?;
        }
        self.turn.as_mut().map(Turn::end_line).transpose()?;
        if text.trim_start().starts_with('/') {
            let result = self.run_slash_command(&text).await;
            self.report(result);
        } else if !text.trim().is_empty() {
            self.turn.iter().for_each(|_| print::notice("that is sent when the model has finished"));
            self.waiting.push_back(text);
        }
        Ok(())
    }

    fn report(&mut self, done: anyhow::Result<()>) {
        self.has_failed |= done.inspect_err(|error| print::notice(format_args!("{error:#}"))).is_err();
    }

    async fn send(&mut self, text: &str) -> anyhow::Result<()> {
        ensure!(
            !self.is_master_password(text).await?,
            "that is the master password, and was not sent; use /unlock"
        );
        let (text, capability_mask) =
            (Some(text.to_owned()), Some(CapabilityMask { presets: self.mask.clone() }));
        let job = match self.job.as_ref().filter(|job| job.conversation.is_some()) {
            Some(job) => {
                let control = JobControl::of(Reference(job.id.to_string()), JobAction::Message);
                self.session.ask(JobControl { message: text, capability_mask, ..control }).await?.0
            }
            None => {
                let workdir =
                    current_folder()?.to_str().context("this folder's name is not UTF-8")?.to_owned();
                let (profile, workdir) = (self.arguments.profile.clone(), Some(workdir));
                let submit = JobSubmit {
                    prompt: text,
                    chat: true,
                    profile,
                    workdir,
                    capability_mask,
                    ..JobSubmit::default()
                };
                self.session.ask(submit).await?
            }
        };
        (self.turn, self.job) = (Some(Turn::of(job.clone())), Some(job));
        Ok(())
    }

    /// Whether the message is the master password, typed at the wrong prompt. Each try costs a key derivation,
    /// so only the first and last lines of a paste are tried.
    async fn is_master_password(&self, text: &str) -> anyhow::Result<bool> {
        let Some(lock) = self.session.ask(GetMaster::default()).await?.config else { return Ok(false) };
        let ends = [text.lines().next(), text.lines().last()].into_iter().flatten();
        let mut tries = Vec::from_iter(ends.flat_map(|line| [line, line.trim()]));
        tries.sort_unstable();
        tries.dedup();
        Ok(tries.into_iter().any(|line| MasterKey::unlock(&Secret::new(line), &lock).is_ok()))
    }

    async fn follow(&mut self) -> anyhow::Result<()> {
        if let Some(turn) = &mut self.turn
            && let Some(job) = turn.catch_up(&self.session).await?
        {
            self.has_failed |= job.status != JobStatus::Succeeded;
            (self.turn, self.job) = (None, Some(job));
        }
        Ok(())
    }

    async fn stop(&mut self) -> anyhow::Result<()> {
        let (Some(turn), Some(job)) = (&mut self.turn, &self.job) else {
            print::notice("the model is not working");
            return Ok(());
        };
        turn.stop_prompting()?;
        print::notice("stopping");
        self.waiting.clear();
        let canceled =
            self.session.ask(JobControl::of(Reference(job.id.to_string()), JobAction::Cancel)).await;
        self.follow().await?;
        // Ignore the error if the job has already ended.
        if self.turn.is_some() { canceled.map(drop) } else { Ok(()) }
    }

    /// Ends the conversation and its background processes.
    async fn leave(&mut self) -> anyhow::Result<()> {
        if self.turn.is_some() {
            self.stop().await?;
        }
        match self.job.take().and_then(|job| job.conversation) {
            Some(conversation_id) if !self.session.warden.is_closed() => {
                self.session.ask(CloseConversation { conversation_id }).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
