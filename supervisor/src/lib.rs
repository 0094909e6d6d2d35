//! The supervisor: starts, watches and restarts the other processes. It is their unconfined parent, so it has
//! one thread, holds no key, and parses nothing that comes from outside.

mod backoff;
mod bind;
mod cgroup;
mod child;
mod descendants;
mod desktop;
pub mod dialer;
mod lock;
mod manager;
mod orphans;
mod ownership;
mod resources;
mod tree;
mod variables;

use anyhow::{Context, bail};
use habitat_protocol::boot::{Boot, JailSettings, Settings};
use habitat_protocol::channel::Channel;
use habitat_protocol::message::FromChild;
use habitat_protocol::role::Role;

pub use self::lock::{HomeLock, lost_run_folder, running_pid};

/// Runs the service until it is stopped or exits by itself. Readiness is reported to `starter`.
pub fn run(
    starter: &Channel<FromChild>,
    settings: Settings,
    probe: impl FnOnce() -> JailSettings,
) -> anyhow::Result<()> {
    if settings.detached {
        nix::unistd::setsid()?;
    }
    // Adopt and reap a jail whose runner was killed, even on a machine whose init would not.
    nix::sys::prctl::set_child_subreaper(true)?;
    std::env::set_current_dir("/")?;
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
    let resources = resources::Resources::take(&settings)?;
    let jail = if settings.accounts.is_some() { probe_as_owner(&settings)? } else { probe() };
    tree::Tree::new(settings, jail, resources)?.supervise(starter)
}

/// Probes the jail under the owner's account, because root has other permissions and reads other files.
fn probe_as_owner(settings: &Settings) -> anyhow::Result<JailSettings> {
    let boot = Boot::JailProbe { home: settings.home.clone(), require_full_jail: settings.require_full_jail };
    let probe = child::Child::spawn(settings, Role::JailProbe, boot, &[])?;
    let answer = probe.link.context("the link to the jail probe is gone")?.receive();
    nix::sys::wait::waitpid(probe.pid, None)?;
    match answer {
        Ok((FromChild::Probed(jail), _)) => Ok(jail),
        _ => bail!("the jail probe ended as it started"),
    }
}
