//! `tools/call`, whose arguments are checked here, and whose plaintext for the vault goes in a secret channel.

use std::os::fd::AsFd;

use habitat_api::tools::ToolCall;
use habitat_api::{CallTool, Fault, Json, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;

use super::exchange::Exchange;
use super::vault;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolRequest {
    name: String,
    /// An object, as the tool's `input_schema` in tools.list describes it.
    #[serde(default)]
    arguments: Json,
    /// If absent, the token's own conversation.
    conversation_id: Option<String>,
    /// If absent, the token's default profile.
    profile: Option<String>,
}

pub async fn call(mut exchange: Exchange, request: ToolRequest) -> Result<ToolResult, Fault> {
    let ToolRequest { name, arguments, conversation_id, profile } = request;
    let checked = ToolCall::parse(&name, arguments.0)
        .and_then(|mut call| Ok((call.take_plaintext().map(vault::pack).transpose()?, call)));
    let (secret_channel, call) = match checked {
        Ok(checked) => checked,
        Err(fault) => return Err(exchange.refuse(fault).await),
    };
    let call = CallTool { call, conversation_id, profile, background_after_ms: None };
    exchange.ask(call, secret_channel.as_ref().map(AsFd::as_fd).as_slice()).await
}
