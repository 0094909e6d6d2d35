//! What the supervisor sets up once and keeps through every restart: the lock, the folders, the listening
//! sockets and the handshake tokens.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixListener;

use anyhow::{Context, bail, ensure};
use habitat_protocol::account::Accounts;
use habitat_protocol::boot::{RoleTokens, Settings};
use habitat_protocol::home::{Home, make_private_folder, remove_tree};
use habitat_protocol::listen::Doors;
use habitat_protocol::permit::Role;
use habitat_protocol::secret::Secret;
use habitat_protocol::socket;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::{doors, estate};

/// In the order that the warden expects their listeners.
const WARDENS_CLIENTS: [Role; 4] = [Role::Gateway, Role::Runner, Role::Cli, Role::Client];

pub struct Premises {
    pub tokens: RoleTokens,
    /// One for each of `doors`.
    pub http: Vec<TcpListener>,
    pub doors: Doors,
    pub keeper_listener: OwnedFd,
    pub warden_listeners: Vec<OwnedFd>,
    /// For `anima service reload`.
    pub own_listener: UnixListener,
    home: Home,
    accounts: Option<Accounts>,
    _lock: File,
}

impl Premises {
    pub fn take(settings: &Settings) -> anyhow::Result<Self> {
        let (home, accounts) = (&settings.home, settings.accounts.as_ref());
        let lock = lock_home(home)?;
        ensure!(!home.restoring().exists(), "a restore is unfinished; `anima service start` settles it");
        accounts.map(|accounts| estate::divide(home, accounts)).transpose()?;
        if let Err(error) = estate::as_owner(accounts, || remove_tree(&home.scratch())) {
            tracing::warn!("cannot clear {}: {error}", home.scratch().display());
        }
        for folder in [home.store(), home.vault(), home.tls(), home.jail_stage()] {
            make_private_folder(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        estate::as_owner(accounts, || make_private_folder(&home.scratch()))
            .with_context(|| format!("cannot make {}", home.scratch().display()))?;
        let (doors, http) = settings.listen.as_ref().map(doors::bind).transpose()?.unwrap_or_default();
        let [gateway, warden, runner, cli] = [(); 4].map(|()| Secret::random());
        // Written before the sockets listen, so a client that has connected reads the right one.
        fs::write(home.control_token(), cli.expose()).context("cannot write the control token")?;
        let listen = |client| listen_for(home, client, accounts).context("cannot make the service's sockets");
        Ok(Self {
            tokens: RoleTokens { gateway, warden, runner, cli },
            doors,
            http,
            keeper_listener: listen(Role::Warden)?,
            warden_listeners: WARDENS_CLIENTS.into_iter().map(listen).collect::<Result<_, _>>()?,
            own_listener: listen(Role::Supervisor)?.into(),
            home: home.clone(),
            accounts: accounts.cloned(),
            _lock: lock,
        })
    }
}

impl Drop for Premises {
    fn drop(&mut self) {
        let clients = WARDENS_CLIENTS.into_iter().chain([Role::Warden, Role::Supervisor]);
        let sockets = clients.map(|client| self.home.run().join(socket::name(client)));
        for path in sockets.chain([self.home.control_token()]) {
            let _replaced_at_the_next_start = fs::remove_file(path);
        }
        let _cleared_at_the_next_start =
            estate::as_owner(self.accounts.as_ref(), || remove_tree(&self.home.scratch()));
    }
}

fn listen_for(home: &Home, client: Role, accounts: Option<&Accounts>) -> io::Result<OwnedFd> {
    let listener = socket::listen(home, client)?;
    if let Some(account) = accounts.and_then(|accounts| accounts.of(client)) {
        estate::give(&home.run().join(socket::name(client)), account)?;
    }
    Ok(listener)
}

/// The supervisor that holds this home, as the kernel tells it. There is no pid file to go stale.
pub fn running_pid(home: &Home) -> io::Result<Option<u32>> {
    let file = match File::open(home.lock()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut holder = whole_file();
    fcntl(&file, FcntlArg::F_GETLK(&mut holder))?;
    Ok((i32::from(holder.l_type) != libc::F_UNLCK).then_some(holder.l_pid.unsigned_abs()))
}

/// No service starts for as long as the file stays open, and this process opens it no second time.
pub fn lock_home(home: &Home) -> anyhow::Result<File> {
    check_private(home)?;
    make_private_folder(&home.run())?;
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(home.lock())?;
    match fcntl(&file, FcntlArg::F_SETLK(&whole_file())) {
        Ok(_) => Ok(file),
        Err(Errno::EAGAIN | Errno::EACCES) => bail!("a service already runs for {}", home.path().display()),
        Err(error) => Err(error).context("cannot lock the home"),
    }
}

fn whole_file() -> libc::flock {
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}

fn check_private(home: &Home) -> anyhow::Result<()> {
    let (metadata, path) = (fs::metadata(home.path())?, home.path().display());
    ensure!(
        metadata.uid() == nix::unistd::geteuid().as_raw(),
        "{path} belongs to another account; run anima as that account, or set FREEANIMA_HOME"
    );
    ensure!(metadata.mode() & 0o002 == 0, "anyone can write to {path}; run `chmod 700` on it");
    Ok(())
}
