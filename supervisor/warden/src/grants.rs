//! Lasting grants for a workspace.

use std::path::Path;

use habitat_api::{Access, Code, Fault, Grant, Reference};
use habitat_protocol::home::{check_workspace, is_kernel_folder};
use serde_json::json;
use subtle::ConstantTimeEq;

use crate::audit::Entry;
use crate::data_key::DataKey;
use crate::principal::Principal;
use crate::store::{Batch, Row, damaged, json, values};
use crate::tokens::is_plain_absolute;
use crate::warden::Warden;

impl Warden {
    /// A row that this service has not made so grants nothing.
    pub async fn grants(&self, workspace: &Path) -> Result<Vec<Grant>, Fault> {
        let statement =
            "SELECT kind, target, writable, mac FROM grants WHERE workspace = $1 ORDER BY kind, target";
        let rows = self.store.query(statement, values![workspace]).await?.into_iter();
        let signed = rows.filter_map(|mut row| {
            let grant = read(&mut row).ok()?;
            bool::from(sign(&self.audit.key, workspace, &grant).ct_eq(&row.take::<Vec<u8>>().ok()?))
                .then_some(grant)
        });
        Ok(signed.collect())
    }

    pub async fn add_grant(&self, owner: &Principal, grant: Grant) -> Result<Grant, Fault> {
        if let Some((path, access)) = grant.path() {
            self.check_path_grant(owner, path, access)?;
        }
        if let Grant::Item(id) = grant {
            self.find_item(&Reference(id.to_string())).await?;
        }
        let workspace = owner.workspace()?;
        let entry = Entry::new("grant.added", owner.origin()).facts(json!(grant));
        self.audit.record(entry, |batch| insert(&self.audit.key, workspace, &grant, batch)).await?;
        self.settle_requests().await.map(|()| grant)
    }

    pub async fn remove_grant(&self, owner: &Principal, grant: &Grant) -> Result<Grant, Fault> {
        let (workspace, (kind, target)) = (owner.workspace()?, key(grant));
        let found = self.grants(workspace).await?.into_iter().find(|other| key(other) == key(grant));
        let grant = found.ok_or_else(|| {
            Code::NotFound.because(format!(
                "the {kind} {target} is not granted here; `anima allow --list` shows what is"
            ))
        })?;
        let statement = "DELETE FROM grants WHERE workspace = $1 AND kind = $2 AND target = $3";
        let entry = Entry::new("grant.removed", owner.origin()).facts(json!(grant));
        let row = values![workspace, kind, target];
        self.audit.record(entry, |batch| batch.add(statement, row)).await.map(|()| grant)
    }

    /// The jail refuses the same, but only at each later call.
    pub fn check_path_grant(&self, owner: &Principal, path: &Path, access: Access) -> Result<(), Fault> {
        let home = &self.boot.home;
        let problem = if !is_plain_absolute(path) {
            "it is not an absolute path"
        } else if path.starts_with(home.path()) {
            "it is in Habitat's home"
        } else if path.parent().is_none() || is_kernel_folder(path) {
            "the jail has its own root, /dev, /proc and /sys"
        } else if access == Access::Write && check_workspace(path, &owner.context.owner_home, home).is_err() {
            "it contains your home folder or Habitat's; name a narrower folder"
        } else {
            return Ok(());
        };
        Err(Code::InvalidRequest.because(format!("{} cannot be granted: {problem}", path.display())))
    }
}

pub fn insert(data_key: &DataKey, workspace: &Path, grant: &Grant, batch: &mut Batch) {
    let (kind, target) = key(grant);
    batch.add(
        "INSERT INTO grants (workspace, kind, target, writable, mac) VALUES ($1, $2, $3, $4, $5) \
         ON CONFLICT (workspace, kind, target) DO UPDATE SET writable = $4, mac = $5",
        values![workspace, kind, target, matches!(grant, Grant::Write(_)), sign(data_key, workspace, grant)],
    );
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

fn read(row: &mut Row) -> Result<Grant, Fault> {
    let (kind, target, is_writable): (String, String, bool) = (row.take()?, row.take()?, row.take()?);
    match kind.as_str() {
        "path" if is_writable => Some(Grant::Write(target.into())),
        "path" => Some(Grant::Read(target.into())),
        "host" => target.try_into().ok().map(Grant::Host),
        "item" => target.parse().ok().map(Grant::Item),
        _ => None,
    }
    .ok_or_else(damaged)
}
