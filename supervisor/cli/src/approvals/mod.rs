//! `anima approvals`.

mod secret;
mod show;
mod watch;

use std::time::Duration;

use anyhow::{Context, ensure};
use habitat_api::{Approval, ApprovalKind, DecideApproval, Decision, ListApprovals};

use self::secret::Supply;
pub use self::watch::{prompt_for, report_own_approvals};
use crate::environment::Environment;
use crate::keyboard;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: List,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List what waits, which is also what happens without a command
    List(List),
    /// Show a request in full, or a held-back change as a diff
    Show { id: i64 },
    /// Allow a request once, give a requested secret, or make a held-back change
    Allow(Box<Allow>),
    /// Refuse a request, drop a held-back change, or take back what was allowed once or for a while
    Deny { id: i64 },
}

#[derive(Default, PartialEq, clap::Args)]
struct List {
    /// Keep waiting; on a terminal, ask about each as it comes
    #[arg(long)]
    watch: bool,
    /// List what was allowed once or for a while, and still holds
    #[arg(long, conflicts_with = "watch")]
    allowed: bool,
}

#[derive(clap::Args)]
struct Allow {
    #[arg(required_unless_present = "held_back")]
    id: Option<i64>,
    /// Make all of this workspace's held-back changes, after showing them
    #[arg(long, conflicts_with_all = ["id", "span", "always"])]
    held_back: bool,
    /// Allow the item or host to that caller, workspace and profile for this long, such as 15m
    #[arg(long = "for", value_name = "SPAN", value_parser = humantime::parse_duration)]
    span: Option<Duration>,
    /// Grant the item or host to that workspace, until `anima allow --remove`
    #[arg(long, conflicts_with = "span")]
    always: bool,
    /// On a terminal, do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten, next_help_heading = "For a requested secret")]
    supply: Supply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    Once,
    For(Duration),
    Always,
    Deny,
}

pub async fn run(here: &Environment, arguments: Arguments, json: bool) -> anyhow::Result<()> {
    let command = match arguments {
        Arguments { command: None, list } => Command::List(list),
        Arguments { command: Some(command), list } => {
            ensure!(list == List::default(), "--watch and --allowed go after `list`, or stand alone");
            command
        }
    };
    let session = Session::open(here, here.context()).await?;
    match command {
        Command::List(List { watch: true, .. }) => watch::run(here, session, json).await,
        Command::List(List { allowed, .. }) => {
            let approvals = all(&session, allowed).await?;
            if json { print::json(&approvals) } else { show::list(&approvals, allowed) }
        }
        Command::Show { id } => {
            let approval = find(&session, id).await?;
            if json { print::json(&approval) } else { show::details(&approval) }
        }
        Command::Allow(arguments) => allow(here, &session, *arguments, json).await,
        Command::Deny { id } => decide(&session, &find(&session, id).await?, Answer::Deny, json).await,
    }
}

async fn allow(here: &Environment, session: &Session, arguments: Allow, json: bool) -> anyhow::Result<()> {
    let Allow { id, span, always, yes, supply, held_back: _ } = arguments;
    let Some(id) = id else { return allow_held_back(here, session, yes, json).await };
    let approval = find(session, id).await?;
    let answer = span.map_or(if always { Answer::Always } else { Answer::Once }, Answer::For);
    // Show the request first: the agent may have given the owner this id with a false description.
    let is_shown = keyboard::is_interactive() && !json && approval.request.is_some();
    if approval.kind == ApprovalKind::Secret {
        ensure!(answer == Answer::Once, "a secret goes in the vault for good; leave out --for and --always");
        is_shown.then(|| show::details(&approval)).transpose()?;
        return secret::give(session, &approval, supply, json).await;
    }
    ensure!(supply == Supply::default(), "{id} is no request for a secret; leave out the options for one");
    if is_shown && !yes {
        show::details(&approval)?;
        let extent = if approval.kind == ApprovalKind::Tools {
            "these tools".to_owned()
        } else {
            show::describe_answer(answer)
        };
        ensure!(keyboard::confirm(&format!("Allow {extent}?")).await?, "not allowed; {id} still waits");
    }
    decide(session, &approval, answer, json).await
}

/// Only the changes that were shown are made, whatever has been held back since.
async fn allow_held_back(here: &Environment, session: &Session, yes: bool, json: bool) -> anyhow::Result<()> {
    let workspace = here.workspace_context(None)?.workspace;
    let mut changes = all(session, false).await?;
    changes.retain(|one| one.kind == ApprovalKind::HeldBack && Some(&one.workspace) == workspace.as_ref());
    if !json {
        changes.iter().try_for_each(show::details)?;
    }
    if keyboard::is_interactive() && !json && !yes && !changes.is_empty() {
        let question = format!("Make these {} changes?", changes.len());
        ensure!(keyboard::confirm(&question).await?, "not allowed; they still wait");
    }
    let (mut made, mut failures) = (Vec::new(), 0);
    for change in changes {
        match session
            .ask(DecideApproval { id: change.id, decision: Decision::Allow, span: None, always: false })
            .await
        {
            Ok(_) => made.push(change),
            Err(error) => {
                print::notice(format_args!("{} still waits: {error:#}", change.id));
                failures += 1;
            }
        }
    }
    match made.as_slice() {
        _ if json => print::json(&made)?,
        [] if failures == 0 => print::line("nothing is held back in this workspace")?,
        made => made.iter().try_for_each(|change| print::line(show::outcome(change, Answer::Once)))?,
    }
    ensure!(failures == 0, "changes that could not be made: {failures}");
    Ok(())
}

async fn decide(session: &Session, approval: &Approval, answer: Answer, json: bool) -> anyhow::Result<()> {
    let decide = DecideApproval {
        id: approval.id,
        decision: if answer == Answer::Deny { Decision::Deny } else { Decision::Allow },
        span: if let Answer::For(span) = answer {
            Some(humantime::format_duration(span).to_string())
        } else {
            None
        },
        always: answer == Answer::Always,
    };
    session.ask(decide).await?;
    if json { print::json(approval) } else { print::line(show::outcome(approval, answer)) }
}

pub async fn all(session: &Session, allowed: bool) -> anyhow::Result<Vec<Approval>> {
    let page =
        |last: Option<&Approval>| ListApprovals { limit: None, after: last.map(|last| last.id), allowed };
    session.all(page).await
}

/// Finds an approval among the pending and the allowed ones.
async fn find(session: &Session, id: i64) -> anyhow::Result<Approval> {
    let mut found = Vec::new();
    for allowed in [false, true] {
        let list = ListApprovals { limit: Some(1), after: Some(id.saturating_sub(1)), allowed };
        found.extend(session.ask(list).await?.items);
    }
    let found = found.into_iter().find(|approval| approval.id == id);
    found.with_context(|| format!("nothing waits as {id}; `anima approvals` shows what does"))
}
