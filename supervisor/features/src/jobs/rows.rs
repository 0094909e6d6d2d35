//! A job as a row. Its state, its event and its audit entry are one commit, since the event is that entry.

use std::path::Path;

use habitat_api::{Code, Fault, Job, Json, Reference, Time};
use habitat_policy::principal::{Origin, Principal};
use habitat_store::tables::jobs::{JobRow, NewJob};
use habitat_store::{Batch, tables};
use habitat_warden::audit::Entry;
use habitat_warden::data_key::DataKey;
use serde_json::json;

use super::Jobs;
use super::states::{Step, advance, open_attempt};
use super::turn::Submitted;

/// Whose jobs these are. Agents on stdio share a name, and are told apart by where and how they work.
pub fn caller_of(job: &Job) -> String {
    match job.principal.as_str() {
        "agent" => agent_caller(&job.profile, &job.workspace),
        name => name.to_owned(),
    }
}

fn agent_caller(profile: &str, workspace: &Path) -> String {
    format!("agent {profile} {}", workspace.display())
}

pub fn read_job(JobRow { id, state }: &JobRow, key: &DataKey) -> Result<Job, Fault> {
    key.open_json(&format!("job {id}"), state)
}

pub fn insert(
    job: &Job,
    submitted: &Submitted,
    caller_key: Option<String>,
    key: &DataKey,
    batch: &mut Batch,
) {
    let (row, submitted) = (seal(job, key), key.seal_json(&submitted_place(job.id), submitted));
    tables::jobs::insert(
        NewJob { row, status: job.status, caller: caller_of(job), caller_key, submitted },
        batch,
    );
}

/// It counts only if nobody else has written the row since the step before.
pub fn update(job: &Job, key: &DataKey, batch: &mut Batch) {
    let service = open_attempt(job).map(|attempt| attempt.service);
    tables::jobs::update(seal(job, key), job.status, service, job.revision, batch);
}

fn seal(job: &Job, key: &DataKey) -> JobRow {
    JobRow { id: job.id, state: key.seal_json(&format!("job {}", job.id), job) }
}

fn submitted_place(id: i64) -> String {
    format!("job {id} submitted")
}

/// The entry belongs to the job's principal, whoever has caused it.
pub fn entry(job: &Job, kind: &'static str, by: &str) -> Entry {
    let workspace = Some(job.workspace.to_string_lossy().into_owned());
    let facts = json!({ "job": job.id, "status": job.status, "attempt": job.attempts.len(), "by": by });
    Entry::new(kind, Origin { principal: job.principal.clone(), workspace, conversation: None }).facts(facts)
}

fn kind_of(step: &Step) -> &'static str {
    match step {
        Step::Start { .. } => "job.started",
        Step::Refuse { .. } | Step::End(_) | Step::Cancel => "job.ended",
        Step::AskToCancel { .. } => "job.cancel_asked",
        Step::Pause => "job.paused",
        Step::Resume => "job.resumed",
        Step::Retry => "job.queued",
        Step::Reconcile(_) => "job.reconciled",
        Step::Message => "job.message",
    }
}

impl Jobs {
    pub(super) async fn job_row(&self, id: i64) -> Result<Option<Job>, Fault> {
        let row = tables::jobs::by_id(&self.store, id).await?;
        row.map(|row| read_job(&row, &self.audit.key)).transpose()
    }

    /// Another caller's job is reported as missing.
    pub(super) async fn own_job(&self, who: &Principal, id: &Reference) -> Result<Job, Fault> {
        let (job, caller) = (self.job_row(id.as_id().unwrap_or(0)).await?, self.job_caller(who).await?);
        job.filter(|job| caller.is_none_or(|caller| caller == caller_of(job)))
            .ok_or_else(|| Code::NotFound.because(format!("there is no job {:.40}", id.0)))
    }

    /// As [`caller_of`] names it. `None` for one who sees every job.
    pub(super) async fn job_caller(&self, who: &Principal) -> Result<Option<String>, Fault> {
        if who.connection().is_none() {
            return Ok((!who.sees_everything()).then(|| who.name.clone()));
        }
        let profiles = self.profiles.load().await?;
        Ok(Some(agent_caller(&who.profile(&profiles, None)?.name, who.workspace()?)))
    }

    pub(super) async fn submitted(&self, id: i64) -> Result<Submitted, Fault> {
        self.audit.key.open_json(&submitted_place(id), &tables::jobs::submitted(&self.store, id).await?)
    }

    /// Masks `text` as a call of that job would.
    pub(super) async fn mask_for(&self, job: &Job, text: String) -> Result<String, Fault> {
        let Submitted { context, request, .. } = self.submitted(job.id).await?;
        let (owner, profiles) = (Principal::owner(context), self.profiles.load().await?);
        let profile =
            owner.profile(&profiles, Some(&job.profile)).or_else(|_| owner.profile(&profiles, None))?;
        let masked = self.recorder.mask(&owner, profile, &Json::of(&request), Json(text.into())).await?;
        Ok(masked.0.as_str().unwrap_or_default().to_owned())
    }

    /// Takes a step, and returns once it is on the disk. `old` was read under the jobs' lock, which is still held.
    pub(super) async fn take_step(&self, old: &Job, step: Step, by: &str) -> Result<Job, Fault> {
        self.take_step_with(old, step, by, None, None).await
    }

    /// `remark` is masked, and becomes the entry's payload.
    pub(super) async fn take_step_with(
        &self,
        old: &Job,
        step: Step,
        by: &str,
        remark: Option<serde_json::Value>,
        submitted: Option<&Submitted>,
    ) -> Result<Job, Fault> {
        let (kind, now) = (kind_of(&step), Time::now());
        let mut job = advance(old, step, now).map_err(|problem| Code::Conflict.because(problem))?;
        let entry =
            Entry { payload: remark.map(|remark| remark.to_string().into()), ..entry(&job, kind, by) };
        let write = |record, batch: &mut _| {
            let finding = job.attempts.last_mut().and_then(|last| last.finding.as_mut());
            finding
                .into_iter()
                .filter(|finding| finding.record == 0)
                .for_each(|finding| finding.record = record);
            update(&job, &self.audit.key, batch);
            if let Some(submitted) = submitted {
                let sealed = self.audit.key.seal_json(&submitted_place(job.id), submitted);
                tables::jobs::update_submitted(job.id, sealed, batch);
            }
        };
        self.audit.append(vec![entry], write).await?;
        self.store.sync().await.map(|()| job)
    }
}
