//! The system service: its home, its owner and its accounts.

use std::ffi::CString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_protocol::account::{Account, Accounts};
use habitat_protocol::home::Home;
use nix::unistd::{User, geteuid, getgrouplist};

pub const HOME: &str = "/var/lib/anima";
/// Holds the owner's name for as long as the system service is installed. Only root can write it.
pub const OWNER_FILE: &str = "/var/lib/anima/owner";

/// The system's home, if the service is installed and this command is root's or the owner's.
pub fn home_for_this_account() -> Option<PathBuf> {
    let (name, uid) = (fs::read_to_string(OWNER_FILE).ok()?, geteuid());
    (uid.is_root() || user(name.trim()).is_ok_and(|owner| owner.uid == uid)).then(|| HOME.into())
}

/// `None` unless `home` is the system service's.
pub fn owner_of(home: &Home) -> anyhow::Result<Option<User>> {
    if !Path::new(HOME).canonicalize().is_ok_and(|system| system == home.path()) {
        return Ok(None);
    }
    match fs::read_to_string(OWNER_FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        name => owner_named(name.with_context(|| format!("cannot read {OWNER_FILE}"))?.trim()).map(Some),
    }
}

pub fn owner_named(name: &str) -> anyhow::Result<User> {
    let owner = user(name)?;
    ensure!(!owner.uid.is_root(), "the owner cannot be root, whose own shell could read the machine key");
    Ok(owner)
}

pub fn accounts(owner: &User) -> anyhow::Result<Accounts> {
    let of_role = |name| {
        let User { uid, gid, .. } = user(name).context("run `anima service install --system` again")?;
        ensure!(!uid.is_root() && uid != owner.uid, "the account {name} must have a user id of its own");
        Ok(Account { uid: uid.as_raw(), gid: gid.as_raw(), groups: Vec::new() })
    };
    Ok(Accounts {
        gateway: of_role("anima-gateway")?,
        certifier: of_role("anima-certifier")?,
        warden: of_role("anima-warden")?,
        keeper: of_role("anima-vault")?,
        owner: account(owner)?,
    })
}

/// The owner's account, with the groups that a login would give.
pub fn account(owner: &User) -> anyhow::Result<Account> {
    let groups = getgrouplist(&CString::new(owner.name.as_str())?, owner.gid)?;
    let groups = groups.iter().map(|group| group.as_raw()).collect();
    Ok(Account { uid: owner.uid.as_raw(), gid: owner.gid.as_raw(), groups })
}

fn user(name: &str) -> anyhow::Result<User> {
    User::from_name(name)?.with_context(|| format!("there is no account {name:.64?}"))
}
