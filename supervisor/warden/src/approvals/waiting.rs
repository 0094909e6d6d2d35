//! A call asks the owner, and waits a while for the answer.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use habitat_api::network::Endpoint;
use habitat_api::{Allowance, Code, Fault, NotRun, Time};
use habitat_policy::faults::not_run;
use habitat_store::again_if_raced;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use super::Approvals;
use super::ticket::{Question, REQUEST_LIFE, State, Subject, Ticket};
use super::tickets::{Tickets, check_room, is_same_caller};
use crate::audit::Entry;

/// How long a call waits for the owner. An MCP call returns within 45 s, and needs the rest to start its command.
pub const WAIT: Duration = Duration::from_secs(40);
/// A command that waits for a host holds one of the 64 slots for calls. Past these, `pending` comes at once.
const WAITING_PER_CALLER: usize = 16;
const WAITING_IN_ALL: usize = 48;

pub enum OwnerAnswer {
    Allowed,
    Denied,
    /// The owner has added the secret, as the vault item with this id.
    Supplied(i64),
    /// The request waits, as the approval with this id.
    Pending(i64),
}

#[derive(Default)]
pub struct Waiters(RefCell<Vec<Weak<Question>>>);

impl Waiters {
    fn all(&self) -> Vec<Rc<Question>> {
        let mut waiters = self.0.borrow_mut();
        waiters.retain(|waiter| waiter.strong_count() > 0);
        waiters.iter().filter_map(Weak::upgrade).collect()
    }

    /// Says whether there was room. It counts until it is dropped.
    fn join(&self, question: &Rc<Question>) -> bool {
        let all = self.all();
        let own = all.iter().filter(|other| is_same_caller(&other.asker, &question.asker)).count();
        let has_room = own < WAITING_PER_CALLER && all.len() < WAITING_IN_ALL;
        self.0.borrow_mut().extend(has_room.then(|| Rc::downgrade(question)));
        has_room
    }

    fn has_another_with(&self, question: &Rc<Question>) -> bool {
        self.all().iter().any(|other| !Rc::ptr_eq(other, question) && other.is_same_as(question))
    }
}

impl Approvals {
    /// The hosts that the owner has allowed to the asker of `question`, once or for a time.
    pub async fn hosts_allowed_to(&self, question: &Question) -> Result<Vec<Endpoint>, Fault> {
        let host_of = |ticket: &Ticket| match (&ticket.question.subject, ticket.state) {
            (Subject::Host(host), State::Allowed(_)) if ticket.question.asker == question.asker => {
                Some(host.clone())
            }
            _ => None,
        };
        Ok(self.lock().await?.values().filter_map(host_of).collect())
    }

    /// Whether it is allowed by any answer, which is used up if it was for once. Nobody is asked.
    pub async fn use_answer(&self, question: &Question) -> Result<bool, Fault> {
        let mut tickets = self.lock().await?;
        let once = tickets.values().find(|ticket| {
            ticket.state == State::Allowed(Allowance::Once) && ticket.question.is_same_as(question)
        });
        match once.map(|ticket| (ticket.id, use_of(ticket, question))) {
            Some((id, entry)) => self.remove(&mut tickets, id, entry, |_| {}).await.map(|()| true),
            None => self.use_standing_answers(&tickets, question).await,
        }
    }

    /// `gone` ends when nobody wants the answer any more, and `noted` is told the id of the pending request.
    pub async fn ask_owner(
        &self,
        question: Question,
        until: Instant,
        gone: impl Future<Output = ()>,
        noted: impl Fn(i64),
    ) -> Result<OwnerAnswer, Fault> {
        let (question, mut gone) = (Rc::new(question), pin!(gone));
        let may_wait = self.waiters.join(&question);
        let given_up =
            || not_run(NotRun::Stopped, "the call was given up while it waited for the owner's approval");
        loop {
            let mut tickets = tokio::select! {
                biased;
                () = &mut gone => return Err(given_up()),
                tickets = self.tickets.lock() => tickets,
            };
            // Subscribe before reading, since another service can answer while this one holds the lock.
            let mut changes = self.approval_events.subscribe();
            let answer = again_if_raced(async || {
                self.refresh(&mut tickets).await?;
                self.look_up(&mut tickets, &question).await
            })
            .await?;
            drop(tickets);
            let OwnerAnswer::Pending(id) = answer else { return Ok(answer) };
            noted(id);
            if !may_wait || self.is_closed.get() {
                return Ok(answer);
            }
            tokio::select! {
                biased;
                () = &mut gone => return Err(given_up()),
                () = sleep_until(until) => return Ok(answer),
                _ = changes.changed() => {}
            }
        }
    }

