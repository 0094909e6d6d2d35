//! This binary as one of the service's processes, or as the key-holder.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use habitat_protocol::boot::Boot;
use habitat_protocol::channel::Channel;
use habitat_protocol::conditions::{self, Conditions};
use habitat_protocol::message::FromChild;
use habitat_protocol::role::Role;
use habitat_protocol::startup::{self, Started};
use habitat_protocol::sys::TITLE_PREFIX;
use nix::sys::signal::{SIGXFSZ, SigSet};

/// Enough for the store, the ready runners and a few calls.
const MIN_OPEN_FILES: usize = 128;

/// The role that this process's title names. The title gives no authority: settings and tokens come from the
/// parent, on stdin.
pub fn from_title() -> Option<Role> {
    let title = std::env::args_os().next()?.into_string().ok()?;
    let name = title.strip_prefix(TITLE_PREFIX)?.trim_end();
    [
        Role::Supervisor,
        Role::Gateway,
        Role::Warden,
        Role::Keeper,
        Role::Runner,
        Role::Watcher,
        Role::Guard,
        Role::Dialer,
        Role::Certifier,
        Role::JailProbe,
        Role::Holder,
    ]
    .into_iter()
    .find(|role| role.name() == name)
}

pub fn main(role: Role) -> ExitCode {
    crate::log::start(role.name());
    // Log only the location, since the message may quote a secret. Exit, since aborting needs system calls that
    // a role lacks.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default());
        std::process::exit(101);
    }));
    let _role = tracing::error_span!("anima", role = role.name()).entered();
    let Started { link, boot, descriptors } = match startup::start(role) {
        Ok(started) => started,
        Err(error) => {
            tracing::error!("{error:#}");
            return ExitCode::FAILURE;
        }
    };
    let mut link = Some(link);
    let Err(error) = run(&mut link, boot, descriptors) else { return ExitCode::SUCCESS };
    let is_reported =
        link.is_some_and(|link| link.send(FromChild::Failed(format!("{error:#}")), &[]).is_ok());
    if !is_reported || role == Role::Supervisor {
        tracing::error!("{error:#}");
    }
    ExitCode::FAILURE
}

fn run(
    link: &mut Option<Channel<FromChild>>,
    boot: Boot,
    mut descriptors: Vec<std::os::fd::OwnedFd>,
) -> anyhow::Result<()> {
    // A write past the file size limit then fails like a full disk, instead of killing the process. Commands
    // get the signal unblocked.
    SigSet::from(SIGXFSZ).thread_block()?;
    match (boot, link.as_ref()) {
        (Boot::Runner(boot), _) => habitat_tool_runner::run(link, &boot, descriptors),
        (Boot::Watcher(boot), _) => {
            habitat_watcher::run(link.take().context("the link is gone")?.into(), boot)
        }
        (Boot::Guard(boot), _) => {
            habitat_tool_runner::guard::run(link.take().context("the link is gone")?.into(), &boot)
        }
        (Boot::Supervisor(settings), Some(link)) => {
            let open_files = Conditions::inherited().most_open_files();
            ensure!(
                open_files >= MIN_OPEN_FILES,
                "the service needs {MIN_OPEN_FILES} open files, and the limit here is {open_files} (ulimit -Hn); \
                 run `anima service start` in a shell with a higher one"
            );
            conditions::lift_for_a_service(settings.listen.is_none())
                .context("cannot lift the inherited limits")?;
            let (home, require_full) = (settings.home.clone(), settings.require_full_jail);
            habitat_supervisor::run(link, *settings, || habitat_tool_runner::probe(&home, require_full))
        }
        (Boot::Gateway(boot), Some(link)) => habitat_gateway::run(link, boot, descriptors),
        (Boot::Warden(boot), Some(link)) => {
            // Read the limits now, because the warden's seccomp filter will forbid it.
            Conditions::ceiling();
            habitat_warden::run::<habitat_features::AllFeatures>(link, *boot, descriptors)
        }
        (Boot::Keeper(boot), Some(link)) => habitat_vault_keeper::run(link, boot, descriptors),
        (Boot::Dialer(address), Some(link)) => habitat_supervisor::dialer::run(link, &address),
        (Boot::Certifier(boot), Some(link)) => {
            habitat_gateway::tls::certify(link, boot, descriptors.pop().context("the gateway is missing")?)
        }
        (Boot::Holder(boot), Some(link)) => crate::key_holder::run(link, boot),
        (Boot::JailProbe { home, require_full_jail }, Some(link)) => {
            Ok(link.send(FromChild::Probed(habitat_tool_runner::probe(&home, require_full_jail)), &[])?)
        }
        (Boot::As(..), _) => bail!("the orders name two accounts"),
        (_, None) => bail!("the link to the parent is gone"),
    }
}
