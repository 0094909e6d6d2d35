//! An agent's terminals, as background processes of its conversation.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use agent_client_protocol as acp;
use habitat_api::limits::TOOL_TIMEOUT_SECONDS;
use habitat_api::{Denial, HeldBack};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{call, refusal, typed};
use crate::drivers::warden_client::WardenClient;

const KEPT_BYTES: u64 = 1 << 20;
const PROCESS: &str = "terminal_process";

#[derive(Default)]
pub struct Terminals(RefCell<HashMap<String, Rc<Terminal>>>);

pub struct Terminal {
    id: Value,
    /// How many bytes from the end of the output the agent gets.
    limit: u64,
    /// The output read so far, and the offset at which it ends.
    tail: Mutex<(String, u64)>,
    /// The exit status, and a line for each denial and held-back change.
    end: OnceCell<(acp::TerminalExitStatus, String)>,
}

impl Terminals {
    pub async fn create(
        &self,
        warden: &WardenClient,
        request: acp::CreateTerminalRequest,
    ) -> acp::Result<acp::TerminalId> {
        let command = line_of(&request).map_err(|_| refusal("the command holds a NUL character"))?;
        let arguments =
            json!({ "command": command, "shell": true, "background": true, "workdir": request.cwd });
        let id = call(warden, "terminal_run", arguments).await?.result.0["process_id"].take();
        // Close stdin, because ACP cannot send input and a command would wait for it for ever.
        let _may_have_ended =
            call(warden, PROCESS, json!({ "action": "write", "process_id": id, "eof": true })).await;
        let (name, limit) = (id.to_string(), request.output_byte_limit.unwrap_or(KEPT_BYTES).min(KEPT_BYTES));
        let terminal = Terminal { id, limit, tail: Mutex::default(), end: OnceCell::new() };
        self.0.borrow_mut().insert(name.clone(), terminal.into());
        Ok(name.into())
    }

    pub fn find(&self, id: &acp::TerminalId) -> acp::Result<Rc<Terminal>> {
        self.0.borrow().get(&*id.0).cloned().ok_or_else(|| refusal("there is no such terminal"))
    }

    pub async fn release(&self, warden: &WardenClient, id: &acp::TerminalId) -> acp::Result<()> {
        let terminal = self.find(id)?;
        self.0.borrow_mut().remove(&*id.0);
        terminal.kill(warden).await
    }
}

/// Agents give a program with its arguments, or a whole line for a shell.
fn line_of(request: &acp::CreateTerminalRequest) -> Result<String, shlex::QuoteError> {
    let mut line = String::new();
    for acp::EnvVariable { name, value, .. } in &request.env {
        line += &format!("export {}; ", shlex::try_quote(&format!("{name}={value}"))?);
    }
    if request.args.is_empty() {
        return Ok(line + &request.command);
    }
    Ok(line + &shlex::try_join([&request.command].into_iter().chain(&request.args).map(String::as_str))?)
}

impl Terminal {
    pub async fn output(&self, warden: &WardenClient) -> acp::Result<acp::TerminalOutputResponse> {
        // Poll before reading, so that an exit status never comes with incomplete output.
        self.act(warden, "poll").await?;
        let (exit_status, notes) = self.end.get().cloned().unzip();
        let (text, offset) = &mut *self.tail.lock().await;
        loop {
            let log = json!({ "action": "log", "process_id": self.id, "offset": offset });
            let page = call(warden, PROCESS, log).await?.result.0;
            let total = page["total_bytes"].as_u64().unwrap_or_default();
            // Skip to four bytes earlier, in case the offset falls inside a character.
            let wanted = total.saturating_sub(self.limit + 4);
            let next = page["next_offset"].as_u64();
            text.push_str(page["output"].as_str().unwrap_or_default());
            text.drain(..text.ceil_char_boundary(text.len().saturating_sub(self.limit as usize)));
            *offset = next.unwrap_or(total).max(wanted);
            if next.is_none() {
                let output = format!("{text}{}", notes.unwrap_or_default());
                return Ok(acp::TerminalOutputResponse {
                    output,
                    truncated: total > self.limit,
                    exit_status,
                    meta: None,
                });
            }
        }
    }

    pub async fn wait(&self, warden: &WardenClient) -> acp::Result<acp::TerminalExitStatus> {
        loop {
            match self.end.get() {
                Some((status, _)) => return Ok(status.clone()),
                None => self.act(warden, "wait").await?,
            }
        }
    }

    pub async fn kill(&self, warden: &WardenClient) -> acp::Result<()> {
        self.act(warden, "kill").await
    }

    /// Does nothing once the process has exited.
    async fn act(&self, warden: &WardenClient, action: &str) -> acp::Result<()> {
        if self.end.get().is_some() {
            return Ok(());
        }
        let arguments = json!({ "action": action, "process_id": self.id, "timeout": TOOL_TIMEOUT_SECONDS });
        let mut result = call(warden, PROCESS, arguments).await?.result.0;
        if result["status"] != "running" {
            let status = typed(json!({ "exitCode": result["exit_code"], "signal": result["signal"] }))?;
            let denials: Vec<Denial> = typed(result["denials"].take())?;
            let held_back: Vec<HeldBack> = typed(result["held_back"].take())?;
            let notes =
                denials.iter().map(ToString::to_string).chain(held_back.iter().map(ToString::to_string));
            let _may_be_set_already =
                self.end.set((status, notes.map(|note| format!("\n--- {note} ---")).collect()));
        }
        Ok(())
    }
}
