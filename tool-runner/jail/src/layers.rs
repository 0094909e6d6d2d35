//! A private, writable layer over the owner's download caches. With a network, cargo and Go must be able to add to
//! them, and what a jail adds must not reach the owner's own builds.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use habitat_protocol::home::{make_private_folder, remove_tree};
use rustix::fs::CWD;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string,
    fsmount, fsopen,
};
use sha2::{Digest, Sha256};

use crate::mounts::{self, MountTree};
use crate::private_home::{PrivateHome, make_usable};

/// Two mounts cannot share a writable layer. Each call writes to one that is free, and sees the others beneath it.
const MAX_LAYERS: usize = 8;

/// Returns the overlay, and a lock to hold while it is mounted. `None` leaves the cache read-only: there is no
/// network and no earlier download, every layer is in use, or the file system does not support overlays.
pub fn mount_over(cache: &Path, private: &PrivateHome, has_network: bool) -> Option<(MountTree, File)> {
    let name = hex::encode(&Sha256::digest(cache.as_os_str().as_encoded_bytes())[..12]);
    let folder = private.path.join("layers").join(name);
    let has_content =
        |number: &usize| layer(&folder, *number).read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let used: Vec<_> = (0..if folder.exists() { MAX_LAYERS } else { 0 }).filter(has_content).collect();
    (has_network || !used.is_empty()).then(|| mount(cache, &folder, &used).ok()).flatten()
}

fn layer(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("layer-{number}"))
}

fn mount(cache: &Path, folder: &Path, used: &[usize]) -> io::Result<(MountTree, File)> {
    make_private_folder(folder)?;
    let (own, lock) = claim_layer(folder)?;
    let (upper, work) = (layer(folder, own), folder.join(format!("work-{own}")));
    make_usable(&upper)?;
    remove_tree(&work)?;
    make_private_folder(&work)?;
    let others = used.iter().filter(|number| **number != own).map(|number| layer(folder, *number));
    let lower = others.chain([cache.to_owned()]).collect();
    let (overlay, mut held) = (fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?, Vec::new());
    for (key, paths) in [("lowerdir", lower), ("upperdir", vec![upper]), ("workdir", vec![work])] {
        let places: Vec<_> =
            paths.iter().map(|path| mounts::open_path(CWD, path)).collect::<Result<_, _>>()?;
        let names: Vec<_> =
            places.iter().map(|place| format!("/proc/self/fd/{}", place.as_raw_fd())).collect();
        fsconfig_set_string(&overlay, key, names.join(":"))?;
        held.push(places);
    }
    // Without `volatile`, the end of each call would sync the whole disk.
    ["userxattr", "volatile"].into_iter().try_for_each(|flag| fsconfig_set_flag(&overlay, flag))?;
    fsconfig_create(&overlay)?;
    let plain = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok((MountTree::from(fsmount(&overlay, FsMountFlags::FSMOUNT_CLOEXEC, plain)?), lock))
}

fn claim_layer(folder: &Path) -> io::Result<(usize, File)> {
    for number in 0..MAX_LAYERS {
        let lock = File::create(folder.join(format!("lock-{number}")))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {}
            locked => return Ok(locked.map(|()| (number, lock))?),
        }
    }
    Err(io::ErrorKind::WouldBlock.into())
}
