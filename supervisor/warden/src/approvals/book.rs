//! All open requests and standing answers. Each change is on the disk, with its audit entry, before it counts.

use std::collections::BTreeMap;

use habitat_api::{Code, Fault, Grant, Time};
use tokio::sync::MutexGuard;

use super::ticket::{Asker, Question, State, Ticket};
use crate::audit::{Entry, Origin};
use crate::store::{Batch, again_if_raced, values};
use crate::warden::Warden;

/// More would bury the owner, who might then allow them unread.
const PENDING_PER_CALLER: usize = 32;
const PENDING_IN_ALL: usize = 128;
const FORGET: &str = "DELETE FROM requests WHERE id = $1";

pub type Book = BTreeMap<i64, Ticket>;

impl Warden {
    /// At first, after a failed write, and when another service has written.
    async fn read_if_changed(&self, book: &mut Book) -> Result<(), Fault> {
        let Some(stamp) = self.approvals.stamp.changed(&self.store).await? else { return Ok(()) };
        book.clear();
        self.approvals.stamp.seen.set(None);
        for mut row in self.store.query("SELECT id, sealed FROM requests", values![]).await? {
            let id = row.take()?;
            match row.take::<Vec<u8>>().and_then(|sealed| self.audit.key.open_json(&place(id), &sealed)) {
                Ok(ticket) => drop(book.insert(id, ticket)),
                Err(_) => {
                    tracing::error!("the request {id} is damaged, and was dropped");
                    self.store.commit(Batch::of(FORGET, values![id])).await?;
                }
            }
        }
        self.approvals.stamp.seen.set(Some(stamp));
        Ok(())
    }

    /// Locked, and without what has lapsed.
    pub(super) async fn book(&self) -> Result<MutexGuard<'_, Book>, Fault> {
        let mut book = self.approvals.book.lock().await;
        self.bring_book_up_to_date(&mut book).await?;
        Ok(book)
    }

    pub(super) async fn bring_book_up_to_date(&self, book: &mut Book) -> Result<(), Fault> {
        let now = Time::now();
        again_if_raced(async || {
            self.read_if_changed(book).await?;
            self.strike_all(book, "approval.lapsed", |ticket| ticket.lapses_at <= now).await
        })
        .await
    }

    /// For a token that is revoked.
    pub async fn drop_requests_of(&self, principal: &str) -> Result<(), Fault> {
        self.withdraw_all(|ticket| ticket.question.asker.principal == principal).await
    }

    pub async fn withdraw_request(&self, id: i64) -> Result<(), Fault> {
        self.withdraw_all(|ticket| ticket.id == id).await
    }

    pub(super) async fn withdraw_all(&self, which: impl Fn(&Ticket) -> bool) -> Result<(), Fault> {
        again_if_raced(async || self.strike_all(&mut *self.book().await?, "approval.withdrawn", &which).await)
            .await
    }

    /// Call it after a grant or an answer is added.
    pub async fn settle_requests(&self) -> Result<(), Fault> {
        again_if_raced(async || self.settle(&mut *self.book().await?).await).await
    }

    /// Drops the pending requests that a wider answer has answered too.
    async fn settle(&self, book: &mut Book) -> Result<(), Fault> {
        let mut settled = Vec::new();
        for ticket in book.values().filter(|ticket| ticket.state == State::Pending) {
            settled.extend(self.standing_answers(book, &ticket.question).await?.map(|_| ticket.id));
        }
        self.strike_all(book, "approval.settled", |ticket| settled.contains(&ticket.id)).await
    }

    /// `None` unless all that it asks for is allowed already. Otherwise, the timed answers that this rests on.
    pub(super) async fn standing_answers<'a>(
        &self,
        book: &'a Book,
        question: &Question,
    ) -> Result<Option<Vec<&'a Ticket>>, Fault> {
        let (wanted, grants) = (question.grants(), self.grants(&question.asker.workspace).await?);
        let is_granted = |wanted: &Grant| {
            grants.iter().any(|grant| match (grant, wanted) {
                (Grant::Host(granted), Grant::Host(wanted)) => granted.covers(wanted),
                _ => grant == wanted,
            })
        };
        let timed = |wanted| book.values().find(|ticket| ticket.covers(&question.asker, wanted));
        let answers: Option<_> = wanted.iter().filter(|wanted| !is_granted(wanted)).map(timed).collect();
        Ok(answers.filter(|_| !wanted.is_empty()))
    }

    pub(super) async fn enter(&self, book: &mut Book, ticket: Ticket, entry: Entry) -> Result<(), Fault> {
        self.audit.record(entry, |batch| self.write_ticket(&ticket, batch)).await?;
        book.insert(ticket.id, ticket);
        self.approvals.announce();
        Ok(())
    }

    pub(super) fn write_ticket(&self, ticket: &Ticket, batch: &mut Batch) {
        self.approvals.stamp.guard(batch);
        batch.add(
            "INSERT INTO requests (id, sealed) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET sealed = $2",
            values![ticket.id, self.audit.key.seal_json(&place(ticket.id), ticket)],
        );
    }

    pub(super) async fn strike(
        &self,
        book: &mut Book,
        id: i64,
        entry: Entry,
        also: impl FnOnce(&mut Batch),
    ) -> Result<(), Fault> {
        let change = |batch: &mut Batch| {
            self.approvals.stamp.guard(batch);
            batch.add(FORGET, values![id]);
            also(batch);
        };
        self.audit.record(entry, change).await?;
        book.remove(&id);
        self.approvals.announce();
        Ok(())
    }

    pub(super) async fn strike_all(
        &self,
        book: &mut Book,
        kind: &'static str,
        which: impl Fn(&Ticket) -> bool,
    ) -> Result<(), Fault> {
        let struck = book.values().filter(|ticket| which(ticket));
        for (id, entry) in Vec::from_iter(struck.map(|one| (one.id, one.mention(kind, Origin::service())))) {
            self.strike(book, id, entry, |_| {}).await?;
        }
        Ok(())
    }
}

/// Agents on stdio share a name, so a caller is a name in a workspace.
pub fn is_same_caller(one: &Asker, other: &Asker) -> bool {
    (&one.principal, &one.workspace) == (&other.principal, &other.workspace)
}

pub fn check_room(book: &Book, asker: &Asker) -> Result<(), Fault> {
    let pending = book.values().filter(|ticket| ticket.state == State::Pending);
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
        let mut book = Book::new();
        for id in 0..PENDING_IN_ALL as i64 {
            let mut ticket = ticket(id, State::Pending);
            ticket.question.asker = asker(id / PENDING_PER_CALLER as i64);
            assert!(check_room(&book, &ticket.question.asker).is_ok());
            book.insert(id, ticket);
        }
        assert!(check_room(&book, &asker(0)).unwrap_err().message.contains("32 requests of this caller"));
        assert!(check_room(&book, &asker(9)).unwrap_err().message.contains("128 requests"));
        book.get_mut(&0).unwrap().state = State::Denied;
        assert!(check_room(&book, &asker(0)).is_ok() && check_room(&book, &asker(1)).is_err());
    }
}
