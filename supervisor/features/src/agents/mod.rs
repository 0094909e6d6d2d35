//! Serves the driver of a job's agent. Its tool calls take the same way as any client's.

mod permission;

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;

use habitat_api::limits::{DRIVER_REQUESTS_AT_ONCE, MODEL_REQUESTS_PER_MINUTE};
use habitat_api::tools::ToolCall;
use habitat_api::{CallTool, Code, Fault, Json, ListTools, ToolResult};
use habitat_protocol::call::{Answer, CallControl, DriverRequest, Instructions, Query, Stop};
use habitat_warden::approvals::Approvals;
use habitat_warden::audit::Audit;
use habitat_warden::caller::Caller;
use habitat_warden::conversations::{ConversationGuard, Conversations};
use habitat_warden::pipeline::Recorder;
use habitat_warden::process::{DriverCall, Process};
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::rate_limit::RateLimit;
use habitat_warden::warden::Warden;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::jobs::{Assignment, Jobs};
use crate::tools::Tools;

pub struct AgentServer {
    audit: Rc<Audit>,
    profiles: Rc<ProfileFiles>,
    rate_limit: Rc<RateLimit>,
    approvals: Rc<Approvals>,
    conversations: Rc<Conversations>,
    recorder: Rc<Recorder>,
    jobs: Rc<Jobs>,
    tools: Rc<Tools>,
}

impl AgentServer {
    pub fn new(warden: &Warden, jobs: &Rc<Jobs>, tools: &Rc<Tools>) -> Rc<Self> {
        Rc::new(Self {
            audit: warden.audit.clone(),
            profiles: warden.profiles.clone(),
            rate_limit: warden.rate_limit.clone(),
            approvals: warden.approvals.clone(),
            conversations: warden.conversations.clone(),
            recorder: warden.recorder.clone(),
            jobs: jobs.clone(),
            tools: tools.clone(),
        })
    }

    pub fn serve(self: &Rc<Self>, process: &Rc<Process>, assignment: Assignment) {
        process.serve_driver(|requests| {
            self.clone().serve_driver(process.clone(), Rc::new(assignment), requests)
        });
    }

    async fn serve_driver(
        self: Rc<Self>,
        process: Rc<Process>,
        assignment: Rc<Assignment>,
        mut requests: mpsc::Receiver<DriverCall>,
    ) {
        let mut open = JoinSet::new();
        loop {
            let (number, request, secret_channel) = tokio::select! {
                biased;
                () = process.runner_left() => break,
                Some(_) = open.join_next() => continue,
                Some(next) = requests.recv(), if open.len() < DRIVER_REQUESTS_AT_ONCE => next,
            };
            let (agents, process, assignment) = (self.clone(), process.clone(), assignment.clone());
            open.spawn_local(async move {
                let answer = agents.answer(&process, &assignment, request, secret_channel).await;
                // The service is stopping. An agent whose calls are refused might finish as if its work were done.
                if agents.jobs.is_closed() {
                    return process.control(CallControl::Stop(Stop::Shutdown));
                }
                let refusal = |fault: Fault| Answer {
                    result: Json::of(&fault.retry_after_seconds),
                    ..Answer::error(fault.message)
                };
                process.control(CallControl::Ask(
                    number,
                    Query::Reply(Box::new(answer.unwrap_or_else(refusal))),
                ));
            });
        }
        while open.join_next().await.is_some() {}
        // What a chat has left running is for its next message, unless it was stopped.
        if process.ended().await.stop.is_some() || !assignment.is_chat {
            self.conversations
                .close_all(|conversation| conversation.id == assignment.conversation.0.id)
                .await;
        }
    }

    async fn answer(
        &self,
        process: &Process,
        assignment: &Assignment,
        request: DriverRequest,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Answer, Fault> {
        let Assignment { who, conversation: ConversationGuard(conversation), instructions, earlier, .. } =
            assignment;
        let result = match request {
            DriverRequest::Instructions => Json::of(&Instructions {
                history: self.audit.messages_of(earlier).await?,
                ..instructions.clone()
            }),
            DriverRequest::Tools => {
                let list = ListTools { conversation_id: Some(conversation.id.clone()), profile: None };
                Json::of(&self.tools.list(who, list).await?.items)
            }
            DriverRequest::Call(call) => {
                let ToolResult { is_error, text, result, .. } =
                    self.call_for(process, assignment, call, secret_channel).await?;
                return Ok(Answer { is_error, text, result, ..Answer::default() });
            }
            DriverRequest::Permission(question) => {
                self.answer_permission(process, assignment, question).await.map(|()| Json::default())?
            }
            DriverRequest::ModelRequest => {
                let taken =
                    conversation.model_requests.take("", "", MODEL_REQUESTS_PER_MINUTE, Instant::now());
                let problem =
                    format!("a conversation may ask its model {MODEL_REQUESTS_PER_MINUTE} times a minute");
                taken.map(|()| Json::default()).map_err(|fault| Fault { message: problem, ..fault })?
            }
        };
        Ok(Answer { result, ..Answer::default() })
    }

    /// Unlike a client, a job has the time to wait for the owner.
    async fn call_for(
        &self,
        process: &Process,
        assignment: &Assignment,
        call: ToolCall,
        secret_channel: Option<OwnedFd>,
    ) -> Result<ToolResult, Fault> {
        let mut result = self.call_once(process, assignment, call.clone(), secret_channel).await?;
        while let Some(id) = result.result.0["approval_id"].as_i64().filter(|_| result.is_error) {
            if !self.approvals.await_answer(id, process.runner_left()).await? {
                self.approvals.abandon_request(id).await;
                break;
            }
            result = self.call_once(process, assignment, call.clone(), None).await?;
        }
        Ok(result)
    }

    /// The call is stopped, in good order, when the agent ends.
    async fn call_once(
        &self,
        process: &Process,
        Assignment { who, conversation, .. }: &Assignment,
        call: ToolCall,
        secret_channel: Option<OwnedFd>,
    ) -> Result<ToolResult, Fault> {
        if !process.is_controllable() {
            return Err(Code::Unavailable.because("the agent has ended"));
        }
        self.rate_limit.count_call(who, None).await?;
        let conversation_id = Some(conversation.0.id.clone());
        let call = CallTool { call, conversation_id, profile: None, background_after_ms: None };
        let (wanted, caller) = Caller::pair();
        let give_up = async {
            process.runner_left().await;
            drop(wanted);
            std::future::pending().await
        };
        tokio::select! {
            result = self.tools.call(who, call, secret_channel, caller) => result,
            never = give_up => never,
        }
    }
}
