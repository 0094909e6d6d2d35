//! A call of a hosted tool.

use habitat_api::limits::OUTPUT_RETURNED_CHARS;
use habitat_api::tools::{HostedCall, unknown_tool};
use habitat_api::{Code, Fault, Json, NotRun, ToolResult};
use habitat_policy::decision::{Action, permit};
use habitat_policy::faults::{blocked, is_final};
use habitat_policy::profiles::{Profile, Profiles};
use habitat_protocol::call::McpRequest;
use habitat_warden::approval_events::how_to_go_on;
use habitat_warden::approvals::OwnerAnswer;
use habitat_warden::conversations::Conversation;
use habitat_warden::long_lived::Unanswered;
use habitat_warden::pipeline::{Call, NotStarted};
use serde_json::json;

use super::{HostedServers, Ready, Server, long_lived_name, server_of};

impl HostedServers {
    pub async fn call(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        profiles: &Profiles,
        HostedCall { name: tool, arguments }: HostedCall,
    ) -> Result<ToolResult, NotStarted> {
        let servers = self.servers().await?;
        let tool = self.full_name(&servers, &tool).await?;
        call.info.tool.clone_from(&tool);
        let server = server_of(&servers, &tool)
            .filter(|server| server.is_enabled())
            .ok_or_else(|| unknown_tool(&tool))?;
        let approved = self.approvals.approved_tools(&server.name).await?.unwrap_or_default();
        if approved.tools.iter().all(|known| known.name != tool) {
            // The audit stores a tool's name unsealed. This name is unverified caller text, so it goes in the sealed input.
            (call.info.tool, call.info.input) =
                (server.prefix() + "*", Json(json!({ "name": tool, "arguments": arguments })));
        }
        permit(call.who, profiles, call.profile, Action::Tool { name: &tool, mask: conversation.mask() })?;
        let name = long_lived_name(&server.name);
        let start = async || self.start_for(call, conversation, server, &tool).await;
        let Ready { long_lived, tools, verdict } = match self.again_if_stateless(server, start).await {
            Ok(Ok(ready)) => ready,
            Ok(Err(Unanswered { status, text })) => {
                let status = status.into();
                let call_id = self.recorder.not_run(call, status, &text).await?;
                let result =
                    Json(json!({ "status": status, "timed_out": status == "timed_out", "error": text }));
                return Ok(ToolResult { call_id, is_error: true, text, result });
            }
            Err(NotStarted::Fault(fault)) if is_final(&fault) => {
                // A running server may hold a secret that it would not be given now.
                self.long_lived
                    .stop(|one| one.name == name && one.conversation_id == conversation.id && one.is_idle());
                let start = if fault.status == NotRun::Refused { "blocked: " } else { "" };
                let message = format!("{start}{name}: {}", fault.message.trim_start_matches("blocked: "));
                return Err(Fault { message, ..fault }.into());
            }
            Err(reason) => return Err(reason),
        };
        match verdict {
            OwnerAnswer::Allowed if tools.iter().any(|offered| offered.name == tool) => {}
            OwnerAnswer::Allowed => return Err(unknown_tool(&tool).into()),
            OwnerAnswer::Pending(id) => {
                let text = format!(
                    "pending: the tools of {name} have changed, so nothing has run; {}",
                    how_to_go_on(id)
                );
                return Err(NotStarted::Pending { approval_id: id, text });
            }
            _ => {
                return Err(blocked(&format!("the owner has denied the changed tools of {name}")).into());
            }
        }
        (call.info.tool, call.info.input) = (tool.clone(), arguments.clone());
        if long_lived.process.workspace != call.who.workspace()? {
            self.recorder.mask_input(call).await?;
        }
        let request =
            Json::of(&McpRequest::Call { name: tool[server.prefix().len()..].to_owned(), arguments });
        let mut answered = self.long_lived.ask(&long_lived, call, request, None, server.limit()).await?;
        let result = &mut answered.result.0;
        if result["structured_content"].to_string().chars().count() > OUTPUT_RETURNED_CHARS {
            (result["structured_content"], result["truncated"]) = (json!(null), json!(true));
        }
        Ok(answered)
    }

    /// Each call is authorized as if it started the server, so it needs approval for the server's items even if that runs.
    async fn start_for(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        server: &Server,
        tool: &str,
    ) -> Result<Result<Ready, Unanswered>, NotStarted> {
        let (who, mut has_waited) = (call.who, false);
        let plan = async |profile: &Profile| {
            let is_same =
                |now: &Server| now.name == server.name && self.digest_of(now) == self.digest_of(server);
            if std::mem::replace(&mut has_waited, true) && !self.servers().await?.iter().any(is_same) {
                return Err(
                    Code::Conflict.because("the settings changed while the owner was asked; call again")
                );
            }
            self.plan(who, profile, server).await
        };
        let authorized = self.authorizer.authorize_tool(call, tool, conversation, plan).await?;
        Ok(self.make_ready(call, conversation, server, authorized).await?)
    }
}
