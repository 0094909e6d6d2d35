//! Follow-up messages. Each becomes an attempt that goes on with the worker's own conversation.

use habitat_api::limits::check_idempotency_key;
use habitat_api::{CapabilityMask, Code, Fault, Job};
use habitat_policy::principal::Principal;
use habitat_store::damaged;

use super::Jobs;
use super::plan::check_prompt;
use super::states::Step;
use super::turn::FollowUp;

impl Jobs {
    pub(super) async fn message_job(
        &self,
        who: &Principal,
        job: &Job,
        text: &str,
        mask: CapabilityMask,
        key: Option<&String>,
    ) -> Result<Job, Fault> {
        check_prompt("message", text).and(check_idempotency_key(key))?;
        self.profiles.check_presets(&mask.presets).await?;
        let masked = self.mask_for(job, text.to_owned()).await?;
        let _lock = self.lock.lock().await;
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
        self.wake_queue();
        taken
    }
}
