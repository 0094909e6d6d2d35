//! `anima audit`.

mod filter;
mod json;
mod pages;
mod show;
mod summary;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use habitat_api::{AuditRecord, ListAudit, VerifyAudit};
use habitat_protocol::call::Stream;
use serde_json::json;

use self::filter::Filter;
use self::pages::Pages;
use crate::changes;
use crate::environment::Environment;
use crate::print::{self, or_blank};
use crate::session::Session;

const STREAMS: [(&str, Stream); 3] =
    [("stdin", Stream::Stdin), ("stdout", Stream::Stdout), ("stderr", Stream::Stderr)];
/// How much of a command the table shows.
const SHOWN_CHARS: usize = 200;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List calls with their commands, and changes, oldest first
    List {
        /// Only the newest N
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Count the calls by outcome, program, host, vault item and denial
    Summary(Filter),
    /// Show one record with its masked input and output
    Show { id: i64 },
    /// Write records with their input and output to stdout, as JSON Lines
    Export(Filter),
    /// Check that no entry was edited, removed or cut off; exit 1 if one was
    Verify,
}

pub async fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<ExitCode> {
    let session = Session::open(here, here.context()).await?;
    match command {
        Command::Summary(filter) => summary::run(&session, filter.first_page(&session).await?, json).await?,
        Command::List { limit, filter } => {
            let first = filter.first_page(&session).await?;
            let records = match limit {
                None => session.all(|last| page_after(&first, last)).await?,
                limit => session
                    .ask(ListAudit { limit, newest_first: true, ..first })
                    .await?
                    .items
                    .into_iter()
                    .rev()
                    .collect(),
            };
            print::list(&records, json, ["ID", "TIME", "BY", "WHAT", "STATUS", "WORKSPACE", "COMMAND"], row)?;
        }
        Command::Show { id } => {
            let pages = Pages::open(&session, id).await?;
            let changes = changes::of_record(&session, &pages.first.record).await;
            if json {
                let mut writer = json::Writer { out: BufWriter::new(io::stdout()), is_indented: true };
                writer.record(pages, Some(&changes.items)).await?;
                writer.out.flush()?;
            } else {
                show::run(pages, &changes).await?;
            }
        }
        Command::Export(filter) => export(&session, &filter.first_page(&session).await?).await?,
        Command::Verify => return verify(&session, json).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn page_after(first: &ListAudit, last: Option<&AuditRecord>) -> ListAudit {
    ListAudit { after: last.map(|last| last.id), ..first.clone() }
}

async fn export(session: &Session, first: &ListAudit) -> anyhow::Result<()> {
    if print::make_stdout_private()? {
        print::notice(
            "the export holds every command and its output in the clear; its file now has mode 600",
        );
    }
    let mut writer = json::Writer { out: BufWriter::new(io::stdout()), is_indented: false };
    let mut page = session.ask(first.clone()).await?.items;
    while !page.is_empty() {
        for record in &page {
            writer.record(Pages::open(session, record.id).await?, None).await?;
        }
        page = session.ask(page_after(first, page.last())).await?.items;
    }
    Ok(writer.out.flush()?)
}

async fn verify(session: &Session, json: bool) -> anyhow::Result<ExitCode> {
    let verdict = session.ask(VerifyAudit {}).await?;
    let is_sound = verdict.bad.is_empty();
    if json {
        print::json(&json!({ "ok": is_sound, "entries": verdict.entries, "bad": verdict.bad }))?;
    } else if is_sound {
        print::line(format_args!("ok: {} entries", verdict.entries))?;
    } else {
        verdict
            .bad
            .iter()
            .try_for_each(|bad| print::line(format_args!("entry {} {}", bad.id, bad.problem)))?;
    }
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn row(record: &AuditRecord) -> [String; 7] {
    let (id, at) = (record.id.to_string(), record.at.to_string());
    let command = record.command.as_deref().unwrap_or_default();
    let command =
        format!("{command:.SHOWN_CHARS$}{}", or_blank(command.chars().nth(SHOWN_CHARS).map(|_| '…')));
    [
        id,
        at,
        record.principal.clone(),
        what(record),
        status(record),
        or_blank(record.workspace.as_ref()),
        command,
    ]
}

fn what(record: &AuditRecord) -> String {
    let facts = &record.facts.0;
    let subject = ["job", "approval", "item", "token", "read", "write", "host", "call"]
        .iter()
        .find_map(|name| facts.get(name));
    match (facts["tool"].as_str(), facts["items"].as_array().filter(|items| !items.is_empty())) {
        (Some(tool), Some(_)) => format!("{tool} with items {}", facts["items"]),
        (Some(tool), None) => tool.to_owned(),
        _ => format!("{} {}", record.kind, or_blank(subject)).trim_end().to_owned(),
    }
}

fn status(record: &AuditRecord) -> String {
    or_blank(record.status.as_ref())
        + &or_blank(record.exit_code.filter(|code| *code != 0).map(|code| format!(" ({code})")))
}
