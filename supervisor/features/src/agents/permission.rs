//! An ACP agent asks whether it may do something. Its profile decides, or has the owner decide.

use std::future::pending;

use habitat_api::secret::random;
use habitat_api::{Fault, Json};
use habitat_policy::faults::blocked;
use habitat_policy::profiles::PermissionMode;
use habitat_warden::approvals::{OwnerAnswer, Question, Subject};
use habitat_warden::pipeline::CallInfo;
use habitat_warden::process::Process;
use serde_json::json;
use tokio::time::Instant;

use super::AgentServer;
use crate::jobs::Assignment;

/// What such a request is called in the audit.
const TOOL: &str = "permission";

impl AgentServer {
    /// `question` is masked. The verdict is recorded before the agent hears it.
    pub(super) async fn answer_permission(
        &self,
        process: &Process,
        Assignment { who, conversation, .. }: &Assignment,
        question: Json,
    ) -> Result<(), Fault> {
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, None)?;
        self.rate_limit.count_call(who, None).await?;
        let info = CallInfo::new(who, &profile.name, TOOL, question).in_conversation(&conversation.0);
        let verdict = match profile.worker.mode {
            PermissionMode::Bypass => Ok(()),
            PermissionMode::Ask => self.ask_for_permission(process, &info).await,
            PermissionMode::Default => {
                Err(blocked("the profile's `permission_mode` denies what an agent asks for"))
            }
        };
        match &verdict {
            Ok(()) => self.recorder.finished(&info, "succeeded", json!({})).await?,
            Err(fault) => self.recorder.finished(&info, "refused", json!({ "error": fault.message })).await?,
        };
        verdict
    }

    async fn ask_for_permission(&self, process: &Process, info: &CallInfo) -> Result<(), Fault> {
        let question = Question {
            subject: Subject::Permission,
            arguments: Question::shown(&info.input),
            // An answer is for this one request, however like another it looks.
            digest: random(),
            call_id: Some(process.id),
            ..info.question(&self.audit.key, &process.workspace)
        };
        loop {
            match self.approvals.ask_owner(question.clone(), Instant::now(), pending(), drop).await? {
                OwnerAnswer::Allowed => return Ok(()),
                OwnerAnswer::Pending(id)
                    if self.approvals.await_answer(id, process.runner_left()).await? => {}
                OwnerAnswer::Pending(id) => {
                    self.approvals.withdraw_request(id).await?;
                    return Err(blocked("the owner has not answered"));
                }
                _ => return Err(blocked("the owner has denied it")),
            }
        }
    }
}
