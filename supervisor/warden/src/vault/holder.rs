//! The owner's unlocked client, which opens one field of a User item at a time and seals it for the vault-keeper.

use std::cell::{Cell, RefCell};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::{
    AwaitOpenings, Bytes, Code, DONE, Done, Fault, Library, Locked, OfferToOpen, Opening, Wanted,
};
use habitat_policy::faults::failed;
use habitat_policy::principal::Principal;
use habitat_protocol::vault::Source;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::Vault;
use super::holder_queue::Holder;
use super::pages::Pages;
use crate::audit::Entry;
use crate::caller::Caller;

const TIMEOUT: Duration = Duration::from_secs(10);
/// After the warden's start, a client that was unlocked has this long to come back before a call is told `locked`.
const RETURN: Duration = Duration::from_millis(500);

pub struct Holding {
    holder: RefCell<Option<Rc<Holder>>>,
    pub(super) pages: Pages,
    offered: Notify,
    started: Instant,
    last_ticket: Cell<u64>,
}

impl Default for Holding {
    fn default() -> Self {
        Self {
            holder: RefCell::default(),
            pages: Pages::default(),
            offered: Notify::new(),
            started: Instant::now(),
            last_ticket: Cell::new(0),
        }
    }
}

impl Holding {
    pub fn is_unlocked(&self) -> bool {
        self.any().is_some()
    }

    /// Says whether that has locked the library.
    pub fn forget(&self, connection: u64) -> bool {
        self.on(connection).inspect(|_| self.dismiss_the_process()).is_some()
    }

    pub fn dismiss(&self) {
        self.dismiss_the_process();
        self.pages.dismiss();
    }

    fn dismiss_the_process(&self) {
        self.holder.take().inspect(|holder| holder.give_up());
    }

    fn any(&self) -> Option<Rc<Holder>> {
        self.holder.borrow().clone().or_else(|| self.pages.newest())
    }

    fn on(&self, connection: u64) -> Option<Rc<Holder>> {
        self.holder.borrow().clone().filter(|holder| holder.connection == connection)
    }

    async fn present(&self) -> Result<Rc<Holder>, Fault> {
        if !self.is_unlocked() {
            let _still_locked = timeout_at(self.started + RETURN, self.offered.notified()).await;
        }
        self.any().ok_or_else(locked)
    }
}

impl Vault {
    pub async fn offer_to_open(
        &self,
        owner: &Principal,
        offer: OfferToOpen,
        connection: u64,
        caller: &Caller,
    ) -> Result<Done, Fault> {
        let (_keys, holding) = (self.lock().await?, &self.holding);
        self.check_master(Some(&offer.salt)).await?;
        self.audit.append(vec![Entry::new("vault.unlocked", owner.origin())], |_, _| {}).await?;
        if !caller.has_gone() {
            holding.dismiss_the_process();
            holding.holder.replace(Some(Rc::new(Holder { connection, ..Holder::default() })));
            holding.offered.notify_waiters();
        }
        Ok(DONE)
    }

    pub async fn await_openings(
        &self,
        AwaitOpenings { answers }: AwaitOpenings,
        connection: u64,
    ) -> Result<Vec<Opening>, Fault> {
        let ours = || self.holding.on(connection).ok_or_else(locked);
        let holder = ours()?;
        answers.into_iter().for_each(|(ticket, answer)| holder.answer(ticket, answer));
        while holder.unsent.borrow().is_empty() {
            holder.has_news.notified().await;
            ours()?;
        }
        Ok(holder.take_unsent())
    }

    pub async fn lock_library(&self, owner: &Principal) -> Result<Locked, Fault> {
        let was_unlocked = self.holding.is_unlocked();
        self.holding.dismiss();
        if was_unlocked {
            self.audit.append(vec![Entry::new("vault.locked", owner.origin())], |_, _| {}).await?;
        }
        Ok(Locked { was_unlocked })
    }

    /// Fails as a call should, while the User library is locked.
    pub async fn require_unlocked(&self) -> Result<(), Fault> {
        self.holding.present().await.map(drop)
    }

    /// Has the vault-keeper put these values in a runner's secret channel, in their order.
    pub(crate) async fn deliver(
        &self,
        wanted: Vec<Wanted>,
        secret_channel: BorrowedFd<'_>,
    ) -> Result<(), Fault> {
        self.deliver_tagged(wanted, None, secret_channel).await
    }

    pub(crate) async fn deliver_tagged(
        &self,
        wanted: Vec<Wanted>,
        tag: Option<String>,
        secret_channel: BorrowedFd<'_>,
    ) -> Result<(), Fault> {
        let mut sources = Vec::new();
        for one in wanted {
            sources.push(match one.item.binding.library {
                Library::Agent => Source::Agent(one),
                Library::User => {
                    Source::User { field: one.field.clone(), sealed: self.have_opened(one).await? }
                }
            });
        }
        sources.extend(tag.map(Source::Tag));
        self.keeper.deliver(sources, secret_channel).await
    }

    async fn have_opened(&self, wanted: Wanted) -> Result<Bytes, Fault> {
        let keepers_public_key = self.keeper.public_key().await?;
        let (holding, (call, answer)) = (&self.holding, oneshot::channel());
        let holder = holding.present().await?;
        let ticket = holding.last_ticket.replace(holding.last_ticket.get() + 1);
        holder.unanswered.borrow_mut().insert(ticket, call);
        holder.unsent.borrow_mut().push(Opening { ticket, wanted, keepers_public_key });
        holder.has_news.notify_one();
        let answer = timeout(TIMEOUT, answer).await;
        holder.unanswered.borrow_mut().remove(&ticket);
        holder.unsent.borrow_mut().retain(|opening| opening.ticket != ticket);
        answer.ok().and_then(Result::ok).ok_or_else(locked)?.map_err(failed)
    }
}

fn locked() -> Fault {
    Code::Conflict.because("user vault locked: the owner can run `anima vault unlock`; then repeat the call")
}
