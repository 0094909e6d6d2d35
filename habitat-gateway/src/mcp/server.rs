//! The MCP request handlers, shared by both transports.

use std::borrow::Cow;
use std::convert::Infallible;
use std::time::Duration;

use habitat_api::tools::{ToolCall, is_offered_over_mcp};
use habitat_api::{CallTool, Code, Fault, ListTools, Method, ToolResult};
use habitat_protocol::VERSION;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Extensions, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::time::{Instant, sleep};

use super::content;

const VERSIONS: &[ProtocolVersion] =
    &[ProtocolVersion::V_2025_06_18, ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2026_07_28];
/// Clients give up on a call after a minute.
const BACKGROUND_AFTER_MS: u64 = 45_000;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const INSTRUCTIONS: &str = "These tools run commands and edit files in a jail around the workspace. To use one \
    of the owner's credentials, name it in `secrets`: the command gets its value, and the output shows ***. \
    A refusal says what was withheld and how the owner can grant it.";

/// A transport's connection to the warden. It chooses the caller and the conversation.
pub trait Link: Send + Sync + 'static {
    /// `method` is given the conversation's id. `extensions` is what the transport attached to the request.
    fn request<M: Method<Reply: Send> + Send>(
        &self,
        extensions: &Extensions,
        method: impl Fn(Option<String>) -> M + Send + Sync,
    ) -> impl Future<Output = Result<M::Reply, Fault>> + Send;
}

pub struct Server<L>(pub L);

impl<L: Link> Server<L> {
    async fn call(
        &self,
        request: CallToolRequestParams,
        extensions: &Extensions,
    ) -> Result<ToolResult, Fault> {
        if !is_offered_over_mcp(&request.name) {
            return Err(Code::UnknownTool.because(
                "the vault's tools are not offered over MCP; name items in `secrets`, or use secret_request",
            ));
        }
        let call = ToolCall::parse(&request.name, request.arguments.unwrap_or_default().into())?;
        let method = |conversation_id| CallTool {
            call: call.clone(),
            conversation_id,
            profile: None,
            background_after_ms: Some(BACKGROUND_AFTER_MS),
        };
        self.0.request(extensions, method).await
    }
}

impl<L: Link> ServerHandler for Server<L> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("habitat", VERSION).with_title("Habitat"))
            .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        VERSIONS.into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let method = |conversation_id| ListTools { conversation_id, profile: None };
        match self.0.request(&context.extensions, method).await {
            Ok(tools) => {
                let offered = tools.items.into_iter().filter(|tool| is_offered_over_mcp(&tool.name));
                Ok(ListToolsResult::with_all_items(offered.map(content::tool).collect()))
            }
            Err(fault) => Err(ErrorData::internal_error(fault.message, None)),
        }
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Dropping the call is what stops its command.
        let outcome = tokio::select! {
            biased;
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("the call was cancelled", None)),
            outcome = self.call(request, &context.extensions) => outcome,
            never = report_progress(&context) => match never {},
        };
        match outcome {
            Ok(result) => Ok(content::result(result).into()),
            Err(fault) if fault.code == Code::UnknownTool => {
                Err(ErrorData::invalid_params(fault.message, None))
            }
            // Report it as a tool error. Many clients do not show protocol errors to the model.
            Err(fault) => Ok(content::refusal(fault).into()),
        }
    }
}

async fn report_progress(context: &RequestContext<RoleServer>) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    let started = Instant::now();
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let seconds = started.elapsed().as_secs();
        let mut progress = ProgressNotificationParam::new(token.clone(), seconds as f64);
        progress.message = Some(format!("running for {seconds} s"));
        let _client_has_left = context.peer.notify_progress(progress).await;
    }
}
