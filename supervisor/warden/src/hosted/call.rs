//! A call of a hosted tool.

use std::rc::Rc;

use habitat_api::limits::OUTPUT_RETURNED_CHARS;
use habitat_api::tools::{HostedCall, unknown_tool};
use habitat_api::{Code, Fault, Json, NotRun, ToolResult};
use habitat_protocol::call::McpRequest;
use serde_json::json;

use super::{Ready, Server, long_lived_name, server_of};
use crate::approvals::{Heard, how_to_go_on};
use crate::calls::{Asked, Calling, Launch, Unanswered, is_final, may_not_use};
use crate::connections::Caller;
use crate::profiles::Profiles;
use crate::warden::Warden;

impl Warden {
    pub async fn call_hosted(
        self: &Rc<Self>,
        calling: &Calling<'_>,
        profiles: &Profiles,
        asked: &mut Asked,
        HostedCall { name: tool, arguments }: HostedCall,
        caller: &mut Caller,
    ) -> Result<ToolResult, Fault> {
        let (Calling { who, profile, conversation, .. }, servers) = (*calling, self.servers().await?);
        let tool = self.full_name(&servers, &tool).await?;
        asked.tool.clone_from(&tool);
        let server = server_of(&servers, &tool)
            .filter(|server| server.is_enabled())
            .ok_or_else(|| unknown_tool(&tool))?;
        let approved = self.approved_tools(&server.name).await?.unwrap_or_default();
        if approved.tools.iter().all(|known| known.name != tool) {
            // The audit has a tool's name in the clear, and this one is only the caller's word so far.
            (asked.tool, asked.input) =
                (server.prefix() + "*", Json(json!({ "name": tool, "arguments": arguments })));
        }
        if !(profile.allows_tool(&tool) && conversation.allows_tool(profiles, &tool)) {
            return Err(may_not_use(&tool));
        }
        let name = long_lived_name(&server.name);
        let start = async || match self.plan_with_consent(calling, asked, server, &tool, caller).await? {
            Ok(launch) => self.make_ready(calling, server, launch, caller).await.map(Ok),
            Err(pending) => Ok(Err(pending)),
        };
        let Ready { long_lived, tools, verdict } = match self.again_if_stateless(server, start).await {
            Ok(Ok(Ok(ready))) => ready,
            Ok(Ok(Err(Unanswered { status, text }))) => {
                let status = status.into();
                let call_id = self.record_unrun(who, profile, asked, status, &text).await?;
                let result =
                    Json(json!({ "status": status, "timed_out": status == "timed_out", "error": text }));
                return Ok(ToolResult { call_id, is_error: true, text, result });
            }
            Ok(Err(pending)) => return Ok(pending),
            Err(fault) if is_final(&fault) => {
                // One that runs may have what it would not be given now.
                self.long_lived_calls
                    .stop(|one| one.name == name && one.conversation_id == conversation.id && one.is_idle());
                let start = if fault.status == NotRun::Refused { "blocked: " } else { "" };
                let message = format!("{start}{name}: {}", fault.message.trim_start_matches("blocked: "));
                return Err(Fault { message, ..fault });
            }
            Err(fault) => return Err(fault),
        };
        match verdict {
            Heard::Allowed if tools.iter().any(|offered| offered.name == tool) => {}
            Heard::Allowed => return Err(unknown_tool(&tool)),
            Heard::Pending(id) => {
                let text = format!(
                    "pending: the tools of {name} have changed, so nothing has run; {}",
                    how_to_go_on(id)
                );
                return self.pending(calling, asked, id, text).await;
            }
            _ => {
                return Err(Code::Conflict
                    .because(format!("blocked: the owner has denied the changed tools of {name}")));
            }
        }
        (asked.tool, asked.input) = (tool.clone(), arguments.clone());
        if long_lived.process.workspace != who.workspace()? {
            asked.input = self.mask(who, profile, asked, asked.input.clone()).await?;
        }
        let request =
            Json::of(&McpRequest::Call { name: tool[server.prefix().len()..].to_owned(), arguments });
        let mut answered = self.ask_long_lived(&long_lived, asked, request, server.limit(), caller).await?;
        let result = &mut answered.result.0;
        if result["structured_content"].to_string().chars().count() > OUTPUT_RETURNED_CHARS {
            (result["structured_content"], result["truncated"]) = (json!(null), json!(true));
        }
        Ok(answered)
    }

    /// The inner error is the result that says that approval is pending. Each call asks, whoever started the server.
    async fn plan_with_consent(
        &self,
        calling: &Calling<'_>,
        asked: &mut Asked,
        server: &Server,
        tool: &str,
        caller: &mut Caller,
    ) -> Result<Result<Launch, ToolResult>, Fault> {
        let first = self.plan_server(calling, server).await?;
        if first.secrets.unapproved.is_empty() {
            return Ok(Ok(first));
        }
        if let Some(pending) = self.consent_to_items(calling, asked, &first.secrets, caller).await? {
            return Ok(Err(pending));
        }
        let profiles = self.profiles().await?;
        let profile = calling.profile_anew(&profiles, tool)?;
        let mut launch = self.plan_server(&Calling { profile, ..*calling }, server).await?;
        launch
            .secrets
            .unapproved
            .retain(|item| first.secrets.unapproved.iter().all(|approved| approved.id != item.id));
        let is_same = self
            .servers()
            .await?
            .iter()
            .any(|now| now.name == server.name && self.digest_of(now) == self.digest_of(server));
        if !(is_same && launch.secrets.unapproved.is_empty()) {
            return Err(Code::Conflict.because("the settings changed while the owner was asked; call again"));
        }
        Ok(Ok(launch))
    }
}
