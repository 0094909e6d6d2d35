//! What the broker tells the audit, and the refusals that it keeps for the call's result.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use habitat_api::network::{Traffic, TrafficKind};
use habitat_api::{Denial, DenialKind, Time};
use habitat_protocol::message::Message;
use habitat_protocol::mutex::lock;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{self, OwnedPermit};

use habitat_mask::Masks;

/// Whatever is open holds a place for its last report.
const REPORTS: usize = 4096;
const MOST_DENIALS: usize = 64;

/// Why something was not carried, and what the owner can do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    pub reason: String,
    pub fix: String,
}

impl Refusal {
    pub fn new(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: fix.into() }
    }
}

pub struct Ledger {
    pub masks: Masks,
    reports: mpsc::Sender<Message>,
    count: AtomicU64,
    denials: Mutex<Vec<Denial>>,
}

/// Something that is going on. It is reported again when it is dropped.
pub struct Record {
    traffic: Mutex<Traffic>,
    last_report: Option<OwnedPermit<Message>>,
    place: Option<OwnedSemaphorePermit>,
}

impl Ledger {
    pub fn new(masks: Masks) -> (Self, mpsc::Receiver<Message>) {
        let (reports, receiver) = mpsc::channel(REPORTS);
        (Self { masks, reports, count: AtomicU64::new(0), denials: Mutex::default() }, receiver)
    }

    pub async fn open(&self, kind: TrafficKind, target: impl ToString) -> Record {
        self.open_with(kind, target, |_| {}).await
    }

    /// Waits while the warden is behind, so that nothing passes unrecorded.
    pub async fn open_with(
        &self,
        kind: TrafficKind,
        target: impl ToString,
        fill: impl FnOnce(&mut Traffic),
    ) -> Record {
        let mut traffic = Traffic {
            number: self.count.fetch_add(1, Ordering::Relaxed) + 1,
            at: Time::now(),
            kind,
            target: target.to_string(),
            method: None,
            path: None,
            status: None,
            sent: 0,
            received: 0,
            items: Vec::new(),
            refused: None,
        };
        fill(&mut traffic);
        self.tell(Message::Traffic(Box::new(traffic.clone()))).await;
        Record {
            traffic: Mutex::new(traffic),
            last_report: self.reports.clone().reserve_owned().await.ok(),
            place: None,
        }
    }

    pub async fn tell(&self, message: Message) {
        let _the_call_is_over = self.reports.send(message).await;
    }

    pub fn refuse(&self, record: &Record, refusal: &Refusal) {
        record.update(|traffic| {
            traffic.refused = Some(refusal.reason.clone());
            self.deny(&traffic.target, refusal);
        });
    }

    /// For the result alone. A repeated one counts once.
    pub fn deny(&self, target: &str, Refusal { reason, fix }: &Refusal) {
        let mut denials = lock(&self.denials);
        let (target, reason, fix) = match denials.len() {
            _ if denials.iter().any(|known| known.target == target && known.reason == *reason) => return,
            ..MOST_DENIALS => (target, reason.as_str(), fix.as_str()),
            MOST_DENIALS => {
                ("network", "more was refused than a result lists", "`anima audit show` has all of it")
            }
            _ => return,
        };
        let (target, reason, fix) = (target.to_owned(), reason.to_owned(), fix.to_owned());
        denials.push(Denial { kind: DenialKind::Network, target, reason, fix });
    }

    pub fn take_denials(&self) -> Vec<Denial> {
        std::mem::take(&mut lock(&self.denials))
    }
}

impl Record {
    /// Takes up `place` for as long as it goes on.
    pub fn holding(mut self, place: OwnedSemaphorePermit) -> Self {
        self.place = Some(place);
        self
    }

    pub fn update(&self, change: impl FnOnce(&mut Traffic)) {
        change(&mut lock(&self.traffic));
    }

    pub fn sent(&self, bytes: usize) {
        self.update(|traffic| traffic.sent += bytes as u64);
    }

    pub fn received(&self, bytes: usize) {
        self.update(|traffic| traffic.received += bytes as u64);
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if let Some(place) = self.last_report.take() {
            place.send(Message::Traffic(Box::new(lock(&self.traffic).clone())));
        }
    }
}
