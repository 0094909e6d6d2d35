//! How a call ended, and how that is told to the audit, to a program and to a model.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::{Denial, DenialKind, HeldBack, JailKind, Json, ToolResult, masking_notice};
use habitat_protocol::call::{End, MaskedOutput, Outcome, Stop, WorkerEnd};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Process;
use crate::audit::{Entry, Returned};

pub struct Ending {
    pub end: End,
    pub stop: Option<Stop>,
    pub jail: Option<JailKind>,
    pub denials: Vec<Denial>,
    pub held_back: Vec<HeldBack>,
    pub warnings: Vec<String>,
    /// For a job or an agent session: what it has changed, and how to see or undo that.
    pub changes: Option<String>,
    pub masked: MaskedOutput,
    worker: WorkerEnd,
    is_interrupted: bool,
    duration_ms: u64,
    unrecorded: u64,
}

impl Ending {
    pub fn new(process: &Process, outcome: Outcome, is_interrupted: bool) -> Self {
        let Outcome { end, stop, jail, mut denials, warnings, unrecorded, worker, mut masked, .. } = outcome;
        // A call that was cut off has only the count that came with its output.
        masked.places = masked.places.max(process.masked.get());
        denials.extend(stop.and_then(|stop| limit_denial(stop, process)));
        let duration_ms = process.started.elapsed().as_millis() as u64;
        Self {
            end,
            stop,
            jail,
            denials,
            held_back: Vec::new(),
            warnings,
            changes: None,
            masked,
            worker: worker.unwrap_or_default(),
            is_interrupted,
            duration_ms,
            unrecorded,
        }
    }

    pub fn status(&self) -> &'static str {
        match (&self.end, self.stop) {
            _ if self.is_interrupted => "interrupted",
            (_, Some(Stop::Time)) => "timed_out",
            (_, Some(Stop::Turns)) => "failed",
            (_, Some(_)) => "stopped",
            _ if self.worker.error.is_some() => "failed",
            (End::Exited(0), _) => "succeeded",
            (End::File(file), _) if !file.is_error => "succeeded",
            _ => "failed",
        }
    }

    /// A program that could not be started gets the code that a shell would give.
    pub fn exit_code(&self) -> Option<i32> {
        match self.end {
            End::Exited(code) => Some(code),
            End::NotExecutable(_) => Some(126),
            End::NoProgram(_) => Some(127),
            _ => None,
        }
    }

    /// Why the command did not start or was ended, where no denial says so.
    pub fn notice(&self) -> Option<String> {
        match (&self.end, self.stop) {
            _ if self.worker.error.is_some() => self.worker.error.clone(),
            (End::NoProgram(name), _) if name.contains(" -") => Some(format!(
                "{name:.200}: no such program in the jail; pass its arguments as words of their own, or use `sh -c`"
            )),
            (End::NoProgram(name), _) => {
                Some(format!("{name:.200}: no such program in the jail; check its name and PATH"))
            }
            (End::NotExecutable(problem) | End::Failed(problem), _) => Some(format!("{problem:.2000}")),
            (_, Some(Stop::Caller)) => Some("the command was stopped by its caller".to_owned()),
            (_, Some(Stop::Shutdown)) => Some("the command was stopped with the service".to_owned()),
            _ => None,
        }
    }

    /// The notice about masking for `anima run`, whose caller has read the streams directly.
    pub fn masking_notice(&self) -> Option<String> {
        let damage =
            "; that output is not text, so it is now damaged: have the command write it to a file itself";
        masking_notice(self.masked.places)
            .map(|notice| notice + if self.masked.in_binary { damage } else { "" })
    }

    pub fn entry(&self, call_id: i64) -> Entry {
        let facts = json!({
            "status": self.status(),
            "exit_code": self.exit_code(),
            "duration_ms": self.duration_ms,
            "denials": self.denials.len(),
            "held_back": self.held_back.len(),
        });
        let mut summary = self.summary();
        summary["unrecorded_bytes"] = self.unrecorded.into();
        Entry::part("finished", call_id).facts(facts).payload(summary.to_string())
    }

    pub fn tool_result(&self, process: &Process) -> ToolResult {
        let (returned, mut result) = (process.take_unread(), self.summary());
        let mut text = streams_text(&returned, process.id);
        result["truncated"] = returned.is_truncated.into();
        match &self.end {
            End::File(file) => file.image.iter().for_each(|image| {
                result["image"] =
                    json!({ "mime_type": image.mime_type, "data": BASE64_STANDARD.encode(&image.bytes) });
            }),
            _ => (result["stdout"], result["stderr"]) = (returned.stdout.into(), returned.stderr.into()),
        }
        if process.is_background() {
            result["process_id"] = process.id.into();
        }
        self.add_lines(&mut text);
        ToolResult { call_id: process.id, is_error: self.status() != "succeeded", text, result: Json(result) }
    }

    /// The end of its stderr, and how it ended.
    pub fn last_lines(&self, process: &Process, bytes: usize) -> String {
        let mut text = process.take_unread().stderr;
        text.drain(..text.floor_char_boundary(text.len().saturating_sub(bytes)));
        self.add_lines(&mut text);
        text
    }

    fn add_lines(&self, text: &mut String) {
        let lines = (self.notice().into_iter())
            .chain(self.denials.iter().map(ToString::to_string))
            .chain(self.held_back.iter().map(ToString::to_string))
            .chain(self.warnings.iter().map(|warning| format!("warning: {warning}")))
            .chain((self.jail == Some(JailKind::Reduced)).then(|| "jail: reduced".to_owned()))
            .chain(self.signal().map(|signal| format!("signal: {signal}")))
            .chain(self.exit_code().filter(|code| *code != 0).map(|code| format!("exit code: {code}")));
        lines.for_each(|line| add_line(text, &line));
    }

    fn signal(&self) -> Option<String> {
        let End::Signaled(number) = self.end else { return None };
        Some(Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.to_string()))
    }

    /// The result without the output.
    fn summary(&self) -> Value {
        let mut summary = match &self.end {
            End::File(file) if file.result.0.is_object() => file.result.0.clone(),
            _ => json!({ "exit_code": self.exit_code(), "signal": self.signal() }),
        };
        summary["status"] = self.status().into();
        summary["timed_out"] = (self.stop == Some(Stop::Time)).into();
        summary["duration_ms"] = self.duration_ms.into();
        summary["masked"] = self.masked.places.into();
        summary["jail"] = json!(self.jail);
        summary["denials"] = json!(self.denials);
        summary["held_back"] = json!(self.held_back);
        if let Some(answer) = &self.worker.answer {
            summary["answer"] = answer.as_str().into();
        }
        if let Some(changes) = &self.changes {
            summary["changes"] = changes.as_str().into();
        }
        if let Some(failure) = self.worker.failure {
            summary["failure"] = json!(failure);
        }
        if let Some(notice) = self.notice() {
            summary["error"] = notice.into();
        }
        if !self.warnings.is_empty() {
            summary["warnings"] = json!(self.warnings);
        }
        summary
    }
}

