//! An ACP agent asks whether it may do something. Its profile decides, or has the owner decide.

use std::future::pending;

use habitat_api::secret::random;
use habitat_api::{Fault, Json};
use serde_json::json;
use tokio::time::Instant;

use super::driver_requests::Assignment;
use super::{Asked, Process};
use crate::approvals::{Heard, Question, Subject};
use crate::audit::Origin;
use crate::faults::blocked;
use crate::profiles::PermissionMode;
use crate::warden::Warden;

/// What such a request is called in the audit.
const TOOL: &str = "permission";

impl Warden {
    /// `wish` is masked. The verdict is recorded before the agent hears it.
    pub(super) async fn permit(
        &self,
        process: &Process,
        Assignment { who, visit, .. }: &Assignment,
        wish: Json,
    ) -> Result<(), Fault> {
        let profiles = self.profiles().await?;
        let profile = who.profile(&profiles, None)?;
        self.take_a_call(who, None).await?;
        let asked = Asked {
            tool: TOOL.to_owned(),
            profile: profile.name.clone(),
            input: wish,
            origin: Origin { conversation: Some(visit.0.id.clone()), ..who.origin() },
            token_name: who.token_name.clone(),
        };
        let verdict = match profile.worker.mode {
            PermissionMode::Bypass => Ok(()),
            PermissionMode::Ask => self.ask_for_permission(process, &asked).await,
            PermissionMode::Default => {
                Err(blocked("the profile's `permission_mode` denies what an agent asks for"))
            }
        };
        match &verdict {
            Ok(()) => self.record_whole(&asked, "succeeded", json!({})).await?,
            Err(fault) => self.record_whole(&asked, "refused", json!({ "error": fault.message })).await?,
        };
        verdict
    }

    async fn ask_for_permission(&self, process: &Process, asked: &Asked) -> Result<(), Fault> {
        let question = Question {
            subject: Subject::Permission,
            arguments: Question::shown(&asked.input),
            // An answer is for this one request, however like another it looks.
            digest: random(),
            call_id: Some(process.id),
            ..self.question(asked, &process.workspace)
        };
        loop {
            match self.ask_owner(question.clone(), Instant::now(), pending(), drop).await? {
                Heard::Allowed => return Ok(()),
                Heard::Pending(id) if self.await_answer(id, process.runner_left()).await? => {}
                Heard::Pending(id) => {
                    self.withdraw_request(id).await?;
                    return Err(blocked("the owner has not answered"));
                }
                _ => return Err(blocked("the owner has denied it")),
            }
        }
    }
}
