//! File ownership in the system service's home. The home itself belongs to root, so no other account can
//! replace one of its folders with a link.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use anyhow::{Context, ensure};
use habitat_protocol::account::{Account, Accounts};
use habitat_protocol::home::{Home, make_private_folder};
use nix::unistd::{Uid, seteuid};

pub fn assign_owners(home: &Home, accounts: &Accounts) -> anyhow::Result<()> {
    for passage in [home.path(), &home.run()] {
        fs::set_permissions(passage, Permissions::from_mode(0o711))?;
    }
    let Accounts { certifier, warden, keeper, owner, gateway: _ } = accounts;
    let folders = [
        (home.tls(), certifier),
        (home.store(), warden),
        (home.vault(), keeper),
        (home.homes(), owner),
        (home.checkpoints(), owner),
        (home.guards(), owner),
    ];
    for (folder, account) in folders {
        chown_folder(&folder, account).with_context(|| format!("cannot prepare {}", folder.display()))?;
    }
    Ok(())
}

pub fn give(path: &Path, account: &Account) -> io::Result<()> {
    lchown(path, Some(account.uid), Some(account.gid))
}

/// Returns a folder to an account. Its files are included only if root still owns the folder, as after creation
/// or a restore. Otherwise an account could have put someone else's file in it.
fn chown_folder(folder: &Path, account: &Account) -> anyhow::Result<()> {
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

/// Runs `work` with the owner's permissions, so that root does not follow the owner's links.
pub fn as_owner<T>(accounts: Option<&Accounts>, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(accounts) = accounts else { return work() };
    seteuid(Uid::from_raw(accounts.owner.uid))?;
    let done = work();
    seteuid(Uid::from_raw(0))?;
    done
}
