//! `anima changes`: what calls have changed in this workspace.

pub mod undo;

use std::io::{self, BufWriter, Write};

use habitat_api::{AuditRecord, Changes, FileChange, GetChanges, ListChanges, Time};

use crate::environment::Environment;
use crate::print::{self, or_blank};
use crate::session::Session;
use crate::time::parse_time;

/// How much of a command the list shows.
const SHOWN_CHARS: usize = 100;

// With none of these, the last call or agent session that has changed something.
#[derive(clap::Args)]
pub struct Choice {
    /// A call or an agent session, by its id in the audit [default: the last that changed something]
    #[arg(value_name = "CALL")]
    call: Option<i64>,
    /// The calls from this time on: a span back from now such as 2h, or in UTC as 2030-01-31T08:00:00
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// The calls of this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// All attempts of this job
    #[arg(long, value_name = "ID")]
    job: Option<i64>,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// Show each file's diff, without secrets
    #[arg(long)]
    patch: bool,
    /// List the calls that changed something, with their commands and counts
    #[arg(long, conflicts_with_all = ["call", "patch"])]
    list: bool,
}

pub async fn run(
    here: &Environment,
    Arguments { choice, patch, list }: Arguments,
    json: bool,
) -> anyhow::Result<()> {
    let session = open(here, &choice).await?;
    let Choice { call, since, conversation: conversation_id, job } = choice;
    if list {
        let calls = session.ask(ListChanges { workspace: None, since, conversation_id, job }).await?.items;
        return print::list(
            &calls,
            json,
            ["CALL", "TIME", "ADDED", "MODIFIED", "DELETED", "UNDONE", "COMMAND"],
            |call| {
                [
                    call.call_id.to_string(),
                    call.at.to_string(),
                    call.added.to_string(),
                    call.modified.to_string(),
                    call.deleted.to_string(),
                    or_blank(call.undone.then_some("yes")),
                    format!("{:.SHOWN_CHARS$}", or_blank(call.command.as_ref())),
                ]
            },
        );
    }
    let mut request = GetChanges { call, since, conversation_id, job, patch, ..GetChanges::default() };
    let mut all = Vec::new();
    loop {
        let page = session.ask(request.clone()).await?;
        if !json {
            if request.offset == 0 {
                print::notice(if page.items.is_empty() { "no changes".to_owned() } else { heading(&page) });
            }
            print_items(&page.items)?;
        }
        all.extend(page.items.into_iter().filter(|_| json));
        let Some(offset) = page.next_offset else { break };
        (request.call, request.offset) = (page.call, offset);
    }
    if json { print::json(&all) } else { Ok(()) }
}

/// Chosen calls say which workspace is meant, so they can be named from anywhere.
async fn open(here: &Environment, choice: &Choice) -> anyhow::Result<Session> {
    let needs_workspace = choice.call.is_none() && choice.conversation.is_none() && choice.job.is_none();
    let context = here.workspace_context(None);
    Session::open(here, if needs_workspace { context? } else { context.unwrap_or_else(|_| here.context()) })
        .await
}

/// Such as `call 41, 2030-01-31T08:00:00Z to 2030-01-31T08:20:00Z, in /src/app: 2 modified`.
fn heading(Changes { workspace, call, calls, from, to, summary, .. }: &Changes) -> String {
    let which = match (call, calls.len()) {
        (Some(id), ..=1) => format!("call {id}"),
        (Some(id), count) => format!("call {id}, with {} more at the same time", count - 1),
        (None, 0) => "the last undo".to_owned(),
        (None, 1) => format!("call {}", calls[0]),
        (None, count) => format!("{count} calls"),
    };
    let (from, to) = (or_blank(*from), or_blank(*to));
    let span = if from.is_empty() || from == to { to } else { format!("{from} to {to}") };
    format!("{which}, {span}, in {workspace}: {}", if summary.is_empty() { "nothing" } else { summary })
}

/// For `anima audit show`. It is empty where there are no checkpoints to ask, or the caller may not see them.
pub async fn of_record(session: &Session, record: &AuditRecord) -> Changes {
    if record.status.as_deref().is_none_or(|status| matches!(status, "refused" | "pending")) {
        return Changes::default();
    }
    session.ask(GetChanges { call: Some(record.id), ..GetChanges::default() }).await.unwrap_or_default()
}

pub fn print_items(items: &[FileChange]) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for FileChange { path, change, detail, runs_later, undone, diff, .. } in items {
        let notes = [detail.as_deref(), runs_later.as_deref(), undone.then_some("undone")];
        let notes = Vec::from_iter(notes.into_iter().flatten()).join("; ");
        let notes = if notes.is_empty() { notes } else { format!("  ({notes})") };
        let mark = if runs_later.is_some() { '!' } else { ' ' };
        writeln!(out, "{:8} {mark} {}", change.to_string(), print::one_line(&format!("{path}{notes}")))?;
        if let Some(diff) = diff {
            writeln!(out, "{}", print::safe(diff.trim_end_matches('\n')))?;
        }
    }
    Ok(out.flush()?)
}
