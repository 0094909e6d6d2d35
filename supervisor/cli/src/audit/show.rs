//! `anima audit show`, for a person.

use std::io::{self, BufWriter, Write};

use habitat_api::network::Traffic;
use habitat_api::{AuditDetail, Changes, WorkerToolCall};
use serde_json::{Value, json};

use super::pages::Pages;
use super::{STREAMS, status, what};
use crate::print::{self, or_blank};

const PRUNED: &str = "audit.max_mb or audit.keep_days has removed input or output";

pub async fn run(mut pages: Pages<'_>, changes: &Changes) -> anyhow::Result<()> {
    let (first, was_pruned) = (pages.first.clone(), pages.is_pruned);
    let AuditDetail { record, input, result, .. } = &*first;
    print::fields([
        ("id", record.id.to_string()),
        ("time", record.at.to_string()),
        ("by", record.principal.clone()),
        ("what", what(record)),
        ("status", status(record)),
        ("profile", or_blank(record.facts.0["profile"].as_str())),
        ("workspace", or_blank(record.workspace.as_ref())),
        ("conversation", or_blank(record.conversation_id.as_ref())),
        ("input", brief(&input.0)),
        ("result", brief(&result.0)),
        ("pruned", or_blank(was_pruned.then_some(PRUNED))),
    ])?;
    if !changes.items.is_empty() {
        print::line(format_args!("--- changes: {} ---", changes.summary))?;
        crate::changes::print_items(&changes.items)?;
        if changes.next_offset.is_some() {
            print::line(format_args!("and more; `anima changes {}` lists them all", record.id))?;
        }
    }
    if !pages.network.is_empty() {
        print::line("--- network ---")?;
        pages.network.values().try_for_each(|one| print::line(traffic(one)))?;
    }
    if pages.has_tool_calls() {
        print::line("--- tool calls ---")?;
        pages.each_tool_call(|call| print::line(tool_call(call))).await?;
    }
    for (name, stream) in STREAMS {
        if pages.has(stream) {
            print::line(format_args!("--- {name} ---"))?;
            let mut text = Text::default();
            pages.each_text(stream, |piece| text.write(piece)).await?;
            text.end()?;
        }
    }
    if pages.is_pruned && !was_pruned {
        print::notice(PRUNED);
    }
    Ok(())
}

/// Prints a stream that arrives in pieces. It treats `\r\n` as a newline, and drops trailing newlines.
#[derive(Default)]
struct Text {
    /// Newlines that are held back until more text follows.
    line_ends: usize,
    ends_in_return: bool,
}

impl Text {
    fn write(&mut self, piece: &str) -> anyhow::Result<()> {
        let mut text =
            format!("{}{piece}", if self.ends_in_return { "\r" } else { "" }).replace("\r\n", "\n");
        self.ends_in_return = text.ends_with('\r');
        text.truncate(text.len() - usize::from(self.ends_in_return));
        let body = text.trim_end_matches('\n');
        if !body.is_empty() {
            self.print(body)?;
        }
        self.line_ends += text.len() - body.len();
        Ok(())
    }

    fn end(mut self) -> anyhow::Result<()> {
        if self.ends_in_return {
            self.print("\r")?;
        }
        print::line("")
    }

    fn print(&mut self, text: &str) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        (0..std::mem::take(&mut self.line_ends)).try_for_each(|_| out.write_all(b"\n"))?;
        out.write_all(print::safe(text).as_bytes())?;
        out.flush()
    }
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

/// Formats an object without its empty values.
fn brief(value: &Value) -> String {
    let mut object = value.as_object().cloned().unwrap_or_default();
    object.retain(|_, value| ![json!(null), json!(false), json!([])].contains(value));
    if object.is_empty() { String::new() } else { Value::Object(object).to_string() }
}
