//! Reports the broker's traffic to the audit, and collects its refusals for the call's result.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use habitat_api::network::{Traffic, TrafficKind};
use habitat_api::{Denial, DenialKind, Time};
use habitat_mask::Masks;
use habitat_protocol::message::FromRunner;
use habitat_protocol::mutex::lock;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{self, OwnedPermit};

/// The size of the queue of reports. Each open record reserves a slot for its final report.
const REPORTS: usize = 4096;
const MAX_DENIALS: usize = 64;

/// Why traffic was refused, and what the owner can do about it.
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

pub struct TrafficLog {
    pub masks: Masks,
    reports: mpsc::Sender<FromRunner>,
    count: AtomicU64,
    denials: Mutex<Vec<Denial>>,
}

/// A connection, request, lookup or signature in progress. It is reported when opened, and again when dropped.
pub struct Record {
    traffic: Mutex<Traffic>,
    last_report: Option<OwnedPermit<FromRunner>>,
    permit: Option<OwnedSemaphorePermit>,
}

impl TrafficLog {
    pub fn new(masks: Masks) -> (Self, mpsc::Receiver<FromRunner>) {
        let (reports, receiver) = mpsc::channel(REPORTS);
        (Self { masks, reports, count: AtomicU64::new(0), denials: Mutex::default() }, receiver)
    }

    pub async fn open(&self, kind: TrafficKind, target: impl ToString) -> Record {
        self.open_with(kind, target, |_| {}).await
    }

    /// Waits while the queue to the warden is full, so that no traffic goes unrecorded.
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
        self.report(FromRunner::Traffic(Box::new(traffic.clone()))).await;
        Record {
            traffic: Mutex::new(traffic),
            last_report: self.reports.clone().reserve_owned().await.ok(),
            permit: None,
        }
    }

    /// Reports a change that must be on record before the traffic goes on.
    pub async fn report_now(&self, record: &Record) {
        let traffic = Box::new(lock(&record.traffic).clone());
        self.report(FromRunner::Traffic(traffic)).await;
    }

    pub async fn report(&self, message: FromRunner) {
        let _the_call_is_over = self.reports.send(message).await;
    }

    pub fn refuse(&self, record: &Record, refusal: &Refusal) {
        record.update(|traffic| {
            traffic.refused = Some(refusal.reason.clone());
            self.deny(&traffic.target, refusal);
        });
    }

    /// Adds a denial to the call's result, but not to the audit. Repeats are dropped.
    pub fn deny(&self, target: &str, Refusal { reason, fix }: &Refusal) {
        let mut denials = lock(&self.denials);
        let (target, reason, fix) = match denials.len() {
            _ if denials.iter().any(|known| known.target == target && known.reason == *reason) => return,
            ..MAX_DENIALS => (target, reason.as_str(), fix.as_str()),
            MAX_DENIALS => {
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
    /// Keeps `permit` until the record is dropped.
    pub fn holding(mut self, permit: OwnedSemaphorePermit) -> Self {
        self.permit = Some(permit);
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
        if let Some(permit) = self.last_report.take() {
            permit.send(FromRunner::Traffic(Box::new(lock(&self.traffic).clone())));
        }
    }
}
