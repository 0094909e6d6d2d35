//! The sessions of agent programs. Each has a socket in its jail, and a conversation for the calls that come through it.

use std::cell::{Cell, RefCell};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use habitat_api::{Fault, Run};
use habitat_policy::principal::{AgentSession, Principal};
use habitat_policy::profiles::Profile;
use habitat_policy::request::PlannedCall;
use habitat_protocol::conditions::Conditions;
use tokio::sync::mpsc;

use crate::conversations::{ConversationGuard, Conversations};
use crate::process::Process;

/// No connection gets such a number.
const FIRST_NUMBER: u64 = 1 << 63;

/// A session whose program has not started yet.
pub struct OpenSession {
    pub who: Principal,
    pub conversation: ConversationGuard,
}

/// A session whose socket is to be served.
pub(crate) struct ServedSession {
    pub who: Principal,
    pub program: Rc<Process>,
    pub listener: OwnedFd,
    pub conditions: Option<Rc<Conditions>>,
}

pub struct AgentSessions {
    conversations: Rc<Conversations>,
    next_number: Cell<u64>,
    to_serve: mpsc::UnboundedSender<ServedSession>,
    pub(crate) served: RefCell<Option<mpsc::UnboundedReceiver<ServedSession>>>,
}

impl AgentSessions {
    pub(crate) fn new(conversations: &Rc<Conversations>) -> Rc<Self> {
        let (to_serve, served) = mpsc::unbounded_channel();
        Rc::new(Self {
            conversations: conversations.clone(),
            next_number: Cell::new(FIRST_NUMBER),
            to_serve,
            served: RefCell::new(Some(served)),
        })
    }

    /// `None` unless `planned` runs an agent program. `starter` has been authorized to do that, with these `flags`.
    pub fn open(
        &self,
        starter: &Principal,
        profile: &Profile,
        PlannedCall { jail, secrets, .. }: &PlannedCall,
        flags: Run,
    ) -> Result<Option<OpenSession>, Fault> {
        let Some(worker) = jail.worker.filter(|worker| worker.program.is_some()) else { return Ok(None) };
        let session = AgentSession {
            worker,
            flags,
            approved: secrets.items.iter().map(|item| item.id).collect(),
            env: [&jail.env[..], &jail.command_env].concat(),
        };
        let who = starter.in_session(profile, self.next_number.replace(self.next_number.get() + 1), session);
        let conversation = self.conversations.enter(&who, profile, None)?;
        Ok(Some(OpenSession { who, conversation }))
    }

    /// Serves the program until it has ended, and then ends what its calls have left running. Also call it after a
    /// launch that has failed.
    pub fn serve(
        &self,
        OpenSession { who, conversation }: OpenSession,
        program: Option<&Rc<Process>>,
        conditions: Option<Rc<Conditions>>,
    ) -> tokio::task::JoinHandle<()> {
        if let Some((program, listener)) =
            program.and_then(|program| Some((program, program.agent_socket.take()?)))
        {
            conversation.0.program.replace(Rc::downgrade(program));
            let _the_service_is_stopping =
                self.to_serve.send(ServedSession { who, program: program.clone(), listener, conditions });
        }
        let (conversations, program) = (self.conversations.clone(), program.cloned());
        tokio::task::spawn_local(async move {
            if let Some(program) = program {
                program.runner_left().await;
            }
            conversations.close_all(|one| one.id == conversation.0.id).await;
        })
    }
}
