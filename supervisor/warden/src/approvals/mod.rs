//! What waits for the owner: held-back changes, and callers' requests for an item, a host or a new secret.

mod book;
mod held_back;
mod secret_requests;
mod ticket;
mod tools;
mod waiting;

use std::cell::Cell;
use std::time::Duration;

use habitat_api::{
    Allowance, Approval, Code, DONE, DecideApproval, Decision, Done, Fault, List, ListApprovals, Time,
};
use serde_json::json;
use tokio::sync::{Mutex, watch};

use self::book::Book;
use self::ticket::{ANSWER_LIFE, State, Ticket};
pub use self::ticket::{Asker, Question, REQUEST_LIFE, Subject};
pub use self::tools::forget_tools;
use self::waiting::Waiters;
pub use self::waiting::{Heard, WAIT, how_to_go_on};
use crate::connections::Caller;
use crate::grants;
use crate::principal::Principal;
use crate::store::{Stamp, page_size};
use crate::warden::Warden;

const LONGEST_SPAN: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Approvals {
    book: Mutex<Book>,
    stamp: Stamp,
    /// Counts changes, for those who wait and those who watch.
    changes: watch::Sender<u64>,
    waiters: Waiters,
    is_closed: Cell<bool>,
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            book: Mutex::default(),
            stamp: Stamp::new("requests"),
            changes: watch::Sender::default(),
            waiters: Waiters::default(),
            is_closed: Cell::default(),
        }
    }
}

impl Approvals {
    pub fn announce(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    /// Nobody waits from now on. What is pending stays so.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.announce();
    }

    pub async fn watch(&self, since: Option<u64>, mut caller: Caller) -> u64 {
        caller.unless_gone(self.changes.subscribe().wait_for(|count| Some(*count) != since)).await;
        *self.changes.borrow()
    }
}

impl Warden {
    pub async fn list_approvals(&self, list: ListApprovals) -> Result<List<Approval>, Fault> {
        let (after, limit) = (list.after.unwrap_or(0), page_size(list.limit)?);
        let (mut items, left_out) =
            if list.allowed { Default::default() } else { self.list_held_back(after, limit).await? };
        let book = self.book().await?;
        let is_wanted = |ticket: &&Ticket| match ticket.state {
            State::Pending => !list.allowed,
            State::Allowed(_) => list.allowed,
            State::Denied | State::Supplied(_) => false,
        };
        let tickets = book.values().filter(|ticket| ticket.id > after).filter(is_wanted);
        items.extend(tickets.take(limit as usize).map(Ticket::approval));
        items.retain(|approval| left_out.is_none_or(|first| approval.id < first));
        items.sort_by_key(|approval| approval.id);
        items.truncate(limit as usize);
        Ok(List { items })
    }

    pub async fn decide_approval(&self, owner: &Principal, decide: DecideApproval) -> Result<Done, Fault> {
        may_decide(owner)?;
        let DecideApproval { id, decision, always, .. } = decide;
        let span = span_of(&decide)?;
        let mut book = self.book().await?;
        let Some(ticket) = book.get(&id).cloned() else {
            drop(book);
            let change = self.find_held_back(id).await?;
            if always || span.is_some() {
                return Err(invalid("a held-back change is accepted for good; leave out `for` and `always`"));
            }
            return self.decide_held_back(owner, change, decision).await.map(|()| DONE);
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
                    .approve_tools(&mut book, &ticket, ticket.entry(kind, owner.origin()))
                    .await
                    .map(|()| DONE);
            }
            (State::Pending, _)
                if matches!(ticket.question.subject, Subject::Permission) && (always || span.is_some()) =>
            {
                return Err(invalid("a permission is for this one request; leave out `for` and `always`"));
            }
            (State::Pending, Decision::Allow) if always => {
                let (workspace, granted) = (&ticket.question.asker.workspace, ticket.question.grants());
                let mut entry = ticket.entry(kind, owner.origin());
                entry.facts["allowed"] = json!("always");
                let grant = |batch: &mut _| {
                    granted.iter().for_each(|one| grants::insert(&self.audit.key, workspace, one, batch))
                };
                self.strike(&mut book, id, entry, grant).await?;
                drop(book);
                return self.settle_requests().await.map(|()| DONE);
            }
            (State::Pending, Decision::Allow) => match span {
                Some(span) => (State::Allowed(Allowance::Timed), span),
                None => (State::Allowed(Allowance::Once), ANSWER_LIFE),
            },
            (State::Pending, Decision::Deny) => (State::Denied, ANSWER_LIFE),
            (State::Allowed(_), Decision::Deny) => {
                let entry = ticket.entry("approval.withdrawn", owner.origin());
                return self.strike(&mut book, id, entry, |_| {}).await.map(|()| DONE);
            }
            _ => return Err(nothing_waits(id)),
        };
        let ticket = Ticket { state, lapses_at: Time::now().after(life), ..ticket };
        let entry = ticket.entry(kind, owner.origin());
        self.enter(&mut book, ticket, entry).await?;
        drop(book);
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
