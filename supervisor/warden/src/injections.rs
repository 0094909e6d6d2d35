//! What has been injected in a workspace stays masked there: in later calls, and in those that are running. A
//! workspace inside or around it shares its files, and so counts as the same.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use habitat_api::item::TOTP;
use habitat_api::{Fault, Reference, Wanted};
use habitat_policy::secrets::Injection;
use habitat_store::{Store, tables};

use crate::vault::Vault;

/// A runner that is sent each newly injected value to mask, for as long as this is held.
pub struct MaskedRunner {
    workspace: PathBuf,
    pub secret_channel: OwnedFd,
    masked: RefCell<BTreeSet<Injection>>,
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

    /// Those of every workspace that overlaps this one, each with whether it was in this very workspace.
    pub async fn overlapping(&self, workspace: &Path) -> Result<Vec<(Injection, bool)>, Fault> {
        let rows = tables::injections::overlapping(&self.store, workspace).await?.into_iter();
        Ok(rows
            .map(|row| {
                (
                    Injection { item: row.item, version: row.version, field: row.field },
                    row.workspace == workspace,
                )
            })
            .collect())
    }

    /// The injected value or, if history has dropped it, the current one. Also says whether a tool made the item.
    pub async fn values_of(
        &self,
        Injection { item, version, field }: &Injection,
    ) -> Result<(Vec<Wanted>, bool), Fault> {
        let current = self.vault.items_named(&Reference(item.to_string())).await?.pop();
        let Some(current) = current.filter(|current| !current.item.plain) else {
            return Ok((Vec::new(), false));
        };
        let is_a_tools = current.item.made_by.is_some();
        let earlier = if current.item.version == *version {
            None
        } else {
            self.vault.revision(*item, *version).await?
        };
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
    pub async fn announce(&self) -> Result<(), Fault> {
        self.generation.set(self.generation() + 1);
        let runners: Vec<_> = self.runners.borrow().iter().filter_map(Weak::upgrade).collect();
        for runner in runners {
            self.bring_up_to_date(&runner).await?;
        }
        Ok(())
    }

    pub async fn bring_up_to_date(&self, runner: &MaskedRunner) -> Result<(), Fault> {
        let near = self.overlapping(&runner.workspace).await?.into_iter().map(|(injection, _)| injection);
        let missing: BTreeSet<_> =
            near.filter(|injection| !runner.masked.borrow().contains(injection)).collect();
        for injection in missing {
            let (wanted, _) = self.values_of(&injection).await?;
            if !wanted.is_empty() {
                let _the_runner_has_ended = self.vault.deliver(wanted, runner.secret_channel.as_fd()).await;
            }
            runner.masked.borrow_mut().insert(injection);
        }
        Ok(())
    }
}
