//! The guard has its workspace and its own folder. It has no network, no key and no way to run a program.

use habitat_protocol::confine::syscalls::Argument::Is;
use habitat_protocol::confine::syscalls::{Rule, call, call_with};
use habitat_protocol::confine::{self, FileRules, Reach, Rights};
use libc::*;

use crate::disk::Roots;
use crate::folder::StateFolder;

const SYSCALLS: &[Rule] = &[
    call(SYS_ppoll, "wait for requests and for changes"),
    call(SYS_inotify_init1, "follow the workspace"),
    call(SYS_inotify_add_watch, "watch a new folder"),
    call(SYS_openat2, "open a workspace's file without following a link"),
    call(SYS_openat, "open the copies, the state and git's objects"),
    call_with(SYS_fcntl, &[Is(1, F_DUPFD_CLOEXEC as u64)], "reach a root that a call has closed"),
    call(SYS_statx, "see whether a file has changed"),
    call(SYS_fstat, "tell one file from another"),
    call(SYS_newfstatat, "libc measures a folder that it lists"),
    call(SYS_fstatfs, "know whether a file's time of birth lasts"),
    call(SYS_getdents64, "list a folder"),
    call(SYS_readlinkat, "read a link"),
    call(SYS_geteuid, "tell the owner's files from others"),
    call(SYS_sched_getaffinity, "the matcher of patterns sizes its cache"),
    call(SYS_pwrite64, "write a copy"),
    call(SYS_fallocate, "fail on a full disk before a file is overwritten"),
    call(SYS_ftruncate, "shorten a file that is written in place"),
    call(SYS_utimensat, "give a copy the real file's time"),
    call(SYS_fsync, "put a restored file on the disk"),
    call(SYS_mkdirat, "make the folder of an accepted file"),
    call(SYS_symlinkat, "restore a link"),
    call(SYS_fchmod, "restore a mode"),
    call(SYS_fchmodat, "open up a file or folder that a call has closed"),
    call(SYS_renameat, "put a file in place in one step"),
    call(SYS_unlinkat, "remove what a call has planted"),
    #[cfg(target_arch = "x86_64")]
    call(SYS_readlink, "find a folder that has moved"),
    #[cfg(target_arch = "x86_64")]
    call(SYS_rename, "replace the state"),
    #[cfg(target_arch = "x86_64")]
    call(SYS_unlink, "remove a copy that is left over"),
];

/// Without `places` the guard could not start, and keeps no file at all.
pub fn enter(places: Option<&(StateFolder, Roots)>) -> anyhow::Result<()> {
    // Each covered file takes three descriptors.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    )?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let mut rules = FileRules::new(Reach::Nothing)?;
    if let Some((folder, roots)) = places {
        rules.allow(&folder.lock, Rights::Data)?;
        roots.folders().try_for_each(|root| rules.allow(root, Rights::Write))?;
    }
    confine::role_with(rules)?.limit_syscalls(&[SYSCALLS])
}
