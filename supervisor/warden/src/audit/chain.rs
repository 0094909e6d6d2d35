//! The end of this service's chain, and how it grows when commits can fail with their outcome unknown.

use std::collections::VecDeque;

use habitat_api::{Fault, Head, Time};
use habitat_store::{Batch, Store, is_retryable, tables};
use tokio::sync::watch;

use super::entry::{Entry, Stored};
use crate::data_key::DataKey;

/// Past this much in the backlog, a command that prints more is ended.
const BACKLOG_BYTES: usize = 16 << 20;
const BACKLOG_COMMITS: usize = 1000;

/// Entries, and the rows that are committed with them.
pub struct Addition {
    at: Time,
    pub entries: Vec<Entry>,
    pub rows: Batch,
    /// Where the chain ends if the latest attempt went through.
    attempted: Option<Head>,
}

pub struct Chain {
    service: i64,
    /// The last entry that is known to be committed.
    pub head: Head,
    /// Publishes the newest id, which may be another service's.
    newest: watch::Sender<i64>,
    /// A commit has failed or was given up, and may have gone through all the same.
    is_in_doubt: bool,
    /// What running calls did while the store was unreachable. It is lost if the warden ends.
    backlog: VecDeque<Addition>,
}

impl Chain {
    pub fn new(service: i64, head: Head, newest: watch::Sender<i64>) -> Self {
        Self { service, head, newest, is_in_doubt: false, backlog: VecDeque::new() }
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn is_full(&self) -> bool {
        let entries = self.backlog.iter().flat_map(|addition| &addition.entries);
        let bytes: usize = entries.filter_map(|entry| entry.payload.as_ref()).map(Vec::len).sum();
        bytes >= BACKLOG_BYTES || self.backlog.len() >= BACKLOG_COMMITS
    }

    pub fn postpone(&mut self, addition: Addition) {
        self.backlog.push_back(addition);
    }

    /// Learns how a failed commit ended, and commits the backlog. Nothing else may be added before that.
    pub async fn catch_up(&mut self, store: &Store, key: &DataKey) -> Result<(), Fault> {
        loop {
            if self.is_in_doubt {
                let last = tables::audit::head(store, self.service).await?;
                // The head never moves back. If entries were removed from the end, new ones must not hide the gap.
                if last.id > self.head.id {
                    self.head = last;
                    raise(&self.newest, last.id);
                }
                self.backlog.pop_front_if(|addition| addition.attempted == Some(last));
                self.is_in_doubt = false;
            }
            let Some(addition) = self.backlog.front_mut() else { return Ok(()) };
            self.is_in_doubt = true;
            let link = Link { service: self.service, head: self.head, newest: &self.newest, key };
            match link.commit(store, addition, |_, rows| rows.clone()).await {
                Err(fault) if is_retryable(&fault) => return Err(fault),
                Err(fault) => tracing::error!("a part of a call's record is lost: {fault}"),
                Ok(head) => (self.head, self.is_in_doubt) = (head, false),
            }
            self.backlog.pop_front();
        }
    }

    /// `rows` is given the last entry's id and the addition's rows, and gives what is committed with the entries.
    pub async fn commit(
        &mut self,
        store: &Store,
        key: &DataKey,
        addition: &mut Addition,
        rows: impl FnOnce(i64, &mut Batch) -> Batch,
    ) -> Result<(), Fault> {
        self.is_in_doubt = true;
        let link = Link { service: self.service, head: self.head, newest: &self.newest, key };
        (self.head, self.is_in_doubt) = (link.commit(store, addition, rows).await?, false);
        Ok(())
    }
}

/// The end of the chain, to which the next entry is linked.
struct Link<'a> {
    service: i64,
    head: Head,
    newest: &'a watch::Sender<i64>,
    key: &'a DataKey,
}

impl Link<'_> {
    /// Gives the new head.
    async fn commit(
        mut self,
        store: &Store,
        addition: &mut Addition,
        rows: impl FnOnce(i64, &mut Batch) -> Batch,
    ) -> Result<Head, Fault> {
        let build = |stored_newest: i64| {
            let (mut batch, mut id) = (Batch::default(), stored_newest.max(*self.newest.borrow()));
            for entry in &addition.entries {
                id = id.saturating_add(1);
                let stored = Stored::new(entry, id, self.service, self.head, addition.at, self.key);
                self.head = stored.head();
                stored.insert(&mut batch);
            }
            addition.attempted = (!addition.entries.is_empty()).then_some(self.head);
            batch.extend(rows(id, &mut addition.rows));
            batch
        };
        store.append(build).await?;
        raise(self.newest, self.head.id);
        Ok(self.head)
    }
}

impl Addition {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self { at: Time::now(), entries, rows: Batch::default(), attempted: None }
    }
}

pub fn raise(newest: &watch::Sender<i64>, id: i64) {
    newest.send_if_modified(|known| std::mem::replace(known, id.max(*known)) < id);
}
