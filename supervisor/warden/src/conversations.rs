//! Conversations: calls that share a `/tmp`, background processes and, while one of those lives, a loopback.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::time::Duration;

use habitat_api::limits::CONVERSATIONS_PER_CALLER;
use habitat_api::secret::random_name;
use habitat_api::{CloseConversation, Code, CreateConversation, DONE, Done, Fault};
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::rate::Rates;
use habitat_policy::tool_mask::{ToolMask, conversation_of_job, job_of};
use habitat_protocol::call::{CallControl, JailPlan, Stop};
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use crate::activity::Activity;
use crate::process::Process;
use crate::profile_files::ProfileFiles;
use crate::runners::{JailPaths, Maintenance, Runners};

/// How many ended background processes a conversation can still ask about.
const MOST_REMEMBERED: usize = 32;

pub struct Conversation {
    pub id: String,
    pub principal: String,
    /// Set for an MCP server on stdio and for an agent program's session. The conversation ends with that.
    pub connection: Option<u64>,
    /// Makes background processes start one by one, so that they all share a loopback.
    pub starting: Mutex<()>,
    pub model_requests: Rates,
    is_default: bool,
    pub presets: Vec<String>,
    is_closed: Cell<bool>,
    idle_after: Cell<Duration>,
    /// How many of its requests are not yet answered.
    requests: watch::Sender<usize>,
    processes: RefCell<Vec<Rc<Process>>>,
    /// The agent program whose calls these are.
    pub(crate) program: RefCell<Weak<Process>>,
    /// The name of its `/tmp`, and the paths of a jail that can remove it.
    tmp: RefCell<Option<(String, JailPaths)>>,
}

/// Keeps a conversation from idling out.
pub struct ConversationGuard(pub Rc<Conversation>);

impl Drop for ConversationGuard {
    fn drop(&mut self) {
        self.0.requests.send_modify(|requests| *requests -= 1);
    }
}

impl Conversation {
    pub fn mask(&self) -> ToolMask<'_> {
        ToolMask { presets: &self.presets, is_for_job_agent: job_of(&self.id).is_some() }
    }

    pub fn count_running_in_background(&self) -> usize {
        self.background().iter().filter(|process| !process.has_ended()).count()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub async fn closed(&self) {
        let _self_holds_the_sender = self.requests.subscribe().wait_for(|_| self.is_closed()).await.is_ok();
    }

    pub(crate) fn share_tmp(&self, jail: &mut JailPlan) {
        let mut tmp = self.tmp.borrow_mut();
        jail.shared_tmp =
            Some(tmp.get_or_insert_with(|| (random_name::<16>(), JailPaths::of(jail))).0.clone());
    }

    pub(crate) fn adopt(&self, process: &Rc<Process>) {
        let mut processes = self.processes.borrow_mut();
        processes.retain(|process| process.is_background() || !process.has_ended());
        if processes.iter().filter(|process| process.has_ended()).count() > MOST_REMEMBERED
            && let Some(oldest) = processes.iter().position(|process| process.has_ended())
        {
            processes.remove(oldest);
        }
        processes.push(process.clone());
        if self.is_closed() {
            process.control(CallControl::Stop(Stop::Caller));
        }
    }

    pub fn background(&self) -> Vec<Rc<Process>> {
        self.processes.borrow().iter().filter(|process| process.is_background()).cloned().collect()
    }

    /// The namespaces of its agent program, or of its oldest background process that is still running.
    pub fn namespaces(&self) -> Option<Rc<[OwnedFd]>> {
        self.program
            .borrow()
            .upgrade()
            .into_iter()
            .chain(self.background())
            .find_map(|process| process.namespaces())
    }

    /// Ends when no request has come for its idle time, or it is closed.
    async fn idled_out(&self) {
        let mut requests = self.requests.subscribe();
        while !self.is_closed() {
            let is_unused = *requests.borrow_and_update() == 0;
            if timeout(self.idle_after.get(), requests.changed()).await.is_err() && is_unused {
                return;
            }
        }
    }
}

pub struct Conversations {
    activity: Rc<Activity>,
    profiles: Rc<ProfileFiles>,
    runners: Rc<Runners>,
    open: RefCell<HashMap<String, Rc<Conversation>>>,
}

impl Conversations {
    pub(crate) fn new(
        activity: &Rc<Activity>,
        profiles: &Rc<ProfileFiles>,
        runners: &Rc<Runners>,
    ) -> Rc<Self> {
        Rc::new(Self {
            activity: activity.clone(),
            profiles: profiles.clone(),
            runners: runners.clone(),
            open: RefCell::default(),
        })
    }

    pub async fn create(
        self: &Rc<Self>,
        who: &Principal,
        create: CreateConversation,
    ) -> Result<habitat_api::Conversation, Fault> {
        // A session's tools share the conversation of its commands.
        if who.session.is_some() {
            let own = self.open.borrow().values().find(|one| belongs_to(one, who)).map(|one| one.id.clone());
            let conversation_id = own.ok_or_else(|| Code::Unavailable.because("the session has ended"))?;
            return Ok(habitat_api::Conversation { conversation_id });
        }
        let mut presets = create.capability_mask.unwrap_or_default().presets;
        presets.sort();
        presets.dedup();
        let profiles = self.profiles.load().await;
        self.profiles.check_presets(&presets).await?;
        let is_own = |other: &&Rc<Conversation>| belongs_to(other, who) && job_of(&other.id).is_none();
        let own = self.open.borrow().values().filter(is_own).count();
        if own >= CONVERSATIONS_PER_CALLER {
            let problem =
                format!("a caller may have {CONVERSATIONS_PER_CALLER} conversations open; close one first");
            return Err(Code::Conflict.because(problem));
        }
        let profile = profiles.as_ref().ok().and_then(|profiles| who.profile(profiles, None).ok());
        Ok(habitat_api::Conversation {
            conversation_id: self.add(new_id(), who, profile, presets, false).id.clone(),
        })
    }

