//! A call that has started: its output goes to the audit as it comes, and its end is recorded.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::time::Duration;

use habitat_api::Fault;
use habitat_api::network::Endpoint;
use habitat_protocol::call::{CallControl, End, Limits, Outcome, Stream};
use habitat_protocol::channel::{AsyncChannel, log_end, out_of_turn};
use habitat_protocol::message::Message;
use habitat_protocol::permit::Role;
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::admission::Slot;
use super::clip::Returned;
use super::driver_requests::Posted;
use super::ending::Ending;
use super::queries::Queries;
use super::transcript::Transcript;
use crate::approvals::Question;
use crate::audit::worker;
use crate::baselines::Hold;
use crate::injections::Listener;
use crate::store::is_retryable;

use crate::warden::Warden;

/// Output becomes an audit entry when it is this old at the latest.
const ENTRY_AGE: Duration = Duration::from_secs(1);

/// What is known of a call when it starts.
pub struct Facts {
    pub id: i64,
    pub workspace: PathBuf,
    /// The start of its command, masked.
    pub label: String,
    pub limits: Limits,
    pub timeout_ms: Option<u64>,
    pub takes_input: bool,
    pub is_background: bool,
    /// Set if the owner is asked about its hosts.
    pub question: Option<Question>,
}

/// What a call holds until it ends.
pub struct Held {
    pub slot: Slot,
    pub namespaces: Vec<OwnedFd>,
    pub hold: Option<Hold>,
    pub listener: Rc<Listener>,
}

pub struct Process {
    facts: Facts,
    pub started: Instant,
    /// How much has been written to its stdin.
    pub written: Cell<usize>,
    /// How many places of its output have been masked so far.
    pub(super) masked: Cell<u64>,
    /// The hosts that the owner has not answered about, each with its approval.
    pub(super) pending_hosts: RefCell<BTreeMap<Endpoint, i64>>,
    pub(super) queries: Queries,
    /// It has the runner's secret channel, until the call ends.
    pub(super) listener: Weak<Listener>,
    /// Serves its driver's needs, if it is a job's agent.
    pub(super) attendant: RefCell<Option<(mpsc::Sender<Posted>, JoinHandle<()>)>>,
    controller: mpsc::UnboundedSender<CallControl>,
    has_moved_to_the_background: Cell<bool>,
    slot: RefCell<Option<Slot>>,
    namespaces: RefCell<Option<Rc<[OwnedFd]>>>,
    transcript: RefCell<Transcript>,
    ending: SetOnce<Ending>,
}

impl Deref for Process {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.facts
    }
}

impl Process {
    pub fn control(&self, control: CallControl) {
        let _has_ended = self.controller.send(control);
    }

    pub fn is_background(&self) -> bool {
        self.facts.is_background || self.has_moved_to_the_background.get()
    }

    pub(super) fn move_to_the_background(&self, slot: Slot) {
        self.has_moved_to_the_background.set(true);
        self.slot.replace(Some(slot));
    }

    pub fn namespaces(&self) -> Option<Rc<[OwnedFd]>> {
        self.namespaces.borrow().clone()
    }

    pub fn has_ended(&self) -> bool {
        self.ending.initialized()
    }

    /// Set only once the end is in the audit.
    pub(super) fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }

    pub async fn ended(&self) -> &Ending {
        self.ending.wait().await
    }

    /// Ends when the calls that were made for it have ended too.
    pub async fn attended(&self) {
        self.ended().await;
        if let Some((_, attendant)) = self.attendant.take() {
            let _a_panic_ends_the_warden = attendant.await;
        }
    }

    pub(super) fn is_controllable(&self) -> bool {
        !self.controller.is_closed()
    }

    /// Ends as soon as nothing can be steered any more, which is before the end is recorded.
    pub(super) async fn runner_left(&self) {
        self.controller.closed().await;
    }

    pub(super) fn take_unread(&self) -> Returned {
        Returned::of(std::mem::take(&mut self.transcript.borrow_mut().unread))
    }
}

impl Warden {
    pub(super) fn follow(self: &Rc<Self>, facts: Facts, runner: AsyncChannel, held: Held) -> Rc<Process> {
        let Held { slot, namespaces, hold, listener } = held;
        let (controller, mut controls) = mpsc::unbounded_channel();
        let process = Rc::new(Process {
            facts,
            started: Instant::now(),
            written: Cell::new(0),
            masked: Cell::new(0),
            pending_hosts: RefCell::default(),
            queries: Queries::default(),
            listener: Rc::downgrade(&listener),
            attendant: RefCell::default(),
            controller,
            has_moved_to_the_background: Cell::new(false),
            slot: RefCell::new(Some(slot)),
            namespaces: RefCell::new((!namespaces.is_empty()).then(|| namespaces.into())),
            transcript: RefCell::default(),
            ending: SetOnce::new(),
        });
        self.running.borrow_mut().insert(process.id, process.clone());
        let (warden, followed, work) = (self.clone(), process.clone(), self.activity.work());
        tokio::task::spawn_local(async move {
            let pass_on = async {
                while let Some(control) = controls.recv().await {
                    let _noticed_by_the_listener = runner.send(Message::CallControl(control), &[]).await;
                }
            };
            let outcome = tokio::select! {
                outcome = warden.listen(&followed, &runner) => outcome,
                () = pass_on => None,
            };
            // A runner that loses its warden ends its jail.
            drop((runner, controls, listener, followed.namespaces.take()));
            let ending = warden.conclude(&followed, outcome, hold).await;
            warden.running.borrow_mut().remove(&followed.id);
            let _set_only_here = followed.ending.set(ending);
            drop((followed.slot.take(), work));
        });
        process
    }

