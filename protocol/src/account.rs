//! The accounts of the system service. In a user's own service, every role has that user's.

use anyhow::Context;
use caps::CapSet;
use nix::unistd::{Gid, Uid, geteuid, setgroups, setresgid, setresuid};
use serde::{Deserialize, Serialize};

use crate::role::Role;

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Accounts {
    pub gateway: Account,
    pub certifier: Account,
    pub warden: Account,
    pub keeper: Account,
    /// Whose files the jails work on.
    pub owner: Account,
}

impl Accounts {
    /// `None` for the roles that are root's, and for the dialer, which takes that of the role it dials for.
    pub fn of(&self, role: Role) -> Option<&Account> {
        match role {
            Role::Gateway => Some(&self.gateway),
            Role::Certifier => Some(&self.certifier),
            Role::Warden => Some(&self.warden),
            Role::Keeper => Some(&self.keeper),
            Role::Runner
            | Role::Jail
            | Role::Watcher
            | Role::Guard
            | Role::Driver
            | Role::JailProbe
            | Role::Agent
            | Role::Client => Some(&self.owner),
            Role::Supervisor | Role::Cli | Role::Holder | Role::Dialer | Role::Stranger => None,
        }
    }
}

/// The user that a process in `role` must run as.
pub fn uid_of(accounts: Option<&Accounts>, role: Role) -> u32 {
    accounts.map_or(geteuid().as_raw(), |accounts| accounts.of(role).map_or(0, |account| account.uid))
}

impl Account {
    /// From root, for good. The account's other processes cannot look into this one at any moment, which they
    /// could if it had been executed under the account.
    pub fn assume(&self) -> anyhow::Result<()> {
        let switch = || {
            let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
            caps::clear(None, CapSet::Bounding)?;
            setgroups(&Vec::from_iter(self.groups.iter().copied().map(Gid::from_raw)))?;
            setresgid(gid, gid, gid)?;
            setresuid(uid, uid, uid)?;
            nix::sys::prctl::set_dumpable(false)?;
            // Certain secure bits would have kept them.
            caps::clear(None, CapSet::Permitted)?;
            anyhow::Ok(())
        };
        switch().with_context(|| format!("cannot switch to the account {}", self.uid))
    }
}
