//! `anima job`.

mod follow;
pub mod show;

use std::process::ExitCode;

use anyhow::Context;
use habitat_api::limits::PAGE_ITEMS;
use habitat_api::tools::SecretUse;
use habitat_api::*;

use crate::choice::one_of;
use crate::environment::Environment;
use crate::files::current_folder;
use crate::print;
use crate::run::parse_secret;
use crate::session::{Purpose, Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hand over work that goes on without you, and print its id
    Submit(Submit),
    /// List the jobs
    List {
        /// Only those in this state
        #[arg(long, value_parser = one_of::<JobStatus>())]
        status: Option<JobStatus>,
    },
    /// Show a job with its attempts
    Show { id: String },
    /// Print what a job has printed
    Logs {
        id: String,
        /// Go on until the job has ended
        #[arg(short, long)]
        follow: bool,
        /// Of this attempt [default: the newest]
        #[arg(long, value_name = "N")]
        attempt: Option<u32>,
    },
    /// Wait for a job's end; exit 1 unless it has succeeded
    Wait { id: String },
    /// Have a job's agent go on with its conversation, once it has done what it was told before
    Message {
        id: String,
        text: String,
        /// The same key with the same text sends nothing again
        #[arg(long)]
        key: Option<String>,
    },
    /// End a job: SIGTERM, then SIGKILL
    Cancel { id: String },
    /// Stop a job's processes, or keep it from starting
    Pause { id: String },
    /// Let a paused job go on
    Resume { id: String },
    /// Run a job again that has not succeeded. Its effects may repeat
    Retry { id: String },
    /// Record what an interrupted job was found to have come to
    Reconcile {
        id: String,
        #[arg(long, value_parser = one_of::<Conclusion>())]
        outcome: Conclusion,
        /// How you know
        #[arg(long)]
        note: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Submit {
    /// The profile, which chooses the worker [default: the workspace's]
    #[arg(long)]
    profile: Option<String>,
    /// The same key with the same work gives the same job again, and starts nothing
    #[arg(long)]
    key: Option<String>,
    /// A vault item for its environment: [ENV=]ITEM[#FIELD], or tag:T
    #[arg(long, value_parser = parse_secret)]
    secret: Vec<SecretUse>,
    /// Stop it after this many seconds, not counting pauses
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// What a worker that is an agent is to do
    #[arg(long, conflicts_with = "command")]
    prompt: Option<String>,
    /// The program and its arguments
    #[arg(required_unless_present = "prompt", trailing_var_arg = true)]
    command: Vec<String>,
}

pub async fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<ExitCode> {
    let context =
        if let Command::Submit(_) = command { here.workspace_context(None)? } else { here.context() };
    let purpose = if matches!(command, Command::Submit(_)) { Purpose::Commands } else { Purpose::Other };
    let session = &Session::open_for(here, context, purpose).await?;
    let control = async |control: JobControl| {
        let (job, warning) = session.ask(control).await?;
        warning.warning.iter().for_each(|warning| print::notice(format_args!("warning: {warning}")));
        if json {
            print::json(&JobWith::from((job, warning)))
        } else {
            print::line(format_args!("job {} is {}", job.id, job.status))
        }
    };
    match command {
        Command::Submit(Submit { profile, key, secret, timeout, prompt, command }) => {
            let workdir = current_folder()?
                .into_os_string()
                .into_string()
                .ok()
                .context("this folder's name is not UTF-8")?;
            let command = prompt.is_none().then(|| Json::of(&command));
            let submit = JobSubmit {
                command,
                prompt,
                profile,
                shell: false,
                workdir: Some(workdir),
                timeout,
                secrets: secret,
                idempotency_key: key,
                ..JobSubmit::default()
            };
            let job = session.ask(submit).await?;
            habitat_api::Program::named(&job.worker)
                .into_iter()
                .for_each(crate::agent::warn_of_billing_variables);
            if json { print::json(&job) } else { print::line(job.id) }
        }
        Command::List { status } => {
            let page = |last: Option<&Job>| JobList {
                status,
                limit: Some(PAGE_ITEMS),
                after: last.map(|last| last.id),
                newest_first: false,
            };
            show::list(&session.all(page).await?, json)
        }
        Command::Show { id } => {
            show::job(session.ask(JobGet { id: Reference(id), attempt: None, offset: None }).await?, json)
        }
        Command::Logs { id, follow, attempt } => follow::logs(session, Reference(id), attempt, follow).await,
        Command::Wait { id } => return follow::wait(session, Reference(id), json).await,
        Command::Cancel { id } => control(JobControl::of(Reference(id), JobAction::Cancel)).await,
        Command::Pause { id } => control(JobControl::of(Reference(id), JobAction::Pause)).await,
        Command::Resume { id } => control(JobControl::of(Reference(id), JobAction::Resume)).await,
        Command::Retry { id } => control(JobControl::of(Reference(id), JobAction::Retry)).await,
        Command::Reconcile { id, outcome, note } => {
            control(JobControl {
                outcome: Some(outcome),
                note,
                ..JobControl::of(Reference(id), JobAction::Reconcile)
            })
            .await
        }
        Command::Message { id, text, key } => {
            control(JobControl {
                message: Some(text),
                idempotency_key: key,
                ..JobControl::of(Reference(id), JobAction::Message)
            })
            .await
        }
    }
    .map(|()| ExitCode::SUCCESS)
}
