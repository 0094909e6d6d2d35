//! One request to a long-lived call, which the audit has as a call of its own.

use std::os::fd::AsFd;
use std::time::Duration;

use habitat_api::secret::random;
use habitat_api::{Fault, Json, NotRun, Time, ToolResult};
use habitat_policy::decision::Authorized;
use habitat_policy::faults::not_run;
use habitat_policy::secrets::{Secrets, Typing};
use habitat_protocol::call::{Answer, Query, Stream, Swept};
use habitat_protocol::checkpoints::{CallSource, WatchedCall};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{LongLivedCall, LongLivedCalls};
use crate::audit::{Entry, Returned, Transcript};
use crate::baselines::Hold;
use crate::caller::Caller;
use crate::pipeline::{Call, NotStarted};
use crate::process::{Process, add_line, streams_text};
use crate::watchers::Watched;

/// A long answer becomes several entries, as a command's output does.
const ENTRY_BYTES: usize = 256 << 10;

/// Why there is no answer: a status for the audit, and the words for the caller.
pub struct Unanswered {
    pub status: NotRun,
    pub text: String,
}

impl From<Unanswered> for NotStarted {
    fn from(unanswered: Unanswered) -> Self {
        Self::Fault(unanswered.into())
    }
}

impl From<Unanswered> for Fault {
    fn from(Unanswered { status, text }: Unanswered) -> Self {
        not_run(status, text)
    }
}

impl LongLivedCall {
    /// Waits for what was asked of it. One that takes longer than `limit` is stopped.
    pub async fn wait<T>(
        &self,
        asking: impl Future<Output = Option<T>>,
        limit: Duration,
        caller: &mut Caller,
    ) -> Result<T, Unanswered> {
        let (status, text) = match caller.unless_gone(timeout(limit, asking)).await {
            Some(Ok(Some(answer))) => return Ok(answer),
            Some(Ok(None)) => (NotRun::Failed, self.exit_report().await.to_owned()),
            Some(Err(_)) => {
                self.stop();
                let (name, seconds) = (&self.name, limit.as_secs_f64());
                let text = format!(
                    "{name} gave no answer in {seconds} s and was stopped; its next call starts it again"
                );
                (NotRun::TimedOut, text)
            }
            None => (NotRun::Stopped, "the call was given up by its caller".to_owned()),
        };
        Err(Unanswered { status, text })
    }
}

impl LongLivedCalls {
    /// Records `call`, masked, and then sends `request`. The runner adds the value of `secret` to that, and masks it from
    /// then on.
    pub async fn ask(
        &self,
        long_lived: &LongLivedCall,
        call: &mut Call<'_>,
        request: Json,
        secret: Option<Authorized<Typing>>,
        limit: Duration,
    ) -> Result<ToolResult, Fault> {
        let (process, started, Call { info, caller, .. }) = (&long_lived.process, Instant::now(), call);
        let Secrets { mut wanted, items, .. } =
            secret.map(|secret| secret.into_inner().secrets).unwrap_or_default();
        let query = match wanted.pop().zip(process.masked_runner.upgrade()) {
            Some((wanted, runner)) => {
                let tag = format!("{:032x}", u128::from_le_bytes(random()));
                self.vault
                    .deliver_tagged(vec![wanted], Some(tag.clone()), runner.secret_channel.as_fd())
                    .await?;
                Query::RequestWith(request, tag)
            }
            None => Query::Request(request),
        };
        let watcher = match long_lived.site.as_ref().filter(|_| long_lived.has_checkpoints) {
            Some(site) => {
                Some(self.launcher.checkpoint(&site.workspace, site.repository.clone(), caller).await?)
            }
            None => None,
        };
        let hold = long_lived.site.clone().map(|site| Hold::new(&self.baselines, site));
        info.input = long_lived.wait(process.mask(info.input.clone()), limit, caller).await?;
        let mut entry = info.entry(&[&long_lived.items[..], &items].concat());
        entry.facts["process"] = process.id.into();
        let call_id = self.audit.append(vec![entry], |_, _| {}).await?;

        self.audit.open_call(call_id);
        let conversation = info.origin.conversation.clone();
        let call = WatchedCall {
            id: call_id,
            began: Time::now(),
            source: CallSource::Tool,
            conversation,
            job: None,
        };
        let watched =
            if let Some(watcher) = watcher { Some(Watched::start(watcher, call).await) } else { None };
        let (status, answer) = match long_lived.wait(process.query(query), limit, caller).await {
            Ok(answer) => (if answer.is_error { "failed" } else { "succeeded" }, answer),
            Err(Unanswered { status, text }) => (status.into(), Answer::error(text)),
        };
        if status == "timed_out" {
            self.note_error(&long_lived.name, &answer.text);
        }
        let result =
            self.finish_request(call_id, &long_lived.process, status, answer, (hold, watched), started).await;
        self.audit.close_call(call_id);
        Ok(result)
    }

    async fn finish_request(
        &self,
        call_id: i64,
        process: &Process,
        status: &str,
        mut answer: Answer,
        (hold, watched): (Option<Hold>, Option<Watched>),
        started: Instant,
    ) -> ToolResult {
        process.name_approvals(&mut answer.denials);
        // A long-lived call may live for hours, and what it plants must not wait for its end.
        let swept = match &hold {
            Some(hold) => hold.sweep_meanwhile(process.id).await,
            None => Swept::default(),
        };
        let (denials, duration_ms) = (answer.denials, started.elapsed().as_millis() as u64);
        let mut result = Some(answer.result.0).filter(Value::is_object).unwrap_or_else(|| json!({}));
        result["status"] = status.into();
        result["timed_out"] = (status == "timed_out").into();
        result["duration_ms"] = duration_ms.into();
        result["masked"] = answer.masked.into();
        result["jail"] = json!(self.machine.jail);
        result["denials"] = json!(denials);
        result["held_back"] = json!([]);

        let (mut transcript, mut output) = (Transcript::default(), Vec::new());
        for bytes in answer.text.as_bytes().chunks(ENTRY_BYTES) {
            transcript.push(Stream::Stdout, bytes.to_vec(), false);
            output.extend(transcript.take_entries(call_id));
        }
        let (mut warnings, mut held_back) = (swept.failures.clone(), Vec::new());
        if let Some(watched) = watched {
            warnings.extend(
                watched.end(&Vec::from_iter(swept.undone.iter().map(|undone| undone.path.clone()))).await,
            );
        }
        let entries = |changes, warning| {
            held_back = changes;
            warnings.extend(warning);
            result["held_back"] = json!(held_back);
            let facts = json!({
                "status": status, "duration_ms": duration_ms, "denials": denials.len(), "held_back": held_back.len(),
            });
            output.push(Entry::part("finished", call_id).facts(facts).payload(result.to_string()));
            output
        };
        if let Err(fault) = self.baselines.finish_call(call_id, hold, Some(swept), entries).await {
            warnings.push(format!("the call's end could not be recorded: {fault}"));
        }
        self.running.note_denials(&process.workspace, &denials);

        let returned = Returned::of(transcript.unread);
        result["truncated"] = returned.is_truncated.into();
        let mut text = streams_text(&returned, call_id);
        let lines = (denials.iter().map(ToString::to_string))
            .chain(held_back.iter().map(ToString::to_string))
            .chain(warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.for_each(|line| add_line(&mut text, &line));
        ToolResult { call_id, is_error: answer.is_error, text, result: Json(result) }
    }
}
