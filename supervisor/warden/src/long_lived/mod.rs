//! Long-lived calls: a program with a driver, which a conversation starts on first use and keeps for later requests.

mod request;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::rc::{Rc, Weak};

use habitat_api::limits::REQUESTS_PER_LONG_LIVED_CALL;
use habitat_api::{AskedItem, Code, Digest, Fault};
use habitat_policy::decision::Authorized;
use habitat_policy::machine::Machine;
use habitat_policy::request::PlannedCall;
use habitat_protocol::call::{CallControl, Stop};
use serde_json::json;
use tokio::sync::{Mutex, SetOnce};
use tokio::task::spawn_local;

pub use self::request::Unanswered;
use crate::activity::Activity;
use crate::audit::Audit;
use crate::baselines::Baselines;
use crate::caller::Caller;
use crate::conversations::Conversation;
use crate::pipeline::{CallInfo, CallKind, Launcher, home_name};
use crate::process::{Process, Running};
use crate::runners::JailPaths;
use crate::vault::Vault;

/// How much of its stderr is reported when a long-lived call ends.
const LAST_BYTES: usize = 4000;

pub struct LongLivedCall {
    pub name: String,
    pub conversation_id: String,
    pub process: Rc<Process>,
    items: Vec<AskedItem>,
    /// Absent if its jail has no workspace.
    site: Option<JailPaths>,
    /// A digest of the plan that it was started from.
    has_checkpoints: bool,
    fingerprint: Digest,
    requests: Cell<usize>,
    is_stopping: Cell<bool>,
    exit_report: SetOnce<String>,
}

/// A conversation's id, and a long-lived call's name.
type StartKey = (String, String);

pub struct LongLivedCalls {
    machine: Rc<Machine>,
    audit: Rc<Audit>,
    activity: Rc<Activity>,
    running: Rc<Running>,
    vault: Rc<Vault>,
    baselines: Rc<Baselines>,
    launcher: Rc<Launcher>,
    /// By call id.
    living: RefCell<BTreeMap<i64, Rc<LongLivedCall>>>,
    starting: RefCell<HashMap<StartKey, Weak<Mutex<()>>>>,
    /// By name, for the owner.
    last_errors: RefCell<HashMap<String, String>>,
}

/// One request's use of a long-lived call.
pub struct LongLivedGuard {
    activity: Rc<Activity>,
    long_lived: Rc<LongLivedCall>,
}

impl Deref for LongLivedGuard {
    type Target = LongLivedCall;

    fn deref(&self) -> &LongLivedCall {
        &self.long_lived
    }
}

impl Drop for LongLivedGuard {
    fn drop(&mut self) {
        self.requests.set(self.requests.get() - 1);
        if self.is_idle() && self.activity.is_retiring() {
            self.stop();
        }
    }
}

impl LongLivedCall {
    pub fn is_idle(&self) -> bool {
        self.requests.get() == 0
    }

    /// The next request starts another.
    pub fn stop(&self) {
        self.is_stopping.set(true);
        self.process.control(CallControl::Stop(Stop::Caller));
    }

    /// Waits for its end, and says why it ended.
    pub async fn exit_report(&self) -> &str {
        self.exit_report.wait().await
    }
}

