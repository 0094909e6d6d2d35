//! The link to the warden. Requests are answered in order, and those that wait are told how far the work has come.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use habitat_api::progress::Progress;
use habitat_protocol::channel::{Channel, log_end};
use habitat_protocol::checkpoints::WatchedCall;
use habitat_protocol::codec::Wait;
use habitat_protocol::message::{FromWatcher, Packet, ToWatcher};
use habitat_protocol::role::Role;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct Link {
    channel: Channel<FromWatcher>,
    queue: RefCell<VecDeque<Packet<ToWatcher>>>,
    /// The request that is being worked on, until it is answered.
    current: Cell<Option<u64>>,
    last_report: Cell<Instant>,
    is_closed: Cell<bool>,
}

impl Link {
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            channel: Channel::new(socket, Role::Watcher, Role::Warden),
            queue: RefCell::default(),
            current: Cell::new(None),
            last_report: Cell::new(Instant::now()),
            is_closed: Cell::new(false),
        }
    }

    /// It does not wait.
    pub fn next_request(&self) -> Option<ToWatcher> {
        self.receive_pending();
        let Packet { id, message } = self.queue.borrow_mut().pop_front()?;
        self.current.set(Some(id).filter(|id| *id != 0));
        self.last_report.set(Instant::now());
        Some(message)
    }

    pub fn answer(&self, message: FromWatcher) {
        self.current.take().into_iter().zip([message]).for_each(|(id, message)| self.send(id, message));
    }

    /// Takes the `Started` messages out of turn. Each is sent before its call can write, so this gives every call that
    /// may have made a change that has been seen so far.
    pub fn started_calls(&self) -> Vec<WatchedCall> {
        self.receive_pending();
        let mut calls = Vec::new();
        self.queue.borrow_mut().retain(|packet| {
            let ToWatcher::Started(call) = &packet.message else { return true };
            calls.push(call.clone());
            false
        });
        calls
    }

    /// Call it often during long work. The warden also takes it as a sign of life.
    pub fn report(&self, progress: impl Fn() -> String) {
        if self.last_report.get().elapsed() < PROGRESS_INTERVAL {
            return;
        }
        self.last_report.set(Instant::now());
        self.receive_pending();
        let waiting =
            Vec::from_iter(self.queue.borrow().iter().map(|packet| packet.id).chain(self.current.get()));
        for id in waiting.into_iter().filter(|id| *id != 0) {
            self.send(id, FromWatcher::Progress(Progress::Checkpoint(progress())));
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    fn send(&self, id: u64, message: FromWatcher) {
        if self.channel.send_packet(&Packet { id, message }, &[], Wait::Yes).is_err() {
            self.is_closed.set(true);
        }
    }

    fn receive_pending(&self) {
        while !self.is_closed() {
            match self.channel.receive_packet(Wait::No) {
                Ok((packet, _)) => self.queue.borrow_mut().push_back(packet),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => {
                    log_end(Role::Warden, &error);
                    self.is_closed.set(true);
                }
            }
        }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
