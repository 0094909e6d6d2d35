//! The settings that each role is started with.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::account::{Account, Accounts};
use crate::checkpoints::CheckpointLimits;
use crate::home::Home;
use crate::listen::{BoundAddresses, CertificateSource, CertifierBoot, Listen};
use habitat_api::network::Proxies;
use habitat_api::secret::Secret;
use habitat_api::{JailKind, Time};

/// What the CLI has read from `config.yaml` and its flags. The supervisor parses neither.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub home: Home,
    /// Absent for a service started on demand, which leaves when it is idle.
    pub listen: Option<Listen>,
    pub http: HttpSettings,
    pub require_full_jail: bool,
    /// Absent for SQLite.
    pub database: Option<Database>,
    pub keep_payloads: Retention,
    pub checkpoints: CheckpointLimits,
    /// The certificates of `network.ca_file`, in PEM.
    pub more_roots: String,
    pub proxies: Proxies,
    /// What `env()` in a runtime setting reads.
    pub environment: Vec<(String, Secret)>,
    /// The D-Bus address of the desktop session that started it, if one did.
    pub session_bus: Option<String>,
    /// It leaves the terminal of whoever started it.
    pub detached: bool,
    /// Set for the system service, whose supervisor is root.
    pub accounts: Option<Accounts>,
    pub manager: Manager,
}

/// How long the audit keeps inputs and outputs, and how much of them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Retention {
    /// `audit.keep_days`. If absent, they do not expire.
    pub span: Option<std::time::Duration>,
    /// `audit.max_mb`, if the owner has set it.
    pub max_mb: Option<u32>,
}

/// What a service manager has given the service, if one started it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manager {
    /// Where it listens for word of the service: a path, or `@` and an abstract name.
    pub socket: Option<String>,
    /// It ends a supervisor that is silent for this long.
    pub watchdog: Option<std::time::Duration>,
    /// The credential that holds the machine key.
    pub machine_key: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HttpSettings {
    /// Host names to answer to, besides loopback's and the bound address; each with or without a port.
    pub allowed_hosts: Vec<String>,
    /// Exact origins that may call from a browser, besides the service's own.
    pub cors_origins: Vec<String>,
}

/// A PostgreSQL database. It is shown without its password.
#[derive(Clone, Serialize, Deserialize)]
pub struct Database {
    pub address: ServerAddress,
    pub name: String,
    pub user: String,
    pub password: Option<Secret>,
    /// Settings for the session, as the server's command line takes them.
    pub options: Option<String>,
    /// Absent for a connection without TLS.
    pub tls: Option<DatabaseTls>,
    pub requires_channel_binding: bool,
    /// What the server shows after the service's own name.
    pub application_name: Option<String>,
    /// Seconds of silence after which a login is given up.
    pub connect_timeout: Option<u32>,
    /// How long other services leave this one its jobs without a sign of life.
    pub lease: std::time::Duration,
}

/// Files are given by their content, in PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct DatabaseTls {
    /// The name that the server's certificate must have.
    pub host: String,
    /// The authorities that may vouch for the server.
    pub roots: String,
    pub revocations: Option<Vec<u8>>,
    /// The client's certificates and its key.
    pub identity: Option<(Vec<u8>, Secret)>,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
    pub sends_server_name: bool,
    /// The handshake starts at once, without PostgreSQL's request for it.
    pub is_direct: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ServerAddress {
    Tcp { host: String, port: u16 },
    Socket(PathBuf),
}

impl ServerAddress {
    pub fn is_local(&self) -> bool {
        let Self::Tcp { host, .. } = self else { return true };
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, user, .. } = self;
        match &self.address {
            ServerAddress::Tcp { host, port } if host.contains(':') => {
                write!(f, "postgres://{user}@[{host}]:{port}/{name}")
            }
            ServerAddress::Tcp { host, port } => write!(f, "postgres://{user}@{host}:{port}/{name}"),
            ServerAddress::Socket(path) => write!(f, "postgres://{user}@/{name}?host={}", path.display()),
        }
    }
}

