//! Reads the JSON events that an unattended agent prints, for the job's log, the audit and the job's result.

mod claude;
mod codex;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use habitat_api::programs::Events;
use habitat_api::{Json, ToolStatus, WorkerFailure};
use habitat_helpers::AgentEvent;
use habitat_protocol::call::{End, Worker, WorkerEnd, WorkerEvent};
use serde_json::Value;

const NAME_BYTES: usize = 100;

/// What the runner records for an event.
pub enum WorkerOutput {
    /// A line for the job's log.
    Line(String),
    /// Part of a line. A secret may span several parts, so the log is masked as a stream.
    Piece(String),
    Event(WorkerEvent),
}

/// Tracks a worker's run from its events. It records what the worker reports, and cannot verify it.
pub struct EventReader {
    worker: Worker,
    has_begun: bool,
    is_mid_line: bool,
    tool_calls: u32,
    /// The number and name of each unfinished tool call, by the worker's id for it.
    open: HashMap<String, (u32, String)>,
    final_message: Option<String>,
    verdict: Option<Result<(), String>>,
    cause: Option<WorkerFailure>,
}

impl EventReader {
    pub fn new(worker: Worker) -> Self {
        let open = HashMap::new();
        Self {
            worker,
            has_begun: false,
            is_mid_line: false,
            tool_calls: 0,
            open,
            final_message: None,
            verdict: None,
            cause: None,
        }
    }

    /// Reads one line. Returns `None` if it is not an event. `mask` is applied to everything that is returned.
    pub fn read_line(&mut self, line: &[u8], mask: impl Fn(&mut Value)) -> Option<Vec<WorkerOutput>> {
        let event = habitat_api::json::parse(line).ok().filter(|event| event["type"].is_string())?;
        let masked = |text: String| {
            let mut text = text.into();
            mask(&mut text);
            take_text(&mut text)
        };
        let mut outputs = Vec::new();
        let is_from_driver = self.worker.program.is_none();
        for event in match self.events() {
            Some(Events::ClaudeCode) => claude::read(event),
            Some(Events::Codex) => codex::read(event),
            None => Vec::from_iter(serde_json::from_value(event).ok()),
        } {
            match event {
                AgentEvent::Conversation(id) if !self.has_begun => {
                    self.has_begun = true;
                    let id = Some(masked(id))
                        .filter(|id| if is_from_driver { is_plain_id(id) } else { is_uuid(id) });
                    outputs.extend(id.map(|id| WorkerOutput::Event(WorkerEvent::Conversation(id))));
                }
                AgentEvent::Words(words) => {
                    outputs.push(WorkerOutput::Line(self.final_message.insert(masked(words)).clone()))
                }
                AgentEvent::Piece(piece) => {
                    outputs.extend((!piece.is_empty()).then_some(WorkerOutput::Piece(piece)))
                }
                AgentEvent::Answer(words) => self.final_message = Some(masked(words)),
                AgentEvent::Message(mut message) => {
                    mask(&mut message);
                    outputs.push(WorkerOutput::Event(WorkerEvent::Message(Json(message))));
                }
                AgentEvent::Notice(notice) => {
                    outputs.push(WorkerOutput::Line(format!("! {}", masked(notice))))
                }
                AgentEvent::ToolBegun { id, name, mut input } if !self.open.contains_key(&id) => {
                    mask(&mut input);
                    self.tool_calls += 1;
                    let (number, name) = (self.tool_calls, plain_name(masked(name)));
                    self.open.insert(id, (number, name.clone()));
                    outputs.push(WorkerOutput::Line(format!("> {name} {}", summary(&input))));
                    let (status, content) = (ToolStatus::Running, Json(input));
                    outputs.push(WorkerOutput::Event(WorkerEvent::Tool { number, name, status, content }));
                }
                AgentEvent::ToolEnded { id, has_failed, mut output } => {
                    let Some((number, name)) = self.open.remove(&id) else { continue };
                    mask(&mut output);
                    let reason = output
                        .as_str()
                        .filter(|_| is_from_driver)
                        .and_then(|text| text.trim_end().lines().last());
                    let reason = reason
                        .map(|line| format!(": {:.300}", line.trim_matches(['-', ' '])))
                        .unwrap_or_default();
                    outputs.extend(
                        has_failed.then(|| WorkerOutput::Line(format!("! {name} has failed{reason}"))),
                    );
                    let status = if has_failed { ToolStatus::Failed } else { ToolStatus::Succeeded };
                    outputs.push(WorkerOutput::Event(WorkerEvent::Tool {
                        number,
                        name,
                        status,
                        content: Json(output),
                    }));
                }
                AgentEvent::Done => (self.verdict, self.cause) = (Some(Ok(())), None),
                AgentEvent::Failed(problem) => self.verdict = Some(Err(masked(problem))),
                AgentEvent::Cause(cause) => self.cause = Some(cause),
                AgentEvent::Conversation(_) | AgentEvent::ToolBegun { .. } => {}
            }
        }
        Some(self.with_whole_lines(outputs))
    }

