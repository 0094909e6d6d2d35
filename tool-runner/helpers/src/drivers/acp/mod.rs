//! The client of an ACP agent. It gives the agent one prompt, and serves it until that is answered.

mod files;
mod progress;
mod terminals;

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use agent_client_protocol::{self as acp, Agent, AgentNotification, AgentRequest, ClientResponse};
use anyhow::{Context, anyhow, bail, ensure};
use futures_util::io::{AllowStdIo, AsyncRead};
use futures_util::{StreamExt, TryStreamExt, stream};
use habitat_api::limits::WORKER_EVENT_BYTES;
use habitat_api::tools::ToolCall;
use habitat_api::{Json, WorkerFailure};
use habitat_protocol::call::{Answer, DriverRequest, Instructions};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::unix::pipe;
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

use self::progress::Progress;
use self::terminals::Terminals;
use super::warden_client::WardenClient;
use crate::agent_event::{AgentEvent, WorkerError, emit_result};

/// The program may first have to be fetched, as by `npx`.
const SESSION_TIMEOUT: Duration = Duration::from_secs(3 * 60);

struct Host {
    warden: WardenClient,
    /// `None` until the prompt is sent, to ignore the history that an agent replays when it loads a session.
    progress: RefCell<Option<Progress>>,
    terminals: Terminals,
}

struct Handler(Rc<Host>);

pub async fn serve(
    warden: WardenClient,
    from_agent: pipe::Receiver,
    to_agent: pipe::Sender,
) -> anyhow::Result<()> {
    let host = Rc::new(Host { warden, progress: RefCell::default(), terminals: Terminals::default() });
    let to_agent = AllowStdIo::new(File::from(to_agent.into_blocking_fd()?));
    let serve = async {
        let spawn = |task| drop(spawn_local(task));
        let (agent, carry) =
            acp::ClientSideConnection::new(Handler(host.clone()), to_agent, whole_lines(from_agent), spawn);
        tokio::select! {
            biased;
            ended = host.warden.while_receiving(host.run_prompt(&agent)) => emit_result(ended),
            // If the agent has merely disconnected, its exit status and stderr explain why.
            carried = carry => carried.or_else(|error| emit_result(Err(failure("sends no ACP", error)))),
        }
    };
    Ok(LocalSet::new().run_until(serve).await?)
}

/// Gives the library whole lines of limited length. It loses a partial line if it sends meanwhile, and has no limit
/// of its own. Yielding before each line lets it handle the previous one, so no message is lost at the end.
fn whole_lines(source: pipe::Receiver) -> impl AsyncRead + Unpin {
    let lines = FramedRead::new(source, LinesCodec::new_with_max_length(WORKER_EVENT_BYTES));
    let paced = stream::unfold(lines, async |mut lines| {
        yield_now().await;
        lines.next().await.map(|line| (line, lines))
    });
    let too_much = |_| io::Error::other("a message is over the limit of 16 MiB, or is not UTF-8");
    Box::pin(paced.map_ok(|line| line + "\n").map_err(too_much)).into_async_read()
}

impl Host {
    /// Sends the prompt, and returns the agent's final message.
    async fn run_prompt(&self, agent: &impl Agent) -> anyhow::Result<String> {
        let instructions: Instructions = self.warden.get(DriverRequest::Instructions).await?;
        let silent =
            "the agent has opened no session in three minutes; check that its `args` make it speak ACP";
        let session =
            timeout(SESSION_TIMEOUT, open_session(agent, &instructions)).await.ok().context(silent)??;
        AgentEvent::Conversation(session.clone()).emit()?;
        self.progress.replace(Some(Progress::default()));
        let prompt =
            json!({ "sessionId": session, "prompt": [{ "type": "text", "text": instructions.prompt }] });
        let ended = agent.prompt(typed(prompt)?).await.map_err(|error| failure("has failed", error))?;
        match ended.stop_reason {
            acp::StopReason::EndTurn => Ok(self.progress.take().unwrap_or_default().final_message),
            acp::StopReason::MaxTurnRequests => Err(WorkerError::error(
                WorkerFailure::MaxTurns,
                "MaxTurnsExceeded: the agent has stopped at its own limit; send it a message to go on"
                    .to_owned(),
            )),
            acp::StopReason::MaxTokens => Err(WorkerError::error(
                WorkerFailure::CutOff,
                "the agent has stopped early, for \"max_tokens\"; send it a message to go on".to_owned(),
            )),
            reason => bail!("the agent has stopped early, for {}", json!(reason)),
        }
    }

