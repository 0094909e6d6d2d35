//! Submitting, listing and reading jobs.

use habitat_api::limits::{JOBS_QUEUED_PER_CALLER, OUTPUT_RETURNED_CHARS, check_idempotency_key};
use habitat_api::{Code, Fault, Job, JobContent, JobGet, JobList, JobStatus, JobSubmit, Time};
use habitat_policy::principal::Principal;
use habitat_store::tables::jobs::JobFilter;
use habitat_store::{has_raced, json, page_size, tables};

use super::rows::{caller_of, read_job};
use super::turn::Submitted;
use super::{Jobs, rows};

/// Leaves out unused members that newer releases added, so that an idempotency key from an older release still matches.
fn comparable(request: &JobSubmit) -> serde_json::Value {
    let mut members = serde_json::json!(request);
    if let Some(members) = members.as_object_mut() {
        members.retain(|name, _| match name.as_str() {
            "chat" => request.chat,
            "capability_mask" => request.capability_mask.is_some(),
            _ => true,
        });
    }
    members
}

impl Jobs {
    pub async fn submit(&self, who: &Principal, request: JobSubmit) -> Result<Job, Fault> {
        self.submit_for(who, who, request).await
    }

    pub async fn submit_as_owner(&self, token: &Principal, request: JobSubmit) -> Result<Job, Fault> {
        let owner = token.as_owner().ok_or_else(|| {
            Code::ScopeForbidden
                .because("only an owner's token can submit a job as the owner; use jobs/submit")
        })?;
        self.submit_for(&owner, token, request).await
    }

    /// The job is `who`'s, under a profile that the `submitter` may use.
    async fn submit_for(
        &self,
        who: &Principal,
        submitter: &Principal,
        mut request: JobSubmit,
    ) -> Result<Job, Fault> {
        let key = request.idempotency_key.take();
        check_idempotency_key(key.as_ref())?;
        let (profiles, workspace, now) = (self.profiles.load().await?, who.workspace()?, Time::now());
        let profile = submitter.profile(&profiles, request.profile.as_deref())?;
        let job = Job {
            service: self.audit.service,
            principal: who.name.clone(),
            workspace: workspace.to_owned(),
            profile: profile.name.clone(),
            worker: profile.worker_for(&request).to_string(),
            created_at: now,
            updated_at: now,
            ..Job::default()
        };
        let digest = self
            .audit
            .key
            .sign(&[b"job", json(&(comparable(&request), workspace.to_string_lossy())).as_bytes()]);
        let caller_key = key.map(|key| {
            hex::encode(self.audit.key.sign(&[b"job key", caller_of(&job).as_bytes(), key.as_bytes()]))
        });
        // A repeat gets its job also if it would be refused by now.
        if let Some(earlier) = self.job_with_key(caller_key.as_deref(), digest).await? {
            return Ok(earlier);
        }
        let masked = self.check_submission(who, profile, &request).await?;

        let _lock = self.lock.lock().await;
        if let Some(earlier) = self.job_with_key(caller_key.as_deref(), digest).await? {
            return Ok(earlier);
        }
        self.check_room_for(&job).await?;
        let job = Job { id: self.store.next_id("jobs").await?, ..job };
        let entry = rows::entry(&job, "job.queued", &submitter.name).payload(masked.0.to_string());
        let submitted = Submitted {
            request,
            masked,
            digest,
            context: who.context.clone(),
            agents_profile: who.connection().and(who.profiles.first().cloned()),
            messages: Vec::new(),
        };
        let stored = self
            .audit
            .record(entry, |batch| rows::insert(&job, &submitted, caller_key.clone(), &self.audit.key, batch))
            .await;
        self.has_news.notify_one();
        match stored {
            // Another service has been given the same key at the same time.
            Err(fault) if has_raced(&fault) => {
                self.job_with_key(caller_key.as_deref(), digest).await?.ok_or(fault)
            }
            stored => stored.map(|()| job),
        }
    }

    async fn job_with_key(&self, caller_key: Option<&str>, digest: [u8; 32]) -> Result<Option<Job>, Fault> {
        let Some(caller_key) = caller_key else { return Ok(None) };
        let row = tables::jobs::by_caller_key(&self.store, caller_key).await?;
        let Some(job) = row.map(|row| read_job(&row, &self.audit.key)).transpose()? else {
            return Ok(None);
        };
        if self.submitted(job.id).await?.digest != digest {
            return Err(Code::Conflict.because(format!(
                "job {} has this idempotency key and other arguments; use a new key",
                job.id
            )));
        }
        Ok(Some(job))
    }

    pub(super) async fn check_room_for(&self, job: &Job) -> Result<(), Fault> {
        if tables::jobs::count_waiting(&self.store, &caller_of(job)).await? >= JOBS_QUEUED_PER_CALLER {
            let problem = format!(
                "a caller may have {JOBS_QUEUED_PER_CALLER} jobs queued or paused; wait, or cancel some"
            );
            return Err(Fault { retry_after_seconds: Some(1), ..Code::TooManyCalls.because(problem) });
        }
        Ok(())
    }

    pub async fn list(&self, who: &Principal, list: JobList) -> Result<Vec<Job>, Fault> {
        let JobList { after, newest_first, status, limit } = list;
        let filter = JobFilter {
            after,
            newest_first,
            status,
            limit: page_size(limit)?,
            caller: self.job_caller(who).await?,
        };
        let rows = tables::jobs::page(&self.store, filter).await?;
        // One damaged row must not hide the others. Reading that job by its id reports the damage.
        Ok(rows.iter().filter_map(|row| read_job(row, &self.audit.key).ok()).collect())
    }

    pub async fn get(
        &self,
        who: &Principal,
        JobGet { id, attempt, offset }: JobGet,
    ) -> Result<(Job, JobContent), Fault> {
        let job = self.own_job(who, &id).await?;
        let waiting_for = self.live(job.id).and_then(|live| live.waiting_for.borrow().clone());
        let is_left_to_another = job.status == JobStatus::Queued && !self.may_run(&job).await;
        let waiting_for = waiting_for
            .or(is_left_to_another.then(|| format!("service {}, which it was submitted to", job.service)));
        let Submitted { masked: input, messages, .. } = self.submitted(job.id).await?;
        let messages = messages.into_iter().map(|message| message.masked).collect();
        let mut content = JobContent { input, messages, waiting_for, ..JobContent::default() };
        let found = job.attempts.iter().rfind(|one| attempt.is_none_or(|number| one.number == number));
        let (call_id, is_open) = match (found, attempt) {
            (Some(found), _) => (found.call_id, found.ended_at.is_none()),
            (None, Some(number)) => {
                return Err(Code::NotFound.because(format!("job {} has no attempt {number}", job.id)));
            }
            (None, None) => return Ok((job, content)),
        };
        content.result = self.audit.result_of(call_id).await?;
        content.tool_calls = self.audit.tool_calls_of(call_id, is_open).await?;
        let printed = self.audit.printed(call_id, offset, OUTPUT_RETURNED_CHARS as u64).await?;
        (content.output, content.total_bytes, content.pruned) =
            (printed.text, printed.total, printed.is_pruned);
        (content.offset, content.next_offset) = (printed.offset, printed.next_offset);
        Ok((job, content))
    }
}