    /// Puts a running call's output and traffic so far in the audit.
    pub async fn flush_output(&self, call_id: i64) -> Result<(), Fault> {
        let process = self.running.borrow().get(&call_id).cloned();
        match process.map(|process| process.transcript.borrow_mut().take_entries(call_id)) {
            Some(entries) if !entries.is_empty() => self.audit.append(entries, |_, _| {}).await.map(drop),
            _ => Ok(()),
        }
    }

    /// `None` if the runner was lost, or what the command prints can no longer be recorded.
    async fn listen(self: &Rc<Self>, process: &Rc<Process>, runner: &AsyncChannel) -> Option<Outcome> {
        let mut due = None;
        loop {
            let received = tokio::select! {
                biased;
                () = async { sleep_until(due.unwrap_or(process.started)).await }, if due.is_some() => None,
                received = runner.receive() => Some(received),
            };
            let is_due = received.is_none();
            match received {
                Some(Ok((Message::Finished(outcome), _))) => return Some(*outcome),
                Some(Ok((Message::Output { stream, bytes, masked }, _))) => {
                    process.masked.set(masked);
                    process.transcript.borrow_mut().push(stream, bytes, false);
                }
                Some(Ok((Message::Traffic(traffic), _))) => {
                    process.transcript.borrow_mut().traffic.insert(traffic.number, *traffic);
                }
                // At once, so that a tool call which a crash cuts off is on record.
                Some(Ok((Message::Worker(event), _))) => {
                    let mut entries = process.transcript.borrow_mut().take_entries(process.id);
                    entries.push(worker::entry(*event, process.id));
                    self.audit.append(entries, |_, _| {}).await.ok()?;
                    tokio::task::yield_now().await;
                }
                Some(Ok((Message::Answered(number, answer), _))) => process.queries.answer(number, *answer),
                Some(Ok((Message::DriverRequest(number, need), mut secret_channel)))
                    if process.attendant.borrow().is_some() =>
                {
                    process
                        .attendant
                        .borrow()
                        .as_ref()?
                        .0
                        .try_send((number, *need, secret_channel.pop()))
                        .ok()?;
                }
                Some(Ok((Message::MayConnect(host), _)))
                    if process.question.is_some() && !host.is_wildcard() =>
                {
                    self.ask_about_host(process, host, process.question.as_ref()?).await;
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
            self.flush_output(process.id).await.ok()?;
            // A flood must not keep other calls waiting.
            tokio::task::yield_now().await;
        }
    }

    async fn conclude(
        self: &Rc<Self>,
        process: &Process,
        outcome: Option<Outcome>,
        hold: Option<Hold>,
    ) -> Ending {
        let is_interrupted = outcome.is_none();
        let lost =
            || End::Failed("the call was cut off while it ran; what it did before that stands".to_owned());
        let mut outcome = outcome.unwrap_or_else(|| Outcome { jail: self.boot.jail, ..Outcome::of(lost()) });
        process.name_approvals(&mut outcome.denials);
        let mut swept = outcome.swept.take();
        if let Some(hold) = hold.as_ref().filter(|_| is_interrupted) {
            swept = Some(hold.sweep().await);
        }
        let mut ending = Ending::new(process, outcome, is_interrupted);
        ending.warnings.extend(swept.iter().flat_map(|swept| swept.failures.clone()));
        let mut unkept = None;
        let record = async {
            let kept = match (&hold, &swept) {
                (Some(hold), Some(swept)) => {
                    match self.keep_aside(&hold.site, process.id, swept).await {
                        Err(fault) if is_retryable(&fault) => {
                            let count = swept.undone.len();
                            ending.warnings.push(format!("changes held back: {count}; `anima approvals` shows them once the store is back"));
                            unkept = Some(hold.site.clone());
                            Default::default()
                        }
                        kept => kept?,
                    }
                }
                _ => Default::default(),
            };
            ending.held_back = kept.held_back;
            let output = {
                let mut transcript = process.transcript.borrow_mut();
                for stream in [Stream::Stdin, Stream::Stdout, Stream::Stderr] {
                    transcript.push(stream, Vec::new(), true);
                }
                transcript.take_entries(process.id)
            };
            let entries = output.into_iter().chain([ending.entry(process.id)]).collect();
            let also = |_, batch: &mut crate::store::Batch| {
                batch.extend(kept.rows);
                hold.into_iter().for_each(|hold| hold.release(swept.as_ref(), batch));
            };
            self.audit.append(entries, also).await
        };
        if let Err(fault) = record.await {
            ending.warnings.push(format!("the call's end could not be recorded: {fault}"));
        }
        if let Some((site, swept)) = unkept.zip(swept) {
            tokio::task::spawn_local(self.clone().keep_aside_later(site, process.id, swept));
        }
        if !ending.held_back.is_empty() {
            self.approvals.announce();
        }
        if !ending.denials.is_empty() {
            self.denials.borrow_mut().insert(process.workspace.clone(), ending.denials.clone());
        }
        ending
    }
}
