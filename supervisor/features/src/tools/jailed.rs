//! The tools that run in a jail of their own: `terminal_run`, `code_execute` and the `file_*` tools.

use std::rc::Rc;
use std::time::Duration;

use habitat_api::ToolResult;
use habitat_policy::machine::Machine;
use habitat_policy::profiles::Profile;
use habitat_policy::request::CallRequest;
use habitat_protocol::call::{CallControl, Stop};
use habitat_warden::admission::Admission;
use habitat_warden::caller::Caller;
use habitat_warden::conversations::Conversation;
use habitat_warden::pipeline::{Authorizer, Call, CallKind, Launcher, NotStarted, Planner};
use habitat_warden::process::{Process, add_line, still_running};
use habitat_warden::warden::Warden;
use tokio::time::{Instant, sleep_until};

pub struct JailedTools {
    machine: Rc<Machine>,
    admission: Rc<Admission>,
    planner: Rc<Planner>,
    authorizer: Rc<Authorizer>,
    launcher: Rc<Launcher>,
}

impl JailedTools {
    pub fn new(warden: &Warden) -> Rc<Self> {
        Rc::new(Self {
            machine: warden.machine.clone(),
            admission: warden.admission.clone(),
            planner: warden.planner.clone(),
            authorizer: warden.authorizer.clone(),
            launcher: warden.launcher.clone(),
        })
    }

    /// A call that still runs after `patience` goes on in the background.
    pub async fn call(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        request: CallRequest,
        is_background: bool,
        background_after: Option<Duration>,
    ) -> Result<ToolResult, NotStarted> {
        let (who, tool) = (call.who, call.info.tool.clone());
        let plan = async |profile: &Profile| self.planner.plan(who, profile, request.clone()).await;
        let authorized = self.authorizer.authorize_tool(call, &tool, conversation, plan).await?;
        let kind = if is_background {
            CallKind::Background(conversation)
        } else {
            CallKind::Foreground(conversation)
        };
        let process = self.launcher.launch(authorized, kind, &mut call.info, call.caller).await?;
        let deadline =
            background_after.and_then(|background_after| call.arrived.checked_add(background_after));
        let mut result = self.await_result(&process, conversation, deadline, call.caller).await;
        if result.is_error && wants_a_shell(&call.info.input.0) {
            add_line(&mut result.text, "hint: pipes, `&&` and redirection need shell=true");
        }
        Ok(result)
    }

    async fn await_result(
        &self,
        process: &Process,
        conversation: &Conversation,
        deadline: Option<Instant>,
        caller: &mut Caller,
    ) -> ToolResult {
        if process.is_background() {
            return still_running(process, self.machine.jail);
        }
        let moves_to_background = async {
            // With no room in the background, the call goes on as it is.
            if let Some(deadline) = deadline
                && let () = sleep_until(deadline).await
                && let Ok(slot) = self.admission.background(conversation.count_running_in_background())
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
            slot = moves_to_background => {
                process.move_to_the_background(slot);
                still_running(process, self.machine.jail)
            }
        }
    }
}

/// Whether these are arguments of `terminal_run` whose command was written for a shell, and got none.
fn wants_a_shell(arguments: &serde_json::Value) -> bool {
    let mut words = arguments["command"].as_str().unwrap_or_default().split_whitespace();
    arguments["shell"] == false
        && words.any(|word| matches!(word, "|" | "||" | "&&" | ">" | ">>" | "<" | "2>&1"))
}
