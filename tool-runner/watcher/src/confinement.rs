//! A watcher keeps its workspace and its checkpoints, and has no network, no key and no way to run a program.

use std::fs::File;

use habitat_protocol::confine::syscalls::Argument::Is;
use habitat_protocol::confine::syscalls::{Rule, call, call_with};
use habitat_protocol::confine::{self, FileRules, Reach, Rights};
use libc::*;

use crate::store::CheckpointFolder;
use crate::tree::{Roots, Tree};

const SYSCALLS: &[Rule] = &[
    call(SYS_ppoll, "wait for the warden and for changes"),
    call(SYS_inotify_add_watch, "watch a new folder"),
    call(SYS_openat2, "open a workspace's file without following a link"),
    call(SYS_openat, "open the checkpoints' files"),
    call(SYS_statx, "compare a file with the index"),
    call(SYS_fstat, "libc measures a folder that it lists"),
    call(SYS_newfstatat, "libc measures a folder that it lists"),
    call(SYS_getdents64, "list a folder"),
    call(SYS_readlinkat, "read a link"),
    call(SYS_geteuid, "tell the owner's files from others"),
    call(SYS_sched_getaffinity, "the matcher of ignore rules sizes its cache"),
    call(SYS_flock, "be the only watcher of these checkpoints"),
    call(SYS_pwrite64, "write the checkpoints"),
    call_with(SYS_ioctl, &[Is(1, FICLONE)], "clone a file where the file system can"),
    call(SYS_ftruncate, "drop what a failed checkpoint has written"),
    call(SYS_fdatasync, "put the checkpoints on the disk"),
    call(SYS_fsync, "put the names of their files on the disk"),
    call(SYS_mkdirat, "restore a folder"),
    call(SYS_symlinkat, "restore a link"),
    call(SYS_fchmod, "restore a mode"),
    call(SYS_fchmodat, "open up a file or folder that a call has closed"),
    call(SYS_renameat, "put a file in place in one step"),
    call(SYS_unlinkat, "remove what a call has added, and old checkpoints"),
    #[cfg(target_arch = "x86_64")]
    call(SYS_rename, "replace the journal"),
    #[cfg(target_arch = "x86_64")]
    call(SYS_unlink, "remove old checkpoints"),
];

/// Without `places` the watcher could not start, and keeps no file at all.
pub fn enter(places: Option<(&CheckpointFolder, &Roots)>) -> anyhow::Result<()> {
    // A restored folder gets its whole mode as it is made.
    rustix::process::umask(rustix::fs::Mode::empty());
    let mut rules = FileRules::new(Reach::Nothing)?;
    if let Some((folder, roots)) = places {
        rules.allow(File::open(&folder.path)?, Rights::Data)?;
        for root in Tree::open(roots).iter().flat_map(Tree::root_folders) {
            rules.allow(root, Rights::Write)?;
        }
    }
    confine::role_with(rules)?.limit_syscalls(&[SYSCALLS])
}
