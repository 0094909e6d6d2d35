//! The one thread of pid 1 that can still mount once the jail is sealed. When the owner saves a file by renaming, its
//! cover is gone and must be put back. The thread opens no file: it only mounts one descriptor on another.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::Context;
use habitat_api::Access;
use habitat_protocol::confine;
use habitat_protocol::confine::syscalls::{Rule, call, limit_this_thread};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::sys;

const STACK_BYTES: usize = 128 << 10;
const SYSCALLS: &[Rule] = &[
    call(libc::SYS_open_tree, "make a mount of a copy"),
    call(libc::SYS_mount_setattr, "make it read-only"),
    call(libc::SYS_move_mount, "put it on the real file"),
];

pub struct Mounter {
    requests: Sender<(OwnedFd, OwnedFd, Access)>,
    results: Receiver<io::Result<()>>,
}

impl Mounter {
    pub fn start() -> anyhow::Result<Self> {
        let ((requests, received), (report, results)) = (channel::<(OwnedFd, OwnedFd, Access)>(), channel());
        let serve = move || {
            let confined = confine::keep_only_mounting().and_then(|()| limit_this_thread(SYSCALLS));
            let is_confined = confined.is_ok();
            if report.send(confined.map_err(io::Error::other)).is_ok() && is_confined {
                received
                    .iter()
                    .for_each(|(source, target, access)| _ = report.send(bind(source, target, access)));
            }
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
        results.recv()?.context("cannot confine the thread that mounts")?;
        Ok(Self { requests, results })
    }

    pub fn mount(&self, source: OwnedFd, target: OwnedFd, access: Access) -> io::Result<()> {
        self.requests.send((source, target, access)).map_err(io::Error::other)?;
        self.results.recv().map_err(io::Error::other)?
    }
}

/// The new mount has the flags of the one that `source` is in.
fn bind(source: OwnedFd, target: OwnedFd, access: Access) -> io::Result<()> {
    let how =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    let both = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    let tree = open_tree(source, "", how)?;
    if access == Access::Read {
        sys::restrict_mount(tree.as_fd(), libc::MOUNT_ATTR_RDONLY, false)?;
    }
    Ok(move_mount(tree, "", target, "", both)?)
}
