//! Durable jobs. Each attempt is a call like any other; the store says which is due, and how each has ended.

mod attempt;
mod control;
mod endings;
mod lease;
mod messages;
mod plan;
mod queue;
mod requests;
mod rows;
mod states;
mod turn;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use habitat_policy::principal::Principal;
use habitat_protocol::call::Instructions;
use habitat_store::Store;
use habitat_warden::activity::Activity;
use habitat_warden::agent_sessions::AgentSessions;
use habitat_warden::approvals::Approvals;
use habitat_warden::audit::Audit;
use habitat_warden::conversations::{ConversationGuard, Conversations};
use habitat_warden::pipeline::{Authorizer, Launcher, Planner, Recorder};
use habitat_warden::process::Process;
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::tokens::Tokens;
use habitat_warden::warden::Warden;
use tokio::sync::{Mutex, Notify, SetOnce, mpsc};

use crate::workers::Workers;

/// Between tries, while the store or the profiles cannot be read.
const RETRY: Duration = Duration::from_secs(2);
const SERVICE: &str = "service";

pub struct Jobs {
    store: Rc<Store>,
    audit: Rc<Audit>,
    activity: Rc<Activity>,
    profiles: Rc<ProfileFiles>,
    tokens: Rc<Tokens>,
    approvals: Rc<Approvals>,
    conversations: Rc<Conversations>,
    agent_sessions: Rc<AgentSessions>,
    planner: Rc<Planner>,
    recorder: Rc<Recorder>,
    authorizer: Rc<Authorizer>,
    launcher: Rc<Launcher>,
    workers: Rc<Workers>,
    /// Held from reading a job's row to writing it, except for an attempt's start: see [`ActiveJob::started`].
    lock: Mutex<()>,
    live: RefCell<HashMap<i64, Rc<ActiveJob>>>,
    /// The queue may have something to start.
    has_news: Notify,
    is_closed: Cell<bool>,
    lease: lease::Lease,
    /// Set if the store can be shared.
    lease_span: Option<Duration>,
}

/// For whom, and at what, a job's agent works.
pub struct Assignment {
    pub who: Principal,
    pub conversation: ConversationGuard,
    /// Without its history.
    pub instructions: Instructions,
    /// The calls of the job's earlier attempts.
    pub earlier: Vec<i64>,
    pub is_chat: bool,
}

/// Answers the requests of an agent that has just started. It is passed in, since an agent's tools include the job tools.
pub type ServeAgent = Rc<dyn Fn(&Rc<Process>, Assignment)>;

/// A job that this warden is starting or running. Its row says `queued` until its call is committed.
struct ActiveJob {
    caller: String,
    /// Dropping it calls off a start that is not committed yet.
    wanted: RefCell<Option<mpsc::UnboundedSender<habitat_protocol::call::CallControl>>>,
    /// Set once the start is over, to the process if there is one. Until then the row is the starter's to write.
    started: SetOnce<Option<Rc<Process>>>,
    waiting_for: RefCell<Option<String>>,
    /// The approval that it waits for. Meanwhile it counts against its own caller's limit, but not the service's.
    request: Cell<Option<i64>>,
    canceled_by: RefCell<Option<String>>,
    is_over: SetOnce<()>,
}

impl ActiveJob {
    fn process(&self) -> Option<Rc<Process>> {
        self.started.get().cloned().flatten()
    }
}

impl Jobs {
    pub fn new(warden: &Warden, workers: &Rc<Workers>) -> Rc<Self> {
        Rc::new(Self {
            store: warden.store.clone(),
            audit: warden.audit.clone(),
            activity: warden.activity.clone(),
            profiles: warden.profiles.clone(),
            tokens: warden.tokens.clone(),
            approvals: warden.approvals.clone(),
            conversations: warden.conversations.clone(),
            agent_sessions: warden.agent_sessions.clone(),
            planner: warden.planner.clone(),
            recorder: warden.recorder.clone(),
            authorizer: warden.authorizer.clone(),
            launcher: warden.launcher.clone(),
            workers: workers.clone(),
            lock: Mutex::default(),
            live: RefCell::default(),
            has_news: Notify::default(),
            is_closed: Cell::default(),
            lease: lease::Lease::default(),
            lease_span: warden.lease_span,
        })
    }

    /// Starts no more. What is queued stays so, for the next service.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.live.borrow().values().for_each(|live| drop(live.wanted.take()));
    }

    pub fn wake_queue(&self) {
        self.has_news.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    fn live(&self, id: i64) -> Option<Rc<ActiveJob>> {
        self.live.borrow().get(&id).cloned()
    }
}
