//! A whole record as JSON, written while it is read. It has the members of an `AuditDetail`.

use std::io::Write;

use habitat_api::FileChange;
use serde::Serialize;

use super::pages::{Pages, pieces};
use crate::print;

pub struct Writer<W> {
    pub out: W,
    /// If false, each record is one line.
    pub is_indented: bool,
}

impl<W: Write> Writer<W> {
    /// An export has no `changes`, since checkpoints are no part of the audit.
    pub async fn record(
        &mut self,
        mut pages: Pages<'_>,
        changes: Option<&[FileChange]>,
    ) -> anyhow::Result<()> {
        let first = pages.first.clone();
        self.name('{', "record")?;
        self.value(&first.record)?;
        self.member("input", &first.input)?;
        self.member("result", &first.result)?;
        for (name, stream) in super::STREAMS {
            self.name(',', name)?;
            write!(self.out, "\"")?;
            pages.each_text(stream, |text| self.inside_a_string(text)).await?;
            write!(self.out, "\"")?;
        }
        self.member("network", &Vec::from_iter(pages.network.values()))?;
        self.name(',', "tool_calls")?;
        write!(self.out, "[")?;
        let mut separator = "";
        let each = pages.each_tool_call(|call| {
            write!(self.out, "{}", std::mem::replace(&mut separator, ","))?;
            self.value(call)
        });
        each.await?;
        write!(self.out, "]")?;
        changes.map(|changes| self.member("changes", &changes)).transpose()?;
        self.member("next_after", &None::<i64>)?;
        self.member("pruned", &pages.is_pruned)?;
        Ok(writeln!(self.out, "{}}}", if self.is_indented { "\n" } else { "" })?)
    }

    fn member(&mut self, name: &str, value: &impl Serialize) -> anyhow::Result<()> {
        self.name(',', name)?;
        self.value(value)
    }

    fn name(&mut self, before: char, name: &str) -> anyhow::Result<()> {
        let (indent, space) = if self.is_indented { ("\n  ", " ") } else { ("", "") };
        Ok(write!(self.out, "{before}{indent}\"{name}\":{space}")?)
    }

    fn value(&mut self, value: &impl Serialize) -> anyhow::Result<()> {
        let text = match self.is_indented {
            true => serde_json::to_string_pretty(value)?.replace('\n', "\n  "),
            false => serde_json::to_string(value)?,
        };
        pieces(&text).try_for_each(|piece| self.escaped(piece))
    }

    fn inside_a_string(&mut self, text: &str) -> anyhow::Result<()> {
        let quoted = serde_json::to_string(text)?;
        self.escaped(&quoted[1..quoted.len() - 1])
    }

    fn escaped(&mut self, json: &str) -> anyhow::Result<()> {
        Ok(self.out.write_all(print::safe_json(json).as_bytes())?)
    }
}
