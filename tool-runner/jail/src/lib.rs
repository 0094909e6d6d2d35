//! The jail's pid 1. It builds what it can ahead of the call, mounts the call's folders, seals itself, starts
//! the command, and cleans up after it. It never sees the runner's token.

mod call_setup;
mod cgroup;
mod command;
pub mod credential_files;
pub mod denials;
mod driver;
mod family;
mod full;
pub mod helpers;
mod init;
mod layers;
mod loopback;
mod mounts;
mod private_home;
mod reduced;
mod resolve;
mod root;
mod sys;
mod syscalls;
mod tend;
mod truncation;
pub mod trust;
mod view;
mod watchdog;
mod wiring;
mod worker_settings;

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::Context;
use habitat_api::JailKind;
use habitat_protocol::channel::Channel;
use habitat_protocol::home::Home;
use habitat_protocol::permit::Role;
use habitat_protocol::socket;
use nix::sched::CloneFlags;
use nix::unistd::Pid;

use self::helpers::Helpers;
pub use self::private_home::PrivateHome;
pub use self::view::standing::{Rules, Standing};
pub use self::wiring::fixed_addresses;

pub struct Start<'a> {
    pub home: &'a Home,
    pub kind: JailKind,
    pub system_secrets: &'a [PathBuf],
    /// The certificates of `network.ca_file`.
    pub more_roots: &'a str,
    pub cgroup: Option<OwnedFd>,
    /// A conversation's network namespace to join. The caller is already in its user namespace.
    pub network: Option<OwnedFd>,
    pub helpers: &'a dyn Helpers,
}

/// Forks pid 1, which drops `not_for_the_jail` and then reports `Ready` or `Failed` on the channel.
pub fn fork<T>(start: Start<'_>, not_for_the_jail: Option<&mut Option<T>>) -> anyhow::Result<(Pid, Channel)> {
    let always = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    let namespaces = match (start.kind, &start.network) {
        (JailKind::Reduced, _) => CloneFlags::empty(),
        (JailKind::Full, Some(_)) => always,
        (JailKind::Full, None) => always | CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET,
    };
    // Inside a new user namespace they are not known until they are mapped.
    let ids = (nix::unistd::geteuid(), nix::unistd::getegid());
    let (runners_end, jails_end) = socket::pair()?;
    match sys::fork_into(namespaces).context("cannot make the jail's namespaces")? {
        Some(pid) => Ok((pid, Channel::new(runners_end, Role::Runner, Role::Jail))),
        None => {
            drop((runners_end, not_for_the_jail.and_then(Option::take)));
            let ended = init::live(&Channel::new(jails_end, Role::Jail, Role::Runner), start, ids);
            sys::exit(ended.is_err().into())
        }
    }
}
