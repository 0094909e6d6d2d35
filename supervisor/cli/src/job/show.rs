//! Prints jobs for the owner.

use habitat_api::{Attempt, Denial, HeldBack, Job, JobContent, JobStatus, JobWith, Json};
use serde::de::DeserializeOwned;

use crate::print::{self, or_blank};

pub fn list(jobs: &[Job], json: bool) -> anyhow::Result<()> {
    print::list(jobs, json, ["ID", "STATUS", "WORKER", "BY", "SUBMITTED", "ATTEMPTS", "WORKSPACE"], |job| {
        [
            job.id.to_string(),
            status(job),
            job.worker.clone(),
            job.principal.clone(),
            job.created_at.to_string(),
            job.attempts.len().to_string(),
            job.workspace.display().to_string(),
        ]
    })
}

pub fn job((job, content): (Job, JobContent), json: bool) -> anyhow::Result<()> {
    if json {
        return print::json(&JobWith::from((job, content)));
    }
    let given = |name: &str| or_blank(Some(&content.input.0[name]).filter(|value| !value.is_null()));
    print::fields([
        ("id", job.id.to_string()),
        ("status", status(&job)),
        ("waiting for", or_blank(content.waiting_for.as_ref())),
        ("command", given("command")),
        ("prompt", given("prompt")),
        ("newest message", or_blank(content.messages.last())),
        ("answer", or_blank(content.result.0["answer"].as_str())),
        ("tool calls", tool_calls(&content)),
        ("worker", job.worker),
        ("profile", job.profile),
        ("by", job.principal),
        ("workspace", job.workspace.display().to_string()),
        ("submitted", job.created_at.to_string()),
    ])?;
    if !job.attempts.is_empty() {
        print::list(
            &job.attempts,
            false,
            ["ATTEMPT", "STATUS", "EXIT", "STARTED", "ENDED", "AUDIT RECORD"],
            row,
        )?;
    }
    problems(&content.result).iter().try_for_each(|line| print::line(print::one_line(line)))?;
    if job.status == JobStatus::Interrupted {
        let id = job.id;
        print::notice(format_args!(
            "look at what it has done, then use `anima job retry {id}` or `anima job reconcile {id}`"
        ));
    }
    Ok(())
}

pub fn status(job: &Job) -> String {
    let failure =
        job.attempts.last().and_then(|last| last.failure).filter(|_| job.status == JobStatus::Failed);
    format!("{}{}", job.status, or_blank(failure.map(|failure| format!(" ({failure})"))))
}

/// Counts the tool calls by status.
fn tool_calls(content: &JobContent) -> String {
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    content.tool_calls.iter().for_each(|call| *counts.entry(call.status.to_string()).or_default() += 1);
    Vec::from_iter(counts.iter().map(|(status, count)| format!("{count} {status}"))).join(", ")
}

fn row(attempt: &Attempt) -> [String; 6] {
    let found = attempt.finding.as_ref().map(|finding| format!(", reconciled in record {}", finding.record));
    [
        attempt.number.to_string(),
        format!("{}{}", attempt.status, or_blank(found)),
        or_blank(attempt.exit_code),
        attempt.started_at.to_string(),
        or_blank(attempt.ended_at),
        attempt.call_id.to_string(),
    ]
}

/// Why an attempt did not start, what it was denied, what was held back, and what it has changed.
pub fn problems(Json(result): &Json) -> Vec<String> {
    fn lines<T: DeserializeOwned + ToString>(list: &serde_json::Value) -> impl Iterator<Item = String> {
        serde_json::from_value::<Vec<T>>(list.clone())
            .unwrap_or_default()
            .into_iter()
            .map(|one| one.to_string())
    }
    let error = result["error"].as_str().map(str::to_owned);
    error
        .into_iter()
        .chain(lines::<Denial>(&result["denials"]))
        .chain(lines::<HeldBack>(&result["held_back"]))
        .chain(lines::<String>(&result["warnings"]).map(|warning| format!("warning: {warning}")))
        .chain(result["changes"].as_str().map(str::to_owned))
        .collect()
}
