//! The fields that one unlocked client has been asked to open.

use std::cell::RefCell;
use std::collections::HashMap;

use habitat_api::{Bytes, Opening};
use tokio::sync::{Notify, oneshot};

/// Each may hold a whole item, and they go in one message.
const OPENINGS_AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct Holder {
    pub connection: u64,
    pub unsent: RefCell<Vec<Opening>>,
    pub unanswered: RefCell<HashMap<u64, oneshot::Sender<Result<Bytes, String>>>>,
    pub has_news: Notify,
}

impl Holder {
    pub fn answer(&self, ticket: u64, answer: Result<Bytes, String>) {
        let _the_call_has_given_up =
            self.unanswered.borrow_mut().remove(&ticket).map(|call| call.send(answer));
    }

    pub fn take_unsent(&self) -> Vec<Opening> {
        let mut unsent = self.unsent.borrow_mut();
        let count = unsent.len().min(OPENINGS_AT_ONCE);
        unsent.drain(..count).collect()
    }

    /// The calls that wait for it are told `locked`.
    pub fn give_up(&self) {
        self.unanswered.borrow_mut().clear();
        self.has_news.notify_one();
    }
}
