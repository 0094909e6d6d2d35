//! One request to a long-lived call, which the audit has as a call of its own.

use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::secret::random;
use habitat_api::{AskedItem, Fault, Json, NotRun, ToolResult, Wanted};
use habitat_protocol::call::{Answer, Query, Stream, Swept};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::clip::Returned;
use super::ending::{add_line, streams_text};
use super::transcript::Transcript;
use super::{Asked, LongLivedCall};
use crate::audit::Entry;
use crate::baselines::Hold;
use crate::connections::Caller;
use crate::faults::not_run;
use crate::store::Batch;
use crate::warden::Warden;

/// A long answer becomes several entries, as a command's output does.
const ENTRY_BYTES: usize = 256 << 10;

/// What a long-lived call is to do.
pub struct Order {
    pub request: Json,
    /// For this request alone. The long-lived call's runner masks it from then on.
    pub secret: Option<Wanted>,
    /// Those that it uses, besides the long-lived call's own.
    pub items: Vec<AskedItem>,
}

impl From<Json> for Order {
    fn from(request: Json) -> Self {
        Self { request, secret: None, items: Vec::new() }
    }
}

/// Why there is no answer: a status for the audit, and the words for the caller.
pub struct Unanswered {
    pub status: NotRun,
    pub text: String,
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
            Some(Ok(None)) => (NotRun::Failed, self.last_words().await.to_owned()),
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

impl Warden {
    /// `asked` is what the audit gets, masked, before the long-lived call gets `order`.
    pub async fn ask_long_lived(
        self: &Rc<Self>,
        long_lived: &LongLivedCall,
        asked: &mut Asked,
        order: impl Into<Order>,
        limit: Duration,
        caller: &mut Caller,
    ) -> Result<ToolResult, Fault> {
        let (process, started) = (&long_lived.process, Instant::now());
        let Order { request, secret, items } = order.into();
        let query = match secret.zip(process.listener.upgrade()) {
            Some((wanted, listener)) => {
                let tag = format!("{:032x}", u128::from_le_bytes(random()));
                self.deliver_tagged(vec![wanted], Some(tag.clone()), listener.secret_channel.as_fd()).await?;
                Query::RequestWith(request, tag)
            }
            None => Query::Request(request),
        };
        let hold = long_lived.site.clone().map(|site| Hold::new(self, site));
        asked.input = long_lived.wait(process.mask(asked.input.clone()), limit, caller).await?;
        let mut entry = asked.entry(&[&long_lived.items[..], &items].concat());
        entry.facts["process"] = process.id.into();
        let call_id = self.audit.append(vec![entry], |_, _| {}).await?;

        self.long_lived_calls.answering.borrow_mut().insert(call_id);
        let (status, answer) = match long_lived.wait(process.query(query), limit, caller).await {
            Ok(answer) => (if answer.is_error { "failed" } else { "succeeded" }, answer),
            Err(Unanswered { status, text }) => (status.into(), Answer::error(text)),
        };
        if status == "timed_out" {
            self.long_lived_calls.note_trouble(&long_lived.name, &answer.text);
        }
        let result = self.conclude_request(call_id, long_lived, status, answer, hold, started).await;
        self.long_lived_calls.answering.borrow_mut().remove(&call_id);
        Ok(result)
    }

    async fn conclude_request(
        self: &Rc<Self>,
        call_id: i64,
        long_lived: &LongLivedCall,
        status: &str,
        mut answer: Answer,
        hold: Option<Hold>,
        started: Instant,
    ) -> ToolResult {
        long_lived.process.name_approvals(&mut answer.denials);
        // A long-lived call may live for hours, and what it plants must not wait for its end.
        let swept = match &hold {
            Some(hold) => hold.sweep().await,
            None => Swept::default(),
        };
        let (mut warnings, mut kept) = (swept.failures.clone(), Default::default());
        if let Some(site) = hold
            .as_ref()
            .map(|hold| &hold.site)
            .filter(|_| !(swept.undone.is_empty() && swept.learned.is_empty()))
        {
            match self.keep_aside(site, call_id, &swept).await {
                Ok(aside) => kept = aside,
                Err(fault) => {
                    warnings.push(format!("changes were held back, and are not yet kept aside: {fault}"))
                }
            }
        }
        let is_unkept = kept.held_back.len() < swept.undone.len();
        let (held_back, denials, duration_ms) =
            (kept.held_back, answer.denials, started.elapsed().as_millis() as u64);
        let mut result = Some(answer.result.0).filter(Value::is_object).unwrap_or_else(|| json!({}));
        result["status"] = status.into();
        result["timed_out"] = (status == "timed_out").into();
        result["duration_ms"] = duration_ms.into();
        result["masked"] = answer.masked.into();
        result["jail"] = json!(self.boot.jail);
        result["denials"] = json!(denials);
        result["held_back"] = json!(held_back);

        let (mut transcript, mut entries) = (Transcript::default(), Vec::new());
        for bytes in answer.text.as_bytes().chunks(ENTRY_BYTES) {
            transcript.push(Stream::Stdout, bytes.to_vec(), false);
            entries.extend(transcript.take_entries(call_id));
        }
        let facts = json!({
            "status": status, "duration_ms": duration_ms, "denials": denials.len(), "held_back": held_back.len(),
        });
        entries.push(Entry::part("finished", call_id).facts(facts).payload(result.to_string()));
        let also = |_, batch: &mut Batch| {
            batch.extend(kept.rows);
            hold.into_iter().for_each(|hold| hold.release(Some(&swept), batch));
        };
        if let Err(fault) = self.audit.append(entries, also).await {
            warnings.push(format!("the call's end could not be recorded: {fault}"));
        }
        if let Some(site) = long_lived.site.clone().filter(|_| is_unkept) {
            tokio::task::spawn_local(self.clone().keep_aside_later(site, call_id, swept));
        }
        if !held_back.is_empty() {
            self.approvals.announce();
        }
        if !denials.is_empty() {
            self.denials.borrow_mut().insert(long_lived.process.workspace.clone(), denials.clone());
        }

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
