//! `anima audit`.

mod filter;
mod summary;

use std::collections::BTreeMap;
use std::process::ExitCode;

use habitat_protocol::api::{AuditDetail, AuditRecord, GetAudit, ListAudit, VerifyAudit, WorkerToolCall};

use habitat_protocol::network::Traffic;
use serde_json::{Value, json};

use self::filter::Filter;
use crate::print::{self, or_blank};
use crate::session::Session;
use crate::surroundings::Surroundings;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List calls and changes, oldest first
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

pub async fn run(here: &Surroundings, command: Command, json: bool) -> anyhow::Result<ExitCode> {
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
            print::list(&records, json, ["ID", "TIME", "BY", "WHAT", "STATUS", "WORKSPACE"], row)?;
        }
        Command::Show { id } => show(whole(&session, id).await?, json)?,
        Command::Export(filter) => export(&session, &filter.first_page(&session).await?).await?,
        Command::Verify => return verify(&session, json).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn page_after(first: &ListAudit, last: Option<&AuditRecord>) -> ListAudit {
    ListAudit { after: last.map(|last| last.id), ..first.clone() }
}

async fn whole(session: &Session, id: i64) -> anyhow::Result<AuditDetail> {
    let mut detail = session.ask(GetAudit { id, after: None }).await?;
    while let after @ Some(_) = detail.next_after {
        let more = session.ask(GetAudit { id, after }).await?;
        detail.stdin += &more.stdin;
        detail.stdout += &more.stdout;
        detail.stderr += &more.stderr;
        detail.network.extend(more.network);
        for call in more.tool_calls {
            match detail.tool_calls.iter_mut().rfind(|begun| begun.number == call.number) {
                Some(begun) => (begun.status, begun.output) = (call.status, call.output),
                None => detail.tool_calls.push(call),
            }
        }
        detail.next_after = more.next_after;
    }
    detail.network =
        BTreeMap::from_iter(detail.network.into_iter().map(|one| (one.number, one))).into_values().collect();
    Ok(detail)
}

async fn export(session: &Session, first: &ListAudit) -> anyhow::Result<()> {
    if print::make_stdout_private()? {
        print::notice(
            "the export holds every command and its output in the clear; its file now has mode 600",
        );
    }
    let mut page = session.ask(first.clone()).await?.items;
    while !page.is_empty() {
        for record in &page {
            print::json_line(&whole(session, record.id).await?)?;
        }
        page = session.ask(page_after(first, page.last())).await?.items;
    }
    Ok(())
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

fn row(record: &AuditRecord) -> [String; 6] {
    let (id, at) = (record.id.to_string(), record.at.to_string());
    [id, at, record.principal.clone(), what(record), status(record), or_blank(record.workspace.as_ref())]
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

fn show(detail: AuditDetail, json: bool) -> anyhow::Result<()> {
    if json {
        return print::json(&detail);
    }
    let AuditDetail { record, input, result, stdin, stdout, stderr, network, tool_calls, pruned, .. } =
        detail;
    print::fields([
        ("id", record.id.to_string()),
        ("time", record.at.to_string()),
        ("by", record.principal.clone()),
        ("what", what(&record)),
        ("status", status(&record)),
        ("profile", or_blank(record.facts.0["profile"].as_str())),
        ("workspace", or_blank(record.workspace)),
        ("conversation", or_blank(record.conversation_id)),
        ("input", if pruned { "pruned, as audit.keep_days says".to_owned() } else { brief(input.0) }),
        ("result", brief(result.0)),
    ])?;
    let network = Vec::from_iter(network.iter().map(traffic)).join("\n");
    let tool_calls = Vec::from_iter(tool_calls.iter().map(tool_call)).join("\n");
    for (name, text) in [
        ("network", network),
        ("tool calls", tool_calls),
        ("stdin", stdin),
        ("stdout", stdout),
        ("stderr", stderr),
    ] {
        if !text.is_empty() {
            print::line(format_args!(
                "--- {name} ---\n{}",
                text.replace("\r\n", "\n").trim_end_matches('\n')
            ))?;
        }
    }
    Ok(())
}

fn tool_call(WorkerToolCall { number, name, status, input, output }: &WorkerToolCall) -> String {
    format!("{number} {name} {status}\n  input: {}\n  output: {}", input.0, output.0)
}

fn traffic(one: &Traffic) -> String {
    let parts = [
        Some(one.method.clone().unwrap_or_else(|| one.kind.to_string())),
        Some(format!("{}{}", one.target, or_blank(one.path.as_ref()))),
        one.status.map(|status| status.to_string()),
        (one.sent + one.received > 0).then(|| format!("sent {} received {}", one.sent, one.received)),
        (!one.items.is_empty()).then(|| format!("with items {}", json!(one.items))),
        one.refused.as_ref().map(|reason| format!("refused: {reason}")),
    ];
    print::one_line(&Vec::from_iter(parts.into_iter().flatten()).join(" "))
}

/// An object without the keys that say nothing.
fn brief(value: Value) -> String {
    let Value::Object(mut object) = value else { return String::new() };
    object.retain(|_, value| ![json!(null), json!(false), json!([])].contains(value));
    if object.is_empty() { String::new() } else { Value::Object(object).to_string() }
}
