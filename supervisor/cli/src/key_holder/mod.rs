//! The key-holder: a process outside the service, started by `anima vault unlock`. It wraps and unwraps item
//! keys for the owner's commands, and opens single fields for calls. It never gives out the master key.

mod process;

use std::io::{self, ErrorKind};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use habitat_api::Bytes;
use habitat_api::secret::Secret;
use habitat_protocol::boot::{Boot, HolderBoot};
use habitat_protocol::channel::Channel;
use habitat_protocol::client::Client;
use habitat_protocol::home::Home;
use habitat_protocol::message::{FromChild, ToChild, ToHolder};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use habitat_protocol::startup;
use nix::sys::signal::{SIGKILL, kill};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;

pub use self::process::run;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Starts a key-holder, replacing any that runs. Returns once it has registered with the warden.
pub fn start(settings: HolderBoot) -> anyhow::Result<()> {
    end(&settings.home)?;
    let (ours, theirs) = socket::pair()?;
    let link = Channel::new(ours, Role::Cli, Role::Holder);
    link.send(ToChild::Boot(Box::new(Boot::Holder(settings))), &[])?;
    let started = startup::command(Role::Holder, theirs).current_dir("/").stderr(Stdio::null()).spawn();
    let _outlives_this_command = started.context("cannot start the key-holder")?;
    match link.receive() {
        Ok((FromChild::Ready, _)) => Ok(()),
        Ok((FromChild::Failed(problem), _)) => bail!(problem),
        _ => bail!("the key-holder ended as it started"),
    }
}

/// `None` unless one runs with the master key that has this salt.
pub async fn connect(home: &Home, salt: &Bytes) -> Option<Client<ToHolder>> {
    let socket = socket::connect(home, Role::Holder).ok()?;
    let holder = Client::new(socket, Role::Cli, Role::Holder, Some(&Secret::new(salt.0.clone()))).ok()?;
    tokio::time::timeout(CONNECT_TIMEOUT, holder.ready()).await.ok()?.ok().map(|()| holder)
}

/// Ends the key-holder, and returns whether one ran. The pid comes from its socket, so this also works if it
/// hangs.
pub fn end(home: &Home) -> anyhow::Result<bool> {
    let socket = match socket::connect(home, Role::Holder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            return Ok(false);
        }
        socket => socket.context("cannot reach the key-holder")?,
    };
    let pid = getsockopt(&socket, PeerCredentials)?.pid();
    ensure!(pid > 0, "the key-holder runs in another PID namespace; lock from where you unlocked");
    kill(Pid::from_raw(pid), SIGKILL).context("cannot end the key-holder")?;
    // Wait for the connection to close, which shows that the process's memory is freed.
    let _reset_or_closed = io::copy(&mut std::fs::File::from(socket), &mut io::sink());
    Ok(true)
}
