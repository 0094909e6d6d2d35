//! The supervisor: starts, watches and restarts the other processes. It is their unconfined parent, so it has
//! one thread, holds no key, and parses nothing that comes from outside.

mod backoff;
mod cgroup;
mod child;
mod descendants;
mod desktop;
pub mod dialer;
mod doors;
mod premises;
mod strays;
mod tree;

use habitat_protocol::boot::{JailSettings, Settings};
use habitat_protocol::channel::Channel;

pub use self::premises::{lock_home, running_pid};

/// Runs the service until it is stopped or leaves. `starter` hears when it is ready.
pub fn run(
    starter: &Channel,
    settings: Settings,
    survey: impl FnOnce() -> JailSettings,
) -> anyhow::Result<()> {
    if settings.detached {
        nix::unistd::setsid()?;
    }
    // A jail whose runner is killed is reaped here, also where the machine has no init that would.
    nix::sys::prctl::set_child_subreaper(true)?;
    std::env::set_current_dir("/")?;
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
    let premises = premises::Premises::take(&settings)?;
    tree::Tree::new(settings, survey(), premises)?.supervise(starter)
}
