//! Residents: calls with a driver that a conversation starts on first use, and keeps for its later requests.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::ops::Deref;
use std::rc::{Rc, Weak};

use habitat_api::limits::REQUESTS_PER_LONG_LIVED_CALL;
use habitat_api::{AskedItem, Code, Digest, Fault, StreamSetup};
use habitat_protocol::call::{CallControl, Feed, JailPlan, Stop, Task};
use serde_json::json;
use tokio::sync::{Mutex, SetOnce};

use super::{Asked, Launch, Process, Work};
use crate::baselines::Site;
use crate::connections::Caller;
use crate::conversations::Conversation;
use crate::warden::Warden;

/// Of what a long-lived call printed before it ended.
const LAST_BYTES: usize = 4000;

pub struct LongLivedCall {
    pub name: String,
    pub conversation_id: String,
    pub process: Rc<Process>,
    pub(super) items: Vec<AskedItem>,
    /// Absent for one that is apart from the workspace.
    pub(super) site: Option<Site>,
    /// Of all that it was started with.
    fingerprint: Digest,
    requests: Cell<usize>,
    is_stopping: Cell<bool>,
    last_words: SetOnce<String>,
}

/// A conversation's id, and a long-lived call's name.
type Seat = (String, String);

#[derive(Default)]
pub struct LongLivedCalls {
    /// By call id.
    living: RefCell<BTreeMap<i64, Rc<LongLivedCall>>>,
    starting: RefCell<HashMap<Seat, Weak<Mutex<()>>>>,
    /// By name, for the owner.
    troubles: RefCell<HashMap<String, String>>,
    /// The calls that are requests to one.
    pub(super) answering: RefCell<HashSet<i64>>,
}

/// One request's use of a long-lived call.
pub struct Engagement {
    warden: Rc<Warden>,
    long_lived: Rc<LongLivedCall>,
}

impl Deref for Engagement {
    type Target = LongLivedCall;

    fn deref(&self) -> &LongLivedCall {
        &self.long_lived
    }
}

impl Drop for Engagement {
    fn drop(&mut self) {
        self.requests.set(self.requests.get() - 1);
        if self.is_idle() && self.warden.activity.is_retiring() {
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

    /// Waits for its end, and says how that came.
    pub async fn last_words(&self) -> &str {
        self.last_words.wait().await
    }
}

impl Work {
    /// It has no input and no time limit: its driver feeds it, and each request has its own.
    pub fn of_long_lived(choices: Vec<Vec<OsString>>) -> Self {
        Self {
            task: Task::Command { choices, stream_setup: StreamSetup::default() },
            feed: Feed::Fixed(Vec::new()),
            timeout_ms: None,
            workdir: None,
            secrets: None,
            is_background: false,
        }
    }
}

impl LongLivedCalls {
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

    pub fn is_answering(&self, call_id: i64) -> bool {
        self.answering.borrow().contains(&call_id)
    }

    pub fn trouble(&self, name: &str) -> Option<String> {
        self.troubles.borrow().get(name).cloned()
    }

    pub fn note_trouble(&self, name: &str, trouble: &str) {
        self.troubles.borrow_mut().insert(name.to_owned(), trouble.to_owned());
    }

    pub fn forget_trouble(&self, name: &str) {
        self.troubles.borrow_mut().remove(name);
    }

    fn lock_of(&self, seat: Seat) -> Rc<Mutex<()>> {
        let mut starting = self.starting.borrow_mut();
        starting.retain(|_, lock| lock.strong_count() > 0);
        let lock = starting.get(&seat).and_then(Weak::upgrade).unwrap_or_default();
        starting.insert(seat, Rc::downgrade(&lock));
        lock
    }
}

impl Warden {
    /// The conversation's long-lived call of this name. Unless one lives that was started from the same plan, `launch` is.
    pub async fn long_lived(
        self: &Rc<Self>,
        name: &str,
        conversation: &Rc<Conversation>,
        mut asked: Asked,
        mut launch: Launch,
    ) -> Result<Engagement, Fault> {
        let (fingerprint, lock) = (
            self.fingerprint(&launch),
            self.long_lived_calls.lock_of((conversation.id.clone(), name.to_owned())),
        );
        let _starting = lock.lock().await;
        if let Some(old) =
            self.long_lived_calls.named(name).into_iter().find(|one| one.conversation_id == conversation.id)
        {
            if old.fingerprint != fingerprint {
                old.stop();
            }
            if !old.is_stopping.get() && old.process.is_controllable() {
                return self.engage(old);
            }
            old.last_words().await;
        }
        // What a program keeps in its home is not for other calls, and what they plant there not for it.
        launch.jail.profile = format!("{} {name}", launch.jail.profile);
        let (items, site) =
            (launch.secrets.items.clone(), (!launch.jail.is_apart).then(|| Site::of(&launch.jail)));
        let ((_stays, mut caller), launch) =
            (Caller::pair(), Launch { conversation: Some(conversation.clone()), ..launch });
        let long_lived = Rc::new(LongLivedCall {
            name: name.to_owned(),
            conversation_id: conversation.id.clone(),
            process: self.launch(&mut asked, launch, &mut caller).await?,
            items,
            site,
            fingerprint,
            requests: Cell::new(0),
            is_stopping: Cell::new(false),
            last_words: SetOnce::new(),
        });
        self.long_lived_calls.living.borrow_mut().insert(long_lived.process.id, long_lived.clone());
        tokio::task::spawn_local(self.clone().outlive(long_lived.clone()));
        self.engage(long_lived)
    }

    fn engage(self: &Rc<Self>, long_lived: Rc<LongLivedCall>) -> Result<Engagement, Fault> {
        if long_lived.requests.get() == REQUESTS_PER_LONG_LIVED_CALL {
            let problem = format!(
                "{} has {REQUESTS_PER_LONG_LIVED_CALL} calls of this conversation, which is the limit",
                long_lived.name
            );
            return Err(Fault { retry_after_seconds: Some(1), ..Code::TooManyCalls.because(problem) });
        }
        long_lived.requests.set(long_lived.requests.get() + 1);
        Ok(Engagement { warden: self.clone(), long_lived })
    }

    async fn outlive(self: Rc<Self>, long_lived: Rc<LongLivedCall>) {
        let LongLivedCall { name, process, .. } = &*long_lived;
        let ending = process.ended().await;
        let printed = ending.last_lines(process, LAST_BYTES);
        let words = format!(
            "{name} has ended, and its next call starts it again; its record is call {}\n{printed}",
            process.id
        );
        if !matches!(ending.stop, Some(Stop::Caller | Stop::Shutdown)) {
            self.long_lived_calls.note_trouble(name, words.trim_end());
        }
        self.long_lived_calls.living.borrow_mut().remove(&process.id);
        let _set_only_here = long_lived.last_words.set(words.trim_end().to_owned());
    }

    /// What is only masked is left out, since a running call is told of that.
    fn fingerprint(&self, Launch { jail, task, secrets, .. }: &Launch) -> Digest {
        let given = secrets
            .roles
            .iter()
            .zip(&secrets.wanted)
            .filter(|(role, _)| role.env_name.is_some() || role.brokered.is_some());
        let jail = JailPlan { known: Vec::new(), ..jail.clone() };
        let all = json!([jail, task, secrets.templates, Vec::from_iter(given)]);
        self.audit.key.sign(&[b"long-lived call", all.to_string().as_bytes()])
    }
}
