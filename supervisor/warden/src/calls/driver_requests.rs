//! Serves the driver of a job's agent. Its tool calls take the same way as any client's.

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;

use habitat_api::limits::{MODEL_REQUESTS_PER_MINUTE, NEEDS_AT_ONCE};
use habitat_api::tools::ToolCall;
use habitat_api::{CallTool, Code, Fault, Json, ListTools, ToolResult};
use habitat_protocol::call::{Answer, Brief, CallControl, DriverRequest, Query, Stop};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_local};

use super::Process;
use crate::connections::Caller;
use crate::conversations::Visit;
use crate::principal::Principal;
use crate::warden::Warden;

/// A need with its number and any secret channel.
pub(super) type Posted = (u64, DriverRequest, Option<OwnedFd>);

/// For whom, and at what, an agent works.
pub(super) struct Assignment {
    pub who: Principal,
    pub visit: Visit,
    /// Without its history.
    pub brief: Brief,
    /// The calls of the job's earlier attempts.
    pub earlier: Vec<i64>,
    pub is_chat: bool,
}

impl Warden {
    /// Call it before anything is awaited after the launch.
    pub(super) fn attend(self: &Rc<Self>, process: &Rc<Process>, assignment: Assignment) {
        let (post, needs) = mpsc::channel(NEEDS_AT_ONCE);
        let attendant = spawn_local(self.clone().serve_driver(process.clone(), Rc::new(assignment), needs));
        process.attendant.replace(Some((post, attendant)));
    }

    async fn serve_driver(
        self: Rc<Self>,
        process: Rc<Process>,
        assignment: Rc<Assignment>,
        mut needs: mpsc::Receiver<Posted>,
    ) {
        let mut open = JoinSet::new();
        loop {
            let (number, need, secret_channel) = tokio::select! {
                biased;
                () = process.runner_left() => break,
                Some(_) = open.join_next() => continue,
                Some(posted) = needs.recv(), if open.len() < NEEDS_AT_ONCE => posted,
            };
            let (warden, process, assignment) = (self.clone(), process.clone(), assignment.clone());
            open.spawn_local(async move {
                let met = warden.meet(&process, &assignment, need, secret_channel).await;
                // No further call would run, and an agent that heard so might take its work for done.
                if warden.jobs.is_closed() {
                    return process.control(CallControl::Stop(Stop::Shutdown));
                }
                let refusal = |fault: Fault| Answer {
                    result: Json::of(&fault.retry_after_seconds),
                    ..Answer::error(fault.message)
                };
                process.control(CallControl::Ask(number, Query::Met(Box::new(met.unwrap_or_else(refusal)))));
            });
        }
        while open.join_next().await.is_some() {}
        // What a chat has left running is for its next message, unless it was stopped.
        if process.ended().await.stop.is_some() || !assignment.is_chat {
            self.close_conversations(|conversation| conversation.id == assignment.visit.0.id).await;
        }
    }

    async fn meet(
        self: &Rc<Self>,
        process: &Process,
        assignment: &Assignment,
        need: DriverRequest,
        secret_channel: Option<OwnedFd>,
    ) -> Result<Answer, Fault> {
        let Assignment { who, visit: Visit(conversation), brief, earlier, .. } = assignment;
        let result = match need {
            DriverRequest::Brief => {
                Json::of(&Brief { history: self.messages_of(earlier).await?, ..brief.clone() })
            }
            DriverRequest::Tools => {
                let list = ListTools { conversation_id: Some(conversation.id.clone()), profile: None };
                Json::of(&self.list_tools(who, list).await?.items)
            }
            DriverRequest::Call(call) => {
                let ToolResult { is_error, text, result, .. } =
                    self.call_for(process, assignment, call, secret_channel).await?;
                return Ok(Answer { is_error, text, result, ..Answer::default() });
            }
            DriverRequest::Permission(wish) => {
                self.permit(process, assignment, wish).await.map(|()| Json::default())?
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
        self: &Rc<Self>,
        process: &Process,
        assignment: &Assignment,
        call: ToolCall,
        secret_channel: Option<OwnedFd>,
    ) -> Result<ToolResult, Fault> {
        let mut result = self.call_once(process, assignment, call.clone(), secret_channel).await?;
        while let Some(id) = result.result.0["approval_id"].as_i64().filter(|_| result.is_error) {
            if !self.await_answer(id, process.runner_left()).await? {
                self.abandon_request(id).await;
                break;
            }
            result = self.call_once(process, assignment, call.clone(), None).await?;
        }
        Ok(result)
    }

    /// The call is stopped, in good order, when the agent ends.
    async fn call_once(
        self: &Rc<Self>,
        process: &Process,
        Assignment { who, visit, .. }: &Assignment,
        call: ToolCall,
        secret_channel: Option<OwnedFd>,
    ) -> Result<ToolResult, Fault> {
        if !process.is_controllable() {
            return Err(Code::Unavailable.because("the agent has ended"));
        }
        self.take_a_call(who, None).await?;
        let conversation_id = Some(visit.0.id.clone());
        let call = CallTool { call, conversation_id, profile: None, background_after_ms: None };
        let (wanted, caller) = Caller::pair();
        let give_up = async {
            process.runner_left().await;
            drop(wanted);
            std::future::pending().await
        };
        tokio::select! {
            result = self.call_tool(who, call, secret_channel, caller) => result,
            never = give_up => never,
        }
    }
}