    /// Ends when the request is no longer pending. Says whether that was before it lapsed, or `gone` ended.
    pub async fn await_answer(&self, id: i64, gone: impl Future<Output = ()>) -> Result<bool, Fault> {
        let mut gone = pin!(gone);
        loop {
            let mut changes = self.approval_events.subscribe();
            let pending =
                self.lock().await?.get(&id).filter(|it| it.state == State::Pending).map(|it| it.lapses_at);
            let Some(lapses_at) = pending else { return Ok(true) };
            if self.is_closed.get() {
                return Ok(false);
            }
            tokio::select! {
                () = &mut gone => return Ok(false),
                _or_look_at_the_clock = timeout(WAIT, changes.changed()) => {}
            }
            if Time::now() >= lapses_at {
                return Ok(false);
            }
        }
    }

    /// Withdraws what a job has asked for and waits for no more, unless another caller does. What is pending when the
    /// service stops stays so.
    pub async fn abandon_request(&self, id: i64) {
        if self.is_closed.get() {
            return;
        }
        let is_unwanted = |Ticket { id: own, state, question, .. }: &Ticket| {
            (*own, *state) == (id, State::Pending)
                && matches!(question.subject, Subject::Items | Subject::Secret)
                && !self.waiters.all().iter().any(|waiter| waiter.is_same_as(question))
        };
        let _it_lapses = self.withdraw_all(is_unwanted).await;
    }

    /// An answer that is for one request is used up by the first caller that gets it.
    async fn look_up(&self, tickets: &mut Tickets, question: &Rc<Question>) -> Result<OwnerAnswer, Fault> {
        let Some(ticket) = tickets.values().find(|ticket| {
            ticket.state != State::Allowed(Allowance::Timed) && ticket.question.is_same_as(question)
        }) else {
            return match self.use_standing_answers(tickets, question).await? {
                true => Ok(OwnerAnswer::Allowed),
                false => self.file_request(tickets, question).await.map(OwnerAnswer::Pending),
            };
        };
        let (id, entry) = (ticket.id, use_of(ticket, question));
        match ticket.state {
            State::Pending => Ok(OwnerAnswer::Pending(id)),
            State::Supplied(item) => Ok(OwnerAnswer::Supplied(item)),
            State::Denied if self.waiters.has_another_with(question) => Ok(OwnerAnswer::Denied),
            State::Denied => {
                let entry = Entry { kind: "approval.denial_heard", ..entry };
                self.remove(tickets, id, entry, |_| {}).await.map(|()| OwnerAnswer::Denied)
            }
            State::Allowed(_) => self.remove(tickets, id, entry, |_| {}).await.map(|()| OwnerAnswer::Allowed),
        }
    }

    async fn use_standing_answers(&self, tickets: &Tickets, question: &Question) -> Result<bool, Fault> {
        let Some(mut timed) = self.standing_answers(tickets, question).await? else { return Ok(false) };
        timed.dedup_by_key(|ticket| ticket.id);
        if !timed.is_empty() {
            self.audit
                .append(timed.iter().map(|ticket| use_of(ticket, question)).collect(), |_, _| {})
                .await?;
        }
        Ok(true)
    }

    pub(super) async fn file_request(
        &self,
        tickets: &mut Tickets,
        question: &Question,
    ) -> Result<i64, Fault> {
        if question.arguments.is_none() {
            return Err(Code::Conflict.because(
                "blocked: this needs the owner's approval, and its arguments are over the 256 KiB that the owner \
                 is shown; put the data in a file",
            ));
        }
        check_room(tickets, &question.asker)?;
        let (id, created_at) = (self.store.next_id("approvals").await?, Time::now());
        let lapses_at = created_at.after(REQUEST_LIFE);
        let ticket = Ticket { id, created_at, lapses_at, state: State::Pending, question: question.clone() };
        let entry = ticket.entry("approval.requested", question.asker.origin());
        self.put(tickets, ticket, entry).await?;
        self.supervisor.notify().await;
        Ok(id)
    }
}

fn use_of(ticket: &Ticket, question: &Question) -> Entry {
    let mut entry = ticket.short_entry("approval.used", question.asker.origin());
    entry.facts["call"] = json!(question.call_id);
    entry
}
