//! What waits for the owner: held-back changes, and callers' requests for an item, a host or a new secret.
//!
//! To add a kind of approval, add a variant to [`Subject`] and to `ApprovalKind`, and follow the compiler. Ask with
//! `Authorizer::ask`, or with [`Approvals::ask_owner`] where no tool call waits. If allowing it must do more than let the
//! asker go on, add an arm to [`Approvals::decide`].

mod secret_requests;
mod ticket;
mod tickets;
mod tools;
mod waiting;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::{
    Allowance, Approval, Code, DONE, DecideApproval, Decision, Done, Fault, List, ListApprovals, Time,
};
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_store::{Stamp, Store, page_size};
use serde_json::json;
use tokio::sync::Mutex;

use self::ticket::{ANSWER_LIFE, State, Ticket};
pub use self::ticket::{Asker, Question, REQUEST_LIFE, Subject};
use self::tickets::Tickets;
pub use self::tools::forget_tools;
use self::waiting::Waiters;
pub use self::waiting::{OwnerAnswer, WAIT};
use crate::approval_events::ApprovalEvents;
use crate::audit::Audit;
use crate::grants::Grants;
use crate::held_back::HeldBackChanges;
use crate::profile_files::ProfileFiles;
use crate::supervisor::Supervisor;
use crate::vault::Vault;

const LONGEST_SPAN: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Approvals {
    machine: Rc<Machine>,
    store: Rc<Store>,
    audit: Rc<Audit>,
    supervisor: Rc<Supervisor>,
    approval_events: Rc<ApprovalEvents>,
    profiles: Rc<ProfileFiles>,
    vault: Rc<Vault>,
    grants: Rc<Grants>,
    held_back: Rc<HeldBackChanges>,
    tickets: Mutex<Tickets>,
    stamp: Stamp,
    waiters: Waiters,
    is_closed: Cell<bool>,
}

