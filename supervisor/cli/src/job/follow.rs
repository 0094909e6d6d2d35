//! `anima job logs` and `wait`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use habitat_api::{JobGet, JobStatus, ListEvents, Reference};

use super::show;
use crate::print;
use crate::session::Session;

/// The pause between reads. Reading a running job's output adds an audit entry, which would wake this loop
/// again.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub async fn logs(
    session: &Session,
    id: Reference,
    mut attempt: Option<u32>,
    follows: bool,
) -> anyhow::Result<()> {
    let mut offset = 0;
    loop {
        let events = EventWaiter::from_now(session).await?;
        let (job, content) = session.ask(JobGet { id: id.clone(), attempt, offset: Some(offset) }).await?;
        // A job that is queued for a retry has only the previous attempt's output so far.
        let is_old = follows
            && attempt.is_none()
            && !job.status.has_ended()
            && job.attempts.iter().all(|one| one.ended_at.is_some());
        if !is_old {
            let text = if io::stdout().is_terminal() {
                print::safe(&content.output.replace("\r\n", "\n"))
            } else {
                content.output
            };
            io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())?;
            (offset, attempt) =
                (content.next_offset, attempt.or(job.attempts.last().map(|last| last.number)));
            if offset < content.total_bytes {
                continue;
            }
            let is_over =
                job.attempts.iter().all(|one| Some(one.number) != attempt || one.ended_at.is_some());
            if !follows || is_over {
                if content.pruned {
                    print::notice("audit.max_mb or audit.keep_days has removed output of this job");
                }
                show::problems(&content.result).iter().for_each(print::notice);
                return Ok(());
            }
        }
        events.wait().await?;
    }
}

pub async fn wait(session: &Session, id: Reference, json: bool) -> anyhow::Result<ExitCode> {
    loop {
        let events = EventWaiter::from_now(session).await?;
        let (job, content) =
            session.ask(JobGet { id: id.clone(), attempt: None, offset: Some(u64::MAX) }).await?;
        if job.status.has_ended() {
            if json {
                print::json(&job)
            } else {
                print::line(format_args!("job {} is {}", job.id, show::status(&job)))
            }?;
            content.result.0["changes"].as_str().into_iter().for_each(print::notice);
            return Ok(if job.status == JobStatus::Succeeded {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            });
        }
        events.wait().await?;
    }
}

struct EventWaiter<'a>(&'a Session, i64);

impl<'a> EventWaiter<'a> {
    async fn from_now(session: &'a Session) -> anyhow::Result<Self> {
        Ok(Self(session, session.ask(ListEvents { after: None, waits: false }).await?.cursor))
    }

    async fn wait(self) -> anyhow::Result<()> {
        tokio::time::sleep(POLL_INTERVAL).await;
        self.0.ask(ListEvents { after: Some(self.1), waits: true }).await.map(drop)
    }
}
