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
use habitat_protocol::call::{Driver, McpRequest};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::listing::Discoveries;
pub use self::state::ServerChanges;
use crate::approvals::Heard;
use crate::calls::{Asked, Calling, Engagement, Launch, Unanswered};
use crate::connections::Caller;
use crate::settings::Program;
use crate::store::again_if_raced;
use crate::warden::Warden;

/// What the call that is a server's own process is named in the audit.
const TOOL: &str = "hosted_server";
const SECONDS: f64 = 180.0;

#[derive(Clone, Serialize, Deserialize)]
struct Server {
    #[serde(skip)]
    name: String,
    #[serde(flatten)]
    program: Program,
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

/// As `LongLivedCalls` and the owner know it.
fn long_lived_name(server: &str) -> String {
    format!("{}.{server}", Section::McpServers)
}

/// A server that runs, and the verdict on the tools that it offers now.
struct Ready {
    long_lived: Engagement,
    tools: Vec<ToolInfo>,
    verdict: Heard,
}

impl Warden {
    async fn servers(&self) -> Result<Vec<Server>, Fault> {
        let all: BTreeMap<String, Server> = self.setting(Section::McpServers).await?;
        Ok(all.into_iter().map(|(name, server)| Server { name, ..server }).collect())
    }

    fn digest_of(&self, server: &Server) -> Digest {
        self.audit.key.sign(&[b"server", json!(server).to_string().as_bytes()])
    }

    /// Starts it if need be. A failure is noted for the owner.
    async fn make_ready(
        self: &Rc<Self>,
        calling: &Calling<'_>,
        server: &Server,
        launch: Launch,
        caller: &mut Caller,
    ) -> Result<Result<Ready, Unanswered>, Fault> {
        let (Calling { who, profile, conversation, .. }, name) = (*calling, &long_lived_name(&server.name));
        let mut asked = Asked {
            tool: TOOL.to_owned(),
            profile: launch.jail.profile.clone(),
            input: Json(json!({ "server": server.name })),
            origin: who.origin(),
            token_name: who.token_name.clone(),
        };
        asked.origin.conversation = Some(conversation.id.clone());
        let mut question = self.question(&asked, who.workspace()?);
        question.asker.profile.clone_from(&profile.name);
        let long_lived = self.long_lived(name, conversation, asked, launch).await?;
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
                    self.long_lived_calls.note_trouble(name, &unanswered.text);
                }
                return Ok(Err(unanswered));
            }
        };
        tools.retain(|tool| is_short_name(&tool.name));
        tools.iter_mut().for_each(|tool| tool.name.insert_str(0, &server.prefix()));
        self.long_lived_calls.forget_trouble(name);
        question.call_id = Some(long_lived.process.id);
        let vet =
            async || self.vet_tools(&server.name, self.digest_of(server), &tools, question.clone()).await;
        let verdict = again_if_raced(vet).await?;
        Ok(Ok(Ready { long_lived, tools, verdict }))
    }

    /// Runs `start` once more if its server turns out to need another handshake.
    async fn again_if_stateless<T>(&self, server: &Server, mut start: impl AsyncFnMut() -> T) -> T {
        let was_known = self.discoveries.is_stateless(&server.name);
        let first = start().await;
        if was_known || !self.discoveries.is_stateless(&server.name) { first } else { start().await }
    }

    /// For a caller that only wants to know its tools. Whatever keeps it from that is noted for the owner.
    async fn discover(self: &Rc<Self>, calling: &Calling<'_>, server: &Server, caller: &mut Caller) {
        let attempt = async || {
            let launch = self.plan_server(calling, server).await?;
            if !launch.secrets.unapproved.is_empty() {
                return Err(Code::Conflict.because(format!(
                    "its vault items need approval, so its tools are unknown until `anima mcp check {}`",
                    server.name
                )));
            }
            self.make_ready(calling, server, launch, caller).await
        };
        let outcome = self.again_if_stateless(server, attempt).await;
        if let Some(fault) = outcome.err().filter(|_| !calling.conversation.is_closed()) {
            self.long_lived_calls.note_trouble(&long_lived_name(&server.name), &fault.message);
        }
    }
}
