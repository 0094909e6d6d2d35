//! The audit: entries that are only appended, each sealed and chained to the one before.

mod chain;
mod entry;
pub mod frames;
mod glance;
mod marks;
pub mod records;
mod retention;
mod summary;
mod unlock;
mod verify;
pub mod worker;

use std::rc::Rc;
use std::time::Duration;

use habitat_protocol::api::{Code, Fault};
use habitat_protocol::client::Client;
use habitat_protocol::home::Home;
use habitat_protocol::message::Message;
use habitat_protocol::vault::Head;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::timeout;

use self::chain::{Addition, Chain, last_stored};
pub use self::entry::{Entry, Origin};
use crate::data_key::DataKey;
use crate::store::{Batch, Store, is_passing};

/// Entries of this long share one sync, which leaves the rest of the promised 100 ms for the sync itself.
const GATHER: Duration = Duration::from_millis(50);
/// How often a backlog is offered to a store that is away.
pub const RETRY: Duration = Duration::from_secs(2);
const HEAD_LOST: &str = "audit.head_lost";

pub struct Audit {
    pub key: DataKey,
    store: Rc<Store>,
    keeper: Client,
    chain: Mutex<Chain>,
    has_news: Notify,
    newest: watch::Receiver<i64>,
    pruning: Mutex<()>,
}

impl Audit {
    /// Gets the data key from the vault-keeper, and finds where the chain goes on.
    pub async fn open(store: Rc<Store>, keeper: Client, home: &Home) -> anyhow::Result<Self> {
        let (key, anchored) = unlock::unlock(&store, &keeper, home).await?;
        let last = last_stored(&store).await?;
        // After a cut the chain goes on from the true head, so the gap can never be grown over.
        let head = anchored.filter(|anchored| anchored.id >= last.id).unwrap_or(last);
        let (tell, newest) = watch::channel(head.id);
        let audit = Self {
            key,
            store,
            keeper,
            newest,
            chain: Mutex::new(Chain::new(head, tell)),
            pruning: Mutex::default(),
            has_news: Notify::new(),
        };
        if anchored.is_none() {
            tracing::error!("the audit's head was missing or changed; `anima audit verify` will say so");
            audit.append(vec![Entry::new(HEAD_LOST, Origin::service())], |_, _| {}).await?;
        }
        if let Ok(taken_at) = std::fs::read_to_string(home.restored_note()) {
            let facts = serde_json::json!({ "taken_at": format!("{taken_at:.40}") });
            audit.record(Entry::new("backup.restored", Origin::service()).facts(facts), |_| {}).await?;
            std::fs::remove_file(home.restored_note())?;
        }
        // Entries from just before a crash are not anchored yet.
        audit.sync().await?;
        Ok(audit)
    }

    /// Commits `entries` together with what `also` adds, and gives the last one's id, as `also` does.
    ///
    /// What a running call did has happened already, so it waits in the backlog if the store is away. The call's end
    /// then still fails, which warns its caller, and its output fails once the backlog is full.
    pub async fn append(
        &self,
        entries: Vec<Entry>,
        also: impl FnOnce(i64, &mut Batch),
    ) -> Result<i64, Fault> {
        let is_output =
            |entry: &Entry| matches!(entry.kind, "output" | "network" | worker::TOOL | worker::CONVERSATION);
        let is_end = entries.last().is_some_and(|entry| entry.kind == "finished");
        let can_wait = is_end || !entries.is_empty() && entries.iter().all(is_output);
        let mut chain = self.chain.lock().await;
        let mut addition = Addition::new(entries);
        let mut done = chain.catch_up(&self.store, &self.key).await;
        let id = chain.head.id.saturating_add(addition.entries.len() as i64);
        if done.is_ok() || can_wait {
            also(id, &mut addition.rows);
        }
        if done.is_ok() {
            let (mut batch, next) = addition.link(chain.head, &self.key);
            batch.extend(if can_wait { addition.rows.clone() } else { std::mem::take(&mut addition.rows) });
            done = chain.commit(&self.store, batch, next).await;
        }
        self.has_news.notify_one();
        match done {
            Err(fault) if can_wait && is_passing(&fault) => {
                chain.put_off(addition);
                if is_end || chain.is_full() {
                    return Err(Fault { message: format!("{fault}, and it is recorded then"), ..fault });
                }
                Ok(id)
            }
            done => done.map(|()| id),
        }
    }

    /// Commits rows that need no entry, in their turn among those that have one, now or when the store is back.
    pub async fn tidy(&self, rows: impl FnOnce(&mut Batch)) {
        let (mut chain, mut addition) = (self.chain.lock().await, Addition::new(Vec::new()));
        rows(&mut addition.rows);
        if !chain.is_full() {
            chain.put_off(addition);
        }
        let _left_in_the_backlog = chain.catch_up(&self.store, &self.key).await;
        self.has_news.notify_one();
    }

    /// Commits a change with its entry, and returns only when both are on the disk.
    pub async fn record(&self, entry: Entry, change: impl FnOnce(&mut Batch)) -> Result<(), Fault> {
        self.append(vec![entry], |_, batch| change(batch)).await?;
        self.store.sync().await
    }

    /// The last entry, with nothing in doubt and nothing left waiting.
    pub async fn head(&self) -> Result<Head, Fault> {
        let mut chain = self.chain.lock().await;
        let before = chain.head;
        let done = chain.catch_up(&self.store, &self.key).await;
        if chain.head != before {
            self.has_news.notify_one();
        }
        done.map(|()| chain.head)
    }

    /// The id of the newest entry, and news of later ones.
    pub fn watch(&self) -> watch::Receiver<i64> {
        let mut newest = self.newest.clone();
        newest.mark_unchanged();
        newest
    }

    /// Runs for as long as the disk and the vault-keeper work.
    pub async fn keep_synced(&self) -> Fault {
        loop {
            if !self.chain.lock().await.has_backlog() {
                self.has_news.notified().await;
            } else if timeout(RETRY, self.has_news.notified()).await.is_err() {
                let _offered_again = self.head().await;
            }
            tokio::time::sleep(GATHER).await;
            if let Err(fault) = self.sync().await {
                return fault;
            }
        }
    }

    /// The backlog's last chance.
    pub async fn close(&self) -> Result<(), Fault> {
        let has_backlog = self.chain.lock().await.has_backlog();
        if has_backlog && let Err(fault) = self.head().await {
            tracing::error!("the ends of some calls are not recorded: {fault}");
        }
        self.sync().await
    }

    /// Only a head that is on the disk is reported, so a power cut never looks like a cut tail.
    async fn sync(&self) -> Result<(), Fault> {
        let head = self.chain.lock().await.head;
        self.store.sync().await?;
        match self.keeper.ask(Message::Anchor(head), &[]).await {
            Ok((Message::Done, _)) => Ok(()),
            Ok((Message::Failed(problem), _)) => Err(Code::Unavailable.because(problem)),
            _ => Err(Code::Unavailable.because("the vault-keeper has stopped")),
        }
    }
}
