//! The first steps that every role takes.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::boot::Boot;
use crate::channel::Channel;
use crate::message::{FromChild, ToChild};
use crate::role::Role;
use crate::sys;

const ONLY_THE_SERVICE: &str = "only `anima service start` starts a role";

/// A role that has just been executed.
pub struct Started {
    /// Its link to the supervisor, on which it reports `Ready` or `Failed`.
    pub link: Channel<FromChild>,
    pub boot: Boot,
    pub descriptors: Vec<OwnedFd>,
}

/// Takes the role's title, reads its settings from standard input, takes its account, and ties its life to the
/// supervisor's.
pub fn start(role: Role) -> anyhow::Result<Started> {
    sys::set_title(role.name());
    let link = sys::keep_only_standard_descriptors().context("cannot take over standard input")?;
    sys::reset_signals()?;
    let parent = if matches!(role, Role::Supervisor | Role::Holder) { Role::Cli } else { Role::Supervisor };
    let link = Channel::new(link, role, parent);
    let (ToChild::Boot(boot), descriptors) = link.receive().context(ONLY_THE_SERVICE)? else {
        bail!("the first message was not this role's orders");
    };
    let boot = match *boot {
        Boot::As(account, boot) => account.assume().map(|()| *boot)?,
        boot => boot,
    };
    if parent == Role::Supervisor {
        // After the change of account, which would undo it.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let maker = getsockopt(&link, PeerCredentials).context(ONLY_THE_SERVICE)?.pid();
        ensure!(nix::unistd::getppid().as_raw() == maker, "the supervisor has gone");
        // Ctrl-C on a service in the foreground is for the supervisor alone, which drains the rest.
        nix::unistd::setsid()?;
    }
    Ok(Started { link, boot, descriptors })
}

/// The command that executes this very binary as `role`, with `link` as its standard input. It never goes by
/// a path, which a workspace may contain.
pub fn command(role: Role, link: OwnedFd) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(sys::padded_title(role.name())).env_clear().stdin(link).stdout(Stdio::null());
    command
}

/// For a role that holds a descriptor for each caller or connection.
pub fn allow_most_descriptors() -> nix::Result<()> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}

/// The runtime of every role: one thread, so that none needs the right to make more.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
