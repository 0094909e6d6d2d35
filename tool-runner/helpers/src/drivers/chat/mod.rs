//! The chat worker. It asks a model, has the warden run the tool calls in the reply, and asks again.

mod history;
mod model;
mod reply;

use std::time::Duration;

use anyhow::Context;
use habitat_api::limits::CHAT_TURNS;
use habitat_api::secret::Secret;
use habitat_api::tools::ToolCall;
use habitat_api::{ToolInfo, ToolResult, WorkerFailure};
use habitat_protocol::call::{Answer, DriverRequest, Instructions};
use serde_json::{Value, json};

use self::history::History;
use self::model::Model;
use self::reply::{Reply, RequestedCall};
use super::warden_client::WardenClient;
use crate::agent_event::{AgentEvent, WorkerError};

/// Returns the model's final message.
pub async fn work(warden: &WardenClient, variables: &[(String, Secret)]) -> anyhow::Result<String> {
    let instructions: Instructions = warden.get(DriverRequest::Instructions).await?;
    AgentEvent::Conversation(instructions.conversation.clone().unwrap_or_default()).emit()?;
    let (model, most) = (Model::at(variables)?, instructions.max_turns.unwrap_or(CHAT_TURNS));
    let mut history =
        History::resume(system_prompt(&instructions), instructions.history, instructions.prompt)?;
    for _ in 0..most {
        let mut request =
            json!({ "model": instructions.model, "messages": history.messages, "stream": true });
        let tools: Vec<ToolInfo> = warden.get(DriverRequest::Tools).await?;
        // Some servers refuse an empty list.
        if !tools.is_empty() {
            request["tools"] = tools.into_iter().map(tool_definition).collect();
        }
        await_rate_limit(warden).await?;
        let mut reply = model.ask(&request).await?;
        let calls = Vec::from_iter(reply.calls.drain(..).map(Call::of));
        calls.iter().for_each(|call| call.mask_plaintext_in(&mut reply));
        if let Some(cause) = reply.cut_off_by() {
            // A call's arguments may be cut short too, so none is made.
            if !reply.text.is_empty() {
                history.add_reply(&reply, Vec::new())?;
            }
            let unmade = if calls.is_empty() { "" } else { ", and its tool calls were not made" };
            let problem =
                format!("the model's reply was cut off by {cause}{unmade}; send a message to go on");
            return Err(WorkerError::error(WorkerFailure::CutOff, problem));
        }
        history.add_reply(&reply, calls.iter().map(Call::recorded).collect())?;
        if calls.is_empty() {
            return Ok(reply.text);
        }
        for call in calls {
            let id = call.requested.id.clone();
            history.add_result(&id, &call.run(warden).await?)?;
        }
    }
    Err(WorkerError::error(
        WorkerFailure::MaxTurns,
        format!(
            "MaxTurnsExceeded: chat was stopped after {most} turns; send it a message to go on, or raise \
             `max_turns` in the profile"
        ),
    ))
}

fn system_prompt(Instructions { workspace, workdir, .. }: &Instructions) -> String {
    format!(
        "You are an assistant on the user's Linux workstation. Your tools work in a jail on the project in \
         {workspace}, where relative paths start. The user is in {workdir}. A command gets a credential when you \
         name its vault item in `secrets`; you never see the value, and never ask the user to type one here. When \
         a tool answers `blocked`, say so instead of looking for a way round."
    )
}

fn tool_definition(ToolInfo { name, description, input_schema, .. }: ToolInfo) -> Value {
    let function = json!({ "name": name, "description": description, "parameters": input_schema.0 });
    json!({ "type": "function", "function": function })
}

async fn await_rate_limit(warden: &WardenClient) -> anyhow::Result<()> {
    loop {
        let answer = warden.ask(DriverRequest::ModelRequest).await?;
        if !answer.is_error {
            return Ok(());
        }
        let seconds = answer.result.0.as_u64().context(answer.text.clone())?;
        AgentEvent::Notice(format!("{}; waiting {seconds} s", answer.text)).emit()?;
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }
}

/// A tool call that the model has asked for, with the result of parsing it.
struct Call {
    requested: RequestedCall,
    checked: Result<ToolCall, String>,
    /// The arguments for the record, without any secret that is meant for the vault.
    shown: Value,
}

impl Call {
    fn of(requested: RequestedCall) -> Self {
        let text = Some(requested.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
        let arguments = habitat_api::json::parse(text.as_bytes())
            .map_err(|error| format!("{:.100}: the arguments are not JSON: {error}", requested.name));
        let checked = arguments
            .clone()
            .and_then(|arguments| ToolCall::parse(&requested.name, arguments).map_err(|fault| fault.message));
        let mut shown = arguments.ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
        match checked.clone() {
            Ok(mut call) => {
                if call.take_plaintext().is_some() {
                    shown["secrets"] = call.arguments().0["secrets"].take();
                }
            }
            // In a malformed vault call, a secret could be under any key.
            Err(_) if requested.name.starts_with("vault") => shown = json!({}),
            Err(_) => {}
        }
        Self { requested, checked, shown }
    }

    /// Removes the call's secrets from the reasoning, which is recorded before the vault has them and can mask them.
    fn mask_plaintext_in(&self, reply: &mut Reply) {
        let fields = self.checked.clone().ok().and_then(|mut call| call.take_plaintext()).unwrap_or_default();
        let values = fields.values().filter_map(|value| str::from_utf8(value.expose()).ok());
        for value in values.filter(|value| !value.is_empty()) {
            for reasoning in reply.reasoning.iter_mut().chain([&mut reply.thinking]) {
                *reasoning = reasoning.replace(value, "***");
            }
        }
    }

    /// The arguments stay a JSON object until they are sent, because masks would miss a secret that is escaped twice.
    fn recorded(&self) -> Value {
        let RequestedCall { id, name, extra, .. } = &self.requested;
        let function = json!({ "name": name, "arguments": self.shown });
        let mut call = json!({ "id": id, "type": "function", "function": function });
        extra.iter().for_each(|extra| call["extra_content"] = extra.clone());
        call
    }

    /// Runs the call, and returns the text for the model.
    async fn run(self, warden: &WardenClient) -> anyhow::Result<String> {
        let RequestedCall { id, name, .. } = self.requested;
        AgentEvent::ToolBegun { id: id.clone(), name, input: self.shown }.emit()?;
        let Answer { is_error, mut text, result, .. } = match self.checked {
            Ok(call) => warden.call(call).await?,
            Err(problem) => Answer::error(problem),
        };
        AgentEvent::ToolEnded { id, has_failed: is_error, output: text.as_str().into() }.emit()?;
        let gap = if text.ends_with('\n') { "" } else { "\n" };
        text.extend(ToolResult::masking_note(&result).map(|note| format!("{gap}{note}")));
        Ok(text)
    }
}