impl Approvals {
    #[expect(clippy::too_many_arguments, reason = "it is handed each part that it uses")]
    pub(crate) fn new(
        machine: &Rc<Machine>,
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        supervisor: &Rc<Supervisor>,
        approval_events: &Rc<ApprovalEvents>,
        profiles: &Rc<ProfileFiles>,
        vault: &Rc<Vault>,
        grants: &Rc<Grants>,
        held_back: &Rc<HeldBackChanges>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            store: store.clone(),
            audit: audit.clone(),
            supervisor: supervisor.clone(),
            approval_events: approval_events.clone(),
            profiles: profiles.clone(),
            vault: vault.clone(),
            grants: grants.clone(),
            held_back: held_back.clone(),
            tickets: Mutex::default(),
            stamp: Stamp::new("requests"),
            waiters: Waiters::default(),
            is_closed: Cell::default(),
        })
    }

    /// Ends all waits, as the service stops. What is pending stays pending.
    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.approval_events.announce();
    }

    pub async fn list(&self, list: ListApprovals) -> Result<List<Approval>, Fault> {
        let (after, limit) = (list.after.unwrap_or(0), page_size(list.limit)?);
        let (mut items, left_out) =
            if list.allowed { Default::default() } else { self.held_back.list(after, limit).await? };
        let tickets = self.lock().await?;
        let is_wanted = |ticket: &&Ticket| match ticket.state {
            State::Pending => !list.allowed,
            State::Allowed(_) => list.allowed,
            State::Denied | State::Supplied(_) => false,
        };
        let wanted = tickets.values().filter(|ticket| ticket.id > after).filter(is_wanted);
        items.extend(wanted.take(limit as usize).map(Ticket::approval));
        items.retain(|approval| left_out.is_none_or(|first| approval.id < first));
        items.sort_by_key(|approval| approval.id);
        items.truncate(limit as usize);
        Ok(List { items })
    }

    pub async fn decide(&self, owner: &Principal, decide: DecideApproval) -> Result<Done, Fault> {
        may_decide(owner)?;
        let DecideApproval { id, decision, always, .. } = decide;
        let span = span_of(&decide)?;
        let mut tickets = self.lock().await?;
        let Some(ticket) = tickets.get(&id).cloned() else {
            drop(tickets);
            let change = self.held_back.find(id).await?.ok_or_else(|| nothing_waits(id))?;
            if always || span.is_some() {
                return Err(invalid("a held-back change is accepted for good; leave out `for` and `always`"));
            }
            return self.held_back.decide(owner, change, decision).await.map(|()| DONE);
        };
        let kind = if decision == Decision::Allow { "approval.allowed" } else { "approval.denied" };
        let (state, life) = match (ticket.state, decision) {
            (State::Pending, Decision::Allow) if matches!(ticket.question.subject, Subject::Secret) => {
                return Err(Code::Conflict.because(format!(
                    "this needs a value, which `anima approvals allow {id}` and approvals.supply take"
                )));
            }
            (State::Pending, Decision::Allow) if matches!(ticket.question.subject, Subject::Tools { .. }) => {
                if always || span.is_some() {
                    return Err(invalid("changed tools are approved for good; leave out `for` and `always`"));
                }
                return self
                    .approve_tools(&mut tickets, &ticket, ticket.entry(kind, owner.origin()))
                    .await
                    .map(|()| DONE);
            }
            (State::Pending, _)
                if matches!(ticket.question.subject, Subject::Permission | Subject::Push(_))
                    && (always || span.is_some()) =>
            {
                return Err(invalid(
                    "a permission or a push is for this one request; leave out `for` and `always`",
                ));
            }
            (State::Pending, Decision::Allow) if always => {
                let Asker { workspace, main_worktree, .. } = &ticket.question.asker;
                let (main, granted) = (main_worktree.as_deref(), ticket.question.grants());
                let mut entry = ticket.entry(kind, owner.origin());
                entry.facts["allowed"] = json!("always");
                let grant = |batch: &mut _| {
                    granted.iter().for_each(|one| self.grants.write(workspace, main, one, batch))
                };
                self.remove(&mut tickets, id, entry, grant).await?;
                drop(tickets);
                return self.settle_requests().await.map(|()| DONE);
            }
            (State::Pending, Decision::Allow) => match span {
                Some(span) => (State::Allowed(Allowance::Timed), span),
                None => (State::Allowed(Allowance::Once), ANSWER_LIFE),
            },
            (State::Pending, Decision::Deny) => (State::Denied, ANSWER_LIFE),
            (State::Allowed(_), Decision::Deny) => {
                let entry = ticket.entry("approval.withdrawn", owner.origin());
                return self.remove(&mut tickets, id, entry, |_| {}).await.map(|()| DONE);
            }
            _ => return Err(nothing_waits(id)),
        };
        let ticket = Ticket { state, lapses_at: Time::now().after(life), ..ticket };
        let entry = ticket.entry(kind, owner.origin());
        self.put(&mut tickets, ticket, entry).await?;
        drop(tickets);
        self.settle_requests().await.map(|()| DONE)
    }
}

fn may_decide(who: &Principal) -> Result<(), Fault> {
    who.speaks_for_the_owner().then_some(()).ok_or_else(|| {
        Code::ScopeForbidden
            .because("an agent's token cannot decide, whatever its scopes; the owner runs `anima approvals`")
    })
}

fn span_of(
    DecideApproval { decision, span, always, .. }: &DecideApproval,
) -> Result<Option<Duration>, Fault> {
    if usize::from(*decision == Decision::Deny) + usize::from(span.is_some()) + usize::from(*always) > 1 {
        return Err(invalid("`deny`, `for` and `always` exclude each other; give one"));
    }
    let read = |text: &str| {
        let span =
            humantime::parse_duration(text).ok().filter(|span| !span.is_zero() && *span <= LONGEST_SPAN);
        span.ok_or_else(|| {
            invalid("`for` must be a span of up to a day, such as 15m; for longer, use `always`")
        })
    };
    span.as_deref().map(read).transpose()
}

fn nothing_waits(id: i64) -> Fault {
    Code::NotFound.because(format!("nothing waits as {id}; `anima approvals` shows what does"))
}

fn invalid(problem: &str) -> Fault {
    Code::InvalidRequest.because(problem)
}
