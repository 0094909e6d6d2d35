//! The audit: entries that are only appended, each sealed and chained to its service's one before.

mod chain;
mod clip;
mod commands;
mod entry;
mod events;
mod filter_index;
mod frames;
mod membership;
mod overview;
mod records;
mod retention;
mod size_limit;
mod sizes;
mod summary;
mod transcript;
mod unlock;
mod verify;
pub mod worker;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::progress::Begun;
use habitat_api::{Fault, Head};
use habitat_policy::principal::Origin;
use habitat_protocol::home::Home;
use habitat_store::{Batch, Store, is_retryable, tables};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::timeout;

use self::chain::{Addition, Chain, raise};
pub use self::clip::Returned;
pub use self::entry::Entry;
pub use self::transcript::Transcript;
use crate::data_key::DataKey;
use crate::keeper::Keeper;

/// Entries within this time share one sync. That leaves the rest of the documented 100 ms for the sync itself.
const GATHER: Duration = Duration::from_millis(50);
/// How often a backlog is offered to a store that is away.
pub const RETRY: Duration = Duration::from_secs(2);
const HEAD_LOST: &str = "audit.head_lost";

pub struct Audit {
    pub key: DataKey,
    /// This service's number among those that share the store.
    pub service: i64,
    /// The newest id when this warden started.
    pub opened_after: i64,
    /// Whether another service is known to share the store.
    pub has_peers: Cell<bool>,
    store: Rc<Store>,
    keeper: Rc<Keeper>,
    chain: Mutex<Chain>,
    has_news: Notify,
    newest: watch::Sender<i64>,
    pruning: Mutex<()>,
    /// About how many bytes this warden has added.
    appended: watch::Sender<i64>,
    /// The calls of this warden that have no end yet, by id.
    open_calls: RefCell<HashMap<i64, Rc<RefCell<Transcript>>>>,
}

impl Audit {
    /// Gets the data key from the vault-keeper, and finds where the chain goes on.
    pub async fn open(store: Rc<Store>, keeper: Rc<Keeper>, home: &Home) -> anyhow::Result<Self> {
        let (key, anchored) = unlock::unlock(&store, &keeper, home).await?;
        let service = membership::number(&store, home, anchored).await?;
        store.enrol(service).await?;
        let (mut last, mut newest) = (Head::default(), 0);
        let find_the_end = async {
            (last, newest) =
                (tables::audit::head(&store, service).await?, tables::audit::newest_id(&store).await?);
            Ok(())
        };
        store.read_only_if_damaged(find_the_end.await)?;
        // If entries were removed from the end, the chain goes on from the vault-keeper's head, so the gap stays visible.
        let head = anchored.filter(|anchored| anchored.id >= last.id).unwrap_or(last);
        let opened_after = newest.max(head.id);
        let newest = watch::Sender::new(opened_after);
        let audit = Self {
            key,
            service,
            opened_after,
            store,
            keeper,
            chain: Mutex::new(Chain::new(service, head, newest.clone())),
            newest,
            pruning: Mutex::default(),
            appended: watch::Sender::new(0),
            has_news: Notify::new(),
            open_calls: RefCell::default(),
            has_peers: Cell::new(false),
        };
        if service != 0 && head.id == 0 {
            audit
                .record(
                    Entry::new("service.joined", Origin::service())
                        .facts(serde_json::json!({ "service": service })),
                    |_| {},
                )
                .await?;
        }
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
    /// then still fails, which warns its caller, and its output fails once the backlog is full. The id that is returned
    /// for a postponed entry means nothing.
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
        let (mut addition, mut also) = (Addition::new(entries), Some(also));
        let mut done = chain.catch_up(&self.store, &self.key).await;
        if done.is_ok() {
            let rows = |id, rows: &mut Batch| {
                also.take().into_iter().for_each(|also| also(id, rows));
                if can_wait { rows.clone() } else { std::mem::take(rows) }
            };
            done = chain.commit(&self.store, &self.key, &mut addition, rows).await;
        }
        let id = chain.head.id;
        if done.is_ok() || can_wait {
            self.appended.send_modify(|bytes| *bytes += sizes::estimate(&addition.entries));
        }
        self.has_news.notify_one();
        match done {
            Err(fault) if can_wait && is_retryable(&fault) => {
                also.into_iter().for_each(|also| also(id, &mut addition.rows));
                chain.postpone(addition);
                if is_end || chain.is_full() {
                    return Err(Fault { message: format!("{fault}, and it is recorded then"), ..fault });
                }
                Ok(id)
            }
            done => done.map(|()| id),
        }
    }

