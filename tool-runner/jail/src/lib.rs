//! The jail and its pid 1, which builds what it can ahead of the call, mounts the call's folders, seals itself,
//! starts the command, and cleans up after it. It never sees the runner's token.
//!
//! `init.rs` has those steps in order, `view/` decides which paths a call sees, `settings/` copies the owner's settings,
//! and `syscalls.rs` lists the system calls that are refused.

mod agent;
mod beside;
mod broker_sockets;
mod call_setup;
mod cgroup;
mod command;
pub mod credential_files;
pub mod denials;
mod descendants;
mod driver;
mod full;
mod guard;
pub mod helpers;
mod init;
mod layers;
mod loopback;
mod monitor;
mod mounts;
mod ownership;
mod private_home;
mod reduced;
mod resolve;
mod root;
mod settings;
mod sys;
mod syscalls;
mod system;
mod truncation;
pub mod trust;
mod view;
mod watchdog;

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::Context;
use habitat_api::JailKind;
use habitat_protocol::channel::Channel;
use habitat_protocol::home::Home;
use habitat_protocol::message::ToJail;
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use nix::sched::CloneFlags;
use nix::unistd::Pid;

pub use self::broker_sockets::fixed_addresses;
pub use self::guard::can_intercept;
use self::helpers::Helpers;
pub use self::private_home::PrivateHome;
pub use self::settings::{GPG_PROGRAM, without_secrets};
pub use self::view::path_rules::{PathRules, PathStatus};

pub struct JailConfig<'a> {
    pub home: &'a Home,
    pub kind: JailKind,
    pub system_secrets: &'a [PathBuf],
    pub can_intercept: bool,
    /// The certificates of `network.ca_file`.
    pub more_roots: &'a str,
    pub cgroup: Option<OwnedFd>,
    /// A conversation's network namespace to join. The caller is already in its user namespace.
    pub network: Option<OwnedFd>,
    pub helpers: &'a dyn Helpers,
}

/// Forks pid 1, which drops `drop_in_child` and then reports `Ready` or `Failed` on the returned channel.
pub fn fork<T>(
    config: JailConfig<'_>,
    drop_in_child: Option<&mut Option<T>>,
) -> anyhow::Result<(Pid, Channel<ToJail>)> {
    let always = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    let namespaces = match (config.kind, &config.network) {
        (JailKind::Reduced, _) => CloneFlags::empty(),
        (JailKind::Full, Some(_)) => always,
        (JailKind::Full, None) => always | CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET,
    };
    // Read the ids now, because a new user namespace hides them until they are mapped.
    let ids = (nix::unistd::geteuid(), nix::unistd::getegid());
    let (runner_end, jail_end) = socket::pair()?;
    match sys::fork_into(namespaces).context("cannot make the jail's namespaces")? {
        Some(pid) => Ok((pid, Channel::new(runner_end, Role::Runner, Role::Jail))),
        None => {
            drop((runner_end, drop_in_child.and_then(Option::take)));
            let ended = init::run(&Channel::new(jail_end, Role::Jail, Role::Runner), config, ids);
            sys::exit(ended.is_err().into())
        }
    }
}
