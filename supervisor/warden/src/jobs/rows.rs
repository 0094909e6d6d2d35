//! A job as a row. Its state, its event and its audit entry are one commit, since the event is that entry.

use std::path::Path;

use habitat_api::{Code, Context, Digest, Fault, Job, JobSubmit, Json, Reference, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::messages::FollowUp;
use super::states::{Step, advance, open_attempt};
use crate::audit::{Entry, Origin};
use crate::data_key::DataKey;
use crate::principal::Principal;
use crate::store::{Batch, Row, damaged, values};
use crate::warden::Warden;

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

pub fn read_job(row: &mut Row, key: &DataKey) -> Result<Job, Fault> {
    let id: i64 = row.take()?;
    key.open_json(&format!("job {id}"), &row.take::<Vec<u8>>()?)
}

pub fn insert(
    job: &Job,
    submitted: &Submitted,
    caller_key: Option<String>,
    key: &DataKey,
    batch: &mut Batch,
) {
    let (state, submitted) = (seal(job, key), key.seal_json(&submitted_place(job.id), submitted));
    batch.guard( "INSERT INTO jobs (id, status, caller, caller_key, state, submitted) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
        values![job.id, job.status.to_string(), caller_of(job), caller_key, state, submitted],
    );
}

/// It counts only if nobody else has written the row since the step before.
pub fn update(job: &Job, key: &DataKey, batch: &mut Batch) {
    batch.guard( "UPDATE jobs SET status = $1, state = $2, service = $3, revision = $4 WHERE id = $5 AND revision = $4 - 1", values![job.status.to_string(), seal(job, key), open_attempt(job).map(|attempt| attempt.service), job.revision, job.id], );
}

fn seal(job: &Job, key: &DataKey) -> Vec<u8> {
    key.seal_json(&format!("job {}", job.id), job)
}

fn submitted_place(id: i64) -> String {
    format!("job {id} submitted")
}

/// It is the job's principal's, whoever has brought it about.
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

impl Warden {
    pub(super) async fn job_row(&self, id: i64) -> Result<Option<Job>, Fault> {
        let row = self.store.one("SELECT id, state FROM jobs WHERE id = $1", values![id]).await?;
        row.map(|mut row| read_job(&mut row, &self.audit.key)).transpose()
    }

    /// Another's job is as absent as one that never was.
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
        let profiles = self.profiles().await?;
        Ok(Some(agent_caller(&who.profile(&profiles, None)?.name, who.workspace()?)))
    }

    pub(super) async fn submitted(&self, id: i64) -> Result<Submitted, Fault> {
        let mut row = self
            .store
            .one("SELECT submitted FROM jobs WHERE id = $1", values![id])
            .await?
            .ok_or_else(damaged)?;
        self.audit.key.open_json(&submitted_place(id), &row.take::<Vec<u8>>()?)
    }

    /// As a call of that job would have it masked.
    pub(super) async fn mask_for(&self, job: &Job, text: String) -> Result<String, Fault> {
        let Submitted { context, request, .. } = self.submitted(job.id).await?;
        self.mask_note(&Principal::owner(context), &job.profile, &request, text).await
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
                Batch::add(batch, "UPDATE jobs SET submitted = $1 WHERE id = $2", values![sealed, job.id]);
            }
        };
        self.audit.append(vec![entry], write).await?;
        self.store.sync().await.map(|()| job)
    }
}
