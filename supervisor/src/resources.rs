//! What the supervisor sets up once and keeps through every restart: the lock, the folders, the listening
//! sockets and the handshake tokens.

use std::fs;
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use habitat_protocol::account::Accounts;
use habitat_protocol::boot::{RoleTokens, Settings};
use habitat_protocol::home::{Home, make_private_folder, remove_tree};
use habitat_protocol::listen::BoundAddresses;
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::lock::HomeLock;
use crate::{bind, ownership};

/// In the order that the warden expects their listeners.
const WARDENS_CLIENTS: [Role; 4] = [Role::Gateway, Role::Runner, Role::Cli, Role::Client];

pub struct Resources {
    pub tokens: RoleTokens,
    /// One for each of `bound_addresses`.
    pub http: Vec<TcpListener>,
    pub bound_addresses: BoundAddresses,
    pub keeper_listener: OwnedFd,
    pub warden_listeners: Vec<OwnedFd>,
    /// For `anima service reload`.
    pub own_listener: UnixListener,
    /// Readable when the home may be gone. Absent if the account has no inotify instance left.
    pub removal_watch: Option<OwnedFd>,
    home: Home,
    accounts: Option<Accounts>,
    lock: HomeLock,
}

impl Resources {
    pub fn take(settings: &Settings) -> anyhow::Result<Self> {
        let (home, accounts) = (&settings.home, settings.accounts.as_ref());
        let lock = HomeLock::take(home)?;
        ensure!(!home.restoring().exists(), "a restore is unfinished; `anima service start` settles it");
        accounts.map(|accounts| ownership::assign_owners(home, accounts)).transpose()?;
        if let Err(error) = ownership::as_owner(accounts, || remove_tree(&home.scratch())) {
            tracing::warn!("cannot clear {}: {error}", home.scratch().display());
        }
        for folder in [home.store(), home.vault(), home.tls(), home.jail_stage()] {
            make_private_folder(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        ownership::as_owner(accounts, || make_private_folder(&home.scratch()))
            .with_context(|| format!("cannot make {}", home.scratch().display()))?;
        let (bound_addresses, http) =
            settings.listen.as_ref().map(bind::listeners).transpose()?.unwrap_or_default();
        let [gateway, warden, runner, cli] = [(); 4].map(|()| Secret::random());
        // Written before the sockets listen, so a client that has connected reads the right one.
        fs::write(home.control_token(), cli.expose()).context("cannot write the control token")?;
        let listen = |client| listen_for(home, client, accounts).context("cannot make the service's sockets");
        Ok(Self {
            tokens: RoleTokens { gateway, warden, runner, cli },
            bound_addresses,
            http,
            keeper_listener: listen(Role::Warden)?,
            warden_listeners: WARDENS_CLIENTS.into_iter().map(listen).collect::<Result<_, _>>()?,
            own_listener: listen(Role::Supervisor)?.into(),
            home: home.clone(),
            accounts: accounts.cloned(),
            removal_watch: watch_for_removal(home),
            lock,
        })
    }

    /// Fails once the home is gone: a child that started now would open another service's files.
    pub fn check_home(&self) -> anyhow::Result<()> {
        if let Some(watch) = &self.removal_watch {
            let _only_a_wake_up = rustix::io::read(watch, &mut [0; 4096]);
        }
        ensure!(!self.lock.is_home_gone(), "{} was deleted or moved", self.home.path().display());
        Ok(())
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        if self.lock.is_home_gone() {
            return;
        }
        let clients = WARDENS_CLIENTS.into_iter().chain([Role::Warden, Role::Supervisor]);
        let sockets = clients.map(|client| self.home.run().join(socket::name(client)));
        for path in sockets.chain([self.home.control_token()]) {
            let _replaced_at_the_next_start = fs::remove_file(path);
        }
        let _cleared_at_the_next_start =
            ownership::as_owner(self.accounts.as_ref(), || remove_tree(&self.home.scratch()));
    }
}

fn listen_for(home: &Home, client: Role, accounts: Option<&Accounts>) -> io::Result<OwnedFd> {
    let listener = socket::listen(home, client)?;
    if let Some(account) = accounts.and_then(|accounts| accounts.of(client)) {
        ownership::give(&home.run().join(socket::name(client)), account)?;
    }
    Ok(listener)
}

/// Watches the home's parent folder, because inotify does not report the deletion of a folder that is held
/// open.
fn watch_for_removal(home: &Home) -> Option<OwnedFd> {
    let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
    inotify::add_watch(&watch, home.path().parent()?, WatchFlags::DELETE | WatchFlags::MOVED_FROM).ok()?;
    Some(watch)
}