/// The result for a process that goes on, with what it has printed since it was last asked.
pub fn still_running(process: &Process, jail: Option<JailKind>) -> ToolResult {
    let (returned, id) = (process.take_unread(), process.id);
    let mut text = streams_text(&returned, id);
    let denials = process.awaited_approvals();
    denials.iter().for_each(|denial| add_line(&mut text, &denial.to_string()));
    add_line(&mut text, &format!("running in the background as process_id {id}; use terminal_process"));
    if jail == Some(JailKind::Reduced) {
        add_line(&mut text, "jail: reduced");
    }
    let result = json!({
        "process_id": id,
        "status": "running",
        "exit_code": null,
        "signal": null,
        "stdout": returned.stdout,
        "stderr": returned.stderr,
        "truncated": returned.is_truncated,
        "timed_out": false,
        "masked": process.masked.get(),
        "duration_ms": process.started.elapsed().as_millis() as u64,
        "jail": jail,
        "denials": denials,
        "held_back": [],
    });
    ToolResult { call_id: id, is_error: false, text, result: Json(result) }
}

pub fn streams_text(returned: &Returned, id: i64) -> String {
    let mut text = returned.stdout.clone();
    if !returned.stderr.is_empty() {
        add_line(&mut text, "stderr");
        text = format!("{text}\n{}", returned.stderr);
    }
    if returned.is_truncated {
        add_line(
            &mut text,
            &format!("output was cut; page through it with terminal_process action=log process_id={id}"),
        );
    }
    text
}

pub fn add_line(text: &mut String, line: &str) {
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let _cannot_fail = write!(text, "{gap}--- {line} ---");
}

/// Which limit was passed, and which setting raises it.
fn limit_denial(stop: Stop, process: &Process) -> Option<Denial> {
    let (limits, raise) = (process.limits, |key| format!("raise `limits.{key}` in profiles.yaml"));
    let (target, limit, fix) = match stop {
        Stop::Time => {
            let seconds = process.timeout_ms.unwrap_or_default() as f64 / 1000.0;
            ("time", format!("{seconds} s"), "raise its timeout, or run it in the background".to_owned())
        }
        Stop::Memory => ("memory", format!("{} MiB", limits.memory_mb), raise("memory_mb")),
        Stop::Processes => ("processes", limits.processes.to_string(), raise("processes")),
        Stop::Tmp => (
            "temporary space",
            format!("{} MiB", limits.tmp_mb),
            raise("tmp_mb") + ", or first delete what is in /tmp",
        ),
        Stop::Output => {
            ("output", "64 MiB".to_owned(), "no setting raises it; write the output to a file".to_owned())
        }
        Stop::Turns | Stop::Caller | Stop::Shutdown => return None,
    };
    let reason = format!("the command was stopped at the limit of {limit}");
    Some(Denial { kind: DenialKind::Limit, target: target.to_owned(), reason, fix })
}