    async fn answer(&self, request: AgentRequest) -> acp::Result<ClientResponse> {
        let (warden, terminals) = (&self.warden, &self.terminals);
        Ok(match request {
            AgentRequest::RequestPermissionRequest(request) => {
                let outcome = self.permit(request).await?;
                ClientResponse::RequestPermissionResponse(acp::RequestPermissionResponse {
                    outcome,
                    meta: None,
                })
            }
            AgentRequest::ReadTextFileRequest(request) => {
                let content = files::read(warden, request).await?;
                ClientResponse::ReadTextFileResponse(acp::ReadTextFileResponse { content, meta: None })
            }
            AgentRequest::WriteTextFileRequest(request) => {
                files::write(warden, request).await?;
                ClientResponse::WriteTextFileResponse(Default::default())
            }
            AgentRequest::CreateTerminalRequest(request) => {
                let terminal_id = terminals.create(warden, request).await?;
                ClientResponse::CreateTerminalResponse(acp::CreateTerminalResponse {
                    terminal_id,
                    meta: None,
                })
            }
            AgentRequest::TerminalOutputRequest(request) => ClientResponse::TerminalOutputResponse(
                terminals.find(&request.terminal_id)?.output(warden).await?,
            ),
            AgentRequest::WaitForTerminalExitRequest(request) => {
                let exit_status = terminals.find(&request.terminal_id)?.wait(warden).await?;
                ClientResponse::WaitForTerminalExitResponse(acp::WaitForTerminalExitResponse {
                    exit_status,
                    meta: None,
                })
            }
            AgentRequest::KillTerminalCommandRequest(request) => {
                terminals.find(&request.terminal_id)?.kill(warden).await?;
                ClientResponse::KillTerminalResponse(Default::default())
            }
            AgentRequest::ReleaseTerminalRequest(request) => {
                terminals.release(warden, &request.terminal_id).await?;
                ClientResponse::ReleaseTerminalResponse(Default::default())
            }
            AgentRequest::ExtMethodRequest(_) => return Err(acp::Error::method_not_found()),
        })
    }

    /// Only "allow once" is ever chosen, because the agent would remember "always" in later jobs with stricter modes.
    async fn permit(
        &self,
        request: acp::RequestPermissionRequest,
    ) -> anyhow::Result<acp::RequestPermissionOutcome> {
        use acp::PermissionOptionKind::{AllowOnce, RejectAlways, RejectOnce};
        let tool_call = self.progress.borrow_mut().as_mut().map(|progress| progress.note(request.tool_call));
        let tool_call = tool_call.context("there is no prompt to work on")??;
        let title = format!("{:.200}", tool_call["title"].as_str().unwrap_or_default()).replace('\n', " ");
        let offered = |kind| request.options.iter().find(|option| option.kind == kind);
        let verdict = match offered(AllowOnce) {
            Some(_) => self.warden.ask(DriverRequest::Permission(Json(tool_call))).await?,
            None => Answer::error("the agent offers no way to allow it just once"),
        };
        let chosen = if verdict.is_error {
            AgentEvent::Notice(format!("denied: {title}: {}", verdict.text)).emit()?;
            offered(RejectOnce).or(offered(RejectAlways))
        } else {
            AgentEvent::Notice(format!("allowed: {title}")).emit()?;
            offered(AllowOnce)
        };
        Ok(chosen.map_or(acp::RequestPermissionOutcome::Cancelled, |option| {
            acp::RequestPermissionOutcome::Selected { option_id: option.id.clone() }
        }))
    }
}

