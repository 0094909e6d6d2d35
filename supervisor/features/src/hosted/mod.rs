//! Hosted MCP servers. Each is a long-lived call of the conversation that uses it, and its driver speaks MCP.

mod call;
mod listing;
mod names;
mod plan;
mod state;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::tools::{HOSTED_PREFIX, is_short_name};
use habitat_api::{Code, Digest, Fault, Json, NotRun, Section, ToolInfo};
use habitat_policy::decision::{Action, Authorized, Decision};
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::request::PlannedCall;
use habitat_protocol::call::{Driver, McpRequest};
use habitat_store::again_if_raced;
use habitat_warden::approvals::{Approvals, OwnerAnswer};
use habitat_warden::audit::Audit;
use habitat_warden::caller::Caller;
use habitat_warden::conversations::{Conversation, Conversations};
use habitat_warden::long_lived::{LongLivedCalls, LongLivedGuard, Unanswered};
use habitat_warden::pipeline::{Authorizer, Call, CallInfo, Planner, Recorder};
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::warden::Warden;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::listing::Discoveries;
use crate::settings::{ProgramSetting, Settings};

/// What the call that is a server's own process is named in the audit.
const TOOL: &str = "hosted_server";
const SECONDS: f64 = 180.0;

#[derive(Clone, Serialize, Deserialize)]
struct Server {
    #[serde(skip)]
    name: String,
    #[serde(flatten)]
    program: ProgramSetting,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    profile: Option<String>,
    enabled: Option<bool>,
    workspace: Option<bool>,
    timeout: Option<f64>,
}

impl Server {
    fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    fn limit(&self) -> Duration {
        Duration::from_secs_f64(self.timeout.unwrap_or(SECONDS))
    }

    /// What the names of its tools start with.
    fn prefix(&self) -> String {
        format!("{HOSTED_PREFIX}{}_", self.name)
    }
}

/// Where the names of two servers both fit, the longer one has the tool, so that none can stand in for another's.
fn server_of<'a>(servers: &'a [Server], tool: &str) -> Option<&'a Server> {
    servers.iter().filter(|server| tool.starts_with(&server.prefix())).max_by_key(|server| server.name.len())
}

/// The name of the server's long-lived call, which the owner also sees.
fn long_lived_name(server: &str) -> String {
    format!("{}.{server}", Section::McpServers)
}

/// A server that runs, and the verdict on the tools that it offers now.
struct Ready {
    long_lived: LongLivedGuard,
    tools: Vec<ToolInfo>,
    verdict: OwnerAnswer,
}

pub struct HostedServers {
    machine: Rc<Machine>,
    audit: Rc<Audit>,
    profiles: Rc<ProfileFiles>,
    secrets: Rc<SecretPlanner>,
    approvals: Rc<Approvals>,
    conversations: Rc<Conversations>,
    planner: Rc<Planner>,
    recorder: Rc<Recorder>,
    authorizer: Rc<Authorizer>,
    long_lived: Rc<LongLivedCalls>,
    settings: Rc<Settings>,
    discoveries: Discoveries,
}

impl HostedServers {
    pub fn new(warden: &Warden, settings: &Rc<Settings>) -> Rc<Self> {
        Rc::new(Self {
            machine: warden.machine.clone(),
            audit: warden.audit.clone(),
            profiles: warden.profiles.clone(),
            secrets: warden.secrets.clone(),
            approvals: warden.approvals.clone(),
            conversations: warden.conversations.clone(),
            planner: warden.planner.clone(),
            recorder: warden.recorder.clone(),
            authorizer: warden.authorizer.clone(),
            long_lived: warden.long_lived.clone(),
            settings: settings.clone(),
            discoveries: Discoveries::default(),
        })
    }

    async fn servers(&self) -> Result<Vec<Server>, Fault> {
        let all: BTreeMap<String, Server> = self.settings.read(Section::McpServers).await?;
        Ok(all.into_iter().map(|(name, server)| Server { name, ..server }).collect())
    }

