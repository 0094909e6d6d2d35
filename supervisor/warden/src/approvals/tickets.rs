//! All open requests and standing answers. Each change is on the disk, with its audit entry, before it counts.

use std::collections::BTreeMap;

use habitat_api::{Code, Fault, Grant, Time};
use habitat_policy::principal::Origin;
use habitat_store::{Batch, again_if_raced, tables};
use tokio::sync::MutexGuard;

use super::Approvals;
use super::ticket::{Asker, Question, State, Ticket};
use crate::audit::Entry;

/// With more pending requests, the owner might allow them unread.
const PENDING_PER_CALLER: usize = 32;
const PENDING_IN_ALL: usize = 128;

pub type Tickets = BTreeMap<i64, Ticket>;

impl Approvals {
    /// The store is read at first, after a failed write, and when another service has written.
    async fn read_if_changed(&self, tickets: &mut Tickets) -> Result<(), Fault> {
        let Some(stamp) = self.stamp.changed(&self.store).await? else { return Ok(()) };
        tickets.clear();
        self.stamp.seen.set(None);
        for (id, sealed) in tables::approvals::all(&self.store).await? {
            match self.audit.key.open_json(&place(id), &sealed) {
                Ok(ticket) => drop(tickets.insert(id, ticket)),
                Err(_) => {
                    tracing::error!("the request {id} is damaged, and was dropped");
                    let mut batch = Batch::default();
                    tables::approvals::delete(id, &mut batch);
                    self.store.commit(batch).await?;
                }
            }
        }
        self.stamp.seen.set(Some(stamp));
        Ok(())
    }

    /// Locks the tickets, and removes those that have lapsed.
    pub(super) async fn lock(&self) -> Result<MutexGuard<'_, Tickets>, Fault> {
        let mut tickets = self.tickets.lock().await;
        self.refresh(&mut tickets).await?;
        Ok(tickets)
    }

    pub(super) async fn refresh(&self, tickets: &mut Tickets) -> Result<(), Fault> {
        let now = Time::now();
        again_if_raced(async || {
            self.read_if_changed(tickets).await?;
            self.remove_all(tickets, "approval.lapsed", |ticket| ticket.lapses_at <= now).await
        })
        .await
    }

    /// Withdraws all requests of a token that has been revoked.
    pub async fn drop_requests_of(&self, principal: &str) -> Result<(), Fault> {
        self.withdraw_all(|ticket| ticket.question.asker.principal == principal).await
    }

    pub async fn withdraw_request(&self, id: i64) -> Result<(), Fault> {
        self.withdraw_all(|ticket| ticket.id == id).await
    }

    pub(super) async fn withdraw_all(&self, which: impl Fn(&Ticket) -> bool) -> Result<(), Fault> {
        again_if_raced(async || self.remove_all(&mut *self.lock().await?, "approval.withdrawn", &which).await)
            .await
    }

    /// Call it after a grant or an answer is added.
    pub async fn settle_requests(&self) -> Result<(), Fault> {
        again_if_raced(async || self.settle(&mut *self.lock().await?).await).await
    }

    /// Drops the pending requests that a wider answer has answered too.
    async fn settle(&self, tickets: &mut Tickets) -> Result<(), Fault> {
        let mut settled = Vec::new();
        for ticket in tickets.values().filter(|ticket| ticket.state == State::Pending) {
            settled.extend(self.standing_answers(tickets, &ticket.question).await?.map(|_| ticket.id));
        }
        self.remove_all(tickets, "approval.settled", |ticket| settled.contains(&ticket.id)).await
    }

    /// `None` unless all that it asks for is allowed already. Otherwise, the timed answers that this rests on.
    pub(super) async fn standing_answers<'a>(
        &self,
        tickets: &'a Tickets,
        question: &Question,
    ) -> Result<Option<Vec<&'a Ticket>>, Fault> {
        let Asker { workspace, main_worktree, .. } = &question.asker;
        let (wanted, grants) =
            (question.grants(), self.grants.list(workspace, main_worktree.as_deref()).await?);
        let is_granted = |wanted: &Grant| {
            grants.iter().any(|grant| match (grant, wanted) {
                (Grant::Host(granted), Grant::Host(wanted)) => granted.covers(wanted),
                _ => grant == wanted,
            })
        };
        let timed = |wanted| tickets.values().find(|ticket| ticket.covers(&question.asker, wanted));
        let answers: Option<_> = wanted.iter().filter(|wanted| !is_granted(wanted)).map(timed).collect();
        Ok(answers.filter(|_| !wanted.is_empty()))
    }

    pub(super) async fn put(&self, tickets: &mut Tickets, ticket: Ticket, entry: Entry) -> Result<(), Fault> {
        self.audit.record(entry, |batch| self.write_ticket(&ticket, batch)).await?;
        tickets.insert(ticket.id, ticket);
        self.approval_events.announce();
        Ok(())
    }

    pub(super) fn write_ticket(&self, ticket: &Ticket, batch: &mut Batch) {
        self.stamp.guard(batch);
        tables::approvals::put(ticket.id, self.audit.key.seal_json(&place(ticket.id), ticket), batch);
    }

    pub(super) async fn remove(
        &self,
        tickets: &mut Tickets,
        id: i64,
        entry: Entry,
        also: impl FnOnce(&mut Batch),
    ) -> Result<(), Fault> {
        let change = |batch: &mut Batch| {
            self.stamp.guard(batch);
            tables::approvals::delete(id, batch);
            also(batch);
        };
        self.audit.record(entry, change).await?;
        tickets.remove(&id);
        self.approval_events.announce();
        Ok(())
    }

    pub(super) async fn remove_all(
        &self,
        tickets: &mut Tickets,
        kind: &'static str,
        which: impl Fn(&Ticket) -> bool,
    ) -> Result<(), Fault> {
        let removed = tickets.values().filter(|ticket| which(ticket));
        for (id, entry) in
            Vec::from_iter(removed.map(|one| (one.id, one.short_entry(kind, Origin::service()))))
        {
            self.remove(tickets, id, entry, |_| {}).await?;
        }
        Ok(())
    }
}