    /// The conversation of a job's agent. It lasts from one attempt to the next, unless its mask has narrowed.
    pub async fn enter_for_job(
        self: &Rc<Self>,
        job: i64,
        who: &Principal,
        profile: &Profile,
        presets: &[String],
    ) -> Result<ConversationGuard, Fault> {
        let id = conversation_of_job(job);
        self.close_all(|one| one.id == id && one.presets != presets).await;
        if self.find(who, &id).is_err() {
            self.add(id.clone(), who, Some(profile), presets.to_vec(), false);
        }
        self.enter(who, profile, Some(&id))
    }

    /// The named conversation, or the one that this caller gets when it names none.
    pub fn enter(
        self: &Rc<Self>,
        who: &Principal,
        profile: &Profile,
        id: Option<&str>,
    ) -> Result<ConversationGuard, Fault> {
        let conversation = match id {
            Some(id) => self.find(who, id)?,
            None => {
                let open =
                    self.open.borrow().values().find(|one| one.is_default && belongs_to(one, who)).cloned();
                open.unwrap_or_else(|| self.add(new_id(), who, Some(profile), Vec::new(), true))
            }
        };
        conversation.idle_after.set(profile.idle);
        conversation.requests.send_modify(|requests| *requests += 1);
        Ok(ConversationGuard(conversation))
    }

    pub async fn close(self: &Rc<Self>, who: &Principal, close: CloseConversation) -> Result<Done, Fault> {
        let id = close.conversation_id;
        // The conversation of the owner's job belongs to the job's agent, which has another name.
        if !(who.speaks_for_the_owner() && job_of(&id).is_some()) {
            self.find(who, &id)?;
        }
        self.close_all(|conversation| conversation.id == id).await;
        Ok(DONE)
    }

    /// Returns when their processes have ended.
    pub async fn close_all(self: &Rc<Self>, which: impl Fn(&Conversation) -> bool) {
        let closed: Vec<_> =
            self.open.borrow_mut().extract_if(|_, one| which(one)).map(|(_, one)| one).collect();
        for conversation in &closed {
            conversation.is_closed.set(true);
            conversation.requests.send_modify(|_| {});
        }
        self.clear(&closed).await;
    }

    fn find(&self, who: &Principal, id: &str) -> Result<Rc<Conversation>, Fault> {
        let own = self.open.borrow().get(id).filter(|conversation| belongs_to(conversation, who)).cloned();
        own.ok_or_else(|| {
            Code::NotFound.because(format!(
                "there is no conversation {id:.100?}; it may have idled out, so create another"
            ))
        })
    }

    fn add(
        self: &Rc<Self>,
        id: String,
        who: &Principal,
        profile: Option<&Profile>,
        presets: Vec<String>,
        is_default: bool,
    ) -> Rc<Conversation> {
        let conversation = Rc::new(Conversation {
            id,
            principal: who.name.clone(),
            connection: who.connection(),
            starting: Mutex::default(),
            model_requests: Rates::default(),
            is_default,
            presets,
            is_closed: Cell::new(false),
            idle_after: Cell::new(
                profile.map_or(habitat_api::limits::CONVERSATION_IDLE, |profile| profile.idle),
            ),
            requests: watch::Sender::new(0),
            processes: RefCell::default(),
            program: RefCell::default(),
            tmp: RefCell::default(),
        });
        self.open.borrow_mut().insert(conversation.id.clone(), conversation.clone());
        tokio::task::spawn_local(self.clone().end_when_idle(conversation.clone()));
        conversation
    }

    async fn end_when_idle(self: Rc<Self>, conversation: Rc<Conversation>) {
        while !conversation.is_closed() {
            conversation.idled_out().await;
            match conversation.connection.filter(|_| job_of(&conversation.id).is_none()) {
                // Its MCP server still uses this id, so the conversation is emptied and kept.
                Some(_) => self.clear(std::slice::from_ref(&conversation)).await,
                None => self.close_all(|one| std::ptr::eq(one, &*conversation)).await,
            }
        }
    }

    async fn clear(&self, conversations: &[Rc<Conversation>]) {
        let _work = self.activity.work();
        let processes: Vec<_> = conversations.iter().flat_map(|one| one.processes.take()).collect();
        let folders: Vec<_> = conversations.iter().filter_map(|one| one.tmp.take()).collect();
        processes.iter().for_each(|process| process.control(CallControl::Stop(Stop::Caller)));
        for process in processes {
            process.ended().await;
        }
        for (name, site) in folders {
            let jail = JailPlan { shared_tmp: Some(name), ..site.jail() };
            if let Err(fault) = self.runners.run_maintenance(jail, Maintenance::DiscardTmp).await {
                tracing::debug!("a conversation's /tmp may stay until the service stops: {fault}");
            }
        }
    }
}

fn belongs_to(conversation: &Conversation, who: &Principal) -> bool {
    conversation.principal == who.name && conversation.connection == who.connection()
}

fn new_id() -> String {
    format!("c_{}", random_name::<20>())
}
