//! Durable jobs. Each attempt is a call like any other; the store says which is due, and how each has ended.

mod attempt;
mod control;
mod endings;
mod lease;
mod messages;
mod queue;
mod requests;
mod rows;
mod states;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::{Mutex, Notify, SetOnce, mpsc};

use crate::calls::Process;

#[derive(Default)]
pub struct Jobs {
    /// Held from reading a job's row to writing it, but for an attempt's start: see [`Live::started`].
    lock: Mutex<()>,
    live: RefCell<HashMap<i64, Rc<Live>>>,
    /// The queue may have something to start.
    has_news: Notify,
    is_closed: Cell<bool>,
    pub lease: lease::Lease,
}

/// A job that this warden is starting or running. Its row says `queued` until its call is committed.
struct Live {
    caller: String,
    /// Dropping it calls off a start that is not committed yet.
    wanted: RefCell<Option<mpsc::UnboundedSender<habitat_protocol::call::CallControl>>>,
    /// Set once the start is over, to the process if there is one. Until then the row is the starter's to write.
    started: SetOnce<Option<Rc<Process>>>,
    waiting_for: RefCell<Option<String>>,
    /// What it has asked the owner. It then keeps a place of its own caller's, and none of another's.
    request: Cell<Option<i64>>,
    canceled_by: RefCell<Option<String>>,
    is_over: SetOnce<()>,
}

impl Live {
    fn process(&self) -> Option<Rc<Process>> {
        self.started.get().cloned().flatten()
    }
}

impl Jobs {
    /// Starts no more. What is queued stays so, for the next service.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.live.borrow().values().for_each(|live| drop(live.wanted.take()));
    }

    pub fn look_again(&self) {
        self.has_news.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    fn live(&self, id: i64) -> Option<Rc<Live>> {
        self.live.borrow().get(&id).cloned()
    }
}