impl LongLivedCalls {
    pub(crate) fn new(
        machine: &Rc<Machine>,
        audit: &Rc<Audit>,
        activity: &Rc<Activity>,
        running: &Rc<Running>,
        vault: &Rc<Vault>,
        baselines: &Rc<Baselines>,
        launcher: &Rc<Launcher>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            audit: audit.clone(),
            activity: activity.clone(),
            running: running.clone(),
            vault: vault.clone(),
            baselines: baselines.clone(),
            launcher: launcher.clone(),
            living: RefCell::default(),
            starting: RefCell::default(),
            last_errors: RefCell::default(),
        })
    }

    pub fn named(&self, name: &str) -> Vec<Rc<LongLivedCall>> {
        self.living.borrow().values().filter(|long_lived| long_lived.name == name).cloned().collect()
    }

    pub fn stop(&self, which: impl Fn(&LongLivedCall) -> bool) {
        self.living
            .borrow()
            .values()
            .filter(|long_lived| which(long_lived))
            .for_each(|long_lived| long_lived.stop());
    }

    pub fn last_error(&self, name: &str) -> Option<String> {
        self.last_errors.borrow().get(name).cloned()
    }

    pub fn note_error(&self, name: &str, error: &str) {
        self.last_errors.borrow_mut().insert(name.to_owned(), error.to_owned());
    }

    pub fn forget_error(&self, name: &str) {
        self.last_errors.borrow_mut().remove(name);
    }

    fn start_lock(&self, key: StartKey) -> Rc<Mutex<()>> {
        let mut starting = self.starting.borrow_mut();
        starting.retain(|_, lock| lock.strong_count() > 0);
        let lock = starting.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        starting.insert(key, Rc::downgrade(&lock));
        lock
    }

    /// The conversation's long-lived call of this name. `authorized` is launched unless one is running that was started
    /// from the same plan.
    pub async fn get_or_start(
        self: &Rc<Self>,
        name: &str,
        conversation: &Conversation,
        mut info: CallInfo,
        authorized: Authorized<PlannedCall>,
    ) -> Result<LongLivedGuard, Fault> {
        let (fingerprint, lock) =
            (self.fingerprint(&authorized), self.start_lock((conversation.id.clone(), name.to_owned())));
        let _starting = lock.lock().await;
        if let Some(old) = self.named(name).into_iter().find(|one| one.conversation_id == conversation.id) {
            if old.fingerprint != fingerprint {
                old.stop();
            }
            if !old.is_stopping.get() && old.process.is_controllable() {
                return self.begin_request(old);
            }
            old.exit_report().await;
        }
        let (jail, items) = (&authorized.jail, authorized.secrets.items.clone());
        let site = (!jail.without_workspace)
            .then(|| JailPaths { profile: home_name(&jail.profile, name), ..JailPaths::of(jail) });
        let has_checkpoints = jail.has_checkpoints;
        // It outlives the request that starts it, so it is not cancelled with that.
        let ((_present, mut caller), kind) = (Caller::pair(), CallKind::LongLived { conversation, name });
        let long_lived = Rc::new(LongLivedCall {
            name: name.to_owned(),
            conversation_id: conversation.id.clone(),
            process: self.launcher.launch(authorized, kind, &mut info, &mut caller).await?,
            items,
            site,
            has_checkpoints,
            fingerprint,
            requests: Cell::new(0),
            is_stopping: Cell::new(false),
            exit_report: SetOnce::new(),
        });
        self.living.borrow_mut().insert(long_lived.process.id, long_lived.clone());
        spawn_local(self.clone().report_exit(long_lived.clone()));
        self.begin_request(long_lived)
    }

    fn begin_request(&self, long_lived: Rc<LongLivedCall>) -> Result<LongLivedGuard, Fault> {
        if long_lived.requests.get() == REQUESTS_PER_LONG_LIVED_CALL {
            let problem = format!(
                "{} has {REQUESTS_PER_LONG_LIVED_CALL} calls of this conversation, which is the limit",
                long_lived.name
            );
            return Err(Fault { retry_after_seconds: Some(1), ..Code::TooManyCalls.because(problem) });
        }
        long_lived.requests.set(long_lived.requests.get() + 1);
        Ok(LongLivedGuard { activity: self.activity.clone(), long_lived })
    }

    async fn report_exit(self: Rc<Self>, long_lived: Rc<LongLivedCall>) {
        let LongLivedCall { name, process, .. } = &*long_lived;
        let ending = process.ended().await;
        let printed = ending.last_lines(process, LAST_BYTES);
        let words = format!(
            "{name} has ended, and its next call starts it again; its record is call {}\n{printed}",
            process.id
        );
        if !matches!(ending.stop, Some(Stop::Caller | Stop::Shutdown)) {
            self.note_error(name, words.trim_end());
        }
        self.living.borrow_mut().remove(&process.id);
        let _set_only_here = long_lived.exit_report.set(words.trim_end().to_owned());
    }

    /// Secrets that are only masked are left out, since a running call is sent new ones without a restart.
    fn fingerprint(&self, PlannedCall { request, jail, secrets }: &PlannedCall) -> Digest {
        let given = secrets
            .roles
            .iter()
            .zip(&secrets.wanted)
            .filter(|(role, _)| role.env_name.is_some() || role.brokered.is_some());
        let all = json!([jail, request.task, secrets.templates, Vec::from_iter(given)]);
        self.audit.key.sign(&[b"long-lived call", all.to_string().as_bytes()])
    }
}