/// Agents on stdio share a name, so a caller is a name in a workspace.
pub fn is_same_caller(one: &Asker, other: &Asker) -> bool {
    (&one.principal, &one.workspace) == (&other.principal, &other.workspace)
}

pub fn check_room(tickets: &Tickets, asker: &Asker) -> Result<(), Fault> {
    let pending = tickets.values().filter(|ticket| ticket.state == State::Pending);
    let own = pending.clone().filter(|ticket| is_same_caller(&ticket.question.asker, asker)).count();
    let (count, whose) = match pending.count() {
        _ if own >= PENDING_PER_CALLER => (PENDING_PER_CALLER, " of this caller"),
        PENDING_IN_ALL.. => (PENDING_IN_ALL, ""),
        _ => return Ok(()),
    };
    Err(Code::Conflict.because(format!(
        "blocked: this needs the owner's approval, and {count} requests{whose} already wait for it, which is the \
         limit; the owner can answer them with `anima approvals`"
    )))
}

fn place(id: i64) -> String {
    format!("request {id}")
}

#[cfg(test)]
mod tests {
    use super::super::ticket::tests::ticket;
    use super::*;

    #[test]
    fn only_what_is_pending_takes_room_and_one_caller_cannot_take_it_all() {
        let asker =
            |name: i64| Asker { principal: name.to_string(), ..ticket(0, State::Pending).question.asker };
        let mut tickets = Tickets::new();
        for id in 0..PENDING_IN_ALL as i64 {
            let mut ticket = ticket(id, State::Pending);
            ticket.question.asker = asker(id / PENDING_PER_CALLER as i64);
            assert!(check_room(&tickets, &ticket.question.asker).is_ok());
            tickets.insert(id, ticket);
        }
        assert!(check_room(&tickets, &asker(0)).unwrap_err().message.contains("32 requests of this caller"));
        assert!(check_room(&tickets, &asker(9)).unwrap_err().message.contains("128 requests"));
        tickets.get_mut(&0).unwrap().state = State::Denied;
        assert!(check_room(&tickets, &asker(0)).is_ok() && check_room(&tickets, &asker(1)).is_err());
    }
}
