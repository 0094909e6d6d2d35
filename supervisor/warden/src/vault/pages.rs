//! Unlocked clients that come over HTTP, such as the console. Having no connection of their own, they count for
//! as long as they keep asking.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use habitat_api::secret::random_name;
use habitat_api::{AnswerOpenings, Code, Fault, Lease, List, OfferPage, Opening};
use habitat_policy::principal::Principal;
use tokio::time::{Instant, timeout};

use super::Vault;
use super::holder_queue::Holder;
use crate::audit::Entry;
use crate::caller::Caller;

const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// How long a page may take from an answer to its next request.
const RETURN: Duration = Duration::from_secs(3);
const MOST_PAGES: usize = 16;

/// The newest is last.
#[derive(Default)]
pub struct Pages(RefCell<Vec<Rc<Page>>>);

struct Page {
    lease: String,
    principal: String,
    holder: Rc<Holder>,
    lapses: Cell<Instant>,
    /// A dismissed page stays in the list, so that its next request learns that the library is locked.
    is_dismissed: Cell<bool>,
}

impl Page {
    fn is_there(&self) -> bool {
        !self.is_dismissed.get() && Instant::now() < self.lapses.get()
    }

    fn dismiss(&self) {
        self.is_dismissed.set(true);
        self.holder.give_up();
    }
}

impl Pages {
    pub(super) fn newest(&self) -> Option<Rc<Holder>> {
        self.0.borrow().iter().rfind(|page| page.is_there()).map(|page| page.holder.clone())
    }

    pub fn dismiss(&self) {
        self.0.borrow().iter().for_each(|page| page.dismiss());
    }

    fn add(&self, page: Page) {
        let mut pages = self.0.borrow_mut();
        if pages.len() == MOST_PAGES {
            let spare = pages.iter().position(|page| !page.is_there()).unwrap_or(0);
            pages.remove(spare).dismiss();
        }
        pages.push(Rc::new(page));
    }

    fn find(&self, who: &Principal, lease: &str) -> Result<Rc<Page>, Fault> {
        match self.0.borrow().iter().find(|page| page.lease == lease && page.principal == who.name) {
            None => Err(Code::NotFound.because("this lease is unknown, as after a restart; offer again")),
            Some(page) if page.is_dismissed.get() => {
                Err(Code::Conflict.because("the User library has been locked; forget its key"))
            }
            Some(page) => Ok(page.clone()),
        }
    }
}

impl Vault {
    pub async fn offer_page(&self, who: &Principal, offer: OfferPage) -> Result<Lease, Fault> {
        let _keys = self.lock().await?;
        self.check_master(Some(&offer.salt)).await?;
        self.audit.append(vec![Entry::new("vault.unlocked", who.origin())], |_, _| {}).await?;
        let lease = random_name::<24>();
        self.holding.pages.add(Page {
            lease: lease.clone(),
            principal: who.name.clone(),
            holder: Rc::default(),
            lapses: Cell::new(Instant::now() + RETURN),
            is_dismissed: Cell::new(false),
        });
        Ok(Lease { lease })
    }

    /// What arrives during the wait is left for the next request, so that its token is checked again first.
    pub async fn answer_openings(
        &self,
        who: &Principal,
        AnswerOpenings { lease, answers }: AnswerOpenings,
        mut caller: Caller,
    ) -> Result<List<Opening>, Fault> {
        let page = self.holding.pages.find(who, &lease)?;
        for answer in answers {
            let problem =
                || format!("{:.300}", answer.problem.as_deref().unwrap_or("the item does not open"));
            page.holder.answer(answer.ticket, answer.sealed.clone().ok_or_else(problem));
        }
        let items = page.holder.take_unsent();
        if items.is_empty() {
            page.lapses.set(Instant::now() + LONGEST_WAIT + RETURN);
            if caller.unless_gone(timeout(LONGEST_WAIT, page.holder.has_news.notified())).await.is_none() {
                self.holding.pages.0.borrow_mut().retain(|other| !Rc::ptr_eq(other, &page));
                page.holder.give_up();
                self.audit.append(vec![Entry::new("vault.locked", who.origin())], |_, _| {}).await?;
                return Ok(List { items });
            }
        }
        page.lapses.set(Instant::now() + RETURN);
        Ok(List { items })
    }
}
