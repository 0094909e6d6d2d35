//! The warden: decides, records and schedules. It runs on one thread, apart from the store's syncs.

mod activity;
mod approvals;
mod audit;
mod backup;
mod baselines;
mod browser;
mod calls;
mod connections;
mod console;
mod conversations;
mod data_key;
mod dispatch;
mod events;
mod explain;
mod faults;
mod grants;
mod hosted;
mod injections;
mod jobs;
mod peers;
mod pool;
mod principal;
mod profile_files;
mod profiles;
mod rate;
pub mod refusals;
mod secrets;
mod settings;
mod store;
mod tokens;
mod vault;
mod warden;
mod workers;

use std::os::fd::OwnedFd;
use std::rc::Rc;

use anyhow::{Context, bail};
use habitat_protocol::boot::{self, Database, WardenBoot};
use habitat_protocol::channel::Channel;
use habitat_protocol::client::Client;
use habitat_protocol::confine::syscalls::{Argument, Rule, SERVER, call, call_with};
use habitat_protocol::confine::{self, Reach};
use habitat_protocol::message::Message;
use habitat_protocol::permit::Role;
use habitat_protocol::socket;
use nix::libc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_local};
use tokio_seqpacket::UnixSeqpacketListener;

use self::audit::Audit;
pub use self::profiles::Profiles;
use self::store::Store;
pub use self::store::{Dial, FoundDatabase, Inspection, NewStore, parse_database_url, reserve};
use self::warden::Warden;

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
    call_with(libc::SYS_sendto, &[Argument::Is(4, 0)], "the signal handler wakes the event loop"),
];

/// On a socket that the supervisor has connected.
const POSTGRES: &[Rule] = &[call(libc::SYS_writev, "send TLS records")];

/// Returns without an error only when the whole service should end.
pub fn run(link: &Channel, boot: WardenBoot, listeners: Vec<OwnedFd>) -> anyhow::Result<()> {
    let [gateway, runners, cli, clients] = listeners.try_into().ok().context("the listeners are missing")?;
    // Each waiting call holds up to four descriptors.
    boot::allow_most_descriptors()?;
    let keeper = socket::connect(&boot.home, Role::Warden).context("cannot reach the vault-keeper")?;
    let supervisor = std::os::fd::AsFd::as_fd(link).try_clone_to_owned()?;
    let runtime = boot::runtime()?;
    LocalSet::new().block_on(&runtime, async {
        let mut terminate = signal(SignalKind::terminate())?;
        let half_confined = confine::role(Some(&boot.home.store()), Reach::Nothing)?;
        let keeper = Client::new(keeper, Role::Warden, Role::Keeper, Some(&boot.tokens.warden))?;
        let supervisor = Client::new(supervisor, Role::Warden, Role::Supervisor, None)?;
        let (store, store_syscalls) = match boot.database.clone() {
            Some(database) => (postgres(database, &boot, supervisor.clone())?, POSTGRES),
            None => (Store::sqlite(&boot.home.store())?, &[][..]),
        };
        half_confined.limit_syscalls(&[SYSCALLS, SERVER, store_syscalls])?;

        let store = Rc::new(store);
        store.migrate().await?;
        let audit = Audit::open(store.clone(), keeper.clone(), &boot.home).await?;
        let warden = Rc::new(Warden::new(boot, store, audit, keeper, supervisor));
        let listen = |listener, role| {
            let listener = UnixSeqpacketListener::try_from(listener)?;
            anyhow::Ok(spawn_local(connections::accept(warden.clone(), listener, role)))
        };
        listen(runners, Role::Runner)?;
        warden.store.read_only_if_damaged(warden.give_older_items_workspaces().await)?;
        warden.store.read_only_if_damaged(warden.sweep_after_crash().await)?;
        warden.store.read_only_if_damaged(warden.recover_jobs().await)?;
        if reserve::fill(&warden.boot.home).is_err() {
            spawn_local(reserve::refill(warden.boot.home.clone()));
        }
        spawn_local(warden.clone().work_off_jobs());
        spawn_local(warden.clone().keep_lease());
        spawn_local(warden.clone().watch_leases());
        spawn_local(warden.clone().follow_peers(warden.audit.opened_after));
        if let (Some(span), warden) = (warden.boot.keep_payloads.span, warden.clone()) {
            spawn_local(async move { warden.audit.keep_for(span).await });
        }
        spawn_local(warden.clone().limit_audit_size());
        listen(gateway, Role::Gateway)?;
        listen(cli, Role::Cli)?;
        listen(clients, Role::Client)?;
        warden.supervisor.tell(Message::Ready).await?;

        let serve = async {
            tokio::select! {
                _ = terminate.recv() => {}
                () = warden.activity.not_needed(warden.boot.bound_addresses.is_empty()) => {}
            }
            warden.drain().await;
        };
        tokio::select! {
            () = serve => {}
            fault = warden.audit.keep_synced() => bail!(fault),
            () = warden.keeper.closed() => bail!("the vault-keeper has stopped"),
        }
        Ok(warden.audit.close().await?)
    })
}

fn postgres(database: Database, boot: &WardenBoot, supervisor: Client) -> anyhow::Result<Store> {
    // The same for each warden of this service, so that one can end a session that the last has left.
    let service = format!("{} {}", boot.supervisor_pid, boot.started_at.0);
    Store::postgres(database, &service, Box::new(move || Box::pin(dial(supervisor.clone()))))
}

async fn dial(supervisor: Client) -> Result<OwnedFd, String> {
    let opened = |answer| match answer {
        Ok((Message::Opened, descriptors)) => {
            Vec::into_iter(descriptors).next().ok_or("no socket came".into())
        }
        Ok((Message::Failed(problem), _)) => Err(problem),
        _ => Err("the dialer has ended".to_owned()),
    };
    let link =
        Channel::new(opened(supervisor.ask(Message::DialDatabase, &[]).await)?, Role::Warden, Role::Dialer);
    opened(link.into_async().map_err(|error| error.to_string())?.receive().await)
}
