//! How a process gives up what it does not need: privileges, then files, then system calls.

mod files;
pub mod syscalls;

use std::path::Path;

use anyhow::Context;
use caps::{CapSet, Capability};
use nix::sys::prctl;

pub use self::files::{FileRules, Reach, Rights, keep_signals_inside, keep_sockets_to};
use self::syscalls::Rule;

/// The slow part of [`drop_privileges`], which can be done early since it leaves the capabilities in use.
pub fn empty_the_bounding_set() -> anyhow::Result<()> {
    if caps::has_cap(None, CapSet::Effective, Capability::CAP_SETPCAP)? {
        caps::clear(None, CapSet::Bounding).context("cannot empty the capability bounding set")?;
        caps::drop(None, CapSet::Effective, Capability::CAP_SETPCAP)?;
    }
    Ok(())
}

/// Drops every capability for good, and keeps other processes of the same account out of this one's memory.
pub fn drop_privileges() -> anyhow::Result<()> {
    empty_the_bounding_set()?;
    // Emptying the permitted set empties the effective and ambient ones with it.
    for set in [CapSet::Permitted, CapSet::Inheritable] {
        caps::clear(None, set).context("cannot drop capabilities")?;
    }
    prctl::set_no_new_privs().context("cannot set no_new_privs")?;
    prctl::set_dumpable(false).context("cannot become non-dumpable")
}

/// Leaves the calling thread only the capability that mounting needs.
pub fn keep_only_mounting() -> anyhow::Result<()> {
    for set in [CapSet::Effective, CapSet::Permitted] {
        caps::set(None, set, &[Capability::CAP_SYS_ADMIN].into()).context("cannot drop capabilities")?;
    }
    prctl::set_no_new_privs().context("cannot set no_new_privs")
}

/// A role without privileges or files, whose system calls are not yet limited. Threads start now or never.
#[must_use = "a role is confined only after `limit_syscalls`"]
pub struct HalfConfined(());

/// Leaves the role its own `folder`, if it has one, and no other file.
pub fn role(folder: Option<&Path>, reach: Reach) -> anyhow::Result<HalfConfined> {
    let mut rules = FileRules::new(reach)?;
    if let Some(path) = folder {
        let folder = std::fs::File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        rules.allow(&folder, Rights::Data)?;
    }
    role_with(rules)
}

/// Leaves the role what `rules` allow.
pub fn role_with(rules: FileRules) -> anyhow::Result<HalfConfined> {
    drop_privileges()?;
    rules.enforce()?;
    Ok(HalfConfined(()))
}

impl HalfConfined {
    /// From here on, a system call outside the common list and `lists` kills the process.
    pub fn limit_syscalls(self, lists: &[&[Rule]]) -> anyhow::Result<()> {
        syscalls::allow_only(lists.iter().copied().chain([syscalls::COMMON]).flatten())
    }
}
