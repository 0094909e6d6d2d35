//! The browser's tools. Chromium is a long-lived call of the conversation, and its driver does the work.

mod plan;

use std::rc::Rc;
use std::time::Duration;

use habitat_api::tools::{BrowserRequest, BrowserType, TypedSecret};
use habitat_api::{Code, Fault, Json, ToolResult};
use habitat_policy::machine::Machine;
use habitat_policy::profiles::Profile;
use habitat_policy::secrets::Typing;
use habitat_warden::conversations::Conversation;
use habitat_warden::long_lived::{LongLivedCalls, LongLivedGuard};
use habitat_warden::pipeline::{Authorizer, Call, CallInfo, NotStarted, Planner};
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::warden::Warden;
use serde_json::json;

/// The name of the long-lived call, also in the audit.
const NAME: &str = "browser";
/// Longer than the driver waits for a page to load, and shorter than a client waits for a call.
const LIMIT: Duration = Duration::from_secs(55);

pub enum BrowserAction {
    Plain(BrowserRequest),
    Secret { r#ref: String, secret: TypedSecret },
}

impl TryFrom<BrowserType> for BrowserAction {
    type Error = Fault;

    fn try_from(BrowserType { r#ref, text, secret }: BrowserType) -> Result<Self, Fault> {
        match (text, secret) {
            (Some(text), None) => Ok(Self::Plain(BrowserRequest::Type { r#ref, text })),
            (None, Some(secret)) => Ok(Self::Secret { r#ref, secret }),
            _ => Err(Code::InvalidArguments.because("give either `text` or `secret`")),
        }
    }
}

pub struct Browser {
    machine: Rc<Machine>,
    secrets: Rc<SecretPlanner>,
    planner: Rc<Planner>,
    authorizer: Rc<Authorizer>,
    long_lived: Rc<LongLivedCalls>,
}

impl Browser {
    pub fn new(warden: &Warden) -> Rc<Self> {
        Rc::new(Self {
            machine: warden.machine.clone(),
            secrets: warden.secrets.clone(),
            planner: warden.planner.clone(),
            authorizer: warden.authorizer.clone(),
            long_lived: warden.long_lived.clone(),
        })
    }

    pub async fn call(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        action: BrowserAction,
    ) -> Result<ToolResult, NotStarted> {
        match action {
            BrowserAction::Plain(request) => {
                let browser = self.start(call, conversation).await?;
                Ok(self.long_lived.ask(&browser, call, Json::of(&request), None, LIMIT).await?)
            }
            BrowserAction::Secret { r#ref, secret } => {
                self.type_secret(call, conversation, &r#ref, &secret).await
            }
        }
    }

    async fn start(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
    ) -> Result<LongLivedGuard, NotStarted> {
        let (who, tool) = (call.who, call.info.tool.clone());
        let plan = async |profile: &Profile| self.plan(who, profile).await;
        let authorized = self.authorizer.authorize_tool(call, &tool, conversation, plan).await?;
        let info =
            CallInfo::new(who, &call.info.profile, NAME, Json(json!({}))).in_conversation(conversation);
        Ok(self.long_lived.get_or_start(NAME, conversation, info, authorized).await?)
    }

    /// The value goes from the vault-keeper to the runner, and only for a field that may have it.
    async fn type_secret(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        r#ref: &str,
        secret: &TypedSecret,
    ) -> Result<ToolResult, NotStarted> {
        let (who, tool) = (call.who, call.info.tool.clone());
        let request = |Typing { field, addresses, .. }: &Typing, value| {
            let (r#ref, field, addresses) = (r#ref.to_owned(), field.clone(), addresses.clone());
            Json::of(&BrowserRequest::TypeSecret { r#ref, field, addresses, value })
        };
        let plan = async |profile: &Profile| self.secrets.to_type(who, profile, secret).await;
        let without_value = request(&plan(call.profile).await?, None);
        let browser = self.start(call, conversation).await?;
        // The owner is not asked about a field that the driver would refuse.
        let trial = browser.wait(browser.process.ask(without_value), LIMIT, call.caller).await?;
        if trial.is_error {
            return Err(Code::Conflict.because(trial.text).into());
        }
        let typing = self.authorizer.authorize_tool(call, &tool, conversation, plan).await?;
        let request = request(&typing, typing.secrets.plain.last().map(|(_, username)| username.clone()));
        Ok(self.long_lived.ask(&browser, call, request, Some(typing), LIMIT).await?)
    }
}
