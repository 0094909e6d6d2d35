//! Who owns what in the system service's home. The home itself stays root's, so no other account can put a link in
//! the place of one of its folders.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use anyhow::{Context, ensure};
use habitat_protocol::account::{Account, Accounts};
use habitat_protocol::home::{Home, make_private_folder};
use nix::unistd::{Uid, seteuid};

pub fn divide(home: &Home, accounts: &Accounts) -> anyhow::Result<()> {
    for passage in [home.path(), &home.run()] {
        fs::set_permissions(passage, Permissions::from_mode(0o711))?;
    }
    let Accounts { certifier, warden, keeper, owner, gateway: _ } = accounts;
    let folders =
        [(home.tls(), certifier), (home.store(), warden), (home.vault(), keeper), (home.homes(), owner)];
    for (folder, account) in folders {
        hand_over(&folder, account).with_context(|| format!("cannot prepare {}", folder.display()))?;
    }
    Ok(())
}

pub fn give(path: &Path, account: &Account) -> io::Result<()> {
    lchown(path, Some(account.uid), Some(account.gid))
}

/// Only a folder that is still root's, being new or restored, has its files given away: in any other, an account
/// could have put something that is not its own.
fn hand_over(folder: &Path, account: &Account) -> anyhow::Result<()> {
    make_private_folder(folder)?;
    let uid = fs::metadata(folder)?.uid();
    ensure!(
        uid == 0 || uid == account.uid,
        "it belongs to the user {uid} and not to {}; give all of it to that one with `chown -R`",
        account.uid
    );
    if uid == 0 {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(folder)? {
            give(&entry?.path(), account)?;
        }
        give(folder, account)?;
    }
    Ok(())
}

/// For work among the owner's files, where root would follow the owner's links.
pub fn as_owner<T>(accounts: Option<&Accounts>, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(accounts) = accounts else { return work() };
    seteuid(Uid::from_raw(accounts.owner.uid))?;
    let done = work();
    seteuid(Uid::from_raw(0))?;
    done
}
