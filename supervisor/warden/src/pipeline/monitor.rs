//! Follows a running call: its output goes to the audit as it comes, and its end is recorded.

use std::future::pending;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::Fault;
use habitat_api::network::APPROVAL_PENDING;
use habitat_policy::machine::Machine;
use habitat_protocol::call::{Attempt, CallControl, End, Outcome, Stream, Withheld};
use habitat_protocol::channel::{AsyncChannel, log_end, out_of_turn};
use habitat_protocol::checkpoints::CallSource;
use habitat_protocol::message::{FromRunner, ToRunner};
use habitat_protocol::role::Role;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};

use crate::activity::Activity;
use crate::admission::Slot;
use crate::approval_events::how_to_go_on;
use crate::approvals::{Approvals, OwnerAnswer, Question, Subject, WAIT};
use crate::audit::Audit;
use crate::audit::worker;
use crate::baselines::{Baselines, Hold};
use crate::injections::MaskedRunner;
use crate::process::{Ending, Process, ProcessFacts, Running};
use crate::watchers::Watched;

/// Output becomes an audit entry when it is this old at the latest.
const ENTRY_AGE: Duration = Duration::from_secs(1);

/// What a call that has just started holds until it ends.
pub(super) struct Started {
    pub channel: AsyncChannel<ToRunner>,
    pub slot: Slot,
    pub namespaces: Vec<OwnedFd>,
    pub hold: Option<Hold>,
    pub watched: Option<Watched>,
    pub masked_runner: Rc<MaskedRunner>,
    pub asking: Option<Asking>,
}

/// For a call whose runner may ask the owner about pushes, and perhaps about hosts that no rule names.
pub(super) struct Asking {
    pub question: Question,
    pub asks_about_hosts: bool,
}

impl Asking {
    /// `None` if the runner may not ask this.
    fn about(&self, attempt: &Attempt) -> Option<Question> {
        let subject = match attempt {
            Attempt::Connect(host) if self.asks_about_hosts && !host.is_wildcard() => {
                Subject::Host(host.clone())
            }
            Attempt::Connect(_) => return None,
            Attempt::Push(push) => Subject::Push(*push.clone()),
        };
        Some(Question { subject, ..self.question.clone() })
    }
}

pub struct Monitor {
    pub(super) machine: Rc<Machine>,
    audit: Rc<Audit>,
    activity: Rc<Activity>,
    running: Rc<Running>,
    approvals: Rc<Approvals>,
    baselines: Rc<Baselines>,
}

