//! Shows one attempt of the chat's job as it goes on.

use std::collections::BTreeSet;
use std::io::{self, Write};

use habitat_api::{Approval, Job, JobGet, JobStatus, Reference, WORKER};

use crate::job::show;
use crate::session::Session;
use crate::{approvals, print};

pub struct Turn {
    /// The job's state when the message was sent.
    job: Job,
    offset: u64,
    is_mid_line: bool,
    waiting_for: Option<String>,
    seen: BTreeSet<i64>,
    asks: bool,
}

impl Turn {
    pub fn of(job: Job) -> Self {
        Self { job, offset: 0, is_mid_line: false, waiting_for: None, seen: BTreeSet::new(), asks: true }
    }

    /// Prints new output, and asks the owner about new approvals. Returns the job once it has ended.
    pub async fn catch_up(&mut self, session: &Session) -> anyhow::Result<Option<Job>> {
        let (job, content) = loop {
            let get =
                JobGet { id: Reference(self.job.id.to_string()), attempt: None, offset: Some(self.offset) };
            let (job, mut content) = session.ask(get).await?;
            // Until the new attempt starts, the output belongs to the previous one.
            if job.attempts.len() == self.job.attempts.len() {
                content.result.0.take();
                break (job, content);
            }
            io::stdout().write_all(print::safe(&content.output).as_bytes())?;
            io::stdout().flush()?;
            self.is_mid_line = content.output.chars().last().map_or(self.is_mid_line, |last| last != '\n');
            self.offset = content.next_offset;
            if self.offset >= content.total_bytes {
                break (job, content);
            }
        };
        if let Some(reason) = content.waiting_for.filter(|reason| self.waiting_for.as_ref() != Some(reason)) {
            print::notice(format_args!("waiting: {}", self.waiting_for.insert(reason)));
        }
        for approval in approvals::all(session, false).await? {
            if self.asks && self.is_own(&approval) && self.seen.insert(approval.id) {
                self.end_line()?;
                approvals::prompt_for(session, &approval).await?;
            }
        }
        if !job.status.has_ended() {
            return Ok(None);
        }
        self.end_line()?;
        match job.status {
            JobStatus::Canceled => print::notice("stopped"),
            _ => show::problems(&content.result)
                .iter()
                .filter(|line| *line != habitat_api::NO_CHANGES)
                .for_each(print::notice),
        }
        Ok(Some(job))
    }

    /// Stops asking the owner about approvals.
    pub fn stop_prompting(&mut self) -> anyhow::Result<()> {
        self.asks = false;
        self.end_line()
    }

    pub fn end_line(&mut self) -> anyhow::Result<()> {
        if std::mem::take(&mut self.is_mid_line) { print::line("") } else { Ok(()) }
    }

    /// Whether an approval may be this chat's. Approvals name no job, so those of the owner's other agents in
    /// this workspace match too.
    fn is_own(&self, approval: &Approval) -> bool {
        approval.workspace == self.job.workspace
            && match &approval.request {
                Some(request) => request.principal == WORKER && request.profile == self.job.profile,
                None => approval.created_at >= self.job.updated_at,
            }
    }
}
