//! `tools.list` and `tools.call`.
//!
//! To add a tool:
//!
//! 1. Declare it, with its arguments, in `habitat_api::tools`. That gives it its schema, its place in profiles, and its
//!    HTTP and MCP routes.
//! 2. Add its arm to [`parse::parse`]. A tool that runs in a jail only has to make a `CallRequest` there.
//! 3. For any other, add a variant to [`ToolRequest`], and a handler such as [`vault`] that records the call.

mod jailed;
mod jobs;
mod parse;
mod processes;
mod secret_request;
mod vault;

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::tools::TOOLS;
use habitat_api::{CallTool, Fault, List, ListTools, ToolInfo, ToolResult};
use habitat_policy::decision::{Action, permit};
use habitat_policy::principal::Principal;
use habitat_warden::caller::Caller;
use habitat_warden::conversations::{ConversationGuard, Conversations};
use habitat_warden::pipeline::{Call, Recorder};
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::warden::Warden;

use self::jailed::JailedTools;
use self::jobs::JobTools;
use self::parse::ToolRequest;
use self::processes::ProcessTool;
use self::secret_request::SecretRequestTool;
use self::vault::VaultTools;
use crate::browser::Browser;
use crate::hosted::HostedServers;
use crate::jobs::Jobs;

pub struct Tools {
    profiles: Rc<ProfileFiles>,
    secrets: Rc<SecretPlanner>,
    conversations: Rc<Conversations>,
    recorder: Rc<Recorder>,
    browser: Rc<Browser>,
    hosted: Rc<HostedServers>,
    jailed_tools: Rc<JailedTools>,
    job_tools: Rc<JobTools>,
    process_tool: Rc<ProcessTool>,
    secret_requests: Rc<SecretRequestTool>,
    vault_tools: Rc<VaultTools>,
}

impl Tools {
    pub fn new(
        warden: &Warden,
        browser: &Rc<Browser>,
        hosted: &Rc<HostedServers>,
        jobs: &Rc<Jobs>,
    ) -> Rc<Self> {
        Rc::new(Self {
            profiles: warden.profiles.clone(),
            secrets: warden.secrets.clone(),
            conversations: warden.conversations.clone(),
            recorder: warden.recorder.clone(),
            browser: browser.clone(),
            hosted: hosted.clone(),
            jailed_tools: JailedTools::new(warden),
            job_tools: JobTools::new(warden, jobs),
            process_tool: ProcessTool::new(warden),
            secret_requests: SecretRequestTool::new(warden),
            vault_tools: VaultTools::new(warden),
        })
    }

    pub async fn list(&self, who: &Principal, list: ListTools) -> Result<List<ToolInfo>, Fault> {
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, list.profile.as_deref())?;
        let guard = self.conversations.enter(who, profile, list.conversation_id.as_deref())?;
        let usable = TOOLS
            .iter()
            .filter(|tool| profile.allows_tool(tool.name) && guard.0.mask().allows(&profiles, tool.name));
        let (mut items, secrets): (Vec<_>, _) =
            (usable.map(|tool| tool.info()).collect(), self.secrets.describe(who, profile).await?);
        for tool in &mut items {
            if let Some(description) = tool.input_schema.0.pointer_mut("/properties/secrets/description") {
                *description = format!("{} {secrets}", description.as_str().unwrap_or_default()).into();
            }
        }
        items.extend(self.hosted.list_tools(who, &profiles, profile, &guard.0).await?);
        Ok(List { items })
    }

    pub async fn call(
        &self,
        who: &Principal,
        mut tool_call: CallTool,
        secret_channel: Option<OwnedFd>,
        mut caller: Caller,
    ) -> Result<ToolResult, Fault> {
        // The gateway has put it in the secret channel. Whatever a client has left in must not reach the audit.
        tool_call.call.take_plaintext();
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, tool_call.profile.as_deref())?;
        let ConversationGuard(conversation) =
            &self.conversations.enter(who, profile, tool_call.conversation_id.as_deref())?;
        let name = &tool_call.call.name().to_owned();
        let call = &mut Call::new(who, profile, name, tool_call.call.arguments(), &mut caller);
        call.info.origin.conversation = Some(conversation.id.clone());
        let request = parse::parse(tool_call.call)
            .map_err(|fault| Fault { message: format!("{name}: {fault}"), ..fault })?;
        let background_after = tool_call.background_after_ms.map(Duration::from_millis);
        let result = async {
            // A hosted tool is checked under its full name, which is not known yet.
            if !matches!(request, ToolRequest::Hosted(_)) {
                permit(who, &profiles, profile, Action::Tool { name, mask: conversation.mask() })?;
            }
            match request {
                ToolRequest::Jailed { request, is_background } => {
                    self.jailed_tools
                        .call(call, conversation, *request, is_background, background_after)
                        .await
                }
                ToolRequest::Hosted(request) => {
                    self.hosted.call(call, conversation, &profiles, request).await
                }
                ToolRequest::Browser(action) => self.browser.call(call, conversation, action).await,
                ToolRequest::Secret(request) => self.secret_requests.call(call, conversation, request).await,
                ToolRequest::Process(request) => {
                    Ok(self.process_tool.call(call, conversation, request, background_after).await?)
                }
                ToolRequest::Vault(request) => {
                    Ok(self.vault_tools.call(call, *request, secret_channel).await?)
                }
                ToolRequest::Job(request) => Ok(self.job_tools.call(call, conversation, *request).await?),
            }
        };
        match result.await {
            Ok(result) => Ok(result),
            Err(reason) => self.recorder.not_started(call, reason).await,
        }
    }
}