impl Monitor {
    pub(crate) fn new(
        machine: &Rc<Machine>,
        audit: &Rc<Audit>,
        activity: &Rc<Activity>,
        running: &Rc<Running>,
        approvals: &Rc<Approvals>,
        baselines: &Rc<Baselines>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            audit: audit.clone(),
            activity: activity.clone(),
            running: running.clone(),
            approvals: approvals.clone(),
            baselines: baselines.clone(),
        })
    }

    pub(super) fn follow(self: &Rc<Self>, facts: ProcessFacts, started: Started) -> Rc<Process> {
        let Started { channel, slot, namespaces, hold, watched, masked_runner, asking } = started;
        let transcript = self.audit.open_call(facts.id);
        let (process, mut controls) = Process::new(facts, slot, namespaces, &masked_runner, transcript);
        self.running.add(&process);
        let (monitor, followed, work) = (self.clone(), process.clone(), self.activity.work());
        spawn_local(async move {
            let pass_on = async {
                while let Some(control) = controls.recv().await {
                    let _noticed_when_receiving = channel.send(ToRunner::CallControl(control), &[]).await;
                }
            };
            let outcome = tokio::select! {
                outcome = monitor.listen(&followed, &channel, hold.as_ref(), asking) => outcome,
                () = pass_on => None,
            };
            // A runner that loses its channel ends its jail.
            drop((channel, controls, masked_runner, followed.namespaces.take()));
            let ending = monitor.finish(&followed, outcome, hold, watched).await;
            monitor.running.remove(followed.id);
            monitor.audit.close_call(followed.id);
            let _set_only_here = followed.ending.set(ending);
            drop((followed.slot.take(), work));
        });
        process
    }

    /// `None` if the runner was lost, or what the command prints can no longer be recorded.
    async fn listen(
        &self,
        process: &Rc<Process>,
        runner: &AsyncChannel<ToRunner>,
        hold: Option<&Hold>,
        asking: Option<Asking>,
    ) -> Option<Outcome> {
        let mut due = None;
        loop {
            let received = tokio::select! {
                biased;
                () = async { sleep_until(due.unwrap_or(process.started)).await }, if due.is_some() => None,
                received = runner.receive() => Some(received),
            };
            let is_due = received.is_none();
            match received {
                Some(Ok((FromRunner::Finished(outcome), _))) => return Some(*outcome),
                Some(Ok((FromRunner::Output { stream, bytes, masked }, _))) => {
                    process.masked.set(masked);
                    process.transcript.borrow_mut().push(stream, bytes, false);
                }
                Some(Ok((FromRunner::Traffic(traffic), _))) => {
                    process.transcript.borrow_mut().traffic.insert(traffic.number, *traffic);
                }
                // At once, so that a tool call which a crash cuts off is on record.
                Some(Ok((FromRunner::Worker(event), _))) => {
                    let mut entries = process.transcript.borrow_mut().take_entries(process.id);
                    entries.push(worker::entry(*event, process.id));
                    self.audit.append(entries, |_, _| {}).await.ok()?;
                    tokio::task::yield_now().await;
                }
                Some(Ok((FromRunner::HeldBack(swept), _))) => {
                    hold?.store_meanwhile(process.id, swept).await.ok()?
                }
                Some(Ok((FromRunner::Suspended, _))) => process.suspension.notify_one(),
                Some(Ok((FromRunner::Lingering(end), _))) => _ = process.lingering.set(end),
                Some(Ok((FromRunner::Answered(number, answer), _))) => {
                    process.queries.answer(number, *answer)
                }
                Some(Ok((FromRunner::DriverRequest(number, request), mut secret_channel))) => {
                    process.queue_driver_call((number, *request, secret_channel.pop()))?;
                }
                Some(Ok((FromRunner::AskOwner(attempt), _)))
                    if let Some(question) = asking.as_ref().and_then(|asking| asking.about(&attempt)) =>
                {
                    self.ask_about(process, attempt, question).await;
                }
                Some(other) => {
                    log_end(
                        Role::Runner,
                        &other.map_or_else(|error| error, |(message, _)| out_of_turn(&message)),
                    );
                    return None;
                }
                None => {}
            }
            if !is_due && !process.transcript.borrow().is_full() {
                due.get_or_insert_with(|| Instant::now() + ENTRY_AGE);
                continue;
            }
            due = None;
            self.audit.flush_output(process.id).await.ok()?;
            // A flood must not keep other calls waiting.
            tokio::task::yield_now().await;
        }
    }

    async fn finish(
        &self,
        process: &Process,
        outcome: Option<Outcome>,
        hold: Option<Hold>,
        mut watched: Option<Watched>,
    ) -> Ending {
        let is_interrupted = outcome.is_none();
        let lost =
            || End::Failed("the call was cut off while it ran; what it did before that stands".to_owned());
        let mut outcome =
            outcome.unwrap_or_else(|| Outcome { jail: self.machine.jail, ..Outcome::of(lost()) });
        process.name_approvals(&mut outcome.denials);
        let mut swept = outcome.swept.take();
        if let Some(hold) = hold.as_ref().filter(|_| is_interrupted) {
            swept = Some(hold.sweep_after(process.id).await);
        }
        let mut ending = Ending::new(process, outcome, is_interrupted);
        ending.warnings.extend(swept.iter().flat_map(|swept| swept.failures.clone()));
        let mut held_back = hold.as_ref().map(Hold::held_back_paths).unwrap_or_default();
        held_back.extend(swept.iter().flat_map(|swept| &swept.undone).map(|undone| undone.path.clone()));
        // A job's result is read from the audit, so a session waits for its watcher first. Other calls do both at once.
        if let Some(session) = watched.take_if(|watched| watched.call.source == CallSource::Session) {
            ending.warnings.extend(session.end(&held_back).await);
            ending.changes = session.closing_line().await;
        }
        let uncovered =
            async { if let Some(watched) = &watched { watched.end(&held_back).await } else { Vec::new() } };
        let entries = |held_back, warning| {
            ending.held_back = held_back;
            ending.warnings.extend(warning);
            let mut transcript = process.transcript.borrow_mut();
            for stream in [Stream::Stdin, Stream::Stdout, Stream::Stderr] {
                transcript.push(stream, Vec::new(), true);
            }
            transcript.take_entries(process.id).into_iter().chain([ending.entry(process.id)]).collect()
        };
        let (uncovered, recorded) =
            tokio::join!(biased; uncovered, self.baselines.finish_call(process.id, hold, swept, entries));
        ending.warnings.extend(uncovered);
        if let Err(fault) = recorded {
            ending.warnings.push(format!("the call's end could not be recorded: {fault}"));
        }
        self.running.note_denials(&process.workspace, &ending.denials);
        ending
    }

    /// The request is filed before this returns, since the command may already have failed and ended.
    async fn ask_about(&self, process: &Rc<Process>, attempt: Attempt, question: Question) {
        // A program that tries again and again waits only the first time.
        let has_waited = process.pending_attempts.borrow().contains_key(&attempt);
        let answer = self.approvals.ask_owner(question.clone(), Instant::now(), pending(), drop).await;
        let (Ok(OwnerAnswer::Pending(id)), false) = (&answer, has_waited) else {
            return send_verdict(process, attempt, answer);
        };
        process.pending_attempts.borrow_mut().insert(attempt.clone(), *id);
        let (approvals, process, work) = (self.approvals.clone(), process.clone(), self.activity.work());
        tokio::task::spawn_local(async move {
            let noted = |id| _ = process.pending_attempts.borrow_mut().insert(attempt.clone(), id);
            let answer =
                approvals.ask_owner(question, Instant::now() + WAIT, process.runner_left(), noted).await;
            send_verdict(&process, attempt, answer);
            drop(work);
        });
    }
}

fn send_verdict(process: &Process, attempt: Attempt, answer: Result<OwnerAnswer, Fault>) {
    let withheld = |reason: &str, fix, is_final| Err(Withheld { reason: reason.to_owned(), fix, is_final });
    let mut pending = process.pending_attempts.borrow_mut();
    let verdict = match answer {
        Ok(OwnerAnswer::Pending(id)) => {
            pending.insert(attempt.clone(), id);
            withheld(APPROVAL_PENDING, how_to_go_on(id), false)
        }
        Ok(OwnerAnswer::Allowed) => {
            pending.remove(&attempt);
            Ok(())
        }
        Ok(_) => {
            pending.remove(&attempt);
            let what = if let Attempt::Push(_) = attempt { "push" } else { "host" };
            withheld(
                &format!("the owner has denied this {what}"),
                "do without it, or ask the owner why".into(),
                true,
            )
        }
        Err(fault) => {
            let fix = match &attempt {
                Attempt::Connect(host) => format!("the owner can run `{}`", host.allow_command()),
                Attempt::Push(_) => "the owner can make this push".to_owned(),
            };
            withheld(fault.message.trim_start_matches("blocked: "), fix, false)
        }
    };
    process.control(CallControl::Verdict(attempt, verdict));
}
