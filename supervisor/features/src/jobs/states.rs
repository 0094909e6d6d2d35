//! What may happen to a job in each state. Nothing here touches the store or a process.

use habitat_api::{Attempt, Conclusion, Finding, Job, JobStatus, Time, WorkerFailure};
use habitat_policy::profiles::WorkerKind;

const MOST_ATTEMPTS: usize = 100;

#[derive(Clone, Debug)]
pub enum Step {
    Start {
        call_id: i64,
        service: i64,
    },
    /// It was refused before its command started.
    Refuse {
        call_id: i64,
        service: i64,
    },
    End(Ended),
    Pause,
    Resume,
    /// Cancels a job that is not running. A running one is stopped, and then takes the step `End`.
    Cancel,
    /// Asks the service that runs the job to cancel it.
    AskToCancel {
        by: String,
    },
    Retry,
    Reconcile(Finding),
    Message,
}

#[derive(Clone, Debug, Default)]
pub struct Ended {
    pub attempt: u32,
    pub status: JobStatus,
    pub exit_code: Option<i32>,
    pub failure: Option<WorkerFailure>,
    pub conversation: Option<String>,
    /// Messages that wait are then not taken up, also if the attempt has just succeeded.
    pub was_canceled: bool,
}

/// The attempt that has started and not ended.
pub fn open_attempt(job: &Job) -> Option<&Attempt> {
    job.attempts.last().filter(|attempt| attempt.ended_at.is_none())
}