    /// Commits rows that need no entry, in their turn among those that have one, now or when the store is back.
    pub async fn commit_rows(&self, rows: impl FnOnce(&mut Batch)) {
        let mut addition = Addition::new(Vec::new());
        rows(&mut addition.rows);
        self.commit_when_possible(addition).await;
    }

    /// For what has happened already: commits its entry now, or when the store is back.
    pub async fn append_when_possible(&self, entry: Entry) {
        self.commit_when_possible(Addition::new(vec![entry])).await;
    }

    async fn commit_when_possible(&self, addition: Addition) {
        let mut chain = self.chain.lock().await;
        if !chain.is_full() || !addition.entries.is_empty() {
            chain.postpone(addition);
        }
        let _left_in_the_backlog = chain.catch_up(&self.store, &self.key).await;
        self.has_news.notify_one();
    }

    /// Commits a change with its entry, and returns only when both are on the disk.
    pub async fn record(&self, entry: Entry, change: impl FnOnce(&mut Batch)) -> Result<(), Fault> {
        // A large change takes long to make, and other services would wait meanwhile.
        let mut rows = Batch::default();
        change(&mut rows);
        self.append(vec![entry], |_, batch| *batch = rows).await?;
        self.store.sync().await
    }

    /// The last entry, after the backlog has been committed and any failed commit has been resolved.
    pub async fn head(&self) -> Result<Head, Fault> {
        let mut chain = self.chain.lock().await;
        let before = chain.head;
        let done = chain.catch_up(&self.store, &self.key).await;
        if chain.head != before {
            self.has_news.notify_one();
        }
        done.map(|()| chain.head)
    }

    /// The last entry that is known to be committed. It does not ask the store.
    pub async fn last_known(&self) -> Head {
        self.chain.lock().await.head
    }

    /// Marks a call as running until [`Self::close_call`]. Readers see what is put in the transcript meanwhile.
    pub(crate) fn open_call(&self, call_id: i64) -> Rc<RefCell<Transcript>> {
        self.open_calls.borrow_mut().entry(call_id).or_default().clone()
    }

    pub(crate) fn close_call(&self, call_id: i64) {
        self.open_calls.borrow_mut().remove(&call_id);
    }

    /// Commits a running call's output and traffic so far.
    pub(crate) async fn flush_output(&self, call_id: i64) -> Result<(), Fault> {
        let entries =
            self.open_calls.borrow().get(&call_id).map(|open| open.borrow_mut().take_entries(call_id));
        match entries.filter(|entries| !entries.is_empty()) {
            Some(entries) => self.append(entries, |_, _| {}).await.map(drop),
            None => Ok(()),
        }
    }

    /// What a caller is told once its request may have an effect, so that it can find that in the audit.
    pub(crate) fn begun(&self, call_id: Option<i64>) -> Begun {
        Begun { audit_after: *self.newest.borrow(), call_id }
    }

    /// The id of the newest entry, and news of later ones.
    pub fn watch(&self) -> watch::Receiver<i64> {
        self.newest.subscribe()
    }

    /// The id of the newest entry, also if another service has just made it.
    pub async fn newest(&self) -> Result<i64, Fault> {
        if self.store.is_shared() {
            raise(&self.newest, tables::audit::newest_id(&self.store).await?);
        }
        Ok(*self.newest.borrow())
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

    /// Tries once more to commit the backlog, as the warden stops.
    pub async fn close(&self) -> Result<(), Fault> {
        let has_backlog = self.chain.lock().await.has_backlog();
        if has_backlog && let Err(fault) = self.head().await {
            tracing::error!("the ends of some calls are not recorded: {fault}");
        }
        self.sync().await
    }

    /// Only a head that is on the disk is reported, so a power cut never looks like a cut tail.
    async fn sync(&self) -> Result<(), Fault> {
        let head = self.last_known().await;
        self.store.sync().await?;
        self.keeper.anchor(head).await
    }
}
