//! The vault-keeper: the one process that holds the machine key. It seals and opens for the warden, hands
//! plaintext only to secret channels, and remembers the audit's head. The public modules let `anima doctor`
//! and `anima restore` work on the key file without seeing the key.

mod head;
pub mod inspection;
mod keeper;
mod keyring;
mod machine_key;
pub mod restore;

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use anyhow::Context;
use habitat_api::secret::Secret;
use habitat_protocol::boot::KeeperBoot;
use habitat_protocol::channel::{AsyncChannel, Channel, log_end};
use habitat_protocol::confine::syscalls::{Rule, SERVER, call};
use habitat_protocol::confine::{self, Reach};
use habitat_protocol::message::{FromChild, FromKeeper, Packet};
use habitat_protocol::role::Role;
use habitat_protocol::startup;
use tokio::task::{LocalSet, spawn_local};
use tokio_seqpacket::{UnixSeqpacket, UnixSeqpacketListener};

use self::keeper::Keeper;

const SYSCALLS: &[Rule] = &[
    call(libc::SYS_openat, "make the key and the head, in the one folder that Landlock leaves"),
    call(libc::SYS_pwrite64, "move the head"),
    call(libc::SYS_ftruncate, "replace a damaged head"),
    call(libc::SYS_fsync, "put a new key on disk before anything is sealed with it"),
    call(libc::SYS_renameat2, "give a whole new key its name, unless the name is taken"),
    call(libc::SYS_renameat, "put the next key in the old one's place"),
    call(libc::SYS_statx, "check a key file's size and mode"),
    call(libc::SYS_unlinkat, "call off a rotation"),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_unlink, "call off a rotation"),
];

pub fn run(link: &Channel<FromChild>, boot: KeeperBoot, descriptors: Vec<OwnedFd>) -> anyhow::Result<()> {
    let mut descriptors = descriptors.into_iter();
    let listener = descriptors.next().context("the listener is missing")?;
    let runtime = startup::runtime()?;
    let half_confined = confine::role(Some(&boot.home.vault()), Reach::Nothing)?;
    let keeper = Rc::new(RefCell::new(Keeper::open(&boot.home, descriptors.next().map(Into::into))?));
    LocalSet::new().block_on(&runtime, async {
        let mut listener = UnixSeqpacketListener::try_from(listener)?;
        half_confined.limit_syscalls(&[SYSCALLS, SERVER])?;
        link.send(FromChild::Ready, &[])?;
        loop {
            let socket = listener.accept().await?;
            let (keeper, token) = (keeper.clone(), boot.warden_token.clone());
            spawn_local(async move {
                let Err(error) = serve(socket, boot.warden_uid, &token, &keeper).await;
                log_end(Role::Warden, &error);
            });
        }
    })
}

async fn serve(
    socket: UnixSeqpacket,
    uid: u32,
    token: &Secret,
    keeper: &RefCell<Keeper>,
) -> io::Result<std::convert::Infallible> {
    let channel = AsyncChannel::<FromKeeper>::accept(socket, Role::Keeper, Role::Warden, uid, token).await?;
    loop {
        let (Packet { id, message }, mut descriptors) = channel.receive_packet().await?;
        let answer = keeper.borrow_mut().answer(message, descriptors.pop());
        let message = answer.unwrap_or_else(|error| FromKeeper::Failed(format!("{error:#}")));
        // An answer that is too long fails only its request, and keeps the connection open.
        if let Err(error) = channel.send_packet(Packet { id, message }, &[]).await {
            channel.send_packet(Packet { id, message: FromKeeper::Failed(error.to_string()) }, &[]).await?;
        }
    }
}
