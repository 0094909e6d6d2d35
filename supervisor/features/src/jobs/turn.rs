//! What a job was submitted with, and what its next attempt is to do.

use habitat_api::{CapabilityMask, Code, Context, Digest, Fault, Job, JobSubmit, Json};
use habitat_policy::tool_mask::narrow;
use habitat_store::damaged;
use serde::{Deserialize, Serialize};

/// What a job runs, and as whom.
#[derive(Serialize, Deserialize)]
pub struct Submitted {
    pub request: JobSubmit,
    /// The request as it may be shown.
    pub masked: Json,
    /// Of the request and the workspace, to tell a repeat from another job with the same key.
    pub digest: Digest,
    pub context: Context,
    /// The profile that an agent on stdio was started with, if it was not just its workspace's.
    pub agents_profile: Option<String>,
    #[serde(default)]
    pub messages: Vec<FollowUp>,
}

#[derive(Serialize, Deserialize)]
pub struct FollowUp {
    pub text: String,
    pub masked: String,
    pub key: Option<String>,
    #[serde(default)]
    pub mask: CapabilityMask,
}

pub struct Turn {
    /// With a follow-up message in place of the prompt.
    pub request: JobSubmit,
    /// The worker's own id of the conversation that it goes on with.
    pub conversation: Option<String>,
}

impl Submitted {
    /// What the job's next attempt is to do.
    pub fn turn(&self, job: &Job) -> Result<Turn, Fault> {
        let Some(index) = job.message.checked_sub(1) else {
            return Ok(Turn { request: self.request.clone(), conversation: None });
        };
        let prompt = Some(self.messages.get(index as usize).ok_or_else(damaged)?.text.clone());
        let conversation = job.conversation.clone().ok_or_else(|| {
            Code::Conflict.because("the worker has named no conversation that could go on; submit a new job")
        })?;
        let mut request = JobSubmit { prompt, ..self.request.clone() };
        for message in &self.messages[..=index as usize] {
            narrow(&mut request.capability_mask, &message.mask.presets);
        }
        Ok(Turn { request, conversation: Some(conversation) })
    }

    /// The input of that attempt, as it may be shown.
    pub fn masked_turn(mut self, job: &Job) -> Json {
        let message = job.message.checked_sub(1).and_then(|index| self.messages.get(index as usize));
        if let (Some(message), Some(prompt)) = (message, self.masked.0.get_mut("prompt")) {
            *prompt = message.masked.as_str().into();
        }
        self.masked
    }
}
