//! The chat worker: it asks a model, has the tools called that the model names, and asks again.

mod history;
mod model;
mod reply;

use std::time::Duration;

use anyhow::Context;
use habitat_api::limits::CHAT_TURNS;
use habitat_api::secret::Secret;
use habitat_api::tools::ToolCall;
use habitat_api::{ToolInfo, ToolResult, WorkerFailure};
use habitat_protocol::call::{Answer, Brief, DriverRequest};
use serde_json::{Value, json};

use self::history::History;
use self::model::Model;
use self::reply::{Reply, RequestedCall};
use super::needs::Needs;
use crate::agent_event::{Caused, News};

/// Gives the model's last words.
pub async fn work(needs: &Needs, variables: &[(String, Secret)]) -> anyhow::Result<String> {
    let brief: Brief = needs.get(DriverRequest::Brief).await?;
    News::Conversation(brief.conversation.clone().unwrap_or_default()).tell()?;
    let (model, most) = (Model::at(variables)?, brief.max_turns.unwrap_or(CHAT_TURNS));
    let mut history = History::resume(instructions(&brief), brief.history, brief.prompt)?;
    for _ in 0..most {
        let mut request = json!({ "model": brief.model, "messages": history.messages, "stream": true });
        let tools: Vec<ToolInfo> = needs.get(DriverRequest::Tools).await?;
        // Some servers refuse an empty list.
        if !tools.is_empty() {
            request["tools"] = tools.into_iter().map(offer).collect();
        }
        await_rate_limit(needs).await?;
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
            return Err(Caused::error(WorkerFailure::CutOff, problem));
        }
        history.add_reply(&reply, calls.iter().map(Call::recorded).collect())?;
        if calls.is_empty() {
            return Ok(reply.text);
        }
        for call in calls {
            let id = call.requested.id.clone();
            history.add_result(&id, &call.make(needs).await?)?;
        }
    }
    Err(Caused::error(
        WorkerFailure::MaxTurns,
        format!(
            "MaxTurnsExceeded: chat was stopped after {most} turns; send it a message to go on, or raise \
             `max_turns` in the profile"
        ),
    ))
}

fn instructions(Brief { workspace, workdir, .. }: &Brief) -> String {
    format!(
        "You are an assistant on the user's Linux workstation. Your tools work in a jail on the project in \
         {workspace}, where relative paths start. The user is in {workdir}. A command gets a credential when you \
         name its vault item in `secrets`; you never see the value, and never ask the user to type one here. When \
         a tool answers `blocked`, say so instead of looking for a way round."
    )
}

fn offer(ToolInfo { name, description, input_schema, .. }: ToolInfo) -> Value {
    let function = json!({ "name": name, "description": description, "parameters": input_schema.0 });
    json!({ "type": "function", "function": function })
}

async fn await_rate_limit(needs: &Needs) -> anyhow::Result<()> {
    loop {
        let answer = needs.ask(DriverRequest::ModelRequest).await?;
        if !answer.is_error {
            return Ok(());
        }
        let seconds = answer.result.0.as_u64().context(answer.text.clone())?;
        News::Notice(format!("{}; waiting {seconds} s", answer.text)).tell()?;
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }
}

/// What the model has asked for, checked.
struct Call {
    requested: RequestedCall,
    checked: Result<ToolCall, String>,
    /// Its arguments, without what is meant for the vault.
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
            // A value could be under any key.
            Err(_) if requested.name.starts_with("vault") => shown = json!({}),
            Err(_) => {}
        }
        Self { requested, checked, shown }
    }

    /// The reasoning is recorded before the vault has the value, so no mask knows it yet.
    fn mask_plaintext_in(&self, reply: &mut Reply) {
        let fields = self.checked.clone().ok().and_then(|mut call| call.take_plaintext()).unwrap_or_default();
        let values = fields.values().filter_map(|value| str::from_utf8(value.expose()).ok());
        for value in values.filter(|value| !value.is_empty()) {
            for reasoning in reply.reasoning.iter_mut().chain([&mut reply.thinking]) {
                *reasoning = reasoning.replace(value, "***");
            }
        }
    }

    /// Its arguments stay an object until they are sent, so that masks find what a second quoting would hide.
    fn recorded(&self) -> Value {
        let RequestedCall { id, name, extra, .. } = &self.requested;
        let function = json!({ "name": name, "arguments": self.shown });
        let mut call = json!({ "id": id, "type": "function", "function": function });
        extra.iter().for_each(|extra| call["extra_content"] = extra.clone());
        call
    }

    /// Gives what the model is to read.
    async fn make(self, needs: &Needs) -> anyhow::Result<String> {
        let RequestedCall { id, name, .. } = self.requested;
        News::ToolBegun { id: id.clone(), name, input: self.shown }.tell()?;
        let Answer { is_error, mut text, result, .. } = match self.checked {
            Ok(call) => needs.call(call).await?,
            Err(problem) => Answer::error(problem),
        };
        News::ToolEnded { id, has_failed: is_error, output: text.as_str().into() }.tell()?;
        let gap = if text.ends_with('\n') { "" } else { "\n" };
        text.extend(ToolResult::masking_note(&result).map(|note| format!("{gap}{note}")));
        Ok(text)
    }
}