impl acp::MessageHandler<acp::ClientSide> for Handler {
    async fn handle_request(&self, request: AgentRequest) -> acp::Result<ClientResponse> {
        self.0.answer(request).await
    }

    async fn handle_notification(&self, notification: AgentNotification) -> acp::Result<()> {
        match (notification, self.0.progress.borrow_mut().as_mut()) {
            (AgentNotification::SessionNotification(event), Some(progress)) => {
                Ok(progress.apply(event.update)?)
            }
            _ => Ok(()),
        }
    }
}

async fn open_session(agent: &impl Agent, instructions: &Instructions) -> anyhow::Result<String> {
    let hello = json!({
        "protocolVersion": acp::V1,
        "clientInfo": { "name": "habitat", "version": habitat_protocol::VERSION },
        "clientCapabilities": { "fs": { "readTextFile": true, "writeTextFile": true }, "terminal": true },
    });
    let hello = agent.initialize(typed(hello)?).await.map_err(|error| failure("does not start", error))?;
    ensure!(hello.protocol_version == acp::V1, "the agent does not speak version 1 of ACP");
    ensure!(
        instructions.conversation.is_none() || hello.agent_capabilities.load_session,
        "the agent cannot load an earlier session, so it takes no message; submit a new job"
    );
    let open = async || {
        let mut place = json!({ "cwd": instructions.workdir, "mcpServers": [] });
        let Some(session) = &instructions.conversation else {
            return agent.new_session(typed(place)?).await.map(|new| new.session_id.0.to_string());
        };
        place["sessionId"] = session.as_str().into();
        agent.load_session(typed(place)?).await.map(|_| session.clone())
    };
    let opened = match (open().await, hello.auth_methods.as_slice()) {
        // Some agents have credentials but still require `authenticate`. If they offer several methods, none is
        // guessed.
        (Err(error), [only]) if is_logged_out(&error) => {
            match agent.authenticate(typed(json!({ "methodId": only.id }))?).await {
                Ok(_) => open().await,
                Err(refusal) => Err(acp::Error { code: error.code, ..refusal }),
            }
        }
        (opened, _) => opened,
    };
    opened.map_err(|error| failure("opens no session", error))
}

fn is_logged_out(error: &acp::Error) -> bool {
    error.code == acp::Error::auth_required().code
}

fn failure(what: &str, error: acp::Error) -> anyhow::Error {
    let said =
        format!("{}{}", error.message, error.data.as_ref().map(|it| format!(": {it}")).unwrap_or_default());
    if !is_logged_out(&error) {
        return anyhow!("the agent {what}: {said}");
    }
    let fix = "give it a key in its `env`, or run its login with `anima run` under this profile";
    WorkerError::error(
        WorkerFailure::LoggedOut,
        format!("the agent is not signed in; {fix}. It says: {said}"),
    )
}

fn typed<T: DeserializeOwned>(value: Value) -> serde_json::Result<T> {
    serde_json::from_value(value)
}

/// Calls one of Habitat's tools. A refused call is an error for the agent, but a command that ran and failed is not.
async fn call(warden: &WardenClient, tool: &str, arguments: Value) -> acp::Result<Answer> {
    let answer =
        warden.call(ToolCall::parse(tool, arguments).map_err(|fault| refusal(fault.message))?).await?;
    if answer.is_error && answer.result.0["process_id"].is_null() {
        let is_absent = answer.result.0["error"] == "not_found";
        let code =
            if is_absent { acp::ErrorCode::RESOURCE_NOT_FOUND } else { acp::ErrorCode::INTERNAL_ERROR };
        return Err(acp::Error::new((code.code, answer.text.trim_end().to_owned())));
    }
    Ok(answer)
}

/// Puts the problem in the error's message, because that is what an agent shows its model.
fn refusal(problem: impl Into<String>) -> acp::Error {
    acp::Error::new((acp::ErrorCode::INVALID_PARAMS.code, problem.into()))
}
