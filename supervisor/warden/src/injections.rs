//! What has been injected in a workspace stays masked there: in later calls, and in those that are running. A
//! workspace inside or around it shares its files, and so counts as the same.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use habitat_api::item::TOTP;
use habitat_api::{Fault, Reference, Wanted};

use crate::store::{Batch, Row, values};
use crate::warden::Warden;

/// One field of one version of an item.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Injection {
    pub item: i64,
    pub version: i64,
    pub field: String,
}

#[derive(Default)]
pub struct Injections {
    /// Counts first injections, so that a call notices those made while it was starting.
    generation: Cell<u64>,
    listeners: RefCell<Vec<Weak<Listener>>>,
}

/// A runner that is told of first injections, for as long as this is held.
pub struct Listener {
    workspace: PathBuf,
    pub secret_channel: OwnedFd,
    masked: RefCell<BTreeSet<Injection>>,
}

impl Injections {
    pub fn generation(&self) -> u64 {
        self.generation.get()
    }

    pub fn listen(
        &self,
        workspace: &Path,
        secret_channel: OwnedFd,
        masked: BTreeSet<Injection>,
    ) -> Rc<Listener> {
        let listener =
            Rc::new(Listener { workspace: workspace.to_owned(), secret_channel, masked: masked.into() });
        let mut listeners = self.listeners.borrow_mut();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Rc::downgrade(&listener));
        listener
    }
}

pub fn remember(workspace: &Path, first: &[Injection], batch: &mut Batch) {
    for Injection { item, version, field } in first {
        batch.add(
            "INSERT INTO injections (workspace, item_id, version, field) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", values![workspace, *item, *version, field.as_str()],
        );
    }
}

/// For versions that history has dropped. The newest injection stays, and stands for the item's current value.
pub fn forget_versions(item: i64, up_to: i64, batch: &mut Batch) {
    batch.add(
        "DELETE FROM injections WHERE item_id = $1 AND version <= $2 AND EXISTS (SELECT 1 FROM injections AS newer \
         WHERE newer.workspace = injections.workspace AND newer.item_id = $1 AND newer.field = injections.field \
         AND newer.version > injections.version)",
        values![item, up_to],
    );
}

impl Warden {
    /// Each with whether it was in this very workspace.
    pub async fn injections_near(&self, workspace: &Path) -> Result<Vec<(Injection, bool)>, Fault> {
        let statement = "SELECT item_id, version, field, workspace FROM injections \
                         WHERE workspace = $1 OR substr($1, 1, length(workspace) + 1) = workspace || '/' \
                         OR substr(workspace, 1, length($1) + 1) = $1 || '/'";
        let rows = self.store.query(statement, values![workspace]).await?.into_iter();
        let read = |mut row: Row| {
            let injection = Injection { item: row.take()?, version: row.take()?, field: row.take()? };
            Ok((injection, row.take::<PathBuf>()? == workspace))
        };
        rows.map(read).collect()
    }

    /// The value that was injected or, once history has dropped it, what the item has now. With it, whether a tool made it.
    pub async fn want(
        &self,
        Injection { item, version, field }: &Injection,
    ) -> Result<(Vec<Wanted>, bool), Fault> {
        let current = self.items_named(&Reference(item.to_string())).await?.pop();
        let Some(current) = current.filter(|current| !current.item.plain) else {
            return Ok((Vec::new(), false));
        };
        let is_a_tools = current.item.made_by.is_some();
        let earlier =
            if current.item.version == *version { None } else { self.revision(*item, *version).await? };
        let sealed = earlier.unwrap_or(current);
        // The value may have moved to another field.
        let fields = sealed
            .item
            .fields
            .iter()
            .filter(|name| *name == field || !sealed.has_field(field) && *name != TOTP);
        Ok((fields.map(|name| sealed.want(name)).collect::<Result<_, _>>()?, is_a_tools))
    }

    /// Call it after a first injection is committed, and before its command starts.
    pub async fn announce_injection(&self) -> Result<(), Fault> {
        self.injections.generation.set(self.injections.generation() + 1);
        let listeners: Vec<_> = self.injections.listeners.borrow().iter().filter_map(Weak::upgrade).collect();
        for listener in listeners {
            self.bring_up_to_date(&listener).await?;
        }
        Ok(())
    }

    pub async fn bring_up_to_date(&self, listener: &Listener) -> Result<(), Fault> {
        let near =
            self.injections_near(&listener.workspace).await?.into_iter().map(|(injection, _)| injection);
        let missing: BTreeSet<_> =
            near.filter(|injection| !listener.masked.borrow().contains(injection)).collect();
        for injection in missing {
            let (wanted, _) = self.want(&injection).await?;
            if !wanted.is_empty() {
                let _the_runner_has_ended = self.deliver(wanted, listener.secret_channel.as_fd()).await;
            }
            listener.masked.borrow_mut().insert(injection);
        }
        Ok(())
    }
}
