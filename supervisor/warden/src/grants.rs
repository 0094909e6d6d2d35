//! Lasting grants for a workspace.

use std::path::Path;
use std::rc::Rc;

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

    /// A row without this service's signature grants nothing.
    pub async fn list(&self, workspace: &Path) -> Result<Vec<Grant>, Fault> {
        let rows = tables::grants::of_workspace(&self.store, workspace).await?;
        let is_signed = |grant: &Grant, row: &GrantRow| {
            bool::from(sign(&self.audit.key, workspace, grant).ct_eq(&row.mac))
        };
        Ok(rows.iter().filter_map(|row| read(row).filter(|grant| is_signed(grant, row))).collect())
    }

    pub async fn location(&self, context: &Context) -> Result<Location, Fault> {
        let grants = match &context.workspace {
            Some(workspace) => self.list(workspace).await?,
            None => Vec::new(),
        };
        Ok(Location::new(context, &grants))
    }

    pub async fn add(&self, owner: &Principal, grant: Grant) -> Result<Grant, Fault> {
        if let Some((path, access)) = grant.path() {
            check_path_grant(path, access, &owner.context.owner_home, &self.machine)?;
        }
        if let Grant::Item(id) = grant {
            self.vault.find_item(&Reference(id.to_string())).await?;
        }
        let workspace = owner.workspace()?;
        let entry = Entry::new("grant.added", owner.origin()).facts(json!(grant));
        self.audit.record(entry, |batch| self.write(workspace, &grant, batch)).await.map(|()| grant)
    }

    pub fn write(&self, workspace: &Path, grant: &Grant, batch: &mut Batch) {
        let ((kind, target), mac) = (key(grant), sign(&self.audit.key, workspace, grant));
        let row =
            GrantRow { kind: kind.to_owned(), target, is_writable: matches!(grant, Grant::Write(_)), mac };
        tables::grants::put(workspace, row, batch);
    }

    pub async fn remove(&self, owner: &Principal, grant: &Grant) -> Result<Grant, Fault> {
        let (workspace, (kind, target)) = (owner.workspace()?, key(grant));
        let found = self.list(workspace).await?.into_iter().find(|other| key(other) == key(grant));
        let grant = found.ok_or_else(|| {
            Code::NotFound.because(format!(
                "the {kind} {target} is not granted here; `anima allow --list` shows what is"
            ))
        })?;
        let entry = Entry::new("grant.removed", owner.origin()).facts(json!(grant));
        self.audit
            .record(entry, |batch| tables::grants::delete(workspace, kind, &target, batch))
            .await
            .map(|()| grant)
    }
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
        Grant::Item(id) => ("item", id.to_string()),
    }
}

fn read(GrantRow { kind, target, is_writable, .. }: &GrantRow) -> Option<Grant> {
    match kind.as_str() {
        "path" if *is_writable => Some(Grant::Write(target.into())),
        "path" => Some(Grant::Read(target.into())),
        "host" => target.clone().try_into().ok().map(Grant::Host),
        "item" => target.parse().ok().map(Grant::Item),
        _ => None,
    }
}
