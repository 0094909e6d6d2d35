//! `terminal_process`: the conversation's background processes, and the whole output of earlier calls.

use std::rc::Rc;
use std::time::Duration;

use habitat_api::limits::{OUTPUT_KEPT_BYTES, OUTPUT_RETURNED_CHARS};
use habitat_api::tools::{ProcessAction, TerminalProcess};
use habitat_api::{Code, Fault, Json, ToolResult};
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_protocol::call::{CallControl, Stop};
use habitat_warden::audit::Audit;
use habitat_warden::conversations::Conversation;
use habitat_warden::pipeline::{Call, Recorder};
use habitat_warden::process::{Process, add_line, still_running};
use habitat_warden::warden::Warden;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::command_line::tool_timeout_ms;

const WAIT_SECONDS: f64 = 30.0;

pub struct ProcessTool {
    machine: Rc<Machine>,
    audit: Rc<Audit>,
    recorder: Rc<Recorder>,
}

impl ProcessTool {
    pub fn new(warden: &Warden) -> Rc<Self> {
        Rc::new(Self {
            machine: warden.machine.clone(),
            audit: warden.audit.clone(),
            recorder: warden.recorder.clone(),
        })
    }

    pub async fn call(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        request: TerminalProcess,
        background_after: Option<Duration>,
    ) -> Result<ToolResult, Fault> {
        let Call { who, info, caller, .. } = call;
        // The text itself is recorded with the process, whose runner masks it.
        if let Some(input) = &request.input {
            info.input.0["input"] = json!({ "bytes": input.len() });
        }
        let wait = Duration::from_millis(tool_timeout_ms(request.timeout.unwrap_or(WAIT_SECONDS))?);
        let id = match (&request.process_id, request.action) {
            (_, ProcessAction::List) => 0,
            (Some(id), _) => id.as_id().ok_or_else(|| missing(&id.0))?,
            (None, _) => return Err(invalid("this action needs a process_id")),
        };
        let find = || {
            conversation
                .background()
                .into_iter()
                .find(|process| process.id == id)
                .ok_or_else(|| missing(&id.to_string()))
        };
        let process = match request.action {
            ProcessAction::List | ProcessAction::Log => None,
            _ => Some(find()?),
        };
        let page = match request.action {
            ProcessAction::Log => Some(self.log(who, conversation, id, &request).await?),
            _ => None,
        };
        if let Some(process) = process.as_ref().filter(|_| request.action == ProcessAction::Write) {
            check_write(process, &request)?;
        }
        let call_id = self.recorder.finished(info, "succeeded", json!({})).await?;
        let Some(process) = process else {
            let (text, result) = page.unwrap_or_else(|| list(&conversation.background()));
            return Ok(ToolResult { call_id, is_error: false, text, result: Json(result) });
        };
        match request.action {
            ProcessAction::Write => {
                process.control(CallControl::Input {
                    bytes: request.input.unwrap_or_default().into_bytes(),
                    close: request.eof,
                });
            }
            ProcessAction::Wait => {
                caller
                    .unless_gone(timeout(wait.min(background_after.unwrap_or(wait)), process.ended()))
                    .await;
            }
            ProcessAction::Kill => {
                process.control(CallControl::Stop(Stop::Caller));
                process.ended().await;
            }
            _ => {}
        }
        // A caller that has gone must not use up output that it will never see.
        if caller.has_gone() {
            return Err(Code::Unavailable.because("the call was given up"));
        }
        let result = process.ending().map_or_else(
            || still_running(&process, self.machine.jail),
            |ending| ending.tool_result(&process),
        );
        Ok(ToolResult {
            call_id,
            is_error: result.is_error && request.action != ProcessAction::Kill,
            ..result
        })
    }

    async fn log(
        &self,
        who: &Principal,
        conversation: &Conversation,
        id: i64,
        request: &TerminalProcess,
    ) -> Result<(String, Value), Fault> {
        let record = self
            .audit
            .find_record(who, id)
            .await
            .ok()
            .filter(|record| record.conversation_id.as_ref() == Some(&conversation.id));
        let status = record.ok_or_else(|| missing(&id.to_string()))?.status;
        let (offset, limit) =
            (request.offset.unwrap_or(0), request.limit.unwrap_or(OUTPUT_RETURNED_CHARS as u64));
        if !(1..=OUTPUT_RETURNED_CHARS as u64).contains(&limit) {
            return Err(invalid(&format!("limit must be from 1 to {OUTPUT_RETURNED_CHARS} bytes")));
        }
        let page = self.audit.printed(id, Some(offset), limit).await?;
        let (mut text, next_offset) =
            (page.text.clone(), (page.next_offset < page.total).then_some(page.next_offset));
        if let Some(next) = next_offset {
            add_line(&mut text, &format!("{} bytes in all; go on with offset={next}", page.total));
        }
        if page.is_pruned {
            add_line(&mut text, "the audit no longer keeps all of this output");
        }
        let result = json!({
            "process_id": id,
            "status": status,
            "pruned": page.is_pruned,
            "output": page.text,
            "offset": offset,
            "next_offset": next_offset,
            "total_bytes": page.total,
        });
        Ok((text, result))
    }
}

fn list(processes: &[Rc<Process>]) -> (String, Value) {
    let (lines, items): (Vec<_>, Vec<_>) = (processes.iter())
        .map(|process| {
            let status = process.ending().map_or("running", |ending| ending.status());
            let exit_code = process.ending().and_then(|ending| ending.exit_code());
            let item = json!({ "process_id": process.id, "command": process.label, "status": status, "exit_code": exit_code });
            (format!("{} {status}: {}", process.id, process.label.escape_debug()), item)
        })
        .unzip();
    let text = if lines.is_empty() { "no background processes".to_owned() } else { lines.join("\n") };
    (text, json!({ "processes": items }))
}

/// What a process does not read waits in its runner's memory, so all its input together is bounded.
fn check_write(process: &Process, request: &TerminalProcess) -> Result<(), Fault> {
    if request.input.is_none() && !request.eof {
        return Err(invalid("write needs input, or eof"));
    }
    let written = process.written.get() + request.input.as_ref().map_or(0, String::len);
    let problem = if process.has_ended() {
        "it has ended"
    } else if !process.takes_input {
        "its stdin is closed; only a command that was started with background=true takes input"
    } else if written > OUTPUT_KEPT_BYTES {
        "its input would pass the limit of 64 MiB"
    } else {
        process.written.set(written);
        return Ok(());
    };
    Err(Code::Conflict.because(format!("cannot write to process {}: {problem}", process.id)))
}

fn missing(id: &str) -> Fault {
    Code::NotFound
        .because(format!("this conversation has no process {id:.40}; action=list shows those it has"))
}

fn invalid(problem: &str) -> Fault {
    Code::InvalidArguments.because(format!("terminal_process: {problem}"))
}
