//! Follow-up messages. Each becomes an attempt that goes on with the worker's own conversation.

use habitat_api::{CapabilityMask, Code, Fault, Job, JobSubmit, Json};
use serde::{Deserialize, Serialize};

use super::requests::check_key;
use super::rows::Submitted;
use super::states::Step;
use crate::calls::{Turn, check_prompt};
use crate::conversations::narrow;
use crate::principal::Principal;
use crate::store::damaged;
use crate::warden::Warden;

#[derive(Serialize, Deserialize)]
pub struct FollowUp {
    text: String,
    pub masked: String,
    key: Option<String>,
    #[serde(default)]
    mask: CapabilityMask,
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

impl Warden {
    pub(super) async fn message_job(
        &self,
        who: &Principal,
        job: &Job,
        text: &str,
        mask: CapabilityMask,
        key: Option<&String>,
    ) -> Result<Job, Fault> {
        check_prompt("message", text).and(check_key(key))?;
        self.check_presets(&mask.presets).await?;
        let masked = self.mask_for(job, text.to_owned()).await?;
        let _lock = self.jobs.lock.lock().await;
        let (job, mut submitted) =
            (self.job_row(job.id).await?.ok_or_else(damaged)?, self.submitted(job.id).await?);
        match submitted.messages.iter().find(|earlier| key.is_some() && earlier.key.as_ref() == key) {
            Some(earlier) if earlier.text == text && earlier.mask.presets == mask.presets => return Ok(job),
            Some(_) => {
                return Err(Code::Conflict.because("another message has this idempotency key; use a new key"));
            }
            None if job.status.has_ended() => self.check_room_for(&job).await?,
            None => {}
        }
        submitted.messages.push(FollowUp {
            text: text.to_owned(),
            masked: masked.clone(),
            key: key.cloned(),
            mask,
        });
        let remark = serde_json::json!({ "message": masked });
        let taken = self.take_step_with(&job, Step::Message, &who.name, Some(remark), Some(&submitted)).await;
        self.jobs.look_again();
        taken
    }
}
