//! A call that has started.

mod ending;
mod queries;
mod running;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use habitat_api::limits::DRIVER_REQUESTS_AT_ONCE;
use habitat_api::network::APPROVAL_PENDING;
use habitat_api::{Denial, DenialKind};
use habitat_protocol::call::{Attempt, CallControl, DriverRequest, End, Limits};
use tokio::sync::{Notify, SetOnce, mpsc};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

pub use self::ending::{Ending, add_line, still_running, streams_text};
use self::queries::Queries;
pub use self::running::Running;
use crate::admission::Slot;
use crate::approval_events::how_to_go_on;
use crate::audit::{Returned, Transcript};
use crate::injections::MaskedRunner;

/// A request from a job's driver, with its number and any secret channel.
pub type DriverCall = (u64, DriverRequest, Option<OwnedFd>);

/// What is known of a call when it starts.
pub struct ProcessFacts {
    pub id: i64,
    pub workspace: PathBuf,
    /// The start of its command, masked.
    pub label: String,
    pub limits: Limits,
    pub timeout_ms: Option<u64>,
    pub takes_input: bool,
    pub is_background: bool,
}

pub struct Process {
    facts: ProcessFacts,
    pub started: Instant,
    /// How much has been written to its stdin.
    pub written: Cell<usize>,
    /// How many places of its output have been masked so far.
    pub(crate) masked: Cell<u64>,
    /// The hosts that the owner has not answered about, each with its approval.
    pub(crate) pending_attempts: RefCell<BTreeMap<Attempt, i64>>,
    pub(crate) queries: Queries,
    /// Has the runner's secret channel, until the call ends.
    pub(crate) masked_runner: Weak<MaskedRunner>,
    /// For a job's agent: the task that answers its driver's requests, and that task's queue.
    driver_server: RefCell<Option<(mpsc::Sender<DriverCall>, JoinHandle<()>)>>,
    controller: mpsc::UnboundedSender<CallControl>,
    has_moved_to_the_background: Cell<bool>,
    pub(crate) slot: RefCell<Option<Slot>>,
    pub(crate) namespaces: RefCell<Option<Rc<[OwnedFd]>>>,
    pub(crate) transcript: Rc<RefCell<Transcript>>,
    pub(crate) suspension: Notify,
    /// How its command has ended, if other processes go on in its jail.
    pub(crate) lingering: SetOnce<End>,
    /// The listener in an agent program's jail, until it is served.
    pub(crate) agent_socket: Cell<Option<OwnedFd>>,
    pub(crate) ending: SetOnce<Ending>,
}

impl Deref for Process {
    type Target = ProcessFacts;

    fn deref(&self) -> &ProcessFacts {
        &self.facts
    }
}

impl Process {
    /// Also gives the control messages, which are to be passed on to the runner.
    pub(crate) fn new(
        facts: ProcessFacts,
        slot: Slot,
        namespaces: Vec<OwnedFd>,
        masked_runner: &Rc<MaskedRunner>,
        transcript: Rc<RefCell<Transcript>>,
    ) -> (Rc<Self>, mpsc::UnboundedReceiver<CallControl>) {
        let (controller, controls) = mpsc::unbounded_channel();
        let process = Self {
            facts,
            started: Instant::now(),
            written: Cell::new(0),
            masked: Cell::new(0),
            pending_attempts: RefCell::default(),
            queries: Queries::default(),
            masked_runner: Rc::downgrade(masked_runner),
            driver_server: RefCell::default(),
            controller,
            has_moved_to_the_background: Cell::new(false),
            slot: RefCell::new(Some(slot)),
            namespaces: RefCell::new((!namespaces.is_empty()).then(|| namespaces.into())),
            transcript,
            suspension: Notify::new(),
            lingering: SetOnce::new(),
            agent_socket: Cell::new(None),
            ending: SetOnce::new(),
        };
        (Rc::new(process), controls)
    }

    /// Call it before anything is awaited after the launch, since a driver's request that nobody takes ends the call.
    pub fn serve_driver<F: Future<Output = ()> + 'static>(
        &self,
        serve: impl FnOnce(mpsc::Receiver<DriverCall>) -> F,
    ) {
        let (queue, requests) = mpsc::channel(DRIVER_REQUESTS_AT_ONCE);
        self.driver_server.replace(Some((queue, spawn_local(serve(requests)))));
    }

    /// `None` if this call may not make such requests, or has too many open.
    pub(crate) fn queue_driver_call(&self, request: DriverCall) -> Option<()> {
        self.driver_server.borrow().as_ref()?.0.try_send(request).ok()
    }

    pub fn control(&self, control: CallControl) {
        let _has_ended = self.controller.send(control);
    }

    /// Returns when a signal from inside the jail has stopped the command.
    pub async fn suspended(&self) {
        self.suspension.notified().await;
    }

    pub async fn lingers(&self) -> &End {
        self.lingering.wait().await
    }

    pub fn is_background(&self) -> bool {
        self.facts.is_background || self.has_moved_to_the_background.get()
    }

    pub fn move_to_the_background(&self, slot: Slot) {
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
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }

    pub async fn ended(&self) -> &Ending {
        self.ending.wait().await
    }

    /// Also waits for the tool calls that its driver has made.
    pub async fn ended_with_its_calls(&self) {
        self.ended().await;
        if let Some((_, driver_server)) = self.driver_server.take() {
            let _a_panic_ends_the_warden = driver_server.await;
        }
    }

    pub fn is_controllable(&self) -> bool {
        !self.controller.is_closed()
    }

    /// Returns as soon as the call can no longer be controlled, which is before its end is recorded.
    pub async fn runner_left(&self) {
        self.controller.closed().await;
    }

    pub(crate) fn take_unread(&self) -> Returned {
        Returned::of(std::mem::take(&mut self.transcript.borrow_mut().unread))
    }

    /// The hosts and pushes that it waits for, which explain why it may seem to hang.
    pub(crate) fn awaited_approvals(&self) -> Vec<Denial> {
        let denial = |(attempt, id): (&Attempt, &i64)| Denial {
            kind: DenialKind::Network,
            target: attempt.host().to_string(),
            reason: APPROVAL_PENDING.to_owned(),
            fix: format!("the owner can answer with `anima approvals allow {id}`"),
        };
        self.pending_attempts.borrow().iter().map(denial).collect()
    }

    /// Adds the approval's id to the denial of an attempt that was still pending when the command ended.
    pub(crate) fn name_approvals(&self, denials: &mut [Denial]) {
        for (attempt, id) in self.pending_attempts.borrow().iter() {
            let is_its = |denial: &&mut Denial| {
                denial.reason.starts_with(APPROVAL_PENDING) && denial.target == attempt.host().to_string()
            };
            denials.iter_mut().filter(is_its).for_each(|denial| denial.fix = how_to_go_on(*id));
        }
    }
}
