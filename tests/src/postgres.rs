//! Real PostgreSQL servers, from the packages that `tests/peers/unpack-servers` has brought.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use crate::command::unprivileged_account;
use crate::{Ran, wait_until};

/// Its locale sorts unlike SQLite, as most servers' do. `habitat` has no more rights than an owner would give it.
const MAKE: &str = "initdb --no-sync --username=admin --auth-local=trust --auth-host=scram-sha-256 --encoding=UTF8 \
                    --locale=C.UTF-8 --locale-provider=icu --icu-locale=en";

/// A server on a socket in its folder, without a password, and on loopback, with one.
pub struct Cluster {
    pub folder: PathBuf,
    pub port: u16,
    keeper: Mutex<Child>,
}

impl Cluster {
    pub const PASSWORD: &str = "database-password-6b1f09d3";

    /// A running server of the test's own.
    pub fn new() -> Arc<Self> {
        let unpacked = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers/debian");
        assert!(unpacked.exists(), "the servers are missing; run tests/peers/unpack-servers");
        let folder = tempfile::Builder::new().prefix("habitat-pg-").tempdir_in("/var/tmp").unwrap().keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let mut keeper = Command::new("sh");
        keeper.args(["-c", include_str!("../peers/cluster.sh")]).current_dir(&folder).process_group(0);
        keeper.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::piped()).stdout(Stdio::piped());
        // The checkout may be closed to the server's account. By hard links where it can.
        let copy = folder.join("debian");
        let copied =
            |mode| Command::new("cp").arg(mode).args([&unpacked, &copy]).output().unwrap().status.success();
        assert!(copied("-alT") || copied("-aT"));
        if let Some((uid, gid)) = unprivileged_account() {
            let mut give = Command::new("find");
            give.arg(&copy).args(["-type", "d", "-exec", "chown", &uid.to_string(), "{}", "+"]);
            assert!(give.status().unwrap().success());
            chown(&folder, Some(uid), Some(gid)).unwrap();
            keeper.uid(uid).gid(gid);
        }
        // Below the ports that the kernel hands out, so that it stays free while the server is stopped.
        static CLUSTERS: AtomicU32 = AtomicU32::new(0);
        let ports = std::iter::repeat_with(|| {
            20_000 + ((std::process::id() * 64 + CLUSTERS.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16
        });
        let port = ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
        let cluster =
            Self { folder, port, keeper: Mutex::new(keeper.stderr(Stdio::null()).spawn().unwrap()) };
        cluster.run(MAKE);
        cluster.configure(&format!("port = {port}"));
        cluster.configure(&format!("unix_socket_directories = '{}'", cluster.folder.display()));
        [
            "listen_addresses = '127.0.0.1'",
            "fsync = off",
            "shared_buffers = 16MB",
            "dynamic_shared_memory_type = mmap",
        ]
        .iter()
        .for_each(|setting| cluster.configure(setting));
        cluster.start();
        cluster
            .psql("admin", "postgres", &format!("CREATE ROLE habitat LOGIN PASSWORD '{}'", Self::PASSWORD))
            .ok();
        Arc::new(cluster)
    }

    /// Runs a line of shell in its folder, as its account and with its programs.
    #[track_caller]
    pub fn run(&self, command: &str) {
        let (mut keeper, mut status) =
            (self.keeper.lock().unwrap_or_else(PoisonError::into_inner), String::new());
        writeln!(keeper.stdin.as_mut().unwrap(), "{command}").unwrap();
        BufReader::new(keeper.stdout.as_mut().unwrap()).read_line(&mut status).unwrap();
        assert_eq!(status, "0\n", "{command}: {}", self.log());
    }

    /// Adds a line to its settings, which counts from the next start.
    pub fn configure(&self, setting: &str) {
        let file = fs::File::options().append(true).open(self.folder.join("data/postgresql.conf"));
        writeln!(file.unwrap(), "{setting}").unwrap();
    }

    pub fn start(&self) {
        self.run("pg_ctl start --wait");
    }

    /// `fast`, or `immediate`, which is a crash.
    pub fn stop(&self, mode: &str) {
        self.run(&format!("pg_ctl stop --wait --mode {mode}"));
    }

    /// Signals each of its processes.
    pub fn signal(&self, signal: &str) {
        self.run(&format!(
            "p=$(head -n 1 data/postmaster.pid); kill -STOP $p && kill -{signal} $(pgrep -P $p) $p"
        ));
    }

    pub fn kill(&self) {
        self.run("p=$(head -n 1 data/postmaster.pid); kill -STOP $p && echo $(pgrep -P $p) $p > killed");
        self.run("kill -KILL $(cat killed)");
        let killed = fs::read_to_string(self.folder.join("killed")).unwrap();
        wait_until("the server's death", || {
            killed.split_whitespace().all(|pid| !crate::is_alive(pid.parse().unwrap()))
        });
        // Where nothing reaps it, the next would take it for alive.
        self.run("rm data/postmaster.pid .s.PGSQL.*.lock");
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    /// Prints each column with a NUL after it.
    fn psql(&self, user: &str, database: &str, statements: &str) -> Ran {
        let mut psql = Command::new("psql");
        psql.env_clear().env("PATH", "/usr/bin:/bin").env("PGCLIENTENCODING", "UTF8");
        psql.args([
            "-XAtqz0",
            "-v",
            "ON_ERROR_STOP=1",
            "-U",
            user,
            "-d",
            database,
            "-p",
            &self.port.to_string(),
        ]);
        psql.arg("-h").arg(&self.folder).args(["-c", statements]);
        Ran::of(psql.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the database's log:\n{}", self.log());
        }
        let _ = self.keeper.get_mut().unwrap_or_else(PoisonError::into_inner).wait();
    }
}

/// One owner's database.
pub(crate) struct Database {
    cluster: Arc<Cluster>,
    name: String,
    /// What `config.yaml` says.
    pub url: String,
}

impl Database {
    /// On the server that all tests share. A socket is within reach from any network namespace.
    pub fn shared() -> Self {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(Cluster::new);
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let name = format!("owner_{}", DATABASES.fetch_add(1, Ordering::Relaxed));
        let url = format!("postgres://habitat@/{name}?host={}&port={}", SHARED.folder.display(), SHARED.port);
        Self::new(&SHARED, name, url)
    }

    pub fn new(cluster: &Arc<Cluster>, name: String, url: String) -> Self {
        cluster.psql("admin", "postgres", &format!("CREATE DATABASE {name} OWNER habitat")).ok();
        Self { cluster: cluster.clone(), name, url }
    }

    /// Gives the columns of all rows.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        let ran = self.cluster.psql("habitat", &self.name, statements);
        assert_eq!(ran.status, 0, "{ran:#?}");
        ran.stdout.split_terminator('\0').map(str::to_owned).collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The test may have stopped or frozen a server of its own.
        if self.name.starts_with("owner_") {
            self.cluster.psql("admin", "postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
        }
    }
}
