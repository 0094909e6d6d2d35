//! The warden's trusted core: tokens, the call pipeline, approvals, the audit and the vault's rows. It runs on one
//! thread, apart from the store's syncs.
//!
//! [`Warden`] lists its parts, [`pipeline`] describes the way of a call, and `service::dispatch` routes requests.

pub mod activity;
pub mod admission;
pub mod agent_sessions;
pub mod approval_events;
pub mod approvals;
pub mod audit;
pub mod backup;
pub mod baselines;
pub mod caller;
pub mod changes;
pub mod conversations;
pub mod data_key;
pub mod grants;
mod guards;
pub mod held_back;
pub mod injections;
pub mod keeper;
pub mod long_lived;
mod per_workspace;
pub mod pipeline;
pub mod process;
pub mod profile_files;
pub mod rate_limit;
pub mod runners;
pub mod secrets;
pub mod service;
pub mod sign_in;
pub mod supervisor;
pub mod tokens;
pub mod vault;
pub mod warden;
pub mod watchers;

use std::os::fd::OwnedFd;
use std::rc::Rc;

use anyhow::Context;
use habitat_protocol::boot::{Database, WardenBoot};
use habitat_protocol::channel::Channel;
use habitat_protocol::client::Client;
use habitat_protocol::confine::Reach;
use habitat_protocol::confine::syscalls::call;
use habitat_protocol::confine::syscalls::{Argument, Rule, SERVER, call_with};
use habitat_protocol::message::FromChild;
use habitat_protocol::role::Role;
use habitat_protocol::startup;
use habitat_protocol::{confine, socket};
use habitat_store::Store;
use nix::libc;
use tokio::signal::unix::SignalKind;
use tokio::signal::unix::signal;
use tokio::task::LocalSet;

pub use self::service::Features;
pub use self::warden::Warden;
use crate::audit::Audit;
use crate::keeper::Keeper;
use crate::service::Service;
use crate::supervisor::Supervisor;

const SYSCALLS: &[Rule] = &[
    call(libc::SYS_openat, "SQLite and libc open files, of which Landlock leaves only the store's"),
    call(libc::SYS_pwrite64, "write the store"),
    call(libc::SYS_ftruncate, "shorten the store's journal"),
    call(libc::SYS_fsync, "put the store on the disk"),
    call(libc::SYS_fdatasync, "put the store's journal on the disk"),
    call(libc::SYS_fstat, "SQLite measures its files"),
    call(libc::SYS_newfstatat, "SQLite measures its files"),
    call(libc::SYS_statx, "notice that the profiles were edited"),
    call(libc::SYS_unlinkat, "SQLite removes its journal as it closes"),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_unlink, "SQLite removes its journal as it closes"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_SETLK as u64)], "lock the store"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_GETLK as u64)], "lock the store"),
    call_with(libc::SYS_fcntl, &[Argument::Is(1, libc::F_DUPFD_CLOEXEC as u64)], "pass namespaces on"),
    call_with(
        libc::SYS_socketpair,
        &[
            Argument::Is(0, libc::AF_UNIX as u64),
            Argument::Is(1, (libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC) as u64),
        ],
        "link a jail to its guard",
    ),
    call_with(libc::SYS_sendto, &[Argument::Is(4, 0)], "the signal handler wakes the event loop"),
];

/// On a socket that the supervisor has connected.
const POSTGRES: &[Rule] = &[call(libc::SYS_writev, "send TLS records")];

/// Confines this process and serves. Returns without an error only when the whole service should end.
pub fn run<F: Features>(
    link: &Channel<FromChild>,
    boot: WardenBoot,
    listeners: Vec<OwnedFd>,
) -> anyhow::Result<()> {
    let listeners = listeners.try_into().ok().context("the listeners are missing")?;
    // Each waiting call holds up to four descriptors.
    startup::allow_most_descriptors()?;
    let keeper = socket::connect(&boot.home, Role::Warden).context("cannot reach the vault-keeper")?;
    let supervisor = std::os::fd::AsFd::as_fd(link).try_clone_to_owned()?;
    let runtime = startup::runtime()?;
    LocalSet::new().block_on(&runtime, async {
        let terminate = signal(SignalKind::terminate())?;
        let half_confined = confine::role(Some(&boot.home.store()), Reach::Nothing)?;
        let keeper =
            Rc::new(Keeper(Client::new(keeper, Role::Warden, Role::Keeper, Some(&boot.tokens.warden))?));
        let supervisor = Rc::new(Supervisor {
            client: Client::new(supervisor, Role::Warden, Role::Supervisor, None)?,
            pid: boot.supervisor_pid,
        });
        let (store, store_syscalls) = match boot.database.clone() {
            Some(database) => (postgres(database, &boot, Supervisor::clone(&supervisor))?, POSTGRES),
            None => (Store::sqlite(&boot.home.store())?, &[][..]),
        };
        half_confined.limit_syscalls(&[SYSCALLS, SERVER, store_syscalls])?;

        let store = Rc::new(store);
        store.migrate().await?;
        let audit = Audit::open(store.clone(), keeper.clone(), &boot.home).await?;
        Service::<F>::run(
            Warden::new(&boot, store, Rc::new(audit), keeper, supervisor),
            boot,
            listeners,
            terminate,
        )
        .await
    })
}

fn postgres(database: Database, boot: &WardenBoot, supervisor: Supervisor) -> anyhow::Result<Store> {
    // The same for each warden of this service, so that one can end a session that the last has left.
    let service = format!("{} {}", boot.supervisor_pid, boot.started_at.0);
    Store::postgres(database, &service, Box::new(move || Box::pin(supervisor.clone().dial_database())))
}