    fn digest_of(&self, server: &Server) -> Digest {
        self.audit.key.sign(&[b"server", json!(server).to_string().as_bytes()])
    }

    /// Starts the server if need be, and checks the tools that it offers. A failure is noted for the owner.
    async fn make_ready(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        server: &Server,
        authorized: Authorized<PlannedCall>,
    ) -> Result<Result<Ready, Unanswered>, Fault> {
        let (Call { who, profile, caller, .. }, name) = (call, &long_lived_name(&server.name));
        let input = Json(json!({ "server": server.name }));
        let info = CallInfo::new(who, &authorized.jail.profile, TOOL, input).in_conversation(conversation);
        let mut question = info.question(&self.audit.key, who.workspace()?);
        question.asker.profile.clone_from(&profile.name);
        let long_lived = self.long_lived.get_or_start(name, conversation, info, authorized).await?;
        let listed = long_lived
            .wait(long_lived.process.ask(Json::of(&McpRequest::Tools)), server.limit(), caller)
            .await;
        let listed =
            listed.and_then(|answer| match serde_json::from_value::<Vec<ToolInfo>>(answer.result.0) {
                Ok(tools) if !answer.is_error => Ok(tools),
                _ => {
                    long_lived.stop();
                    Err(Unanswered {
                        status: NotRun::Failed,
                        text: format!("{name} does not list its tools: {:.2000}", answer.text),
                    })
                }
            });
        let mut tools = match listed {
            Ok(tools) => tools,
            Err(unanswered) => {
                if unanswered.text.contains(Driver::ENDED_AT_INITIALIZE) {
                    self.discoveries.note_stateless(&server.name);
                }
                if !caller.has_gone() && !conversation.is_closed() {
                    self.long_lived.note_error(name, &unanswered.text);
                }
                return Ok(Err(unanswered));
            }
        };
        tools.retain(|tool| is_short_name(&tool.name));
        tools.iter_mut().for_each(|tool| tool.name.insert_str(0, &server.prefix()));
        self.long_lived.forget_error(name);
        question.call_id = Some(long_lived.process.id);
        let check = async || {
            self.approvals.check_tools(&server.name, self.digest_of(server), &tools, question.clone()).await
        };
        let verdict = again_if_raced(check).await?;
        Ok(Ok(Ready { long_lived, tools, verdict }))
    }

    /// Runs `start` once more if its server turns out to need another handshake.
    async fn again_if_stateless<T>(&self, server: &Server, mut start: impl AsyncFnMut() -> T) -> T {
        let was_known = self.discoveries.is_stateless(&server.name);
        let first = start().await;
        if was_known || !self.discoveries.is_stateless(&server.name) { first } else { start().await }
    }

    /// Starts a server only to learn its tools, and never asks the owner. A failure is noted for the owner.
    async fn discover(
        &self,
        who: &Principal,
        profile: &Profile,
        conversation: &Conversation,
        action: Action<'_>,
        server: &Server,
        caller: &mut Caller,
    ) {
        let call = &mut Call::new(who, profile, TOOL, Json::default(), caller);
        let attempt = async || {
            let plan = async |profile: &Profile| self.plan(who, profile, server).await;
            match self.authorizer.check(who, &profile.name, action, &[], plan).await? {
                Decision::Allow(authorized) => self.make_ready(call, conversation, server, authorized).await,
                Decision::Refuse(fault) => Err(fault),
                Decision::Ask(_) => Err(Code::Conflict.because(format!(
                    "its vault items need approval, so its tools are unknown until `anima mcp check {}`",
                    server.name
                ))),
            }
        };
        let outcome = self.again_if_stateless(server, attempt).await;
        if let Some(fault) = outcome.err().filter(|_| !conversation.is_closed()) {
            self.long_lived.note_error(&long_lived_name(&server.name), &fault.message);
        }
    }
}