    fn events(&self) -> Option<Events> {
        self.worker.program?.events
    }

    /// Adds a line end after unfinished pieces, before a whole line and at the end of the run.
    fn with_whole_lines(&mut self, outputs: Vec<WorkerOutput>) -> Vec<WorkerOutput> {
        let (mut whole, end) = (Vec::new(), || WorkerOutput::Piece("\n".to_owned()));
        for item in outputs {
            match &item {
                WorkerOutput::Piece(piece) => self.is_mid_line = !piece.ends_with('\n'),
                WorkerOutput::Line(_) => whole.extend(std::mem::take(&mut self.is_mid_line).then(end)),
                WorkerOutput::Event(_) => {}
            }
            whole.push(item);
        }
        whole.extend((self.verdict.is_some() && std::mem::take(&mut self.is_mid_line)).then(end));
        whole
    }

    /// Claude Code counts its own turns. The others do not show them, so each of their tool calls counts as one.
    pub fn has_too_many_turns(&self) -> bool {
        self.events() != Some(Events::ClaudeCode)
            && self.worker.max_turns.is_some_and(|most| self.tool_calls > most)
    }

    /// Whether a driver has reported success. It then disconnects from the program, whose exit status means nothing.
    pub fn is_done_by_its_driver(&self) -> bool {
        self.worker.program.is_none() && self.verdict == Some(Ok(()))
    }

    /// Works out the job's result. `printed` is the masked tail of the worker's output.
    pub fn conclude(self, end: &End, was_stopped: bool, printed: &str) -> WorkerEnd {
        let name = self.worker.program.map_or("the agent", |program| program.name);
        let last_line = printed.trim_end().lines().last().unwrap_or_default();
        let failure = match (end, &self.verdict) {
            _ if self.has_too_many_turns() => Some(WorkerFailure::MaxTurns),
            (End::NoProgram(_) | End::Exited(127), None) if !self.has_begun => {
                Some(WorkerFailure::MissingProgram)
            }
            (End::Exited(1..), None) if !self.has_begun && self.worker.program.is_some() => {
                codex::cause_of(printed)
            }
            (_, Some(Err(_))) => self.cause,
            _ => None,
        };
        let said = match &self.verdict {
            Some(Err(problem)) => format!("{problem:.1000}"),
            _ => format!("{last_line:.1000}"),
        };
        let error = match (failure, end, &self.verdict) {
            (Some(WorkerFailure::MissingProgram), ..) => Some(format!(
                "{name} cannot be started in the jail; install it in a folder on PATH, or name where its files are \
                 under `read` in the profile. {said}"
            )),
            // A driver's error already says how to fix it.
            (_, _, Some(Err(_))) if self.worker.program.is_none() => Some(said),
            (Some(WorkerFailure::LoggedOut), ..) => {
                let sign_in =
                    self.worker.program.map(|program| program.sign_in_command()).unwrap_or_default();
                Some(format!("{name} is not signed in; run `{sign_in}` once, then retry the job"))
            }
            (Some(WorkerFailure::Quota), ..) => Some(format!(
                "{name} has used up its quota; retry the job when there is more. It says: {said}"
            )),
            (Some(WorkerFailure::MaxTurns), ..) => Some(format!(
                "MaxTurnsExceeded: {name} was stopped after {} turns; send it a message to go on, or raise \
                 `max_turns` in the profile",
                self.worker.max_turns.unwrap_or_default()
            )),
            (Some(WorkerFailure::CutOff), ..) | (None, _, Some(Err(_))) => {
                Some(format!("{name} has failed: {said}"))
            }
            (None, End::Exited(_), None) if !was_stopped => {
                Some(format!("{name} has ended without a result. {said}"))
            }
            (None, ..) => None,
        };
        let answer = self.final_message.filter(|_| self.verdict == Some(Ok(())));
        WorkerEnd { answer, error: error.map(|error| error.trim_end().to_owned()), failure }
    }
}

fn take_text(value: &mut Value) -> String {
    if let Value::String(text) = value.take() { text } else { String::new() }
}

/// Indexing a `Value` mutably would panic on anything but an object.
fn take(value: &mut Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

fn text(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

/// The id becomes an argument of a later attempt, so it must not look like an option.
fn is_uuid(id: &str) -> bool {
    id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// The id is stored unencrypted, so only a short printable one is kept.
fn is_plain_id(id: &str) -> bool {
    (1..=200).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A tool's name is stored unencrypted and shown in lists, so any unusual one is replaced.
fn plain_name(name: String) -> String {
    let is_plain = (1..=NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_plain { name } else { "unnamed".to_owned() }
}

fn summary(input: &Value) -> String {
    let named = ["/command", "/file_path", "/path", "/changes/0/path", "/title"]
        .iter()
        .find_map(|place| input.pointer(place)?.as_str());
    format!("{:.200}", named.map_or_else(|| input.to_string(), str::to_owned)).replace('\n', " ")
}
