//! The runner process. It forks a jail, confines itself, waits for one call, and stays outside the jail while that
//! runs, masking its output and hosting its broker.
//!
//! `call.rs` has the steps of a call in order. `init.rs` in [`habitat_jail`] has the jail's side of them.

mod building;
mod call;
mod confinement;
mod control;
mod descriptors;
mod masking;
mod output;
mod pipe;
mod probe;
mod relay;
mod report;
mod template;
mod text_check;
mod transcript;
mod workers;

use std::cell::Cell;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, bail};
pub use habitat_broker::certificates_in;
pub use habitat_guard as guard;
use habitat_helpers::BuiltInHelpers;
pub use habitat_helpers::gpg;
use habitat_jail::JailConfig;
pub use habitat_jail::trust::system_roots;
pub use habitat_jail::{GPG_PROGRAM, PrivateHome, credential_files, without_secrets};
use habitat_protocol::boot::RunnerBoot;
use habitat_protocol::channel::{AsyncChannel, Channel, out_of_turn};
use habitat_protocol::confine::{self, Reach};
use habitat_protocol::message::{FromChild, FromJail, FromRunner, ToChild, ToJail, ToRunner};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use habitat_protocol::startup;
use habitat_protocol::vault::SecretChannel;
use nix::sched::{CloneFlags, setns};
use nix::unistd::Pid;

pub use self::probe::{full_jail_works, probe};
pub use self::workers::{EventReader, WorkerOutput};

/// Tearing down a jail and building the next one use the processor, so they wait for the answer to reach the caller.
const TEARDOWN_DELAY: Duration = Duration::from_millis(2);

/// The channel to the jail, or why it could not be made. That error is reported to the call that this runner gets.
type Jail = Result<AsyncChannel<ToJail>, String>;

struct Runner<'a> {
    boot: &'a RunnerBoot,
    supervisor: &'a Channel<FromChild>,
    warden: AsyncChannel<FromRunner>,
    jail: Jail,
    secret_channel: SecretChannel,
    /// The system's root certificates. Set in the system service, where the owner's processes can enter the jail, so
    /// that a file from pid 1 cannot be trusted.
    roots: Cell<Option<File>>,
}

/// `link` is the channel to the supervisor. It is an `Option` so that the forked jail can drop its copy.
pub fn run(
    link: &mut Option<Channel<FromChild>>,
    boot: &RunnerBoot,
    descriptors: Vec<OwnedFd>,
) -> anyhow::Result<()> {
    // Fork first, so that the jail inherits neither the runner's confinement nor its secrets.
    let forked = fork_jail(boot, descriptors, link).map_err(|error| format!("{error:#}"));
    let supervisor = link.as_ref().context("the link to the supervisor is gone")?;
    let pid = forked.as_ref().ok().map(|(pid, _)| *pid);

    let (ToChild::RunnerToken(token), _) = supervisor.receive()? else { bail!("the token did not come") };
    let warden = Channel::new(socket::connect(&boot.home, Role::Runner)?, Role::Runner, Role::Warden);
    let (secret_channel, secret_channel_peer) = SecretChannel::pair()?;
    let roots =
        Cell::new(boot.opens_roots.then(|| File::open(habitat_jail::trust::system_roots()?).ok()).flatten());
    // The broker needs many descriptors. The jail is already forked, so it keeps the usual limit.
    startup::allow_most_descriptors()?;
    let runtime = startup::runtime()?;
    runtime.block_on(async {
        let half_confined = confine::role(None, Reach::Sockets)?;
        warden.greet(&token)?;
        drop(token);
        confinement::for_any_call(half_confined)?;
        let jail = match forked {
            Ok((_, jail)) => wait_until_ready(jail.into_async()?).await,
            Err(problem) => Err(problem),
        };
        supervisor.send(FromChild::Ready, &[])?;
        habitat_protocol::sys::set_title("runner ready");
        let runner = Runner { boot, supervisor, warden: warden.into_async()?, jail, secret_channel, roots };
        // An error here means that a peer has exited, and that peer logs its own reason.
        match runner.serve(secret_channel_peer).await {
            Ok(()) => std::thread::sleep(TEARDOWN_DELAY),
            Err(error) => tracing::debug!("the call was cut off: {error}"),
        }
        anyhow::Ok(())
    })?;
    // Ask for the next runner now, because the kernel takes a while to tear down a jail.
    supervisor.send(FromChild::Taken, &[])?;
    pid.map(|pid| nix::sys::wait::waitpid(pid, None)).transpose()?;
    Ok(())
}

fn fork_jail(
    boot: &RunnerBoot,
    descriptors: Vec<OwnedFd>,
    link: &mut Option<Channel<FromChild>>,
) -> anyhow::Result<(Pid, Channel<ToJail>)> {
    let kind = boot.jail.kind.clone().map_err(anyhow::Error::msg)?;
    let mut descriptors = descriptors.into_iter();
    let cgroup = boot.has_cgroup.then(|| descriptors.next()).flatten();
    if let Some(user) = descriptors.next() {
        setns(user, CloneFlags::CLONE_NEWUSER).context("cannot join the conversation")?;
    }
    let system_secrets = &boot.jail.system_secrets;
    habitat_jail::fork(
        JailConfig {
            home: &boot.home,
            kind,
            system_secrets,
            can_intercept: boot.jail.can_intercept,
            more_roots: &boot.more_roots,
            cgroup,
            network: descriptors.next(),
            helpers: &BuiltInHelpers,
        },
        Some(link),
    )
}

async fn wait_until_ready(jail: AsyncChannel<ToJail>) -> Jail {
    match jail.receive().await {
        Ok((FromJail::Ready, _)) => Ok(jail),
        Ok((FromJail::Failed(problem), _)) => Err(problem),
        _ => Err("the jail ended as it was built".to_owned()),
    }
}

impl Runner<'_> {
    async fn serve(&self, secret_channel_peer: OwnedFd) -> std::io::Result<()> {
        self.warden.welcomed().await?;
        self.warden
            .send(FromRunner::Waiting { ticket: self.boot.ticket }, &[secret_channel_peer.as_fd()])
            .await?;
        drop(secret_channel_peer);
        let jail_ends = async {
            match &self.jail {
                Ok(jail) => jail.receive().await,
                Err(_) => std::future::pending().await,
            }
        };
        let received = tokio::select! {
            received = self.warden.receive() => received?,
            received = jail_ends => return Err(out_of_turn(&received?.0)),
        };
        match received {
            (ToRunner::Call(plan), streams) => self.run_call(*plan, streams).await,
            (other, _) => Err(out_of_turn(&other)),
        }
    }
}
