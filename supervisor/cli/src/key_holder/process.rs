//! The key-holder's main loop.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::bail;
use habitat_api::secret::Secret;
use habitat_api::{AwaitOpenings, Bytes, Code, Context, Fault, OfferToOpen, Opening};
use habitat_crypto::master_key::MasterKey;
use habitat_crypto::{envelope, handover};
use habitat_protocol::boot::HolderBoot;
use habitat_protocol::channel::{AsyncChannel, Channel};
use habitat_protocol::client::Caller;
use habitat_protocol::confine::syscalls::{Argument, Rule, SERVER, call, call_with};
use habitat_protocol::confine::{self, FileRules, Reach, Rights};
use habitat_protocol::home::Home;
use habitat_protocol::message::{FromChild, FromHolder, Packet, ToHolder};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use habitat_protocol::startup;
use nix::libc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;
use tokio_seqpacket::{UnixSeqpacket, UnixSeqpacketListener};

use crate::handshake::handshake;

/// How often the wall clock is checked. Timers stop while the machine sleeps.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);

const SYSCALLS: &[Rule] = &[
    call_with(
        libc::SYS_socket,
        &[Argument::Is(0, libc::AF_UNIX as u64)],
        "reach the warden, also after a restart",
    ),
    call(libc::SYS_connect, "reach the warden, in the one folder that Landlock leaves"),
    call(libc::SYS_openat, "read the control token"),
    call(libc::SYS_statx, "see that its own socket is still there"),
];

struct Holder {
    home: Home,
    master: MasterKey,
    salt: Bytes,
    ends: (Instant, SystemTime),
}

pub fn run(
    link: &Channel<FromChild>,
    HolderBoot { home, master_key, salt, lasts }: HolderBoot,
) -> anyhow::Result<()> {
    confine::drop_privileges()?;
    nix::unistd::setsid()?;
    let (listener, runtime) = (socket::listen(&home, Role::Holder)?, startup::runtime()?);
    let (mut rules, run) = (FileRules::new(Reach::Nothing)?, File::open(home.run())?);
    rules.allow(&run, Rights::List)?;
    rules.allow(&run, Rights::Socket)?;
    confine::role_with(rules)?.limit_syscalls(&[SYSCALLS, SERVER])?;
    let (master, ends) =
        (MasterKey::from_bytes(master_key)?, (Instant::now() + lasts, SystemTime::now() + lasts));
    let holder = Rc::new(Holder { home, master, salt: Bytes(salt), ends });
    LocalSet::new().block_on(&runtime, async {
        tokio::select! {
            () = holder.until_expired() => Ok(()),
            ended = holder.serve_calls(link) => ended,
            failed = holder.serve_commands(listener.try_into()?) => Ok(failed.map(drop)?),
        }
    })
}

impl Holder {
    fn is_due(&self) -> bool {
        Instant::now() >= self.ends.0 || SystemTime::now() >= self.ends.1
    }

    /// Returns when the time is up or the socket is gone. Without the socket, `anima vault lock` could not find
    /// this process.
    async fn until_expired(&self) {
        let socket =
            || fs::metadata(self.home.run().join(socket::name(Role::Holder))).map(|file| file.ino()).ok();
        let own = socket();
        while !self.is_due() && socket() == own {
            sleep(POLL_INTERVAL.min(self.ends.0.saturating_duration_since(Instant::now()))).await;
        }
    }

    /// Opens fields for calls. It reconnects after a service restart, and ends when the warden rejects it.
    async fn serve_calls(&self, link: &Channel<FromChild>) -> anyhow::Result<()> {
        let mut starter = Some(link);
        loop {
            let Err(fault) = self.serve_warden(&mut starter).await;
            if starter.is_some() || fault.code == Code::Conflict {
                bail!(fault);
            }
            sleep(RETRY).await;
        }
    }

    async fn serve_warden(&self, starter: &mut Option<&Channel<FromChild>>) -> Result<Infallible, Fault> {
        let warden = handshake(&self.home, Role::Cli)
            .await
            .map_err(|error| Code::Unavailable.because(error.to_string()))?;
        let owner = Caller::Owner(Context::default());
        // While the store is unavailable, retry on the same connection.
        while let Err(fault) = warden.request(&owner, OfferToOpen { salt: self.salt.clone() }, &[]).await {
            if starter.is_some() || fault.code == Code::Conflict || warden.is_closed() {
                return Err(fault);
            }
            sleep(POLL_INTERVAL).await;
        }
        let _unlock_has_gone = starter.take().map(|link| link.send(FromChild::Ready, &[]));
        let mut answers = Vec::new();
        loop {
            let openings = warden.request(&owner, AwaitOpenings { answers }, &[]).await?;
            if self.is_due() {
                return Err(Code::Conflict.because("the time is up"));
            }
            answers = Vec::from_iter(
                openings.iter().map(|one| (one.ticket, self.open(one).map_err(|error| error.to_string()))),
            );
        }
    }

    fn open(&self, Opening { wanted, keepers_public_key, .. }: &Opening) -> anyhow::Result<Bytes> {
        let fields = envelope::open(&wanted.item, self.master.unwrap(&wanted.item.envelope.dek_wrapped))?;
        handover::seal(keepers_public_key, &wanted.field, &envelope::value(fields, &wanted.field)?)
    }

    async fn serve_commands(self: &Rc<Self>, mut listener: UnixSeqpacketListener) -> io::Result<Infallible> {
        loop {
            spawn_local(self.clone().serve_command(listener.accept().await?));
        }
    }

    /// Serves one command. The salt is the handshake token, so a key from before a password change is never
    /// used.
    async fn serve_command(self: Rc<Self>, socket: UnixSeqpacket) -> io::Result<()> {
        let uid = nix::unistd::geteuid().as_raw();
        let channel = AsyncChannel::<FromHolder>::accept(
            socket,
            Role::Holder,
            Role::Cli,
            uid,
            &Secret::new(self.salt.0.clone()),
        )
        .await?;
        loop {
            let (Packet { id, message }, _) = channel.receive_packet().await?;
            let message = match message {
                _ if self.is_due() => return Ok(()),
                ToHolder::Wrap(keys) => {
                    FromHolder::Wrapped(keys.iter().map(|key| self.master.wrap(key)).collect())
                }
                ToHolder::Unwrap(keys) => {
                    FromHolder::Unwrapped(keys.iter().map(|key| self.master.unwrap(key)).collect())
                }
            };
            channel.send_packet(Packet { id, message }, &[]).await?;
        }
    }
}
