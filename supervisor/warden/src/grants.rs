//! Lasting grants for a workspace. The worktrees of one repository share theirs, except for paths inside them.

use std::path::Path;
use std::rc::Rc;

use habitat_api::network::PinnedAddress;
use habitat_api::{Code, Context, Fault, Grant, Reference};
use habitat_policy::items::Location;
use habitat_policy::jail::check_path_grant;
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_store::tables::grants::GrantRow;
use habitat_store::{Batch, Store, json, tables};
use serde_json::json;
use subtle::ConstantTimeEq;

use crate::audit::{Audit, Entry};
use crate::data_key::DataKey;
use crate::vault::Vault;

pub struct Grants {
    machine: Rc<Machine>,
    store: Rc<Store>,
    audit: Rc<Audit>,
    vault: Rc<Vault>,
}

impl Grants {
    pub(crate) fn new(
        machine: &Rc<Machine>,
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        vault: &Rc<Vault>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            store: store.clone(),
            audit: audit.clone(),
            vault: vault.clone(),
        })
    }

    pub async fn list(&self, workspace: &Path, main_worktree: Option<&Path>) -> Result<Vec<Grant>, Fault> {
        let mut grants = self.stored_for(workspace).await?;
        if let Some(main) = main_worktree {
            let own = Vec::from_iter(grants.iter().map(key));
            let is_shared = |grant: &Grant| !is_inside(grant, main) && !own.contains(&key(grant));
            grants.extend(self.stored_for(main).await?.into_iter().filter(is_shared));
        }
        Ok(grants)
    }

    pub async fn of(&self, who: &Principal) -> Result<Vec<Grant>, Fault> {
        self.list(who.workspace()?, who.context.main_worktree().as_deref()).await
    }

    /// A row without this service's signature grants nothing.
    async fn stored_for(&self, workspace: &Path) -> Result<Vec<Grant>, Fault> {
        let rows = tables::grants::of_workspace(&self.store, workspace).await?;
        let is_signed = |grant: &Grant, row: &GrantRow| {
            bool::from(sign(&self.audit.key, workspace, grant).ct_eq(&row.mac))
        };
        Ok(rows.iter().filter_map(|row| read(row).filter(|grant| is_signed(grant, row))).collect())
    }

    pub async fn location(&self, context: &Context) -> Result<Location, Fault> {
        let grants = match &context.workspace {
            Some(workspace) => self.list(workspace, context.main_worktree().as_deref()).await?,
            None => Vec::new(),
        };
        Ok(Location::new(context, &grants))
    }

    pub async fn add(&self, owner: &Principal, grant: Grant) -> Result<Grant, Fault> {
        if let Some((path, access)) = grant.path() {
            check_path_grant(path, access, &owner.context.owner_home, &self.machine)?;
        }
        if let Some(id) = grant.item() {
            self.vault.find_item(&Reference(id.to_string())).await?;
        }
        let (workspace, main) = (owner.workspace()?, owner.context.main_worktree());
        let entry = Entry::new("grant.added", owner.origin()).facts(json!(grant));
        self.audit
            .record(entry, |batch| self.write(workspace, main.as_deref(), &grant, batch))
            .await
            .map(|()| grant)
    }

    pub fn write(&self, workspace: &Path, main_worktree: Option<&Path>, grant: &Grant, batch: &mut Batch) {
        let (kind, target) = key(grant);
        let main = main_worktree.filter(|main| !is_inside(grant, main) && !is_inside(grant, workspace));
        if main.is_some() {
            tables::grants::delete(workspace, kind, &target, batch);
        }
        let workspace = main.unwrap_or(workspace);
        let mac = sign(&self.audit.key, workspace, grant);
        let row =
            GrantRow { kind: kind.to_owned(), target, is_writable: matches!(grant, Grant::Write(_)), mac };
        tables::grants::put(workspace, row, batch);
    }

    /// A host takes its pinned addresses with it.
    pub async fn remove(&self, owner: &Principal, grant: &Grant) -> Result<Grant, Fault> {
        let (workspace, (kind, target), all) = (owner.workspace()?, key(grant), self.of(owner).await?);
        let found = all.iter().find(|other| key(other) == key(grant)).cloned();
        let grant = found.ok_or_else(|| {
            Code::NotFound.because(format!(
                "the {kind} {target} is not granted here; `anima allow --list` shows what is"
            ))
        })?;
        let entry = Entry::new("grant.removed", owner.origin()).facts(json!(grant));
        let main = owner.context.main_worktree().filter(|main| !is_inside(&grant, main));
        let is_its_address =
            |other: &&Grant| matches!(other, Grant::Address(pinned) if Some(&pinned.host) == grant.host());
        let delete = |batch: &mut Batch| {
            for (kind, target) in all.iter().filter(is_its_address).chain([&grant]).map(key) {
                for folder in main.as_deref().into_iter().chain([workspace]) {
                    tables::grants::delete(folder, kind, &target, batch);
                }
            }
        };
        self.audit.record(entry, delete).await.map(|()| grant)
    }
}

fn is_inside(grant: &Grant, folder: &Path) -> bool {
    grant.path().is_some_and(|(path, _)| path.starts_with(folder))
}

fn sign(data_key: &DataKey, workspace: &Path, grant: &Grant) -> Vec<u8> {
    let ((kind, target), is_writable) = (key(grant), matches!(grant, Grant::Write(_)));
    data_key
        .sign(&[b"grant", json(&(workspace.to_string_lossy(), kind, target, is_writable)).as_bytes()])
        .to_vec()
}

fn key(grant: &Grant) -> (&'static str, String) {
    match grant {
        Grant::Read(path) | Grant::Write(path) => ("path", path.to_string_lossy().into_owned()),
        Grant::Host(host) => ("host", host.to_string()),
        Grant::Address(PinnedAddress { host, address }) => ("address", format!("{host} {address}")),
        Grant::Download(host) => ("download", host.to_string()),
        Grant::Item(id) => ("item", id.to_string()),
        Grant::Attach(id) => ("attachment", id.to_string()),
    }
}

fn read(GrantRow { kind, target, is_writable, .. }: &GrantRow) -> Option<Grant> {
    match kind.as_str() {
        "path" if *is_writable => Some(Grant::Write(target.into())),
        "path" => Some(Grant::Read(target.into())),
        "host" => target.clone().try_into().ok().map(Grant::Host),
        "address" => {
            let (host, address) = target.split_once(' ')?;
            Some(Grant::Address(PinnedAddress {
                host: host.to_owned().try_into().ok()?,
                address: address.parse().ok()?,
            }))
        }
        "item" => target.parse().ok().map(Grant::Item),
        "download" => target.clone().try_into().ok().map(Grant::Download),
        "attachment" => target.parse().ok().map(Grant::Attach),
        _ => None,
    }
}
