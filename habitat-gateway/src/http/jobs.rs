//! The job routes whose JSON differs from the warden's request.

use habitat_api::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::exchange::Exchange;
use super::idempotency::idempotency_key;

type Controlled = Result<JobWith<Warning>, Fault>;

pub async fn submit(mut exchange: Exchange, mut submit: JobSubmit) -> Result<Job, Fault> {
    submit.idempotency_key = idempotency_key(&mut exchange, submit.idempotency_key).await?;
    exchange.ask(submit, &[]).await
}

pub async fn submit_as_owner(mut exchange: Exchange, mut submit: JobSubmit) -> Result<Job, Fault> {
    submit.idempotency_key = idempotency_key(&mut exchange, submit.idempotency_key).await?;
    exchange.ask(SubmitAsOwner(submit), &[]).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FollowUp {
    id: Reference,
    /// What the worker is to do next.
    message: String,
    /// Narrows the worker's tools from this message on.
    capability_mask: Option<CapabilityMask>,
    /// The same key with the same text sends nothing again.
    idempotency_key: Option<String>,
}

pub async fn message(mut exchange: Exchange, body: FollowUp) -> Result<Job, Fault> {
    let idempotency_key = idempotency_key(&mut exchange, body.idempotency_key).await?;
    let control = JobControl {
        message: Some(body.message),
        capability_mask: body.capability_mask,
        idempotency_key,
        ..JobControl::of(body.id, JobAction::Message)
    };
    exchange.ask(control, &[]).await.map(|(job, _)| job)
}

pub async fn get(mut exchange: Exchange, get: JobGet) -> Result<JobWith<JobContent>, Fault> {
    exchange.ask(get, &[]).await.map(JobWith::from)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OneJob {
    id: Reference,
}

pub async fn pause(exchange: Exchange, job: OneJob) -> Controlled {
    control(exchange, job, JobAction::Pause).await
}

pub async fn resume(exchange: Exchange, job: OneJob) -> Controlled {
    control(exchange, job, JobAction::Resume).await
}

pub async fn cancel(exchange: Exchange, job: OneJob) -> Controlled {
    control(exchange, job, JobAction::Cancel).await
}

pub async fn retry(exchange: Exchange, job: OneJob) -> Controlled {
    control(exchange, job, JobAction::Retry).await
}

async fn control(mut exchange: Exchange, OneJob { id }: OneJob, action: JobAction) -> Controlled {
    exchange.ask(JobControl::of(id, action), &[]).await.map(JobWith::from)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reconcile {
    id: Reference,
    /// What the interrupted work was found to have come to.
    outcome: Conclusion,
    /// How that is known.
    note: Option<String>,
}

pub async fn reconcile(
    mut exchange: Exchange,
    Reconcile { id, outcome, note }: Reconcile,
) -> Result<Job, Fault> {
    let control = JobControl { outcome: Some(outcome), note, ..JobControl::of(id, JobAction::Reconcile) };
    exchange.ask(control, &[]).await.map(|(job, _)| job)
}