/// The job after `step`, or why it cannot be taken.
pub fn advance(old: &Job, step: Step, now: Time) -> Result<Job, String> {
    use JobStatus::*;
    let (mut job, open) = (
        Job { updated_at: now, revision: old.revision + 1, ..old.clone() },
        open_attempt(old).map(|attempt| attempt.number),
    );
    let number = old.attempts.len() as u32 + 1;
    let attempt = |call_id, service, status, ended_at| Attempt {
        number,
        service,
        status,
        call_id,
        started_at: now,
        ended_at,
        exit_code: None,
        failure: None,
        message: old.message,
        finding: None,
    };
    let cannot = |what: &str| Err(format!("job {} is {}, so it cannot {what}", old.id, old.status));
    job.status = match (step, old.status) {
        (Step::Start { call_id, service }, Queued) => {
            job.attempts.push(attempt(call_id, service, Running, None));
            Running
        }
        (Step::Refuse { call_id, service }, Queued) => {
            job.attempts.push(attempt(call_id, service, Failed, Some(now)));
            Failed
        }
        (Step::Start { .. } | Step::Refuse { .. }, _) => return cannot("start"),
        (Step::End(Ended { attempt, status, exit_code, failure, conversation, was_canceled }), _) => {
            match job.attempts.last_mut() {
                Some(last) if open == Some(attempt) && status.has_ended() => {
                    (last.status, last.exit_code, last.failure, last.ended_at) =
                        (status, exit_code, failure, Some(now));
                    job.conversation = conversation.or(job.conversation);
                    let was_canceled = job.cancel_asked_by.take().is_some() || was_canceled;
                    let has_more = status == Succeeded && old.message < old.message_count;
                    job.message += u32::from(has_more);
                    if has_more && was_canceled {
                        Canceled
                    } else if has_more {
                        Queued
                    } else {
                        status
                    }
                }
                _ => {
                    return Err(format!(
                        "attempt {attempt} of job {} is over, and changes nothing any more",
                        old.id
                    ));
                }
            }
        }
        (Step::Pause, Queued | Running) => Paused,
        (Step::Pause, _) => return cannot("be paused"),
        (Step::Resume, Paused) if open.is_some() => Running,
        (Step::Resume, Paused) => Queued,
        (Step::Resume, _) => return cannot("be resumed"),
        (Step::Cancel, Queued | Paused) if open.is_none() => Canceled,
        (Step::AskToCancel { by }, status) if open.is_some() => {
            job.cancel_asked_by = Some(by);
            status
        }
        (Step::Cancel | Step::AskToCancel { .. }, _) => return cannot("be canceled"),
        (Step::Message, _) if old.worker.parse() == Ok(WorkerKind::Command) => {
            return Err(format!("job {} runs a command, which takes no message; submit another job", old.id));
        }
        (Step::Retry | Step::Message, _)
            if old.attempts.len() + (old.message_count - old.message) as usize >= MOST_ATTEMPTS =>
        {
            return Err(format!("a job may have {MOST_ATTEMPTS} attempts; submit it anew"));
        }
        (Step::Message, status) if status.has_ended() && old.conversation.is_none() => {
            return Err(format!("the worker of job {} has begun no conversation; retry the job", old.id));
        }
        (Step::Message, status) if status.has_ended() => {
            job.message_count += 1;
            job.message = job.message_count;
            Queued
        }
        (Step::Message, status) => {
            job.message_count += 1;
            status
        }
        (Step::Retry, Failed | TimedOut | Canceled | Interrupted) => Queued,
        (Step::Retry, _) => return cannot("be retried"),
        (Step::Reconcile(finding), Interrupted) => {
            let status = if finding.outcome == Conclusion::Succeeded { Succeeded } else { Failed };
            job.attempts.last_mut().into_iter().for_each(|last| last.finding = Some(finding.clone()));
            status
        }
        (Step::Reconcile(_), _) => return cannot("be reconciled; only an interrupted one can"),
    };
    if let Some(last) = job.attempts.last_mut().filter(|last| last.ended_at.is_none()) {
        last.status = job.status;
    }
    Ok(job)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn queued() -> Job {
        Job { worker: "claude".into(), ..Job::default() }
    }

    fn end(attempt: u32, status: JobStatus) -> Step {
        Step::End(Ended { attempt, status, conversation: Some("id".into()), ..Ended::default() })
    }

    #[test]
    fn messages_wait_for_a_success_and_a_new_one_passes_over_those_behind_a_failure() {
        use JobStatus::*;
        let (mut job, start) = (queued(), || Step::Start { call_id: 1, service: 0 });
        for (step, status, message) in [
            (Step::Message, Queued, 0),
            (start(), Running, 0),
            (Step::Message, Running, 0),
            (end(1, Succeeded), Queued, 1),
            (start(), Running, 1),
            (end(2, Failed), Failed, 1),
            (Step::Retry, Queued, 1),
            (Step::Cancel, Canceled, 1),
            (Step::Message, Queued, 3),
            (start(), Running, 3),
            (end(3, Succeeded), Succeeded, 3),
        ] {
            job = advance(&job, step, Time(1)).unwrap();
            assert_eq!((job.status, job.message), (status, message));
        }
    }

    #[test]
    fn a_stale_attempt_changes_nothing() {
        let steps = [
            Step::Start { call_id: 1, service: 0 },
            end(1, JobStatus::Interrupted),
            Step::Retry,
            Step::Start { call_id: 2, service: 0 },
        ];
        let job = steps.into_iter().fold(queued(), |job, step| advance(&job, step, Time(1)).unwrap());
        assert!(advance(&job, end(1, JobStatus::Succeeded), Time(2)).unwrap_err().contains("attempt 1"));
        assert_eq!(
            advance(&job, end(2, JobStatus::Succeeded), Time(2)).unwrap().status,
            JobStatus::Succeeded
        );
    }

    #[test]
    fn in_any_order_of_steps_one_attempt_is_open_at_most_and_only_a_retry_allows_another() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let (mut job, mut retries) = (queued(), 0);
            for _ in 0..60 {
                let (attempt, finding) = (
                    random.random_range(0..4),
                    Finding { outcome: Conclusion::Failed, by: String::new(), record: 0 },
                );
                let steps = [
                    Step::Start { call_id: 1, service: 0 },
                    Step::Refuse { call_id: 1, service: 0 },
                    end(attempt, JobStatus::Interrupted),
                    end(attempt, JobStatus::Failed),
                    Step::Pause,
                    Step::Resume,
                    Step::Cancel,
                    Step::Retry,
                    Step::Reconcile(finding),
                ];
                let step = steps[random.random_range(0..steps.len())].clone();
                let Ok(next) = advance(&job, step.clone(), Time(1)) else { continue };
                retries += usize::from(matches!(step, Step::Retry));
                job = next;
                assert!(job.attempts.len() <= retries + 1);
                assert!(job.attempts.iter().rev().skip(1).all(|attempt| attempt.ended_at.is_some()));
                assert!(
                    open_attempt(&job)
                        .is_none_or(|open| open.status == job.status && !job.status.has_ended())
                );
                assert!(job.status != JobStatus::Running || open_attempt(&job).is_some());
            }
        }
    }
}