/// What the machine was found to support when the service started. A later failure never falls back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JailSettings {
    /// The jail that calls get, or why they get none.
    pub kind: Result<JailKind, String>,
    /// What the service's account can read in the system folders, but not everyone.
    pub system_secrets: Vec<PathBuf>,
    /// Whether pid 1 can listen to a command's system calls.
    pub can_intercept: bool,
}

/// The first message on a role's link to its parent.
#[derive(Serialize, Deserialize)]
pub enum Boot {
    Supervisor(Box<Settings>),
    /// Comes with a listener for each of its listeners.
    Gateway(GatewayBoot),
    /// Comes with the listeners for the gateway, the runners, the CLI and clients.
    Warden(Box<WardenBoot>),
    /// Comes with the listener for the warden, and then with the machine key if that is a credential.
    Keeper(KeeperBoot),
    /// Comes with a cgroup folder if it says so, then with a user and a network namespace if it has a ticket.
    /// The handshake token follows on its own, so that the jail's pid 1 is forked without it.
    Runner(RunnerBoot),
    /// Its link then goes to the warden.
    Watcher(WatcherBoot),
    /// So does this one's.
    Guard(GuardBoot),
    Holder(HolderBoot),
    Dialer(ServerAddress),
    /// Comes with its link to the gateway.
    Certifier(CertifierBoot),
    JailProbe {
        home: Home,
        require_full_jail: bool,
    },
    /// These orders, under another account.
    As(Account, Box<Boot>),
}

#[derive(Serialize, Deserialize)]
pub struct HolderBoot {
    pub home: Home,
    pub master_key: Secret,
    /// Tells this master key from one that replaces it.
    pub salt: Vec<u8>,
    pub lasts: std::time::Duration,
}

#[derive(Serialize, Deserialize)]
pub struct GatewayBoot {
    pub home: Home,
    pub token: Secret,
    pub http: HttpSettings,
    pub bound_addresses: BoundAddresses,
    /// Absent without TLS.
    pub certificate: Option<CertificateSource>,
}

#[derive(Serialize, Deserialize)]
pub struct WardenBoot {
    pub home: Home,
    pub tokens: RoleTokens,
    pub database: Option<Database>,
    pub keep_payloads: Retention,
    pub supervisor_pid: u32,
    pub bound_addresses: BoundAddresses,
    pub started_at: Time,
    pub jail: Option<JailKind>,
    pub has_cgroups: bool,
    pub accounts: Option<Accounts>,
    pub proxies: Proxies,
}

#[derive(Serialize, Deserialize)]
pub struct KeeperBoot {
    pub home: Home,
    pub warden_token: Secret,
    pub warden_uid: u32,
}

#[derive(Serialize, Deserialize)]
pub struct RunnerBoot {
    pub home: Home,
    pub jail: JailSettings,
    pub more_roots: String,
    pub has_cgroup: bool,
    /// The owner's own processes can enter a jail, and in the system service must not steer the broker by that.
    pub opens_roots: bool,
    /// Set for a runner that the warden asked for, to join a conversation's namespaces.
    pub ticket: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct WatcherBoot {
    pub home: Home,
    pub workspace: PathBuf,
    /// The git folder of a linked worktree. If absent, the one that the workspace's last watcher had.
    pub repository: Option<PathBuf>,
    pub limits: CheckpointLimits,
}

#[derive(Serialize, Deserialize)]
pub struct GuardBoot {
    pub home: Home,
    pub workspace: PathBuf,
    /// The git folder of a linked worktree.
    pub repository: Option<PathBuf>,
    /// Only the full jail can mount a copy over a file.
    pub has_mounts: bool,
}

/// The handshake token of each role that connects to another.
#[derive(Clone, Serialize, Deserialize)]
pub struct RoleTokens {
    pub gateway: Secret,
    pub warden: Secret,
    pub runner: Secret,
    pub cli: Secret,
}
