//! Gets a call its `Authorized` value, and asks the owner when the policy says so.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::{Fault, Time};
use habitat_policy::decision::{Action, Authorized, Decision, ItemQuestion, Planned, decide, permit};
use habitat_policy::faults::blocked;
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use tokio::time::{Instant, sleep};

use super::call::{Call, NotStarted};
use super::record::Recorder;
use crate::approval_events::how_to_go_on;
use crate::approvals::{Approvals, OwnerAnswer, Question, REQUEST_LIFE, WAIT};
use crate::audit::Audit;
use crate::conversations::Conversation;
use crate::profile_files::ProfileFiles;

/// A job looks at its profile and its token again after this long without an answer.
const JOB_WAIT: Duration = Duration::from_secs(60);

/// How long a call waits for the owner.
#[derive(Clone, Copy)]
pub enum Waiting<'a> {
    /// Until shortly before a client would give up, or until its conversation is closed. The call is then pending.
    Briefly(Option<&'a Conversation>),
    /// For as long as a request lasts. `on_pending` is told the id of each request that it waits for.
    ForADay { on_pending: &'a dyn Fn(i64) },
}

pub struct Authorizer {
    machine: Rc<Machine>,
    audit: Rc<Audit>,
    profiles: Rc<ProfileFiles>,
    approvals: Rc<Approvals>,
    recorder: Rc<Recorder>,
}

impl Authorizer {
    pub(crate) fn new(
        machine: &Rc<Machine>,
        audit: &Rc<Audit>,
        profiles: &Rc<ProfileFiles>,
        approvals: &Rc<Approvals>,
        recorder: &Rc<Recorder>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            audit: audit.clone(),
            profiles: profiles.clone(),
            approvals: approvals.clone(),
            recorder: recorder.clone(),
        })
    }

    /// Decides without asking anyone. `plan` is given the profile as it is now.
    pub async fn check<T: Planned>(
        &self,
        who: &Principal,
        profile: &str,
        action: Action<'_>,
        approved: &[i64],
        plan: impl AsyncFnOnce(&Profile) -> Result<T, Fault>,
    ) -> Result<Decision<T>, Fault> {
        let profiles = self.profiles.load().await?;
        let profile = who.profile(&profiles, Some(profile))?;
        let permit = permit(who, &profiles, profile, action)?;
        let with_the_session = who.session.iter().flat_map(|session| &session.approved);
        let approved = Vec::from_iter(approved.iter().chain(with_the_session).copied());
        Ok(decide(permit, plan(profile).await?, &approved, &self.machine))
    }

    /// After each wait for the owner the call is planned and checked again, so that whatever has changed meanwhile
    /// counts. It holds no slot and no runner while it waits.
    pub async fn authorize<T: Planned>(
        &self,
        call: &mut Call<'_>,
        action: Action<'_>,
        waiting: Waiting<'_>,
        mut plan: impl AsyncFnMut(&Profile) -> Result<T, Fault>,
    ) -> Result<Authorized<T>, NotStarted> {
        let (mut approved, lapses_at) = (Vec::new(), Time::now().after(REQUEST_LIFE));
        loop {
            let ItemQuestion { items, names } =
                match self.check(call.who, &call.profile.name, action, &approved, &mut plan).await? {
                    Decision::Allow(authorized) => return Ok(authorized),
                    Decision::Refuse(fault) => return Err(fault.into()),
                    Decision::Ask(question) => question,
                };
            let ids = Vec::from_iter(items.iter().map(|item| item.id));
            let question = Question { items, ..call.info.question(&self.audit.key, call.who.workspace()?) };
            let is_approved = match waiting {
                Waiting::Briefly(_) if !approved.is_empty() => {
                    return Err(blocked(
                        "the vault or the profile changed while the owner was asked; call again",
                    )
                    .into());
                }
                Waiting::Briefly(conversation) => {
                    self.approve_call(call, conversation, question, &names).await.map(|()| true)?
                }
                Waiting::ForADay { .. } if Time::now().after(JOB_WAIT) >= lapses_at => {
                    return Err(blocked("the owner has not answered for a day").into());
                }
                Waiting::ForADay { on_pending } => self.approve_job(call, question, on_pending).await?,
            };
            if is_approved {
                approved.extend(ids);
            }
        }
    }

    /// [`Self::authorize`] for a call of the tool `name`.
    pub async fn authorize_tool<T: Planned>(
        &self,
        call: &mut Call<'_>,
        name: &str,
        conversation: &Conversation,
        plan: impl AsyncFnMut(&Profile) -> Result<T, Fault>,
    ) -> Result<Authorized<T>, NotStarted> {
        let action = Action::Tool { name, mask: conversation.mask() };
        self.authorize(call, action, Waiting::Briefly(Some(conversation)), plan).await
    }

    /// Shows the owner `question` with the call's masked arguments, and waits briefly.
    pub async fn ask(
        &self,
        call: &mut Call<'_>,
        conversation: Option<&Conversation>,
        question: Question,
    ) -> Result<OwnerAnswer, Fault> {
        let question = self.with_arguments(call, question).await?;
        // Revoking a token closes its conversations, and so ends this wait.
        let closed = async {
            match conversation {
                Some(conversation) => conversation.closed().await,
                None => pending().await,
            }
        };
        let (request, until) = (Cell::new(None), call.arrived + WAIT);
        let gone = async { call.caller.unless_gone(closed).await.unwrap_or_default() };
        let answer = self.approvals.ask_owner(question, until, gone, |id| request.set(Some(id))).await;
        // A client may come again with the same call. A job's agent that has ended will not.
        let is_job_agent = conversation.is_some_and(|conversation| conversation.mask().is_for_job_agent);
        if let (Err(_), Some(id), true) = (&answer, request.get(), is_job_agent) {
            self.approvals.abandon_request(id).await;
        }
        answer
    }

    async fn approve_call(
        &self,
        call: &mut Call<'_>,
        conversation: Option<&Conversation>,
        question: Question,
        names: &str,
    ) -> Result<(), NotStarted> {
        if self.approvals.use_answer(&question).await? {
            return Ok(());
        }
        match self.ask(call, conversation, question).await? {
            OwnerAnswer::Allowed => Ok(()),
            OwnerAnswer::Pending(approval_id) => {
                let next = how_to_go_on(approval_id);
                let text = format!("pending: {names} needs the owner's approval, so nothing has run; {next}");
                Err(NotStarted::Pending { approval_id, text })
            }
            _ => Err(blocked(&format!("the owner has denied this call the use of {names}")).into()),
        }
    }

    /// Says whether the owner has approved. `false` means that there is no answer yet.
    async fn approve_job(
        &self,
        call: &mut Call<'_>,
        question: Question,
        on_pending: &dyn Fn(i64),
    ) -> Result<bool, Fault> {
        let question = self.with_arguments(call, question).await?;
        let gone = async { call.caller.unless_gone(pending::<()>()).await.unwrap_or_default() };
        match self.approvals.ask_owner(question, Instant::now() + JOB_WAIT, gone, on_pending).await? {
            OwnerAnswer::Allowed => Ok(true),
            OwnerAnswer::Pending(_) => {
                // This answer comes at once while too many calls are waiting.
                call.caller.unless_gone(sleep(Duration::from_secs(1))).await;
                Ok(false)
            }
            _ => Err(blocked("the owner has denied this job the use of its vault items")),
        }
    }

    async fn with_arguments(&self, call: &Call<'_>, question: Question) -> Result<Question, Fault> {
        // A job may have waited for hours, and its profile may attach other items by now.
        let profiles = self.profiles.load().await?;
        let profile = profiles.get(&call.profile.name).unwrap_or(call.profile);
        let masked = self.recorder.mask(call.who, profile, &call.info.input, call.info.input.clone()).await?;
        Ok(Question { arguments: Question::shown(&masked), ..question })
    }
}
