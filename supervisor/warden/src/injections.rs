//! What has been injected in a workspace stays masked there: in later calls, and in those that are running. A
//! workspace inside or around it shares its files, and so counts as the same.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use habitat_api::item::TOTP;
use habitat_api::{Fault, Wanted};
use habitat_policy::items::Sealed;
use habitat_policy::secrets::Injection;
use habitat_store::{Store, tables};

use crate::vault::Vault;

/// A runner that is sent each newly injected value to mask, for as long as this is held.
pub struct MaskedRunner {
    workspace: PathBuf,
    pub secret_channel: OwnedFd,
    masked: RefCell<BTreeSet<Injection>>,
}

pub struct EarlierInjection {
    pub injection: Injection,
    /// What must be masked for it.
    pub values: Vec<Wanted>,
    /// It was in this very workspace.
    pub was_here: bool,
    /// A tool has made its item.
    pub is_a_tools: bool,
}

pub struct Injections {
    store: Rc<Store>,
    vault: Rc<Vault>,
    /// Counts first injections, so that a call notices those made while it was starting.
    generation: Cell<u64>,
    runners: RefCell<Vec<Weak<MaskedRunner>>>,
}

impl Injections {
    pub(crate) fn new(store: &Rc<Store>, vault: &Rc<Vault>) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            vault: vault.clone(),
            generation: Cell::default(),
            runners: RefCell::default(),
        })
    }

    pub fn generation(&self) -> u64 {
        self.generation.get()
    }

    pub fn subscribe(
        &self,
        workspace: &Path,
        secret_channel: OwnedFd,
        masked: BTreeSet<Injection>,
    ) -> Rc<MaskedRunner> {
        let runner =
            Rc::new(MaskedRunner { workspace: workspace.to_owned(), secret_channel, masked: masked.into() });
        let mut runners = self.runners.borrow_mut();
        runners.retain(|runner| runner.strong_count() > 0);
        runners.push(Rc::downgrade(&runner));
        runner
    }

    /// Those of every workspace that overlaps this one.
    pub async fn overlapping(&self, workspace: &Path) -> Result<Vec<EarlierInjection>, Fault> {
        let rows = tables::injections::overlapping(&self.store, workspace).await?;
        let items =
            if rows.is_empty() { BTreeMap::new() } else { self.vault.items_injected_near(workspace).await? };
        let mut all = Vec::with_capacity(rows.len());
        for row in rows {
            let injection = Injection { item: row.item, version: row.version, field: row.field };
            let current = items.get(&row.item).filter(|current| !current.item.plain);
            all.push(EarlierInjection {
                values: if let Some(current) = current {
                    self.values_of(&injection, current).await?
                } else {
                    Vec::new()
                },
                injection,
                was_here: row.workspace == workspace,
                is_a_tools: current.is_some_and(|current| current.item.made_by.is_some()),
            });
        }
        Ok(all)
    }

    /// The injected value or, if history has dropped it, the current one.
    async fn values_of(
        &self,
        Injection { item, version, field }: &Injection,
        current: &Sealed,
    ) -> Result<Vec<Wanted>, Fault> {
        let earlier = if current.item.version == *version {
            None
        } else {
            self.vault.revision(*item, *version).await?
        };
        let sealed = earlier.as_ref().unwrap_or(current);
        // The value may have moved to another field.
        let fields = sealed
            .item
            .fields
            .iter()
            .filter(|name| *name == field || !sealed.has_field(field) && *name != TOTP);
        fields.map(|name| sealed.want(name)).collect()
    }

    /// Call it after a first injection is committed, and before its command starts.
    pub async fn announce(&self) -> Result<(), Fault> {
        self.generation.set(self.generation() + 1);
        let runners: Vec<_> = self.runners.borrow().iter().filter_map(Weak::upgrade).collect();
        for runner in runners {
            self.bring_up_to_date(&runner).await?;
        }
        Ok(())
    }

    pub async fn bring_up_to_date(&self, runner: &MaskedRunner) -> Result<(), Fault> {
        for EarlierInjection { injection, values, .. } in self.overlapping(&runner.workspace).await? {
            if !values.is_empty() && !runner.masked.borrow().contains(&injection) {
                let _the_runner_has_ended = self.vault.deliver(values, runner.secret_channel.as_fd()).await;
            }
            runner.masked.borrow_mut().insert(injection);
        }
        Ok(())
    }
}
