//! Requests to a running call that has a driver.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use habitat_api::Json;
use habitat_protocol::call::{Answer, CallControl, Query};
use tokio::sync::oneshot;

use super::Process;

#[derive(Default)]
pub struct Queries {
    count: Cell<u64>,
    open: RefCell<HashMap<u64, oneshot::Sender<Answer>>>,
}

impl Queries {
    pub fn answer(&self, number: u64, answer: Answer) {
        if let Some(asker) = self.open.borrow_mut().remove(&number) {
            let _was_cancelled = asker.send(answer);
        }
    }
}

/// Cancels its query, unless that was answered.
struct Open<'a>(&'a Process, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let Self(process, number) = *self;
        if process.queries.open.borrow_mut().remove(&number).is_some() {
            process.control(CallControl::Ask(number, Query::Cancel));
        }
    }
}

impl Process {
    /// The answer is masked, and nothing is recorded. `None` if the call ends first.
    pub async fn ask(&self, request: Json) -> Option<Answer> {
        self.query(Query::Request(request)).await
    }

    /// Masks `text` with this call's secrets.
    pub async fn mask(&self, text: Json) -> Option<Json> {
        self.query(Query::Mask(text)).await.map(|answer| answer.result)
    }

    pub(crate) async fn query(&self, query: Query) -> Option<Answer> {
        let (number, (asker, answer)) = (self.queries.count.get(), oneshot::channel());
        self.queries.count.set(number + 1);
        self.queries.open.borrow_mut().insert(number, asker);
        let _open = Open(self, number);
        self.control(CallControl::Ask(number, query));
        tokio::select! {
            biased;
            answer = answer => answer.ok(),
            () = self.runner_left() => None,
        }
    }
}
