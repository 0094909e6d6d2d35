//! `tools.list` and `tools.call`.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::tools::{TOOLS, is_offered_over_mcp};
use habitat_api::{CallTool, Fault, Json, List, ListTools, ToolInfo, ToolResult};
use habitat_protocol::call::{CallControl, JailPlan, Stop};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::command::{Wish, Work, wants_a_shell, wish_of};
use super::consent::Calling;
use super::ending::{add_line, still_running};

use super::launch::is_final;
use super::{Asked, Launch, Process};
use crate::audit::Origin;
use crate::connections::Caller;
use crate::conversations::Conversation;
use crate::faults::blocked;
use crate::principal::Principal;
use crate::profiles::Profile;
use crate::secrets::Secrets;
use crate::warden::Warden;

impl Warden {
    pub async fn list_tools(
        self: &Rc<Self>,
        who: &Principal,
        list: ListTools,
    ) -> Result<List<ToolInfo>, Fault> {
        let profiles = self.profiles().await?;
        let profile = who.profile(&profiles, list.profile.as_deref())?;
        let visit = self.visit(who, profile, list.conversation_id.as_deref())?;
        let usable = TOOLS
            .iter()
            .filter(|tool| profile.allows_tool(tool.name) && visit.0.allows_tool(&profiles, tool.name));
        let (mut items, secrets): (Vec<_>, _) =
            (usable.map(|tool| tool.info()).collect(), self.describe_secrets(who, profile).await?);
        for tool in &mut items {
            if let Some(description) = tool.input_schema.0.pointer_mut("/properties/secrets/description") {
                *description = format!("{} {secrets}", description.as_str().unwrap_or_default()).into();
            }
        }
        items.extend(self.hosted_tools(who, &profiles, profile, &visit.0).await?);
        Ok(List { items })
    }

    pub async fn call_tool(
        self: &Rc<Self>,
        who: &Principal,
        mut call: CallTool,
        secret_channel: Option<OwnedFd>,
        mut caller: Caller,
    ) -> Result<ToolResult, Fault> {
        let since = Instant::now();
        // The gateway has put it in the secret channel. Whatever a client has left in must not reach the audit.
        call.call.take_plaintext();
        let profiles = self.profiles().await?;
        let profile = who.profile(&profiles, call.profile.as_deref())?;
        let visit = self.visit(who, profile, call.conversation_id.as_deref())?;
        let (conversation, tool) = (&visit.0, &call.call.name().to_owned());
        let origin = Origin { conversation: Some(conversation.id.clone()), ..who.origin() };
        let (input, token_name) = (call.call.arguments(), who.token_name.clone());
        let mut asked =
            Asked { tool: tool.clone(), profile: profile.name.clone(), input, origin, token_name };
        let calling = &Calling { who, profile, conversation, since };
        let wish =
            wish_of(call.call).map_err(|fault| Fault { message: format!("{tool}: {fault}"), ..fault })?;
        let patience = call.background_after_ms.map(Duration::from_millis);
        let result = match wish {
            Wish::Hosted(hosted) => {
                self.call_hosted(calling, &profiles, &mut asked, hosted, &mut caller).await
            }
            // All agents on stdio share one name, so none could be told from the maker of an item.
            _ if who.connection().is_some() && !is_offered_over_mcp(tool) => Err(may_not_use(tool)),
            _ if !(profile.allows_tool(tool) && conversation.allows_tool(&profiles, tool)) => {
                Err(may_not_use(tool))
            }
            Wish::Manage(manage) => {
                self.manage(who, conversation, &mut asked, manage, patience, &mut caller).await
            }
            Wish::Secret(request) => self.request_secret(calling, &mut asked, request, &mut caller).await,
            Wish::Vault(wish) => self.use_vault(calling, &mut asked, *wish, secret_channel).await,
            Wish::Browser(wish) => self.use_browser(calling, &mut asked, wish, &mut caller).await,
            Wish::Job(wish) => self.use_jobs(calling, &mut asked, *wish).await,
            Wish::Jailed(work) => self.carry_out(calling, &mut asked, *work, patience, &mut caller).await,
        };
        match result {
            Err(fault) if is_final(&fault) => {
                let call_id = self.record_fault(who, profile, &mut asked, &fault).await?;
                let result = Json(json!({ "status": <&str>::from(fault.status), "error": fault.message }));
                Ok(ToolResult { call_id, is_error: true, text: fault.message, result })
            }
            result => result,
        }
    }

    async fn carry_out(
        self: &Rc<Self>,
        calling: &Calling<'_>,
        asked: &mut Asked,
        work: Work,
        patience: Option<Duration>,
        caller: &mut Caller,
    ) -> Result<ToolResult, Fault> {
        let Calling { who, mut profile, conversation, since } = *calling;
        let (mut jail, mut secrets) = self.plan(who, profile, &work).await?;
        let profiles;
        if !secrets.unapproved.is_empty() {
            // The owner is not asked about what would be refused anyway.
            self.refuse_destructive_command(&work.task, &jail)?;
            self.complete_network(&mut jail.network, &work.task, &mut secrets)?;
            if let Some(pending) = self.consent_to_items(calling, asked, &secrets, caller).await? {
                return Ok(pending);
            }
            let approved = secrets.unapproved;
            profiles = self.profiles().await?;
            profile = calling.profile_anew(&profiles, &asked.tool)?;
            (jail, secrets) = self.plan(who, profile, &work).await?;
            secrets.unapproved.retain(|item| approved.iter().all(|approved| approved.id != item.id));
        }
        conversation.share_tmp(&mut jail);
        let launch =
            Launch { conversation: Some(conversation.clone()), ..Launch::of(profile, work, jail, secrets) };
        let process = self.launch(asked, launch, caller).await?;
        let deadline = patience.and_then(|patience| since.checked_add(patience));
        let mut result = self.await_result(&process, conversation, deadline, caller).await;
        if result.is_error && wants_a_shell(&asked.input.0) {
            add_line(&mut result.text, "hint: pipes, `&&` and redirection need shell=true");
        }
        Ok(result)
    }

    pub(super) async fn plan(
        &self,
        who: &Principal,
        profile: &Profile,
        work: &Work,
    ) -> Result<(JailPlan, Secrets), Fault> {
        let jail = self.jail_plan(who, profile, work.workdir.as_deref().map(Path::new)).await?;
        Ok((jail, self.secrets(who, profile, work.secrets.as_deref()).await?))
    }

    async fn await_result(
        &self,
        process: &Process,
        conversation: &Conversation,
        deadline: Option<Instant>,
        caller: &mut Caller,
    ) -> ToolResult {
        if process.is_background() {
            return still_running(process, self.boot.jail);
        }
        let out_of_patience = async {
            // With no room in the background, the call goes on as it is.
            if let Some(deadline) = deadline
                && let () = sleep_until(deadline).await
                && let Ok(slot) = self.admission.background(conversation)
            {
                return slot;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = caller.unless_gone(process.ended()) => {
                if ended.is_none() {
                    process.control(CallControl::Stop(Stop::Caller));
                }
                process.ended().await.tool_result(process)
            }
            slot = out_of_patience => {
                process.move_to_the_background(slot);
                still_running(process, self.boot.jail)
            }
        }
    }
}

pub fn may_not_use(tool: &str) -> Fault {
    blocked(&format!("this caller may not use {tool}"))
}
